//! Writing elements by index, into a copy.

use twinsor_core::op::Fold;
use twinsor_core::raw::Indices;
use twinsor_core::{Shape, ensure};

use super::Tensor;
use crate::args::{Value, resolve_lane_axis};
use crate::{Axis, Operand, Result};

/// # Writing by index
///
/// These return a changed copy. What they write is cast to this tensor's dtype, and indices are
/// checked as [`gather`](Self::gather) checks them. Of several values with one destination the last
/// wins, or they are combined in an order that never varies.
impl Tensor {
    /// Puts each element of `source` at its own position, except that along `axis` it is at the
    /// index: `out[i][index[i][j]] = source[i][j]` for axis 1. A number stands for every element.
    ///
    /// # Errors
    /// If the ranks differ, or `index` is larger than `source`, or than this tensor along any other
    /// axis.
    #[doc = example!([1, 2, 3], "x.scatter(0, &Tensor::new([2, 0], x.device())?, 9)?", "[9 2 9]")]
    #[doc(alias = "put_along_axis")]
    #[track_caller]
    pub fn scatter(&self, axis: impl Axis, index: &Self, source: impl Operand) -> Result<Self> {
        self.write_elements("scatter", axis.signed(), index, source.value(), None)
    }

    /// Adds each element of `source` where [`scatter`](Self::scatter) would put it.
    ///
    /// # Errors
    /// As for `scatter`.
    #[doc = example!([1, 1, 0], "x.scatter_add(0, &x, 3)?", "[4 7 0]")]
    #[track_caller]
    pub fn scatter_add(&self, axis: impl Axis, index: &Self, source: impl Operand) -> Result<Self> {
        self.write_elements("scatter_add", axis.signed(), index, source.value(), Some(Fold::Sum))
    }

    /// Adds the slices of `source` to those along `axis` that `index` names. A number stands for
    /// every element.
    ///
    /// # Errors
    /// If `source` does not broadcast to the shape that [`index_select`](Self::index_select) gives.
    #[doc = example!(
        [[1, 2], [3, 4]], "x.index_add(0, &Tensor::new([0, 0], x.device())?, &x)?", "[[5 8]\n [3 4]]"
    )]
    #[track_caller]
    pub fn index_add(&self, axis: impl Axis, index: &Self, source: impl Operand) -> Result<Self> {
        self.write_slices("index_add", axis.signed(), index, source.value(), Some(Fold::Sum))
    }

    /// Puts the slices of `source` in place of those along `axis` that `index` names. With a
    /// number, this is PyTorch's `index_fill`.
    ///
    /// # Errors
    /// As for [`index_add`](Self::index_add).
    #[doc = example!(
        [[1, 2], [3, 4]], "x.index_copy(1, &Tensor::new([0], x.device())?, 0)?", "[[0 2]\n [0 4]]"
    )]
    #[doc(alias = "index_fill", alias = "index_put")]
    #[track_caller]
    pub fn index_copy(&self, axis: impl Axis, index: &Self, source: impl Operand) -> Result<Self> {
        self.write_slices("index_copy", axis.signed(), index, source.value(), None)
    }

    #[track_caller]
    fn write_elements(
        &self,
        op: &'static str,
        axis: isize,
        index: &Self,
        source: Value<'_>,
        fold: Option<Fold>,
    ) -> Result<Self> {
        let _call = self.enter_with(op, [index])?;
        let axis = resolve_lane_axis(axis, self.shape())?;
        let mut values = self.alike(source)?;
        if let Value::Scalar(_) = source {
            values = values.broadcast_to(index.shape())?;
        }
        self.check_index(axis, index)?;
        let (lanes, given) = (index.with_an_axis()?, values.with_an_axis()?);
        ensure!(
            lanes.rank() == given.rank()
                && lanes.shape().iter().zip(given.shape()).all(|(used, size)| used <= size),
            Shape,
            "a source of {:?} does not cover indices of {:?}",
            values.shape(),
            index.shape()
        );
        let used = given.viewed(&|layout| {
            let axes = lanes.shape().iter().enumerate();
            Ok(axes.fold(layout.clone(), |layout, (axis, &size)| layout.narrow(axis, 0, size)))
        })?;
        let written =
            self.with_an_axis()?.scattered(axis, &lanes, &used, fold, Indices::Checked)?;
        written.reshaped(self.shape())
    }

    #[track_caller]
    fn write_slices(
        &self,
        op: &'static str,
        axis: isize,
        index: &Self,
        source: Value<'_>,
        fold: Option<Fold>,
    ) -> Result<Self> {
        let _call = self.enter_with(op, [index])?;
        let (axis, target) = (resolve_lane_axis(axis, self.shape())?, self.with_an_axis()?);
        let (before, after) = (&target.shape()[..axis], &target.shape()[axis + 1..]);
        let around = |middle: &[usize]| -> Shape { [before, middle, after].concat().into() };
        let slices = self.alike(source)?.broadcast_to(&around(index.shape())[..])?;
        let slices = slices.reshaped(&around(&[index.numel()]))?;
        let line = index.laid_along(axis, target.rank())?;
        target.scattered(axis, &line, &slices, fold, Indices::Checked)?.reshaped(self.shape())
    }

    /// A copy with each of `values` folded into the element at its index along `axis`, or with no
    /// fold put there. All three have one rank, at least 1, and `index` broadcasts to the values
    /// along the other axes.
    pub(crate) fn scattered(
        &self,
        axis: usize,
        index: &Self,
        values: &Self,
        fold: Option<Fold>,
        indices: Indices,
    ) -> Result<Self> {
        self.raw.scatter(axis, &index.raw, &values.raw, fold, indices).map(Self::from_raw)
    }
}
