//! Transfers through pinned memory, for devices with memory of their own.
//!
//! From ordinary memory a driver copies in small steps, and makes the host wait for the whole queue.
//! From a mapped `CL_MEM_ALLOC_HOST_PTR` buffer it copies at the bus's speed, in the background. So
//! data passes through such slots, two to a lane: the host fills or empties one while the device
//! works on the other. One core cannot keep up with the bus, so a large transfer takes several lanes.

use std::sync::{Arc, Mutex};

use opencl3::memory::{CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE};
use twinsor_core::{Result, gate, lock, on_threads};

use crate::context::Context;
use crate::handle::Handle;
use crate::queue::{Event, Queue};

const SLOT_BYTES: usize = 2 << 20;
const LANES: usize = 4;
/// The bytes that are worth starting a thread for.
const BYTES_PER_LANE: usize = 2 * SLOT_BYTES;

pub struct Staging {
    context: Arc<Context>,
    queue: Arc<Queue>,
    /// Each is made when it is first used.
    lanes: [Mutex<Option<[Slot; 2]>>; LANES],
}

/// Pinned memory that stays mapped.
struct Slot {
    queue: Arc<Queue>,
    buffer: Handle,
    mapped: *mut u8,
    /// The transfer that may still be using it.
    busy: Option<Event>,
}

// SAFETY: the mapping belongs to the slot, and is not tied to a thread.
unsafe impl Send for Slot {}

impl Slot {
    fn new(context: &Context, queue: &Arc<Queue>) -> Result<Self> {
        let buffer =
            context.create_buffer(SLOT_BYTES, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR)?;
        Ok(Self {
            queue: queue.clone(),
            mapped: queue.map(&buffer, 0, SLOT_BYTES, CL_MAP_READ | CL_MAP_WRITE)?,
            buffer,
            busy: None,
        })
    }

    /// The memory, once no transfer is using it.
    fn wait(&mut self) -> Result<&mut [u8]> {
        self.busy.as_ref().map_or(Ok(()), |transfer| self.queue.wait(transfer))?;
        self.busy = None;
        // SAFETY: the mapping is this long, lives as long as the slot, and is now the host's alone.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.mapped, SLOT_BYTES) })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let Some(_inside) = gate::try_enter() else { return };
        // SAFETY: this is the slot's mapping, and a transfer that uses it is ahead in the queue.
        let _ = unsafe { self.queue.unmap(&self.buffer, self.mapped) };
    }
}

impl Staging {
    pub fn new(context: Arc<Context>, queue: Arc<Queue>) -> Self {
        Self { context, queue, lanes: Default::default() }
    }

    /// Enqueues a write of `bytes` to the start of `buffer`, without waiting for it.
    pub fn write(&self, buffer: &Handle, bytes: &[u8]) -> Result<()> {
        let share = share(bytes.len());
        self.in_lanes(bytes.chunks(share), |lane, bytes, slots| {
            for (number, piece) in bytes.chunks(SLOT_BYTES).enumerate() {
                slots.swap(0, 1);
                let (slot, offset) = (&mut slots[0], lane * share + number * SLOT_BYTES);
                slot.wait()?[..piece.len()].copy_from_slice(piece);
                // SAFETY: the slot is not touched again before it has waited for this event.
                slot.busy = Some(unsafe {
                    self.queue.write(buffer, offset, slot.mapped, piece.len(), false)?
                });
                self.queue.flush()?;
            }
            Ok(())
        })
    }

    /// Reads from `buffer` at `offset`.
    pub fn read(&self, buffer: &Handle, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let share = share(bytes.len());
        self.in_lanes(bytes.chunks_mut(share), |lane, bytes, slots| {
            // Each piece is asked for before the one ahead of it is taken out of its slot.
            let mut ahead: Option<&mut [u8]> = None;
            for (number, piece) in bytes.chunks_mut(SLOT_BYTES).map(Some).chain([None]).enumerate()
            {
                slots.swap(0, 1);
                if let Some(piece) = &piece {
                    let (slot, from) = (&mut slots[0], offset + lane * share + number * SLOT_BYTES);
                    // SAFETY: an earlier transfer on this slot is ahead in the queue, and the slot is
                    // not touched again before it has waited for this event.
                    slot.busy = Some(unsafe {
                        self.queue.read(buffer, from, slot.mapped, piece.len(), false)?
                    });
                    self.queue.flush()?;
                }
                if let Some(arrived) = std::mem::replace(&mut ahead, piece) {
                    arrived.copy_from_slice(&slots[1].wait()?[..arrived.len()]);
                }
            }
            Ok(())
        })
    }

    /// Runs `transfer` on each of `shares`, with its number and its own lane, side by side.
    fn in_lanes<T: Send>(
        &self,
        shares: impl ExactSizeIterator<Item = T> + Send,
        transfer: impl Fn(usize, T, &mut [Slot; 2]) -> Result<()> + Sync,
    ) -> Result<()> {
        let count = shares.len();
        let shares = Mutex::new(shares.enumerate());
        let work = || loop {
            let Some((lane, share)) = lock(&shares).next() else { return Ok(()) };
            let mut slots = lock(&self.lanes[lane]);
            let slot = || Slot::new(&self.context, &self.queue);
            let slots = match &mut *slots {
                Some(slots) => slots,
                unused => unused.insert([slot()?, slot()?]),
            };
            transfer(lane, share, slots)?;
        };
        on_threads(count, &work)
    }
}

/// The bytes that each lane takes of a transfer.
fn share(bytes: usize) -> usize {
    bytes.div_ceil(LANES).max(BYTES_PER_LANE).next_multiple_of(SLOT_BYTES)
}
