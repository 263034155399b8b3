//! A file that arrives range by range, and never at the first poll.

#![allow(dead_code, reason = "each test program uses its own part")]

use std::future::poll_fn;
use std::path::Path;
use std::sync::Mutex;
use std::task::Poll;
use std::{fs, io, mem};

use twinsor::interop::ByteSource;

pub struct Remote {
    pub name: String,
    /// The file's first bytes. Zeros follow, up to its size.
    pub bytes: Vec<u8>,
    pub size: u64,
    /// How many reads succeed.
    pub patience: usize,
    /// The offset and the length of each read so far.
    pub reads: Mutex<Vec<(u64, usize)>>,
}

impl Remote {
    pub fn new(name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        let (name, bytes) = (name.into(), bytes.into());
        Self {
            name,
            size: bytes.len() as u64,
            bytes,
            patience: usize::MAX,
            reads: Mutex::default(),
        }
    }

    pub fn of(path: &Path) -> Self {
        Self::new(path.file_name().unwrap().to_str().unwrap(), fs::read(path).unwrap())
    }

    /// The reads since the last such call.
    pub fn take_reads(&self) -> Vec<(u64, usize)> {
        mem::take(&mut self.reads.lock().unwrap())
    }
}

impl ByteSource for Remote {
    fn name(&self) -> &str {
        &self.name
    }

    fn size(&self) -> u64 {
        self.size
    }

    async fn read(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        assert!(offset + length as u64 <= self.size, "a read passes the end");
        let mut has_yielded = false;
        poll_fn(|context| {
            context.waker().wake_by_ref();
            if mem::replace(&mut has_yielded, true) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        let mut reads = self.reads.lock().unwrap();
        if reads.len() == self.patience {
            return Err(io::Error::other("the network is down"));
        }
        reads.push((offset, length));
        let held = usize::try_from(offset).ok().and_then(|offset| self.bytes.get(offset..));
        let mut bytes = Vec::from_iter(held.unwrap_or_default().iter().copied().take(length));
        bytes.resize(length, 0);
        Ok(bytes)
    }
}

/// What a future gives that could have moved between threads.
pub fn awaited<T>(future: impl Future<Output = T> + Send) -> T {
    pollster::block_on(future)
}
