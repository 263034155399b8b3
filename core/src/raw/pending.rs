//! Values that have not been computed yet.
//!
//! Invariants: every buffer that a waiting value will read lists the value among its readers, so
//! that a write can realize it first. A value is locked before the deferred values that it reads.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::lazy_expr::LazyExpr;
use super::leaf::{Leaf, Origin};
use super::reduce::Terms;
use super::retention::{self, Busy};
use super::{RawTensor, Source, scheduler};
use crate::device::{CheckSet, Storage};
use crate::dtype::byte_len;
use crate::{DType, Layout, RawDevice, Result, Shape, Site, lock};

/// The most deferred values beneath one that is deferred itself, counting each once for every way to
/// it. This bounds every walk through them, and the depth of its recursion.
const MAX_DEFERRED: usize = 24;

/// A value that is computed when something needs it in memory, and then kept.
pub(crate) struct Pending {
    shape: Shape,
    dtype: DType,
    /// Those of a reduction, whose lazy expression is over their shape and ends in a fold.
    terms: Option<Box<Terms>>,
    /// As for [`MAX_DEFERRED`], when the value was made.
    deferred: usize,
    /// The memory that it and those values read.
    bytes_read: usize,
    /// How many leaves of waiting values read this one.
    consumers: AtomicUsize,
    state: Mutex<State>,
}

enum State {
    Waiting(LazyExpr),
    Stored(Arc<Storage>),
}

impl Drop for State {
    fn drop(&mut self) {
        if let Self::Waiting(lazy) = self {
            for leaf in &lazy.leaves {
                match &leaf.origin {
                    Origin::Position => {}
                    Origin::Stored(storage) => storage.release_lazily(),
                    Origin::Deferred(value) => _ = value.consumers.fetch_sub(1, Relaxed),
                }
            }
        }
    }
}

impl Pending {
    pub(super) fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub(super) fn dtype(&self) -> DType {
        self.dtype
    }

    pub(super) fn numel(&self) -> usize {
        self.shape.iter().product()
    }

    /// What the value takes when it is stored.
    pub(super) fn bytes(&self) -> usize {
        byte_len(self.dtype, self.numel())
    }

    pub(super) fn terms(&self) -> Option<&Terms> {
        self.terms.as_deref()
    }

    pub(super) fn is_reduction(&self) -> bool {
        self.terms.is_some()
    }

    /// Whether a leaf may point at the value.
    pub(super) fn may_be_deferred(&self) -> bool {
        self.deferred <= MAX_DEFERRED
    }

    pub(crate) fn is_waiting(&self) -> bool {
        // A value that is locked is being read or realized; nobody should wait to learn which.
        self.state.try_lock().map_or(true, |state| matches!(*state, State::Waiting(_)))
    }

    /// Whether the value is a reduction that has yet to run, or reads one.
    pub(super) fn awaits_reduction(&self) -> bool {
        let awaits = |lazy: &LazyExpr| self.is_reduction() || lazy.awaited().next().is_some();
        (self.is_reduction() || self.deferred > 0) && self.while_waiting(awaits) == Some(true)
    }

    /// The value, if it has been computed.
    pub(super) fn stored(&self) -> Option<Arc<Storage>> {
        match &*lock(&self.state) {
            State::Waiting(_) => None,
            State::Stored(storage) => Some(storage.clone()),
        }
    }

    /// Looks at the lazy expression, unless the value has been computed.
    pub(super) fn while_waiting<T>(&self, look: impl FnOnce(&LazyExpr) -> T) -> Option<T> {
        match &*lock(&self.state) {
            State::Waiting(lazy) => Some(look(lazy)),
            State::Stored(_) => None,
        }
    }

    /// Takes `storage` as the value, unless another thread has stored it first.
    pub(super) fn fulfil(&self, storage: Arc<Storage>) {
        let mut state = lock(&self.state);
        if matches!(*state, State::Waiting(_)) {
            *state = State::Stored(storage);
        }
    }

    /// Whether the value, which `lazy` computes, should be stored before an op builds on it.
    pub(super) fn is_carried(&self, lazy: &LazyExpr) -> bool {
        // A broadcast may be far larger than all that it reads, and so is worth more kernels.
        let is_expansion = || self.bytes() > retention::allowance(self.bytes_read).max(1 << 20);
        lazy.lineage.is_carried(&lazy.sites, || if is_expansion() { 8 } else { 3 })
    }

    /// Runs the product that the value starts from, if something else holds it too. The plain result
    /// has to be stored then, and the rest of the value can stay pending.
    pub(super) fn run_shared_product(&self) -> Result<()> {
        let shared = |lazy: &LazyExpr| lazy.product.as_ref().filter(|it| it.is_shared()).cloned();
        let Some(product) = self.while_waiting(shared).flatten() else { return Ok(()) };
        retention::release_before(product.bytes());
        let _busy = Busy::enter();
        product.realize().map(drop)
    }

    /// Stores the value if it alone keeps too much memory alive, and says whether it still waits.
    pub(super) fn stays_pending_unless_wasteful(self: &Arc<Self>) -> bool {
        if self.consumers.load(Relaxed) > 0 {
            // The values that read this one answer for what it reads, and may yet fuse with it.
            return self.is_waiting();
        }
        let kept = self.while_waiting(|lazy| {
            let (mut bytes, mut device) = (0, None);
            lazy.for_each_read_beneath(&mut |storage| {
                if let (Some(holds), Some(lender)) =
                    (storage.lazy_holds_beside(0), storage.lender())
                {
                    // Values that share the memory share the blame.
                    bytes += storage.bytes() / holds;
                    device.get_or_insert_with(|| lender.clone());
                }
            });
            device.filter(|_| bytes > retention::allowance(self.bytes()))
        });
        if let Some(Some(device)) = &kept {
            // A value that cannot be computed gives its error to whatever needs it.
            let _ = self.realize(device);
        }
        matches!(kept, Some(None))
    }

    /// Adds to `checks` those behind the elements of `layout`. This computes nothing.
    pub(super) fn add_checks(&self, layout: &Layout, checks: &mut CheckSet) -> Result<()> {
        match &*lock(&self.state) {
            State::Stored(storage) => storage.add_checks(layout, checks),
            State::Waiting(lazy) => {
                lazy.product.iter().try_for_each(|product| product.add_checks(checks))?;
                lazy.leaves.iter().try_for_each(|Leaf { origin, layout, .. }| match origin {
                    Origin::Position => Ok(()),
                    Origin::Stored(storage) => storage.add_checks(layout, checks),
                    Origin::Deferred(value) => value.add_checks(layout, checks),
                })
            }
        }
    }

    /// The value in row-major order. If it cannot be computed, it stays pending.
    pub(super) fn realize(self: &Arc<Self>, device: &RawDevice) -> Result<Arc<Storage>> {
        if let Some(storage) = self.stored() {
            return Ok(storage);
        }
        // The result is allocated under the lock, where nothing else can be stored.
        retention::release_before(self.bytes());
        let _busy = Busy::enter();
        if self.awaits_reduction() {
            scheduler::run_reductions(&[self], device)?;
        }
        let mut state = lock(&self.state);
        let storage = match &*state {
            State::Stored(storage) => return Ok(storage.clone()),
            State::Waiting(lazy) => self.compute(lazy, device)?,
        };
        *state = State::Stored(storage.clone());
        Ok(storage)
    }

    fn compute(&self, lazy: &LazyExpr, device: &RawDevice) -> Result<Arc<Storage>> {
        let root = lazy.root();
        let _scope = Site::resume(lazy.sites[usize::from(root)]);
        if let (Some(product), 0) = (&lazy.product, root) {
            return product.realize();
        }
        let output = RawTensor::allocate(&self.shape, self.dtype, device)?;
        lazy.store(&[root], std::slice::from_ref(&output))?;
        output.storage()
    }
}

impl LazyExpr {
    /// Shows `look` the memory that the leaves and a product that has yet to run read.
    fn for_each_read(&self, look: &mut dyn FnMut(&Arc<Storage>)) {
        self.product.iter().for_each(|product| product.for_each_read(look));
        self.storages().for_each(look);
    }

    /// [`for_each_read`](Self::for_each_read) here and in the deferred values beneath.
    fn for_each_read_beneath(&self, look: &mut dyn FnMut(&Arc<Storage>)) {
        self.for_each_read(look);
        for value in self.leaves.iter().filter_map(Leaf::deferred) {
            value.while_waiting(|lazy| lazy.for_each_read_beneath(look));
        }
    }

    /// How many deferred values beneath still wait, and the bytes that they and this expression read.
    /// Both are counted afresh, or they would grow with every turn of a loop.
    fn weight(&self) -> (usize, usize) {
        let (mut deferred, mut bytes_read) = (0, 0);
        self.for_each_read(&mut |storage| bytes_read += storage.bytes());
        for value in self.leaves.iter().filter_map(Leaf::deferred) {
            let beneath = value.while_waiting(Self::weight);
            deferred += beneath.map_or(0, |(count, _)| 1 + count);
            bytes_read += beneath.map_or(value.bytes(), |(_, bytes)| bytes);
        }
        (deferred, bytes_read)
    }

    /// A tensor of `shape` whose value is the last node.
    pub(super) fn into_tensor(self, shape: &[usize], device: &RawDevice) -> Result<RawTensor> {
        self.into_pending(shape, None, device)
    }

    /// A tensor of `shape` whose value is the last node, which is a fold if there are `terms`.
    pub(super) fn into_pending(
        mut self,
        shape: &[usize],
        terms: Option<Box<Terms>>,
        device: &RawDevice,
    ) -> Result<RawTensor> {
        let dtype = self.nodes[usize::from(self.root())].dtype;
        device.require(dtype)?;
        if shape.contains(&0) {
            return RawTensor::allocate(shape, dtype, device);
        }
        let (born, (deferred, bytes_read)) = (self.lineage.complete(), self.weight());
        for leaf in &self.leaves {
            match &leaf.origin {
                Origin::Position => {}
                Origin::Stored(storage) => storage.hold_lazily(),
                Origin::Deferred(value) => _ = value.consumers.fetch_add(1, Relaxed),
            }
        }
        let pending = Arc::new(Pending {
            shape: shape.into(),
            dtype,
            terms,
            deferred,
            bytes_read,
            consumers: AtomicUsize::new(0),
            state: Mutex::new(State::Waiting(self)),
        });
        pending
            .while_waiting(|lazy| lazy.for_each_read(&mut |storage| storage.add_reader(&pending)));
        if bytes_read > retention::allowance(pending.bytes()) {
            retention::watch(&pending, pending.bytes(), bytes_read, born);
        }

        let source = if device.options().fusion {
            Source::Pending(pending)
        } else {
            Source::Stored(pending.realize(device)?)
        };
        Ok(RawTensor { source, layout: Layout::contiguous(shape), dtype, device: device.clone() })
    }
}

impl RawTensor {
    /// The number of nodes that the value still has to compute, if it is waiting.
    pub(super) fn pending_nodes(&self) -> Option<usize> {
        let Source::Pending(pending) = &self.source else { return None };
        pending.while_waiting(|lazy| lazy.nodes.len())
    }
}
