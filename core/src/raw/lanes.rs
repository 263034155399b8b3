//! Ops that turn each lane (the elements along one axis) into another of the same length.
//!
//! A tensor of rank 0 counts as one lane of one element, along axis 0.

use super::RawTensor;
use super::bindings::Bindings;
use super::reduce::countable;
use crate::dtype::floating;
use crate::op::{Fold, Normalize, Op, Operand, Scan, Softmax, Sort};
use crate::{DType, Layout, Number, Result};

impl RawTensor {
    /// The running fold along `axis`, begun afresh where `restarts`, of this shape, is true.
    /// `dtype` is the result's, and has the elements' arithmetic type.
    pub fn scan(
        &self,
        fold: Fold,
        axis: usize,
        restarts: Option<&Self>,
        dtype: DType,
    ) -> Result<Self> {
        let lanes = self.lanes(axis);
        self.run_as(&lanes, dtype, |input, output, bindings| {
            let restarts = restarts.map(|restarts| restarts.reshape(&lanes)).transpose()?;
            Ok(Op::Scan(Scan {
                fold,
                input,
                restarts: bindings.optional(restarts.as_ref())?,
                output,
            }))
        })
    }

    /// Softmax along `axis`, or its logarithm. Bools and integers are taken as f32.
    pub fn softmax(&self, axis: usize, log: bool) -> Result<Self> {
        let dtype = floating(self.dtype);
        self.cast(dtype)?.run_as(&self.lanes(axis), dtype, |input, output, _| {
            Ok(Op::Softmax(Softmax { log, input, output }))
        })
    }

    /// Layer norm, or without `centre` RMS norm, over the axes from `first_axis` on. The weight and
    /// the bias have those axes' shape, and this tensor's float dtype.
    pub fn normalize(
        &self,
        first_axis: usize,
        centre: bool,
        eps: f64,
        [weight, bias]: [Option<&Self>; 2],
    ) -> Result<Self> {
        let (outer, row) = self.shape().split_at(first_axis);
        let rows = [outer.iter().product(), row.iter().product()];
        self.run_as(&rows, self.dtype, |input, output, bindings| {
            let mut flat = |tensor: Option<&Self>| {
                let tensor = tensor.map(|tensor| tensor.reshape(&rows[1..])).transpose()?;
                bindings.optional(tensor.as_ref())
            };
            let (weight, bias) = (flat(weight)?, flat(bias)?);
            let eps = Number::new(eps.into(), self.dtype)?;
            Ok(Op::Normalize(Normalize { centre, eps, input, weight, bias, output }))
        })
    }

    /// The elements sorted stably along `axis`, and where each of them stood.
    pub fn sort(&self, axis: usize, descending: bool) -> Result<(Self, Self)> {
        let [outer, length, inner] = self.lanes(axis);
        countable(length)?;
        let last = self.layout.rank().saturating_sub(1);
        let swap = |tensor: &Self| {
            if axis == last {
                tensor.clone()
            } else {
                tensor.view(tensor.layout.transpose(axis, last))
            }
        };
        let (source, rows) = (swap(self), [outer * inner, length]);
        let positions = Self::allocate(source.shape(), DType::I32, &self.device)?;
        let sorted = source.run_as(&rows, self.dtype, |input, values, bindings| {
            let indices = bindings.operand(&positions.reshape(&rows)?)?;
            Ok(Op::Sort(Sort { descending, input, values, indices }))
        })?;
        Ok((swap(&sorted), swap(&positions)))
    }

    /// The shape as `[outer, length, inner]` around `axis`.
    fn lanes(&self, axis: usize) -> [usize; 3] {
        let size = |axes: &[usize]| axes.iter().product();
        match self.shape().split_at(axis) {
            (outer, [length, inner @ ..]) => [size(outer), *length, size(inner)],
            _ => [1; 3],
        }
    }

    /// A new tensor of this shape, filled by the op that `build` makes from this tensor and the
    /// result, both seen as `shape`.
    fn run_as(
        &self,
        shape: &[usize],
        dtype: DType,
        build: impl FnOnce(Operand, Operand, &mut Bindings) -> Result<Op>,
    ) -> Result<Self> {
        self.status()?;
        if self.is_empty() {
            return Self::allocate(self.shape(), dtype, &self.device);
        }
        let mut bindings = Bindings::default();
        let input = bindings.operand(&self.reshape(shape)?)?;
        let result = Self::allocate(shape, dtype, &self.device)?;
        let output = bindings.operand(&result)?;
        let op = build(input, output, &mut bindings)?;
        self.device.execute(&op, &bindings.0)?;
        Ok(result.view(Layout::contiguous(self.shape())))
    }
}
