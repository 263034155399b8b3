//! Giving many tensors new values that are computed from their old ones, as an optimiser does.

use std::sync::Arc;

use smallvec::SmallVec;

use super::batch::Batch;
use super::lazy_expr::{LazyExpr, Products};
use super::leaf::Leaf;
use super::retention::Busy;
use super::{RawTensor, Source};
use crate::Result;
use crate::expr::NodeId;
use crate::op::Op;

/// Larger tensors gain nothing from sharing a launch, and so share one kernel instead.
const MOST_BATCHED_ELEMENTS: usize = 1 << 18;

/// Tensors of one shape and device that change together or not at all.
pub struct Replacement<'a> {
    targets: SmallVec<[&'a mut RawTensor; 4]>,
    values: Vec<RawTensor>,
    /// Where the values are on their way to.
    outputs: Vec<RawTensor>,
    is_done: bool,
}

impl<'a> Replacement<'a> {
    /// Each of `values` has the shape, dtype and device of its target. The target is updated in place if
    /// nothing but it and these values shows its memory.
    pub fn new(targets: impl Iterator<Item = &'a mut RawTensor>, values: Vec<RawTensor>) -> Self {
        Self { targets: targets.collect(), values, outputs: Vec::new(), is_done: false }
    }

    /// Whether the targets have their new values.
    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// Carries out `replacements`, of which none reads a target of another. Small ones share launches. The
    /// caller answers for the new values, which then depend on no bounds check: so one that has
    /// any shares its memory with no other tensor.
    ///
    /// # Errors
    /// If a value cannot be computed. Those that are [done](Self::is_done) by then stay so.
    pub fn run_all(replacements: &mut [Self]) -> Result<()> {
        // Storing a value unasked could take a reference to memory that has been found to have no other.
        let _busy = Busy::enter();
        for alike in replacements.chunk_by_mut(|a, b| a.targets[0].device == b.targets[0].device) {
            let device = alike[0].targets[0].device.clone();
            let (mut batch, mut batched) = (Batch::default(), Vec::<&mut Self>::new());
            for replacement in alike {
                let Some((lazy, roots)) = replacement.prepare()? else {
                    replacement.finish()?;
                    continue;
                };
                let (map, bindings) = lazy.as_map(&roots, &replacement.outputs)?;
                if replacement.outputs[0].layout.numel() > MOST_BATCHED_ELEMENTS {
                    device.execute(&Op::Map(map), &bindings.0)?;
                    replacement.finish()?;
                    continue;
                }
                while !batch.takes(&map, &bindings, &device) {
                    batch.launch(&device)?;
                    batched.drain(..).try_for_each(Self::finish)?;
                }
                batched.push(replacement);
            }
            batch.launch(&device)?;
            batched.drain(..).try_for_each(Self::finish)?;
        }
        Ok(())
    }

    /// Chooses the outputs. If the values are one map, this gives its expression and its roots. If not, it
    /// computes them now, in new memory.
    fn prepare(&mut self) -> Result<Option<(LazyExpr, Vec<NodeId>)>> {
        let (mut lazy, mut roots) = (LazyExpr::default(), Vec::new());
        for value in &self.values {
            roots.push(lazy.include(value, Products::Run)?);
            let is_map = value.pending_nodes().is_some() && lazy.awaited().next().is_none();
            if !is_map || !lazy.fits(self.values.len(), &value.device) {
                drop(lazy);
                RawTensor::realize_all(&Vec::from_iter(&self.values))?;
                self.outputs =
                    self.values.iter().map(RawTensor::realized).collect::<Result<_>>()?;
                return Ok(None);
            }
        }
        self.values.clear();
        for target in &mut self.targets {
            **target = target.realized()?;
            self.outputs.push(match target.is_shown_only_to(&lazy) {
                true => target.clone(),
                false => RawTensor::allocate(target.shape(), target.dtype, &target.device)?,
            });
        }
        Ok(Some((lazy, roots)))
    }

    fn finish(&mut self) -> Result<()> {
        for (target, output) in self.targets.iter_mut().zip(self.outputs.drain(..)) {
            output.storage()?.forget_checks();
            **target = output;
        }
        self.is_done = true;
        Ok(())
    }
}

impl RawTensor {
    /// Whether a map of `lazy` may overwrite this tensor: its memory has no other holder than the leaves of
    /// `lazy`, and each of those reads just the element that is written.
    fn is_shown_only_to(&self, lazy: &LazyExpr) -> bool {
        let Source::Stored(storage) = &self.source else { return false };
        let reads = |leaf: &&Leaf| leaf.storage().is_some_and(|it| Arc::ptr_eq(it, storage));
        let mut leaves = lazy.leaves.iter().filter(reads);
        storage.is_pooled()
            && self.is_dense()
            && self.bytes() == storage.bytes()
            && Arc::strong_count(storage) == 1 + leaves.clone().count()
            && leaves.all(|leaf| leaf.layout == self.layout)
    }
}
