//! Moving bytes between the host and the device, through staging buffers that are kept.
//!
//! That holds where the two share their memory, too. A tensor that the host could map would be write-combined, which
//! is slow to read, and mapping it would wait for the whole queue.
//!
//! A long transfer goes in chunks, so the host copies one while the device copies another. A transfer takes the
//! buffers that it uses, and gives them back once it has succeeded, so threads need not wait for each other and a
//! failure leaves no trace.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::sync::{Arc, Mutex};
use std::task::Wake;
use std::time::Duration;

use twinsor_core::backend::Download;
use twinsor_core::gate::{self, Gated};
use twinsor_core::wait::IS_BROWSER;
use twinsor_core::{Result, bail, error, lock};
use web_time::Instant;
use wgpu::{Buffer, BufferAsyncError, BufferUsages, MapMode, PollType, SubmissionIndex};

use crate::gpu::ensure_can_wait;
use crate::memory::create_buffer;
use crate::queue::Queue;

const CHUNK: usize = 8 << 20;
/// An upload waits for the device only once so many chunks are on their way.
const UPLOADS_IN_FLIGHT: usize = 8;
/// The most staging buffers that are kept for downloads, however many were in flight at once.
const IDLE_DOWNLOADS: usize = 8;
/// Drivers sleep for longer than a small result takes, so a wait begins by asking.
const SPIN: Duration = Duration::from_micros(500);

/// The staging buffers that no transfer holds.
#[derive(Default)]
pub struct Staging {
    /// Oldest first. Each is mapped again as soon as the device has copied from it.
    uploads: Mutex<VecDeque<(Buffer, Mapping)>>,
    downloads: Mutex<Vec<Buffer>>,
}

impl Staging {
    pub fn write(&self, queue: &Queue, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        if bytes.len() <= Queue::SMALL_WRITE {
            return queue.write_small(buffer, bytes);
        }
        if IS_BROWSER {
            return queue.write_directly(buffer, bytes);
        }
        for (number, chunk) in bytes.chunks(CHUNK).enumerate() {
            let size = chunk.len().next_multiple_of(4);
            let stage = large_enough(queue, self.free_upload(queue)?, size, MapMode::Write)?;
            let mut view = stage.get_mapped_range_mut(..size as u64).map_err(unmapped)?;
            view.slice(..chunk.len()).copy_from_slice(chunk);
            drop(view);
            queue.gpu.guarded("an upload", || stage.unmap())?;
            queue.copy((&stage, 0), (buffer, number * CHUNK), size)?;
            let mapping = Mapping::ask(
                queue,
                &stage,
                MapMode::Write,
                stage.size() as usize,
                queue.submit()?,
            )?;
            lock(&self.uploads).push_back((stage, mapping));
        }
        Ok(())
    }

    /// The oldest buffer for uploads, mapped, if the device is done with it or no other may be made.
    fn free_upload(&self, queue: &Queue) -> Result<Option<Buffer>> {
        queue.gpu.poll(PollType::Poll)?;
        let mut uploads = lock(&self.uploads);
        // A mapping that has failed says so when it is waited for.
        let is_free = uploads.front_mut().is_some_and(|it| it.1.has_arrived(queue).unwrap_or(true));
        let oldest = (is_free || uploads.len() >= UPLOADS_IN_FLIGHT).then(|| uploads.pop_front());
        drop(uploads);
        oldest.flatten().map(|(stage, mapping)| mapping.wait(queue).map(|()| stage)).transpose()
    }

    pub fn begin_read(
        self: &Arc<Self>,
        queue: &Arc<Queue>,
        buffer: &Buffer,
        offset: usize,
        bytes: usize,
    ) -> Result<StagedRead> {
        // Copies start and end at multiples of 4.
        let skipped = offset % 4;
        let size = (skipped + bytes).next_multiple_of(4);
        let idle = if size <= CHUNK { lock(&self.downloads).pop() } else { None };
        let stage = large_enough(queue, idle, size, MapMode::Read)?;
        queue.copy((buffer, offset - skipped), (&stage, 0), size)?;
        let mapping = Mapping::ask(queue, &stage, MapMode::Read, size, queue.submit()?)?;
        let (staging, queue) = (self.clone().into(), queue.clone().into());
        Ok(StagedRead { stage: stage.into(), mapping, skipped, staging, queue })
    }

    /// Each chunk is begun before the one ahead of it is finished.
    pub fn read(
        self: &Arc<Self>,
        queue: &Arc<Queue>,
        buffer: &Buffer,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<()> {
        let mut ahead = None;
        for (number, chunk) in bytes.chunks_mut(CHUNK - 4).enumerate() {
            let next =
                self.begin_read(queue, buffer, offset + number * (CHUNK - 4), chunk.len())?;
            if let Some((read, chunk)) = ahead.replace((next, chunk)) {
                read.copy_to(chunk)?;
            }
        }
        ahead.map_or(Ok(()), |(read, chunk)| read.copy_to(chunk))
    }
}

/// A copy to a staging buffer, which is then mapped.
pub struct StagedRead {
    stage: Gated<Buffer>,
    mapping: Mapping,
    /// The bytes at the start of the stage that were not asked for.
    skipped: usize,
    staging: Gated<Arc<Staging>>,
    queue: Gated<Arc<Queue>>,
}

impl StagedRead {
    fn copy_to(self, bytes: &mut [u8]) -> Result<()> {
        let Self { stage, mapping, skipped, staging, queue } = self;
        mapping.wait(&queue)?;
        let size = (skipped + bytes.len()).next_multiple_of(4);
        let view = stage.get_mapped_range(..size as u64).map_err(unmapped)?;
        bytes.copy_from_slice(&view[skipped..skipped + bytes.len()]);
        drop(view);
        queue.gpu.guarded("a download", || stage.unmap())?;
        let mut idle = lock(&staging.downloads);
        if size <= CHUNK && idle.len() < IDLE_DOWNLOADS {
            idle.push(Buffer::clone(&stage));
        } else {
            queue.retire(&stage);
        }
        Ok(())
    }
}

impl Download for StagedRead {
    fn is_done(&mut self) -> Result<bool> {
        let _inside = gate::enter()?;
        self.queue.gpu.poll(PollType::Poll)?;
        self.mapping.has_arrived(&self.queue)
    }

    fn finish(self: Box<Self>, bytes: &mut [u8]) -> Result<()> {
        let _inside = gate::enter()?;
        self.copy_to(bytes)
    }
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
    let size = if bytes <= CHUNK { bytes.next_power_of_two() } else { bytes };
    fitting.map_or_else(|| create_buffer(&queue.gpu, size, usage), Ok)
}

fn unmapped(cause: impl std::fmt::Display) -> twinsor_core::Error {
    error!(Driver, "a buffer could not be mapped: {cause}")
}

/// A buffer on its way to being mapped.
struct Mapping {
    answer: Receiver<Result<(), BufferAsyncError>>,
    /// The last submission that uses the buffer.
    after: Option<SubmissionIndex>,
    /// How many of the device's late reports concern the work up to that.
    reports: u64,
    is_mapped: bool,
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
        let reports = queue.gpu.reports.clone();
        let tell = move |answer| {
            drop(sender.send(answer));
            reports.wake();
        };
        queue.gpu.guarded("mapping a buffer", || buffer.map_async(mode, ..bytes as u64, tell))?;
        Ok(Self { answer, after, reports: queue.gpu.reports.count(), is_mapped: false })
    }

    /// Whether a poll has run the callback, and nothing before it can turn out to have failed.
    fn has_arrived(&mut self, queue: &Queue) -> Result<bool> {
        if !self.is_mapped && queue.gpu.reports.have_arrived(self.reports)? {
            match self.answer.try_recv() {
                Ok(answer) => self.is_mapped = answer.map(|()| true).map_err(unmapped)?,
                Err(TryRecvError::Empty) => {}
                Err(TryRecvError::Disconnected) => bail!(Driver, "the device dropped a transfer"),
            }
        }
        Ok(self.is_mapped)
    }

    /// Any thread's poll may run the callback, so this asks until there is an answer.
    fn wait(mut self, queue: &Queue) -> Result<()> {
        let (gpu, began) = (&queue.gpu, Instant::now());
        while !self.is_mapped {
            ensure_can_wait()?;
            match &self.after {
                Some(after) if gpu.is_host || began.elapsed() > SPIN => {
                    gpu.wait(Some(after.clone()))?
                }
                _ => gpu.poll(PollType::Poll)?,
            }
            if !self.has_arrived(queue)? {
                std::thread::yield_now();
            }
        }
        Ok(())
    }
}
