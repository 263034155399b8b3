//! Moving bytes between the host and the device, through staging buffers that are kept, or where the
//! two share their memory, by mapping the buffer itself.
//!
//! A long transfer goes in chunks through two buffers in turn, so the host copies one while the
//! device copies the other. A transfer takes the buffers that it uses, and only gives back those
//! that are unmapped again, so threads need not wait for each other and a failure leaves no trace.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::{Duration, Instant};

use twinsor_core::{Result, bail, error, lock};
use wgpu::{Buffer, BufferAsyncError, BufferUsages, MapMode, PollType, SubmissionIndex};

use crate::memory::create_buffer;
use crate::queue::Queue;

const CHUNK: usize = 8 << 20;
/// Drivers sleep for longer than a small result takes, so a wait begins by asking.
const SPIN: Duration = Duration::from_micros(500);

/// Idle staging buffers, each with the last submission that used it.
#[derive(Default)]
pub struct Staging {
    uploads: Mutex<VecDeque<(Buffer, Option<SubmissionIndex>)>>,
    downloads: Mutex<Vec<Buffer>>,
}

impl Staging {
    pub fn write(&self, queue: &Queue, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        if bytes.len() <= Queue::SMALL_WRITE {
            return queue.write_small(buffer, bytes);
        }
        for (number, chunk) in bytes.chunks(CHUNK).enumerate() {
            let oldest = Some(lock(&self.uploads))
                .filter(|idle| idle.len() >= 2)
                .and_then(|mut idle| idle.pop_front());
            let (stage, used) = oldest.unzip();
            let size = chunk.len().next_multiple_of(4);
            let stage = large_enough(queue, stage, size, MapMode::Write)?;
            Mapping::ask(queue, &stage, MapMode::Write, size, used.flatten())?.wait(queue)?;
            let mut view = stage.get_mapped_range_mut(..size as u64).map_err(unmapped)?;
            view.slice(..chunk.len()).copy_from_slice(chunk);
            drop(view);
            queue.gpu.guarded("an upload", || stage.unmap())?;
            queue.copy((&stage, 0), (buffer, number * CHUNK), size)?;
            let submission = queue.submit()?;
            lock(&self.uploads).push_back((stage, submission));
        }
        Ok(())
    }

    pub fn read(
        &self,
        queue: &Queue,
        buffer: &Buffer,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<()> {
        // Copies start and end at multiples of 4.
        let skipped = offset % 4;
        let start = |(number, chunk): (usize, &mut [u8])| {
            let size = (skipped + chunk.len()).next_multiple_of(4);
            let idle = lock(&self.downloads).pop();
            let stage = large_enough(queue, idle, size, MapMode::Read)?;
            queue.copy((buffer, offset - skipped + number * (CHUNK - 4)), (&stage, 0), size)?;
            Ok((Mapping::ask(queue, &stage, MapMode::Read, size, queue.submit()?)?, stage, size))
        };
        let mut started = None;
        let mut chunks = bytes.chunks_mut(CHUNK - 4).enumerate();
        loop {
            let next = chunks
                .next()
                .map(|(number, chunk)| start((number, chunk)).map(|copy| (copy, chunk)));
            let next: Result<_> = next.transpose();
            if let Some(((mapping, stage, size), chunk)) = std::mem::replace(&mut started, next?) {
                mapping.wait(queue)?;
                let view = stage.get_mapped_range(..size as u64).map_err(unmapped)?;
                chunk.copy_from_slice(&view[skipped..skipped + chunk.len()]);
                drop(view);
                queue.gpu.guarded("a download", || stage.unmap())?;
                lock(&self.downloads).push(stage);
            }
            if started.is_none() {
                return Ok(());
            }
        }
    }
}

/// Overwrites the start of a buffer that the host can map.
pub fn write_mapped(queue: &Queue, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
    let size = bytes.len().next_multiple_of(4);
    while_mapped(queue, buffer, MapMode::Write, size, || {
        let mut view = buffer.get_mapped_range_mut(..size as u64).map_err(unmapped)?;
        view.slice(..bytes.len()).copy_from_slice(bytes);
        Ok(())
    })
}

/// Reads from a buffer that the host can map.
pub fn read_mapped(queue: &Queue, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()> {
    let size = (offset + bytes.len()).next_multiple_of(4);
    while_mapped(queue, buffer, MapMode::Read, size, || {
        let view = buffer.get_mapped_range(..size as u64).map_err(unmapped)?;
        bytes.copy_from_slice(&view[offset..offset + bytes.len()]);
        Ok(())
    })
}

/// wgpu drops a batch that uses a mapped buffer, so the queue stands still meanwhile.
fn while_mapped(
    queue: &Queue,
    buffer: &Buffer,
    mode: MapMode,
    bytes: usize,
    copy: impl FnOnce() -> Result<()>,
) -> Result<()> {
    queue.paused(|latest| {
        let copied =
            Mapping::ask(queue, buffer, mode, bytes, latest)?.wait(queue).and_then(|()| copy());
        copied.and(queue.gpu.guarded("a transfer", || buffer.unmap()))
    })
}

/// `idle` if it holds `bytes`, or else a new staging buffer.
fn large_enough(
    queue: &Queue,
    idle: Option<Buffer>,
    bytes: usize,
    mode: MapMode,
) -> Result<Buffer> {
    let usage = match mode {
        MapMode::Read => BufferUsages::MAP_READ | BufferUsages::COPY_DST,
        MapMode::Write => BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
    };
    let fitting = idle.filter(|idle| idle.size() >= bytes as u64);
    fitting.map_or_else(|| create_buffer(&queue.gpu, bytes.next_power_of_two(), usage), Ok)
}

fn unmapped(cause: impl std::fmt::Display) -> twinsor_core::Error {
    error!(Driver, "a buffer could not be mapped: {cause}")
}

/// A buffer on its way to being mapped.
struct Mapping {
    answer: Receiver<Result<(), BufferAsyncError>>,
    /// The last submission that uses the buffer.
    after: Option<SubmissionIndex>,
}

impl Mapping {
    fn ask(
        queue: &Queue,
        buffer: &Buffer,
        mode: MapMode,
        bytes: usize,
        after: Option<SubmissionIndex>,
    ) -> Result<Self> {
        let (sender, answer) = mpsc::channel();
        let ask =
            || buffer.map_async(mode, ..bytes as u64, move |answer| drop(sender.send(answer)));
        queue.gpu.guarded("mapping a buffer", ask)?;
        Ok(Self { answer, after })
    }

    /// Any thread's poll may run the callback, so this asks until there is an answer.
    fn wait(self, queue: &Queue) -> Result<()> {
        let (gpu, began) = (&queue.gpu, Instant::now());
        loop {
            match &self.after {
                Some(after) if gpu.is_host || began.elapsed() > SPIN => {
                    gpu.wait(Some(after.clone()))?
                }
                _ => gpu.poll(PollType::Poll)?,
            }
            match self.answer.try_recv() {
                Ok(answer) => return answer.map_err(unmapped),
                Err(TryRecvError::Empty) => std::thread::yield_now(),
                Err(TryRecvError::Disconnected) => bail!(Driver, "the device dropped a transfer"),
            }
        }
    }
}
