//! Values that have not been computed yet.
//!
//! Invariant: every buffer that a waiting value will read lists the value among its readers, so
//! that a write can realize it first.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use super::lazy_expr::{LazyExpr, Products};
use super::retention::{self, Busy};
use super::{RawTensor, Source};
use crate::device::Storage;
use crate::dtype::byte_len;
use crate::{Layout, RawDevice, Result, Shape, Site, lock};

/// A value that is computed when something needs it in memory, at most once.
pub(crate) struct Pending {
    shape: Shape,
    /// What the value takes when it is stored.
    bytes: usize,
    state: Mutex<State>,
}

enum State {
    Waiting(LazyExpr),
    Stored(Arc<Storage>),
}

impl Drop for State {
    fn drop(&mut self) {
        if let Self::Waiting(lazy) = self {
            lazy.storages().for_each(|storage| storage.release_lazily());
        }
    }
}

impl Pending {
    pub(super) fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn is_waiting(&self) -> bool {
        // A value that is locked is being read or realized; nobody should wait to learn which.
        self.state.try_lock().map_or(true, |state| matches!(*state, State::Waiting(_)))
    }

    /// Looks at the lazy expression, unless the value has been computed.
    pub(super) fn while_waiting<T>(&self, look: impl FnOnce(&LazyExpr) -> T) -> Option<T> {
        match &*lock(&self.state) {
            State::Waiting(lazy) => Some(look(lazy)),
            State::Stored(_) => None,
        }
    }

    /// Whether the value, which `lazy` computes, should be stored before an op builds on it.
    pub(super) fn is_carried(&self, lazy: &LazyExpr) -> bool {
        // A broadcast may be far larger than all that it reads, and so is worth more kernels.
        let is_expansion = || self.bytes > retention::allowance(lazy.bytes_read()).max(1 << 20);
        lazy.lineage.is_carried(&lazy.sites, || if is_expansion() { 8 } else { 3 })
    }

    /// Stores the value if it alone keeps too much memory alive, and says whether it still waits.
    pub(super) fn stays_pending_unless_wasteful(&self) -> bool {
        let kept = self.while_waiting(|lazy| {
            let (mut bytes, mut device) = (0, None);
            lazy.for_each_read(&mut |storage| {
                if let (Some(holds), Some(lender)) =
                    (storage.lazy_holds_beside(0), storage.lender())
                {
                    // Values that share the memory share the blame.
                    bytes += storage.bytes() / holds;
                    device.get_or_insert_with(|| lender.clone());
                }
            });
            device.filter(|_| bytes > retention::allowance(self.bytes))
        });
        if let Some(Some(device)) = &kept {
            // A value that cannot be computed gives its error to whatever needs it.
            let _ = self.realize(device);
        }
        matches!(kept, Some(None))
    }

    /// The value in row-major order. If it cannot be computed, it stays pending.
    pub(super) fn realize(&self, device: &RawDevice) -> Result<Arc<Storage>> {
        if let State::Stored(storage) = &*lock(&self.state) {
            return Ok(storage.clone());
        }
        // The result is allocated under the lock, where nothing else can be stored.
        retention::release_before(self.bytes);
        let (_busy, mut state) = (Busy::enter(), lock(&self.state));
        let storage = match &*state {
            State::Stored(storage) => return Ok(storage.clone()),
            State::Waiting(lazy) => self.compute(lazy, device)?,
        };
        *state = State::Stored(storage.clone());
        Ok(storage)
    }

    fn compute(&self, lazy: &LazyExpr, device: &RawDevice) -> Result<Arc<Storage>> {
        let root = usize::from(lazy.root());
        let _scope = Site::resume(lazy.sites[root]);
        if let (Some(product), 0) = (&lazy.product, root) {
            return product.realize();
        }
        let output = RawTensor::allocate(&self.shape, lazy.nodes[root].dtype, device)?;
        lazy.store(&output)?;
        output.storage()
    }
}

impl LazyExpr {
    /// Shows `look` the memory that the leaves and a product that has yet to run read.
    fn for_each_read(&self, look: &mut dyn FnMut(&Arc<Storage>)) {
        self.product.iter().for_each(|product| product.for_each_read(look));
        self.storages().for_each(look);
    }

    fn bytes_read(&self) -> usize {
        let mut bytes = 0;
        self.for_each_read(&mut |storage| bytes += storage.bytes());
        bytes
    }

    /// Computes the last node into `output`, which is new memory of the lazy expression's shape.
    pub(super) fn store(&self, output: &RawTensor) -> Result<()> {
        match &self.product {
            Some(product)
                if Arc::strong_count(product) == 1 && product.run_with(self, output)? =>
            {
                Ok(())
            }
            _ => self.store_apart(output),
        }
    }

    /// Runs the product, if there is one, on its own, and then the rest as a map into any window.
    pub(super) fn store_apart(&self, output: &RawTensor) -> Result<()> {
        let outputs = std::slice::from_ref(output);
        let Some(product) = &self.product else { return self.map(&[self.root()], outputs) };
        product.realize()?;
        let (mut rest, shape) = (Self::default(), output.shape());
        let root = rest.inline(self, shape, &Layout::contiguous(shape), Products::Run);
        rest.map(root.as_slice(), outputs)
    }

    /// A tensor of `shape` whose value is the last node.
    pub(super) fn into_tensor(mut self, shape: &[usize], device: &RawDevice) -> Result<RawTensor> {
        let dtype = self.nodes[usize::from(self.root())].dtype;
        device.require(dtype)?;
        if shape.contains(&0) {
            return RawTensor::allocate(shape, dtype, device);
        }
        let (bytes, born) = (byte_len(dtype, shape.iter().product()), self.lineage.complete());
        self.storages().for_each(|storage| storage.hold_lazily());
        let state = Mutex::new(State::Waiting(self));
        let pending = Arc::new(Pending { shape: Shape::from_slice(shape), bytes, state });
        let mut bytes_read = 0;
        pending.while_waiting(|lazy| {
            lazy.for_each_read(&mut |storage| {
                storage.add_reader(&pending);
                bytes_read += storage.bytes();
            });
        });
        if bytes_read > retention::allowance(bytes) {
            retention::watch(&pending, bytes, bytes_read, born);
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

    /// Enqueues pending values. Neighbours of one shape share a launch, and what they have in
    /// common, as far as one kernel holds them.
    pub fn realize_all(tensors: &[&Self]) -> Result<()> {
        let (mut waiting, mut seen) = (Vec::new(), HashSet::new());
        for tensor in tensors {
            tensor.status()?;
            let Source::Pending(pending) = &tensor.source else { continue };
            if pending.while_waiting(|lazy| lazy.product.is_none()) != Some(true) {
                tensor.storage()?;
            } else if seen.insert(Arc::as_ptr(pending)) {
                waiting.push((pending, tensor.view(Layout::contiguous(pending.shape()))));
            }
        }
        for mut alike in
            waiting.chunk_by(|a, b| a.1.shape() == b.1.shape() && a.1.device == b.1.device)
        {
            while !alike.is_empty() {
                alike = &alike[Self::realize_leading(alike)?..];
            }
        }
        Ok(())
    }

    /// Realizes as many of `values` as one map can, and returns how many those were.
    fn realize_leading(values: &[(&Arc<Pending>, Self)]) -> Result<usize> {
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
                |(_, value): &(_, Self)| Self::allocate(value.shape(), value.dtype, device);
            let outputs = values[..count].iter().map(allocate).collect::<Result<Vec<_>>>()?;
            lazy.map(&roots, &outputs)?;
            for ((pending, _), output) in values.iter().zip(outputs) {
                *lock(&pending.state) = State::Stored(output.storage()?);
            }
            return Ok(count);
        }
    }
}
