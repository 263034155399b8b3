//! Which deferred bounds checks each part of a buffer depends on.
//!
//! An op's result depends as a whole on all that the op reads. A write to a window changes only what
//! that window depends on. So the rest of the buffer outlives a bad index, and overwriting the window
//! mends it.

use std::cell::LazyCell;
use std::sync::Arc;

use super::Storage;
use super::faults::Doubts;
use crate::dtype::byte_len;
use crate::expr::Rule;
use crate::op::{Map, Op, Operand};
use crate::{Layout, Result, lock};

/// The checks behind a buffer's contents.
#[derive(Clone, Default)]
pub(super) struct Provenance {
    /// Behind every element.
    whole: Doubts,
    /// Behind the elements of each window.
    windows: Vec<(Layout, Doubts)>,
}

impl Provenance {
    fn is_clear(&self) -> bool {
        self.whole.is_empty() && self.windows.is_empty()
    }

    /// Adds to `doubts` those behind the elements that are read. `is_read` says whether a window has
    /// any of them.
    fn read(&mut self, doubts: &mut Doubts, is_read: &dyn Fn(&Layout) -> bool) -> Result<()> {
        if self.whole.have_passed() {
            self.whole = Doubts::default();
        }
        doubts.absorb(&self.whole)?;
        self.windows.retain(|(_, own)| !own.have_passed());
        for (window, own) in &self.windows {
            if !doubts.include(own) && is_read(window) {
                doubts.absorb(own)?;
            }
        }
        Ok(())
    }

    /// Notes that the elements of `window`, among `len` in all, now depend on `doubts` alone.
    fn write(&mut self, window: &Layout, len: usize, doubts: Doubts) {
        if window.numel() == len {
            *self = Self { whole: doubts, windows: Vec::new() };
            return;
        }
        let whole = std::mem::take(&mut self.whole);
        self.windows.extend((!whole.is_empty()).then(|| (Layout::contiguous(&[len]), whole)));
        let mut remnants = Vec::new();
        self.windows.retain(|(old, own)| {
            let is_cut = !doubts.include(own) && old.intersects(window);
            if is_cut {
                remnants.extend(old.without(window).into_iter().map(|rest| (rest, own.clone())));
            }
            !is_cut && !own.have_passed()
        });
        self.windows.extend(remnants);
        self.windows.extend((!doubts.is_empty()).then(|| (window.clone(), doubts)));
    }
}

impl Storage {
    /// Adds to `doubts` those behind the elements of `layout`.
    ///
    /// # Errors
    /// If one is known to have failed.
    pub(crate) fn add_doubts(&self, layout: &Layout, doubts: &mut Doubts) -> Result<()> {
        lock(&self.provenance).read(doubts, &|window| window.intersects(layout))
    }

    /// How many windows have doubts of their own.
    pub(crate) fn doubtful_windows(&self) -> usize {
        lock(&self.provenance).windows.len()
    }

    /// Has every element depend on `doubts` too.
    pub(super) fn doubt(&self, doubts: &Doubts) -> Result<()> {
        lock(&self.provenance).whole.absorb(doubts)
    }

    pub(crate) fn forget_doubts(&self) {
        *lock(&self.provenance) = Provenance::default();
    }

    /// Notes that the contents are a copy of those of `original`.
    pub(crate) fn inherit_doubts(&self, original: &Self) {
        let provenance = lock(&original.provenance).clone();
        *lock(&self.provenance) = provenance;
    }
}

/// The doubts behind each output of `op`, or none at all if no buffer has any.
///
/// # Errors
/// If `op` reads an element that depends on a check that is known to have failed.
pub(super) fn trace(op: &Op, storages: &[Arc<Storage>]) -> Result<Traced> {
    if storages.iter().all(|storage| lock(&storage.provenance).is_clear()) {
        return Ok(Traced::new());
    }
    if let Op::Map(map) = op {
        return trace_map(map, storages);
    }
    let (mut doubts, uses) = (Doubts::default(), LazyCell::new(|| op.uses()));
    for (slot, storage) in storages.iter().enumerate() {
        lock(&storage.provenance).read(&mut doubts, &|window| {
            uses.iter().any(|used| used.operand.slot == slot && used.reach().intersects(window))
        })?;
    }
    Ok(Traced::from_elem(doubts, op.outputs().len()))
}

/// One for each of an op's outputs.
pub(super) type Traced = smallvec::SmallVec<[Doubts; 4]>;

/// Each output has the doubts of only those inputs that its own root reads: results that share a
/// launch need not have anything else in common.
fn trace_map(map: &Map, storages: &[Arc<Storage>]) -> Result<Traced> {
    let read = |input: usize, doubts: &mut Doubts| {
        let input = &map.values.inputs[input];
        input.slot.map_or(Ok(()), |slot| storages[slot].add_doubts(&input.layout, doubts))
    };
    if map.outputs.len() == 1 {
        let mut doubts = Doubts::default();
        (0..map.values.inputs.len()).try_for_each(|input| read(input, &mut doubts))?;
        return Ok(smallvec::smallvec![doubts]);
    }
    let mut nodes = Vec::<Doubts>::new();
    for node in &map.values.expr.nodes {
        let (mut rule, mut doubts) = (node.rule, Doubts::default());
        if let Rule::Input(input) = rule {
            read(input.into(), &mut doubts)?;
        }
        rule.operands_mut().iter().try_for_each(|&id| doubts.absorb(&nodes[usize::from(id)]))?;
        nodes.push(doubts);
    }
    Ok(map.values.expr.roots.iter().map(|&root| nodes[usize::from(root)].clone()).collect())
}

/// Gives the outputs of `op`, which is enqueued, the doubts that [`trace`] found.
pub(super) fn record(op: &Op, storages: &[Arc<Storage>], traced: Traced) {
    if traced.is_empty() {
        return;
    }
    for (Operand { slot, dtype, layout }, doubts) in op.outputs().into_iter().zip(traced) {
        let (storage, mut provenance) = (&storages[*slot], lock(&storages[*slot].provenance));
        if let Op::Map(_) = op {
            provenance.write(layout, storage.bytes() / byte_len(*dtype, 1), doubts);
        } else {
            // These include what the output depended on before.
            provenance.whole = doubts;
        }
    }
}
