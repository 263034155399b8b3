//! A read that does not wait. Drivers make the host wait for a read into ordinary memory whatever they are
//! told, so the bytes are copied to a pinned buffer, which is then mapped.

use std::ptr;
use std::sync::Arc;

use opencl3::command_queue::enqueue_copy_buffer;
use opencl3::memory::{CL_MAP_READ, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE};
use twinsor_core::backend::Download;
use twinsor_core::{Result, gate};

use crate::context::Context;
use crate::handle::Handle;
use crate::queue::{Event, Queue};

pub struct PinnedRead {
    queue: Arc<Queue>,
    pinned: Handle,
    mapped: *mut u8,
    bytes: usize,
    /// Completes with the mapping.
    arrival: Event,
}

// SAFETY: the mapping belongs to the read, and is not tied to a thread.
unsafe impl Send for PinnedRead {}

impl PinnedRead {
    pub fn begin(
        context: &Context,
        queue: &Arc<Queue>,
        source: &Handle,
        offset: usize,
        bytes: usize,
    ) -> Result<Self> {
        let pinned = context.create_buffer(bytes, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR)?;
        // SAFETY: the driver checks the ranges, and the wait list is empty.
        unsafe {
            let (from, to) = (source.raw(), pinned.raw());
            let copy = enqueue_copy_buffer(queue.raw(), from, to, offset, 0, bytes, 0, ptr::null());
            Event::new(copy, "copy a buffer")?;
        }
        let (mapped, arrival) = queue.begin_map(&pinned, 0, bytes, CL_MAP_READ, false)?;
        let read = Self { queue: queue.clone(), pinned, mapped, bytes, arrival };
        queue.flush().map(|()| read)
    }
}

impl Download for PinnedRead {
    fn is_done(&mut self) -> Result<bool> {
        let _inside = gate::enter()?;
        self.arrival.has_ended()
    }

    fn finish(self: Box<Self>, bytes: &mut [u8]) -> Result<()> {
        let _inside = gate::enter()?;
        self.queue.wait(&self.arrival)?;
        // SAFETY: the mapping is this long, has completed, and lasts until the read is dropped.
        bytes.copy_from_slice(unsafe { std::slice::from_raw_parts(self.mapped, self.bytes) });
        self.queue.status()
    }
}

impl Drop for PinnedRead {
    fn drop(&mut self) {
        let Some(_inside) = gate::try_enter() else { return };
        // SAFETY: this is the read's mapping, whose command is ahead in the queue.
        let _ = unsafe { self.queue.unmap(&self.pinned, self.mapped) };
    }
}
