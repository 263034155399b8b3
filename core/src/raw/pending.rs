//! Values that have not been computed yet.
//!
//! Invariant: every buffer that a waiting value will read lists the value among its readers, so
//! that a write can realize it first.

use std::sync::{Arc, Mutex};

use super::formula::{Formula, Products};
use super::{RawTensor, Source};
use crate::device::Storage;
use crate::{Layout, RawDevice, Result, Shape, Site, lock};

/// A value that is computed when something needs it in memory, at most once.
pub(crate) struct Pending {
    shape: Shape,
    state: Mutex<State>,
}

enum State {
    Waiting(Formula),
    Stored(Arc<Storage>),
}

impl Pending {
    pub(super) fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub(crate) fn is_waiting(&self) -> bool {
        // A value that is locked is being read or realized; nobody should wait to learn which.
        self.state.try_lock().map_or(true, |state| matches!(*state, State::Waiting(_)))
    }

    /// Looks at the formula, unless the value has been computed.
    pub(super) fn while_waiting<T>(&self, look: impl FnOnce(&Formula) -> T) -> Option<T> {
        match &*lock(&self.state) {
            State::Waiting(formula) => Some(look(formula)),
            State::Stored(_) => None,
        }
    }

    /// The value in row-major order. If it cannot be computed, it stays pending.
    pub(super) fn realize(&self, device: &RawDevice) -> Result<Arc<Storage>> {
        let mut state = lock(&self.state);
        let storage = match &*state {
            State::Stored(storage) => return Ok(storage.clone()),
            State::Waiting(formula) => self.compute(formula, device)?,
        };
        *state = State::Stored(storage.clone());
        Ok(storage)
    }

    fn compute(&self, formula: &Formula, device: &RawDevice) -> Result<Arc<Storage>> {
        let root = usize::from(formula.root());
        let _scope = Site::resume(formula.sites[root]);
        if let (Some(product), 0) = (&formula.product, root) {
            return product.realize();
        }
        let output = RawTensor::allocate(&self.shape, formula.nodes[root].dtype, device)?;
        formula.store(&output)?;
        output.storage()
    }
}

impl Formula {
    /// Computes the last node into `output`, which is new memory of the formula's shape.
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
    pub(super) fn into_tensor(self, shape: &[usize], device: &RawDevice) -> Result<RawTensor> {
        let dtype = self.nodes[usize::from(self.root())].dtype;
        device.require(dtype)?;
        if shape.contains(&0) {
            return RawTensor::allocate(shape, dtype, device);
        }
        let pending = Arc::new(Pending {
            shape: Shape::from_slice(shape),
            state: Mutex::new(State::Waiting(self)),
        });
        pending.while_waiting(|formula| {
            formula.product.iter().for_each(|product| product.add_reader(&pending));
            let read = formula.leaves.iter().filter_map(|leaf| leaf.storage.as_ref());
            read.for_each(|storage| storage.add_reader(&pending));
        });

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
        pending.while_waiting(|formula| formula.nodes.len())
    }

    /// Enqueues pending values. Neighbours of one shape share a launch, and what they have in
    /// common, as far as one kernel holds them.
    pub fn realize_all(tensors: &[&Self]) -> Result<()> {
        let mut waiting = Vec::new();
        for tensor in tensors {
            tensor.status()?;
            let Source::Pending(pending) = &tensor.source else { continue };
            if pending.while_waiting(|formula| formula.product.is_none()) != Some(true) {
                tensor.storage()?;
            } else if !waiting.iter().any(|&(known, _)| Arc::ptr_eq(known, pending)) {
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
            let (mut formula, mut roots) = (Formula::default(), Vec::new());
            for (_, value) in &values[..count] {
                roots.push(formula.include(value, Products::Run)?);
                if !formula.fits(count, device) {
                    break;
                }
            }
            if count > 1 && !formula.fits(count, device) {
                count -= 1;
                continue;
            }
            let allocate =
                |(_, value): &(_, Self)| Self::allocate(value.shape(), value.dtype, device);
            let outputs = values[..count].iter().map(allocate).collect::<Result<Vec<_>>>()?;
            formula.map(&roots, &outputs)?;
            for ((pending, _), output) in values.iter().zip(outputs) {
                *lock(&pending.state) = State::Stored(output.storage()?);
            }
            return Ok(count);
        }
    }
}
