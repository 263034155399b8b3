//! Gather and scatter.
//!
//! An index tensor has the rank of the tensor that it indexes, at least 1, and along every axis but
//! the indexed one is no larger than that tensor.

use super::bindings::Bindings;
use super::weighted_gather::merge_around;
use super::{RawTensor, countable};
use crate::layout::merge_axes;
use crate::op::{Fold, Gather, Indexed, Op, Operand, Scatter, ScatterReduce};
use crate::wait::may_block;
use crate::{DType, Error, Result, Shape, ensure, error};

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

/// Where an op reports an index out of range.
pub(crate) enum Fault<'a> {
    /// In a new word, which fails the result with this error if there is one.
    New(Option<Error>),
    /// In the word of the op that it is a step of.
    Shared(&'a RawTensor),
}

impl RawTensor {
    /// For each element of `index`, the element of this tensor at the same position, except that
    /// along `axis` it is at the index.
    pub fn gather(&self, axis: usize, index: &Self, indices: Indices) -> Result<Self> {
        self.gather_reporting(axis, index, Fault::New(self.index_fault(axis, index, indices)?))
    }

    /// [`gather`](Self::gather), from indices of the right dtype into an axis that is not empty.
    pub(crate) fn gather_reporting(
        &self,
        axis: usize,
        index: &Self,
        fault: Fault<'_>,
    ) -> Result<Self> {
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
        self,
        axis: usize,
        index: &Self,
        values: &Self,
        mask: &Self,
        indices: Indices,
    ) -> Result<Self> {
        let fault = self.index_fault(axis, &index.broadcast(values.shape())?, indices)?;
        let target = self.into_writable()?;
        target.overwrite(axis, index, values, mask, Fault::New(fault))?;
        Ok(target)
    }

    /// [`place`](Self::place) in this tensor's memory, whatever else shows that.
    pub(crate) fn overwrite(
        &self,
        axis: usize,
        index: &Self,
        values: &Self,
        mask: &Self,
        fault: Fault<'_>,
    ) -> Result<()> {
        let (index, mask) = (index.broadcast(values.shape())?, mask.broadcast(values.shape())?);
        let values = values.cast(self.dtype)?;
        self.run_indexed(axis, &index, fault, [&values, &mask], |target, [values, mask]| {
            Op::Scatter(Scatter { target, values, mask })
        })
    }

    /// [`place`](Self::place) for any indices: each of `values` is folded into the element at its index.
    /// With no fold, it replaces the element, and of equal indices the last wins. The index
    /// broadcasts to the values along the other axes.
    pub fn scatter(
        self,
        axis: usize,
        index: &Self,
        values: &Self,
        fold: Option<Fold>,
        indices: Indices,
    ) -> Result<Self> {
        self.scatter_reduce(axis, index, (values, None), fold, indices)
    }

    /// The adjoint of [`weighted_gather`](Self::weighted_gather), added to these f32 or f64: each of `values` goes to
    /// the index of each of its taps, times that tap's weight.
    pub fn weighted_scatter(self, axis: usize, taps: [&Self; 2], values: &Self) -> Result<Self> {
        let mut shape = Shape::from_slice(taps[0].shape());
        let count = shape.remove(axis);
        shape[axis] *= count;
        let [index, weights] = [taps[0].reshape(&shape)?, taps[1].reshape(&shape)?];
        let terms = (values, Some(&weights));
        self.scatter_reduce(axis, &index, terms, Some(Fold::Sum), Indices::Trusted)
    }

    fn scatter_reduce(
        self,
        axis: usize,
        index: &Self,
        (values, weights): (&Self, Option<&Self>),
        fold: Option<Fold>,
        indices: Indices,
    ) -> Result<Self> {
        let mut shape = Shape::from_slice(values.shape());
        shape[axis] = index.shape()[axis];
        let spread = index.broadcast(&shape)?;
        let error = self.index_fault(axis, &spread, indices)?;
        if values.is_empty() {
            return self.check_indices(axis, index, indices).map(|()| self);
        }
        countable(shape[axis])?;
        let mut bindings = Bindings::default();
        let mut index = bindings.operand(&spread)?;
        let mut values = bindings.operand(&values.cast(self.dtype)?)?;
        let weights = weights.map(|weights| weights.broadcast(&shape)).transpose()?;
        let mut weights = bindings.optional(weights.as_ref())?;
        let result = self.into_writable()?;
        let mut target = bindings.operand(&result)?;
        shape[axis] = result.shape()[axis];
        target.layout.shape = shape;

        let all = [&mut target, &mut index, &mut values].into_iter().chain(&mut weights);
        let axis = merge_around(&mut Vec::from_iter(all.map(|it| &mut it.layout)), axis..axis + 1);
        result.device.execute_indexed(bindings.0, error, |fault| {
            Op::ScatterReduce(ScatterReduce { fold, axis, target, index, values, weights, fault })
        })?;
        Ok(result)
    }

    /// This value, dense and in memory that nothing else shows.
    fn into_writable(mut self) -> Result<Self> {
        if self.pending_nodes().is_none() && self.is_dense() && self.claim()? {
            return Ok(self);
        }
        let copy = Self::allocate(self.shape(), self.dtype, &self.device)?;
        self.store_into(&copy).map(|()| copy)
    }

    /// Waits to learn whether every one of `index` is in range along `axis`. This is for an op whose
    /// result is empty: no kernel would look at them, and no memory could carry the outcome. They pick
    /// nothing, so a thread that may not block goes on without knowing.
    pub fn check_indices(&self, axis: usize, index: &Self, indices: Indices) -> Result<()> {
        if indices == Indices::Trusted || index.is_empty() {
            return Ok(());
        }
        let (fault, flat) = (self.index_fault(axis, index, indices)?, [index.layout.numel()]);
        if !may_block() {
            return Ok(());
        }
        let lane = Self::full(false.into(), &[], DType::Bool, &self.device)?;
        let picked = Self::allocate(&flat, DType::Bool, &self.device)?;
        let gather = |source, [output]: [Operand; 1]| Op::Gather(Gather { source, output });
        lane.broadcast(&[self.shape()[axis]])?.run_indexed(
            0,
            &index.reshape(&flat)?,
            Fault::New(fault),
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
        fault: Fault<'_>,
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
        let op = |fault| build(Indexed { base, index, step, extent, fault }, operands);
        match fault {
            Fault::New(error) => self.device.execute_indexed(bindings.0, error, op),
            Fault::Shared(word) => self.device.execute(&op(bindings.operand(word)?), &bindings.0),
        }
    }
}
