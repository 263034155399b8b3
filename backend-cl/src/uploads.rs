//! Uploads to a device that shares the host's memory.
//!
//! A mapping is the cheapest way there, but waits for the whole queue. So while the queue may be busy, the bytes are
//! copied aside, and the driver takes them from there when their turn comes.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::{mem, ptr};

use opencl3::memory::CL_MAP_WRITE_INVALIDATE_REGION;
use twinsor_core::{Result, gate, lock};

use crate::handle::Handle;
use crate::queue::{Event, Queue};

/// An upload waits for earlier ones while more than this is copied aside, or more copies than this.
const MOST_BYTES: usize = 256 << 20;
const MOST_COPIES: usize = 1024;

pub struct Uploads {
    queue: Arc<Queue>,
    /// Oldest first.
    waiting: Mutex<VecDeque<Waiting>>,
}

/// Bytes that the driver may read until `write` has ended.
struct Waiting {
    bytes: Vec<u8>,
    write: Event,
}

impl Uploads {
    pub fn new(queue: Arc<Queue>) -> Self {
        Self { queue, waiting: Mutex::default() }
    }

    /// Enqueues a write of `bytes` to the start of `buffer`. If that `is_large`, it is worth a mapping.
    pub fn write(&self, buffer: &Handle, bytes: &[u8], is_large: bool) -> Result<()> {
        let mut waiting = lock(&self.waiting);
        let mut held: usize = waiting.iter().map(|copy| copy.bytes.len()).sum();
        while let Some(oldest) = waiting.front()
            && (held > MOST_BYTES || waiting.len() >= MOST_COPIES || oldest.write.has_ended()?)
        {
            held -= oldest.bytes.len();
            self.queue.wait(&oldest.write)?;
            waiting.pop_front();
        }
        if is_large && waiting.is_empty() && self.queue.is_idle() {
            // SAFETY: the mapping is this long.
            let copy = |mapped| unsafe { ptr::copy(bytes.as_ptr(), mapped, bytes.len()) };
            return self.queue.while_mapped(
                buffer,
                0,
                bytes.len(),
                CL_MAP_WRITE_INVALIDATE_REGION,
                copy,
            );
        }
        let bytes = bytes.to_vec();
        // SAFETY: the copy is kept unchanged until the write has ended, and moving a `Vec` leaves its bytes in place.
        let write = unsafe { self.queue.write(buffer, 0, bytes.as_ptr(), bytes.len(), false) }?;
        waiting.push_back(Waiting { bytes, write });
        Ok(())
    }

    /// Frees the copies that the driver is done with.
    pub fn release(&self) {
        let mut waiting = lock(&self.waiting);
        while waiting.front().is_some_and(|oldest| oldest.write.has_succeeded()) {
            waiting.pop_front();
        }
    }
}

impl Drop for Uploads {
    /// Bytes that a driver may yet read are never freed.
    fn drop(&mut self) {
        let waiting = mem::take(&mut *lock(&self.waiting));
        let inside = gate::try_enter();
        for Waiting { bytes, write } in waiting {
            if inside.is_none() || self.queue.wait(&write).is_err() {
                mem::forget(bytes);
            }
        }
    }
}
