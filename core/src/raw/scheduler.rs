//! Which pending values share a launch, and in what order the launches go.
//!
//! Values that wait for reductions go first, in [`RowKernel`]s. What such a kernel cannot compute
//! itself is put in front of it, and may then share a launch with the values that come later.

use std::collections::HashSet;
use std::sync::Arc;

use smallvec::SmallVec;

use super::lazy_expr::{LazyExpr, Products};
use super::retention::Busy;
use super::row_kernel::{Frame, RowKernel, Values};
use super::{Pending, RawTensor, Source};
use crate::op::MapReduce;
use crate::{Layout, RawDevice, Result};

/// How far down the list a value is looked for that could join a launch.
const LOOKAHEAD: usize = 2 * MapReduce::MAX_FOLDS;

impl RawTensor {
    /// Enqueues pending values. Reductions over the same rows share a launch, as do neighbours of one
    /// shape, and what they have in common, as far as one kernel holds them.
    pub fn realize_all(tensors: &[&Self]) -> Result<()> {
        tensors.iter().try_for_each(|tensor| tensor.status())?;
        let mut seen = HashSet::new();
        let mut values = Vec::new();
        for tensor in tensors {
            if let Source::Pending(pending) = &tensor.source
                && seen.insert(Arc::as_ptr(pending))
            {
                values.push((pending, *tensor));
            }
        }
        for alike in values.chunk_by(|a, b| a.1.device == b.1.device) {
            run_reductions(&Vec::from_iter(alike.iter().map(|it| it.0)), &alike[0].1.device)?;
        }

        let mut maps = Vec::new();
        for (pending, tensor) in values {
            if pending.while_waiting(|lazy| lazy.product.is_none()) == Some(true) {
                maps.push((pending, tensor.view(Layout::contiguous(pending.shape()))));
            } else {
                tensor.storage()?;
            }
        }
        for mut alike in
            maps.chunk_by(|a, b| a.1.shape() == b.1.shape() && a.1.device == b.1.device)
        {
            while !alike.is_empty() {
                alike = &alike[map_leading(alike)?..];
            }
        }
        Ok(())
    }
}

/// Realizes as many of `values` as one map can, and returns how many those were.
fn map_leading(values: &[(&Arc<Pending>, RawTensor)]) -> Result<usize> {
    let device = &values[0].1.device;
    let mut count = values.len().min(device.backend().max_operands() / 2);
    loop {
        let (mut lazy, mut roots) = (LazyExpr::default(), Vec::new());
        for (_, value) in &values[..count] {
            roots.push(lazy.include(value, Products::Run)?);
            if !lazy.fits(count, device) {
                break;
            }
        }
        if count > 1 && !lazy.fits(count, device) {
            count -= 1;
            continue;
        }
        let allocate =
            |(_, value): &(_, RawTensor)| RawTensor::allocate(value.shape(), value.dtype, device);
        let outputs = values[..count].iter().map(allocate).collect::<Result<Vec<_>>>()?;
        lazy.map(&roots, &outputs)?;
        for ((pending, _), output) in values.iter().zip(outputs) {
            pending.fulfil(output.storage()?);
        }
        return Ok(count);
    }
}

/// Runs every reduction that `values` wait for. Each of them is then stored, or is a map or an
/// epilogue over stored values.
pub(super) fn run_reductions(values: &[&Arc<Pending>], device: &RawDevice) -> Result<()> {
    let _busy = Busy::enter();
    // The next value to look at is the last.
    let mut stack: SmallVec<[Arc<Pending>; 8]> = values.iter().rev().copied().cloned().collect();
    let mut asked_for = stack.len();
    while let [earlier @ .., next] = &stack[..] {
        if next.awaits_reduction() {
            let others = earlier.iter().rev().take(LOOKAHEAD);
            let prerequisites = launch(next, others, device)?;
            stack.extend(prerequisites.into_iter().rev());
            continue;
        }
        if earlier.len() >= asked_for {
            next.realize(device)?;
        }
        asked_for = asked_for.min(earlier.len());
        stack.pop();
    }
    Ok(())
}

/// Stores `value`, and those of `others` that can join its kernel. Or else gives the deferred values
/// that have to be stored first.
fn launch<'a>(
    value: &Arc<Pending>,
    others: impl Iterator<Item = &'a Arc<Pending>>,
    device: &RawDevice,
) -> Result<Values> {
    let awaited = || value.while_waiting(|lazy| lazy.awaited().cloned().collect());
    let Some((frame, view)) = Frame::of(value, device) else {
        return Ok(awaited().unwrap_or_default());
    };
    let mut roots = vec![(value, view)];
    let mut kernel = match RowKernel::new(&frame, &roots, device) {
        Ok(kernel) => kernel,
        Err(prerequisites) if !prerequisites.is_empty() => return Ok(prerequisites),
        Err(_) => return Ok(awaited().unwrap_or_default()),
    };
    for other in others.filter(|other| other.awaits_reduction()) {
        let Some(view) = frame.view_of(other, device) else { continue };
        if roots.iter().any(|(root, _)| Arc::ptr_eq(root, other)) {
            continue;
        }
        roots.push((other, view));
        // Two kernels at once would each take the other for a holder of their values.
        drop(kernel);
        let joined = RowKernel::new(&frame, &roots, device).or_else(|_| {
            roots.pop();
            RowKernel::new(&frame, &roots, device)
        });
        // Only another thread can have changed what was possible before.
        let Ok(joined) = joined else { return Ok(Values::new()) };
        kernel = joined;
    }
    kernel.launch().map(|()| Values::new())
}
