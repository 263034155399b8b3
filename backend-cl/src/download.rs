//! A read that does not wait. Drivers make the host wait for a read into ordinary memory whatever they are
//! told, so the bytes are copied to a pinned buffer, which is then mapped.

use std::ptr;
use std::sync::{Arc, Mutex};

use opencl3::command_queue::enqueue_copy_buffer;
use opencl3::memory::{CL_MAP_READ, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE};
use twinsor_core::backend::Download;
use twinsor_core::{Result, gate, lock};

use crate::context::Context;
use crate::handle::Handle;
use crate::queue::{Event, Queue};

/// The size of the pinned buffers that are used again. A driver takes milliseconds to make one.
const SMALL: usize = 4096;
const MOST_SPARES: usize = 8;

/// Small pinned buffers whose last commands are in a device's queue.
pub type Spares = Arc<Mutex<Vec<Handle>>>;

pub struct PinnedRead {
    /// Where its buffer goes afterwards, if that is small.
    spares: Option<Spares>,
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
        (queue, spares): (&Arc<Queue>, &Spares),
        source: &Handle,
        offset: usize,
        bytes: usize,
    ) -> Result<Self> {
        let spares = (bytes <= SMALL).then(|| spares.clone());
        let spare = spares.as_ref().and_then(|spares| lock(spares).pop());
        let create =
            || context.create_buffer(bytes.max(SMALL), CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR);
        let pinned = spare.map_or_else(create, Ok)?;
        // SAFETY: the driver checks the ranges, and the wait list is empty.
        unsafe {
            let (from, to) = (source.raw(), pinned.raw());
            let copy = enqueue_copy_buffer(queue.raw(), from, to, offset, 0, bytes, 0, ptr::null());
            Event::new(copy, "copy a buffer")?;
        }
        let (mapped, arrival) = queue.begin_map(&pinned, 0, bytes, CL_MAP_READ, false)?;
        let read = Self { spares, queue: queue.clone(), pinned, mapped, bytes, arrival };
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
        let is_unmapped = unsafe { self.queue.unmap(&self.pinned, self.mapped) }.is_ok();
        if let Some(mut spares) =
            self.spares.as_deref().map(lock).filter(|it| is_unmapped && it.len() < MOST_SPARES)
        {
            spares.push(self.pinned.clone());
        }
    }
}
