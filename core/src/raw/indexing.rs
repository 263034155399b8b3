//! Gather and scatter.
//!
//! An index tensor has the rank of the tensor that it indexes, at least 1, and along every axis but
//! the indexed one is no larger than that tensor.

use super::RawTensor;
use super::bindings::Bindings;
use crate::dtype::widened;
use crate::expr::Binary;
use crate::layout::merge_axes;
use crate::op::{Fold, Gather, Indexed, Op, Operand, Scatter};
use crate::{DType, Error, Result, ensure, error};

/// Where indices come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Indices {
    /// From the user: one out of range fails the result.
    Checked,
    /// From an op that turns its own bad input into an index out of range, which fails the result
    /// with this message.
    Guard(&'static str),
    /// From an op's own arithmetic: one out of range reads as 0 or writes nothing, and that is all.
    Trusted,
}

impl RawTensor {
    /// For each element of `index`, the element of this tensor at the same position, except that
    /// along `axis` it is at the index.
    pub fn gather(&self, axis: usize, index: &Self, indices: Indices) -> Result<Self> {
        let fault = self.index_fault(axis, index, indices)?;
        let result = Self::allocate(index.shape(), self.dtype, &self.device)?;
        self.run_indexed(axis, index, fault, [&result], |source, [output]| {
            Op::Gather(Gather { source, output })
        })?;
        Ok(result)
    }

    /// This value with each of `values` whose `mask` is true at its index along `axis`: in the same
    /// memory, if nothing else shows that. No two of them may have the same destination. The index
    /// and the mask broadcast to the values.
    pub fn place(
        mut self,
        axis: usize,
        index: &Self,
        values: &Self,
        mask: &Self,
        indices: Indices,
    ) -> Result<Self> {
        let (index, mask) = (index.broadcast(values.shape())?, mask.broadcast(values.shape())?);
        let fault = self.index_fault(axis, &index, indices)?;
        if self.pending_nodes().is_some() || !self.is_dense() || !self.claim()? {
            let copy = Self::allocate(self.shape(), self.dtype, &self.device)?;
            self.store_into(&copy)?;
            self = copy;
        }
        let values = values.cast(self.dtype)?;
        self.run_indexed(axis, &index, fault, [&values, &mask], |target, [values, mask]| {
            Op::Scatter(Scatter { target, values, mask })
        })?;
        Ok(self)
    }

    /// [`place`](Self::place) for any indices: each of `values` is folded into the element at its index.
    /// With no fold, it replaces the element, and of equal indices the last wins. The index
    /// broadcasts to the values along the other axes.
    ///
    /// Atomics would add floats in another order on each run. Instead the indices are sorted, each
    /// run of equal ones is folded by a scan, and the end of each run is placed.
    pub fn scatter(
        self,
        axis: usize,
        index: &Self,
        values: &Self,
        fold: Option<Fold>,
        indices: Indices,
    ) -> Result<Self> {
        let spread = |tensor: &Self| tensor.broadcast(values.shape());
        self.index_fault(axis, &spread(index)?, indices)?;
        if values.is_empty() {
            return self.check_indices(axis, index, indices).map(|()| self);
        }
        let (keys, order) = index.sort(axis, false)?;
        let mut sorted =
            values.cast(self.dtype)?.gather(axis, &spread(&order)?, Indices::Trusted)?;

        let length = keys.shape()[axis];
        let part = |tensor: &Self, start, len| tensor.view(tensor.layout.narrow(axis, start, len));
        let steps = part(&keys, 1, length - 1).with(Binary::Ne, &part(&keys, 0, length - 1))?;
        let mut shape = keys.layout.shape.clone();
        shape[axis] = length + 1;
        let mut borders = Self::full(true.into(), &shape, DType::Bool, &self.device)?;
        borders.assign(&|layout| Ok(layout.narrow(axis, 1, length - 1)), (&steps).into())?;

        if let Some(fold) = fold {
            let restarts = spread(&part(&borders, 0, length))?;
            let runs = sorted.scan(fold, axis, Some(&restarts), widened(self.dtype))?;
            let before = self.gather(axis, &spread(&keys)?, Indices::Trusted)?;
            sorted = runs.with(fold.function(), &before)?;
        }
        self.place(axis, &keys, &sorted, &part(&borders, 1, length), indices)
    }

    /// Waits to learn whether every one of `index` is in range along `axis`. This is for an op whose
    /// result is empty: no kernel would look at them, and no memory could carry the outcome.
    pub fn check_indices(&self, axis: usize, index: &Self, indices: Indices) -> Result<()> {
        if indices == Indices::Trusted || index.is_empty() {
            return Ok(());
        }
        let (fault, flat) = (self.index_fault(axis, index, indices)?, [index.layout.numel()]);
        let lane = Self::full(false.into(), &[], DType::Bool, &self.device)?;
        let picked = Self::allocate(&flat, DType::Bool, &self.device)?;
        let gather = |source, [output]: [Operand; 1]| Op::Gather(Gather { source, output });
        lane.broadcast(&[self.shape()[axis]])?.run_indexed(
            0,
            &index.reshape(&flat)?,
            fault,
            [&picked],
            gather,
        )?;
        picked.verify()
    }

    /// The error that an index out of range would give. It is given at once if all must be.
    fn index_fault(&self, axis: usize, index: &Self, indices: Indices) -> Result<Option<Error>> {
        self.status()?;
        ensure!(index.dtype.is_integer(), DType, "indices must be integers, not {}", index.dtype);
        let (shape, extent) = (self.shape(), self.shape()[axis]);
        let fault = || error!(Index, "an index is outside 0..{extent}, axis {axis} of {shape:?}");
        if extent == 0 && !index.is_empty() {
            return Err(fault());
        }
        Ok(match indices {
            Indices::Checked => Some(fault()),
            Indices::Guard(message) => Some(error!(Argument, "{message}")),
            Indices::Trusted => None,
        })
    }

    /// Runs the op that `build` makes from this tensor's indexed elements and from `others`, which
    /// have the shape of `index`.
    fn run_indexed<const N: usize>(
        &self,
        axis: usize,
        index: &Self,
        fault: Option<Error>,
        others: [&Self; N],
        build: impl FnOnce(Indexed, [Operand; N]) -> Op,
    ) -> Result<()> {
        if index.is_empty() {
            return Ok(());
        }
        let mut bindings = Bindings::default();
        let (mut base, mut index) = (bindings.operand(self)?, bindings.operand(index)?);
        let (extent, step) = (self.shape()[axis], std::mem::take(&mut base.layout.strides[axis]));
        base.layout.shape = index.layout.shape.clone();
        let mut operands = std::array::from_fn(|_| index.clone());
        for (operand, tensor) in operands.iter_mut().zip(others) {
            *operand = bindings.operand(tensor)?;
        }

        let all = [&mut base, &mut index].into_iter().chain(&mut operands);
        let mut layouts: Vec<_> = all.map(|operand| &mut operand.layout).collect();
        merge_axes(&mut layouts, 0..self.layout.rank());
        self.device.execute_indexed(bindings.0, fault, |fault| {
            build(Indexed { base, index, step, extent, fault }, operands)
        })
    }
}
