//! A read that does not wait. Drivers make the host wait for a read into ordinary memory whatever they are
//! told, so it goes to a pinned buffer that stays mapped. Pinning takes longer than the transfer, so those are kept.

use std::sync::{Arc, Mutex};

use opencl3::memory::{CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE};
use twinsor_core::backend::Download;
use twinsor_core::{Result, gate, lock};

use crate::context::Context;
use crate::handle::Handle;
use crate::queue::{Event, Queue};

/// A larger read has a buffer of its own size, which is not kept.
const LARGEST_KEPT: usize = 64 << 20;
/// The most pinned memory that is kept idle.
const MOST_IDLE: usize = 2 << 30;

/// The pinned buffers that no read holds.
#[derive(Clone, Default)]
pub struct Downloads(Arc<Mutex<Vec<Pinned>>>);

struct Pinned {
    queue: Arc<Queue>,
    buffer: Handle,
    mapped: *mut u8,
    size: usize,
}

// SAFETY: the mapping belongs to the buffer, and is not tied to a thread.
unsafe impl Send for Pinned {}

impl Pinned {
    fn new(context: &Context, queue: &Arc<Queue>, size: usize) -> Result<Self> {
        let buffer = context.create_buffer(size, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR)?;
        // The queue is in order, so the mapping is complete before a read writes to it.
        let (mapped, _) = queue.begin_map(&buffer, 0, size, CL_MAP_READ | CL_MAP_WRITE, false)?;
        Ok(Self { queue: queue.clone(), buffer, mapped, size })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let Some(_inside) = gate::try_enter() else { return };
        // SAFETY: this is the buffer's mapping, and a read that uses it is ahead in the queue.
        let _ = unsafe { self.queue.unmap(&self.buffer, self.mapped) };
    }
}

impl Downloads {
    pub fn begin(
        &self,
        context: &Context,
        queue: &Arc<Queue>,
        source: &Handle,
        offset: usize,
        bytes: usize,
    ) -> Result<PinnedRead> {
        let size = if bytes <= LARGEST_KEPT { bytes.next_power_of_two() } else { bytes };
        let mut idle = lock(&self.0);
        let kept = idle.iter().position(|it| it.size == size).map(|at| idle.swap_remove(at));
        drop(idle);
        let pinned = kept.map_or_else(|| Pinned::new(context, queue, size), Ok)?;
        // SAFETY: the mapping is this long, is not touched before the event, and is unmapped only after it.
        let arrival = unsafe { queue.read(source, offset, pinned.mapped, bytes, false) }?;
        queue.flush().map(|()| PinnedRead { pinned, bytes, arrival, home: self.clone() })
    }

    fn keep(&self, pinned: Pinned) {
        let mut idle = lock(&self.0);
        let held: usize = idle.iter().map(|it| it.size).sum();
        if pinned.size <= LARGEST_KEPT && held + pinned.size <= MOST_IDLE {
            idle.push(pinned);
        }
    }
}

pub struct PinnedRead {
    pinned: Pinned,
    bytes: usize,
    arrival: Event,
    home: Downloads,
}

impl Download for PinnedRead {
    fn is_done(&mut self) -> Result<bool> {
        let _inside = gate::enter()?;
        self.arrival.has_ended()
    }

    fn finish(self: Box<Self>, bytes: &mut [u8]) -> Result<()> {
        let _inside = gate::enter()?;
        let Self { pinned, bytes: size, arrival, home } = *self;
        pinned.queue.wait(&arrival)?;
        // SAFETY: the mapping is at least this long, and the read into it has completed.
        bytes.copy_from_slice(unsafe { std::slice::from_raw_parts(pinned.mapped, size) });
        pinned.queue.status().map(|()| home.keep(pinned))
    }
}
