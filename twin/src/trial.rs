//! An op with its inputs on the host, which any device can run.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use twinsor_core::backend::{Backend, Buffer};
use twinsor_core::device::Storage;
use twinsor_core::dtype::byte_len;
use twinsor_core::op::{Access, Op, Operand, Slot, Use};
use twinsor_core::{Layout, RawDevice, ensure, lock};

use crate::host::{Host, element};
use twinsor_core::{DType, Result, Scalar};

/// So many bytes on either side of a window are watched for stray writes.
pub const GUARD: usize = Buffer::GRAIN;

/// What a buffer holds before an op, with the copies that devices have of it.
pub struct Contents {
    pub bytes: Vec<u8>,
    copies: Mutex<Vec<(RawDevice, Arc<Storage>)>>,
}

impl Contents {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { bytes, copies: Mutex::default() }
    }

    /// Room for `len` bytes and a guard, in which an element that is left unwritten shows.
    pub fn blank(len: usize) -> Self {
        Self::new(vec![0xFF; len + GUARD])
    }

    /// The copy on `device`, which no op may write to.
    fn on(&self, device: &RawDevice) -> Result<Arc<Storage>> {
        let mut copies = lock(&self.copies);
        if let Some((_, copy)) = copies.iter().find(|(holder, _)| holder == device) {
            return Ok(copy.clone());
        }
        let copy = device.upload(&self.bytes)?;
        copies.push((device.clone(), copy.clone()));
        Ok(copy)
    }
}

/// An op, and what each of its slots holds before it.
#[derive(Clone)]
pub struct Trial {
    pub op: Op,
    pub uses: Vec<Use>,
    /// Empty where the op fills the slot.
    pub buffers: Vec<Arc<Contents>>,
}

/// What a device made of a trial: one for each of [`Trial::outputs`], and then, for each buffer that
/// was updated, its bytes around the outputs.
pub type Answers = Vec<Host>;

impl Trial {
    /// `op` on those of `buffers` that it uses, which keep their order.
    pub fn new(mut op: Op, buffers: Vec<Arc<Contents>>) -> Self {
        let mut slots: Vec<_> = op.uses().iter().map(|used| used.operand.slot).collect();
        slots.sort_unstable();
        slots.dedup();
        op.relocate(&mut |operand| {
            operand.slot = slots.partition_point(|&slot| slot < operand.slot);
        });
        let buffers = slots.iter().map(|&slot| buffers[slot].clone()).collect();
        Self { uses: op.uses(), op, buffers }
    }

    /// An op that is about to run on `backend`, and where in each of its buffers the trial's begins.
    ///
    /// A buffer that is only read is copied whole and once. Of one that is written, only the part
    /// in question is.
    pub fn capture(
        op: &Op,
        storages: &[Arc<Storage>],
        backend: &dyn Backend,
    ) -> Result<(Self, Vec<usize>)> {
        let uses = op.uses();
        let (mut buffers, mut starts) = (Vec::new(), vec![0; storages.len()]);
        for (slot, storage) in storages.iter().enumerate() {
            let (access, size) = (access(&uses, slot), storage.buffer().bytes());
            let copy = |start, end| read(backend, storage, start, end - start).map(Contents::new);
            if access != Access::Read {
                storage.forget_mirror();
            }
            buffers.push(match access {
                Access::Read => storage.mirror(|| copy(0, size))?,
                Access::Fill => Arc::new(Contents::new(Vec::new())),
                Access::Update => {
                    let touched = touched(&uses, slot);
                    starts[slot] = (touched.start / GUARD).saturating_sub(1) * GUARD;
                    Arc::new(copy(starts[slot], size.min(touched.end + GUARD))?)
                }
            });
        }
        let op = shifted(op, &starts);
        Ok((Self { uses: op.uses(), op, buffers }, starts))
    }

    /// Undoes a captured op's updates.
    pub fn restore(
        &self,
        storages: &[Arc<Storage>],
        starts: &[usize],
        backend: &dyn Backend,
    ) -> Result<()> {
        for slot in self.updated() {
            // A backend writes from the start of a buffer only, and whole words.
            let (old, buffer) = (&self.buffers[slot].bytes, storages[slot].buffer());
            let mut bytes = read(backend, &storages[slot], 0, buffer.bytes())?;
            bytes[starts[slot]..][..old.len()].copy_from_slice(old);
            backend.write(buffer, &bytes)?;
        }
        Ok(())
    }

    /// The same trial without what lies before and after its operands, and with no device's memory.
    pub fn cropped(&self) -> Self {
        let parts = (0..self.buffers.len()).map(|slot| touched(&self.uses, slot));
        // Whole grains go, so that every address keeps its alignment.
        let starts: Vec<_> = parts.clone().map(|part| part.start / GUARD * GUARD).collect();
        let buffers = parts.enumerate().map(|(slot, part)| {
            if access(&self.uses, slot) == Access::Fill {
                return self.buffers[slot].clone();
            }
            let mut bytes = vec![0; part.start - starts[slot]];
            bytes.extend_from_slice(&self.buffers[slot].bytes[part]);
            Arc::new(Contents::new(bytes))
        });
        Self::new(shifted(&self.op, &starts), buffers.collect())
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Use> {
        self.uses.iter().filter(|used| used.access == Access::Read)
    }

    pub fn outputs(&self) -> impl Iterator<Item = &Use> {
        self.uses.iter().filter(|used| used.access != Access::Read)
    }

    fn updated(&self) -> impl Iterator<Item = Slot> {
        (0..self.buffers.len()).filter(|&slot| access(&self.uses, slot) == Access::Update)
    }

    /// The element of an input at a row-major position.
    pub fn get(&self, operand: &Operand, position: usize) -> Scalar {
        element(&self.buffers[operand.slot].bytes, operand.dtype, operand.layout.address(position))
    }

    /// The memory of an input on `device`.
    pub fn input_on(&self, slot: Slot, device: &RawDevice) -> Result<Arc<Storage>> {
        self.buffers[slot].on(device)
    }

    /// Runs the op on `device`, which no op hook watches.
    pub fn run(&self, device: &RawDevice) -> Result<Answers> {
        ensure!(
            self.op.fits(device.backend().max_operands(), &device.info().dtypes),
            Unsupported,
            "{device} lacks one of the op's dtypes, or takes fewer operands"
        );
        let storage = |slot| match access(&self.uses, slot) {
            Access::Read => self.input_on(slot, device),
            Access::Fill => device.allocate(touched(&self.uses, slot).end),
            Access::Update => device.upload(&self.buffers[slot].bytes),
        };
        let storages = (0..self.buffers.len()).map(storage).collect::<Result<Vec<_>>>()?;
        device.execute(&self.op, &storages)?;
        self.answers(&storages, &vec![0; storages.len()], device.backend())
    }

    /// Reads what the op has left in `storages`, in which the trial's buffers begin at `starts`.
    pub fn answers(
        &self,
        storages: &[Arc<Storage>],
        starts: &[usize],
        backend: &dyn Backend,
    ) -> Result<Answers> {
        let after = |(slot, storage): (Slot, &Arc<Storage>)| match access(&self.uses, slot) {
            Access::Read => Ok(Vec::new()),
            Access::Fill => read(backend, storage, 0, touched(&self.uses, slot).end),
            Access::Update => read(backend, storage, starts[slot], self.buffers[slot].bytes.len()),
        };
        let mut after = storages.iter().enumerate().map(after).collect::<Result<Vec<_>>>()?;
        let mut answers: Answers =
            self.outputs().map(|used| take(&mut after[used.operand.slot], used)).collect();
        answers.extend(self.updated().map(|slot| {
            let bytes = std::mem::take(&mut after[slot]);
            Host { dtype: DType::U8, shape: vec![bytes.len()], bytes }
        }));
        Ok(answers)
    }
}

/// What `uses` do with `slot`. An output stands after any input that it updates in place.
pub fn access(uses: &[Use], slot: Slot) -> Access {
    uses.iter().rfind(|used| used.operand.slot == slot).map_or(Access::Read, |used| used.access)
}

/// The bytes of `slot` from the first that any of `uses` touches to the last.
pub fn touched(uses: &[Use], slot: Slot) -> Range<usize> {
    let parts = uses.iter().filter(|used| used.operand.slot == slot).map(Use::bytes);
    parts.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
}

/// `op` on buffers that have each lost so many bytes from their start.
fn shifted(op: &Op, starts: &[usize]) -> Op {
    let mut op = op.clone();
    op.relocate(&mut |operand| {
        operand.layout.offset -= starts[operand.slot] / byte_len(operand.dtype, 1);
    });
    op
}

fn read(backend: &dyn Backend, storage: &Storage, start: usize, len: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; len];
    backend.read(storage.buffer(), start, &mut bytes)?;
    Ok(bytes)
}

/// Moves an output's elements out of `buffer`, and leaves zeros. A scatter's are all that it spans.
fn take(buffer: &mut [u8], used: &Use) -> Host {
    let Operand { dtype, mut layout, .. } = used.operand.clone();
    if used.indexed.is_some() {
        let span = used.reach().span();
        layout = Layout { offset: span.start, ..Layout::contiguous(&[span.len()]) };
    }
    let run = match layout.axes().last() {
        _ if layout.is_contiguous() => layout.numel(),
        Some((size, 1)) => size,
        _ => 1,
    };
    let mut bytes = Vec::with_capacity(byte_len(dtype, layout.numel()));
    for position in (0..layout.numel()).step_by(run) {
        let part = &mut buffer[byte_len(dtype, layout.address(position))..][..byte_len(dtype, run)];
        bytes.extend_from_slice(part);
        part.fill(0);
    }
    Host { dtype, shape: layout.shape.to_vec(), bytes }
}
