//! Which deferred bounds checks each part of a buffer depends on.
//!
//! An op's result depends as a whole on all that the op reads. A write to a window changes only what
//! that window depends on. So the rest of the buffer outlives a bad index, and overwriting the window
//! mends it.

use std::cell::LazyCell;
use std::iter;
use std::sync::Arc;

use super::Storage;
use super::bounds_checks::CheckSet;
use crate::dtype::byte_len;
use crate::expr::NodeRule;
use crate::op::{Fused, Op, Operand};
use crate::{Layout, Result, lock};

/// The checks behind a buffer's contents.
#[derive(Clone, Default)]
pub(super) struct Provenance {
    /// Behind every element.
    whole: CheckSet,
    /// Behind the elements of each window.
    windows: Vec<(Layout, CheckSet)>,
}

impl Provenance {
    fn is_clear(&self) -> bool {
        self.whole.is_empty() && self.windows.is_empty()
    }

    /// Adds to `checks` those behind the elements that are read. `is_read` says whether a window has
    /// any of them.
    fn read(&mut self, checks: &mut CheckSet, is_read: &dyn Fn(&Layout) -> bool) -> Result<()> {
        if self.whole.have_passed() {
            self.whole = CheckSet::default();
        }
        checks.absorb(&self.whole)?;
        self.windows.retain(|(_, own)| !own.have_passed());
        for (window, own) in &self.windows {
            if !checks.include(own) && is_read(window) {
                checks.absorb(own)?;
            }
        }
        Ok(())
    }

    /// Notes that the elements of `window`, among `len` in all, now depend on `checks` alone.
    fn write(&mut self, window: &Layout, len: usize, checks: CheckSet) {
        if window.numel() == len {
            *self = Self { whole: checks, windows: Vec::new() };
            return;
        }
        let whole = std::mem::take(&mut self.whole);
        self.windows.extend((!whole.is_empty()).then(|| (Layout::contiguous(&[len]), whole)));
        let mut remnants = Vec::new();
        self.windows.retain(|(old, own)| {
            let is_cut = !checks.include(own) && old.intersects(window);
            if is_cut {
                remnants.extend(old.without(window).into_iter().map(|rest| (rest, own.clone())));
            }
            !is_cut && !own.have_passed()
        });
        self.windows.extend(remnants);
        self.windows.extend((!checks.is_empty()).then(|| (window.clone(), checks)));
    }
}

impl Storage {
    /// Adds to `checks` those behind the elements of `layout`.
    ///
    /// # Errors
    /// If one is known to have failed.
    pub(crate) fn add_checks(&self, layout: &Layout, checks: &mut CheckSet) -> Result<()> {
        lock(&self.provenance).read(checks, &|window| window.intersects(layout))
    }

    /// How many windows have checks of their own.
    pub(crate) fn windows_with_checks(&self) -> usize {
        lock(&self.provenance).windows.len()
    }

    /// Has every element depend on `checks` too.
    pub(super) fn depend_on(&self, checks: &CheckSet) -> Result<()> {
        lock(&self.provenance).whole.absorb(checks)
    }

    pub(crate) fn forget_checks(&self) {
        *lock(&self.provenance) = Provenance::default();
    }

    /// Notes that the contents are a copy of those of `original`.
    pub(crate) fn inherit_checks(&self, original: &Self) {
        let provenance = lock(&original.provenance).clone();
        *lock(&self.provenance) = provenance;
    }
}

/// The checks behind the outputs of an op.
pub(super) enum Traced {
    /// None of the op's buffers has any.
    Clear,
    /// All outputs have these.
    Shared(CheckSet),
    /// Each output has its own.
    Each(Vec<CheckSet>),
}

/// The checks that the outputs of `op` will have.
///
/// # Errors
/// If `op` reads an element that depends on a check that is known to have failed.
pub(super) fn trace(op: &Op, storages: &[Arc<Storage>]) -> Result<Traced> {
    if storages.iter().all(|storage| lock(&storage.provenance).is_clear()) {
        return Ok(Traced::Clear);
    }
    if writes_windows(op) {
        let mut each = Vec::new();
        op.expressions().into_iter().try_for_each(|it| trace_roots(it, storages, &mut each))?;
        return Ok(Traced::Each(each));
    }
    let (mut checks, uses) = (CheckSet::default(), LazyCell::new(|| op.uses()));
    for (slot, storage) in storages.iter().enumerate() {
        lock(&storage.provenance).read(&mut checks, &|window| {
            uses.iter().any(|used| used.operand.slot == slot && used.reach().intersects(window))
        })?;
    }
    Ok(Traced::Shared(checks))
}

/// Whether each output of `op` is a root of an expression, and replaces a window of its buffer.
fn writes_windows(op: &Op) -> bool {
    matches!(op, Op::Map(_) | Op::MapBatch(_) | Op::MapReduce(_))
}

/// Adds to `each` the checks of each root: those of only the inputs that it reads. Results that share a
/// launch need not have anything else in common.
fn trace_roots(values: &Fused, storages: &[Arc<Storage>], each: &mut Vec<CheckSet>) -> Result<()> {
    let read = |input: usize, checks: &mut CheckSet| {
        let input = &values.inputs[input];
        input.slot.map_or(Ok(()), |slot| storages[slot].add_checks(&input.layout, checks))
    };
    if values.expr.roots.len() == 1 {
        let mut checks = CheckSet::default();
        (0..values.inputs.len()).try_for_each(|input| read(input, &mut checks))?;
        each.push(checks);
        return Ok(());
    }
    let mut nodes = Vec::<CheckSet>::new();
    for node in &values.expr.nodes {
        let mut checks = CheckSet::default();
        if let NodeRule::Input(input) = node.rule {
            read(input.into(), &mut checks)?;
        }
        node.rule.operands().iter().try_for_each(|&id| checks.absorb(&nodes[usize::from(id)]))?;
        nodes.push(checks);
    }
    each.extend(values.expr.roots.iter().map(|&root| nodes[usize::from(root)].clone()));
    Ok(())
}

/// Gives the outputs of `op`, which is enqueued, the checks that [`trace`] found.
pub(super) fn record(op: &Op, storages: &[Arc<Storage>], traced: Traced) {
    let give = |(Operand { slot, dtype, layout }, checks): (&Operand, CheckSet)| {
        let (storage, mut provenance) = (&storages[*slot], lock(&storages[*slot].provenance));
        if writes_windows(op) {
            provenance.write(layout, storage.bytes() / byte_len(*dtype, 1), checks);
        } else {
            // These include what the output depended on before.
            provenance.whole = checks;
        }
    };
    match traced {
        Traced::Clear => {}
        Traced::Shared(checks) => op.outputs().into_iter().zip(iter::repeat(checks)).for_each(give),
        Traced::Each(checks) => op.outputs().into_iter().zip(checks).for_each(give),
    }
}
