//! Writing elements by index, into a copy.

use twinsor_core::dtype::widened;
use twinsor_core::op::Fold;
use twinsor_core::raw::Indices;
use twinsor_core::{Shape, ensure};

use super::gradient;
use crate::args::{Value, resolve_row_axis};
use crate::{Axis, DType, Operand, Result, Tensor};

/// How [`Tensor::scatter_reduce`] combines the values that have one destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Combine {
    /// Their sum.
    Sum,
    /// Their product.
    Prod,
    /// Their mean, which among integers is rounded down.
    Mean,
    /// The largest, or NaN if there is one.
    Max,
    /// The smallest, or NaN if there is one.
    Min,
}

options! {
    /// The settings of [`Tensor::scatter_reduce`]. A [`Combine`] on its own converts into them.
    ScatterOptions {
        /// How values are combined. The default is their sum.
        combine(Combine): Combine = Combine::Sum;
        /// Whether the element at the destination is one of them. The default is yes.
        include_self(bool): bool = true;
    }
}

impl From<Combine> for ScatterOptions {
    fn from(combine: Combine) -> Self {
        Self::default().combine(combine)
    }
}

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

    /// Combines the elements of `source` where [`scatter`](Self::scatter) would put them. An
    /// element that no index names stays as it is.
    ///
    /// # Errors
    /// As for `scatter`.
    ///
    /// ```
    /// # use twinsor::{Combine, Device, ScatterOptions, Tensor};
    /// let x = Tensor::new([8, 8], &Device::cpu())?;
    /// let (index, source) = (Tensor::new([0, 0], x.device())?, Tensor::new([1, 3], x.device())?);
    /// assert_eq!(x.scatter_reduce(0, &index, &source, Combine::Mean)?.to_string(), "[4 8]");
    /// let max = ScatterOptions::from(Combine::Max).include_self(false);
    /// assert_eq!(x.scatter_reduce(0, &index, &source, max)?.to_string(), "[3 8]");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn scatter_reduce(
        &self,
        axis: impl Axis,
        index: &Self,
        source: impl Operand,
        options: impl Into<ScatterOptions>,
    ) -> Result<Self> {
        let _call = self.enter("scatter_reduce")?;
        self.combined(axis.signed(), index, source.value(), options.into())
    }

    /// Adds the slices of `source` to those along `axis` that `index` names. A number stands for
    /// every element.
    ///
    /// # Errors
    /// If `source` does not broadcast to the shape that [`index_select`](Self::index_select) gives.
    #[doc = example!(
        [[1, 2], [3, 4]],
        "x.index_add(0, &Tensor::new([0, 0], x.device())?, &x)?",
        "[[5 8]\n [3 4]]"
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
    #[doc(alias = "index_fill")]
    #[track_caller]
    pub fn index_copy(&self, axis: impl Axis, index: &Self, source: impl Operand) -> Result<Self> {
        self.write_slices("index_copy", axis.signed(), index, source.value(), None)
    }

    fn combined(
        &self,
        axis: isize,
        index: &Self,
        source: Value<'_>,
        options: ScatterOptions,
    ) -> Result<Self> {
        let ScatterOptions { combine, include_self } = options;
        let [lowest, highest] = self.dtype().limits();
        let (fold, neutral) = match combine {
            Combine::Sum | Combine::Mean => (Fold::Sum, 0.into()),
            Combine::Prod => (Fold::Prod, 1.into()),
            Combine::Max => (Fold::Max, lowest),
            Combine::Min => (Fold::Min, highest),
        };
        let start = if include_self { self.clone() } else { self.scatter(axis, index, neutral)? };
        let folded = |x: &Self| x.write_elements("scatter_reduce", axis, index, source, Some(fold));
        if combine != Combine::Mean {
            return folded(&start);
        }
        let sums = folded(&start.to_dtype(widened(self.dtype())))?;
        let own = Self::full(self.shape(), include_self, DType::I32, self.device())?;
        let counts = own.scatter_add(axis, index, 1)?.maximum(1).to_dtype(sums.dtype());
        let means = if self.dtype().is_float() { sums / counts } else { sums.floor_divide(counts) };
        means.to_dtype(self.dtype()).checked()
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
        let axis = resolve_row_axis(axis, self.shape())?;
        let mut values = self.alike(source)?;
        if let Value::Scalar(_) = source {
            values = values.broadcast_to(index.shape())?;
        }
        self.check_index(axis, index)?;
        if index.numel() == 0 {
            return Ok(self.clone());
        }
        let (places, given) = (index.with_an_axis()?, values.with_an_axis()?);
        ensure!(
            places.rank() == given.rank()
                && places.shape().iter().zip(given.shape()).all(|(used, size)| used <= size),
            Shape,
            "a source of {:?} does not cover indices of {:?}",
            values.shape(),
            index.shape()
        );
        let used = given.viewed(&|layout| {
            let axes = places.shape().iter().enumerate();
            Ok(axes.fold(layout.clone(), |layout, (axis, &size)| layout.narrow(axis, 0, size)))
        })?;
        let written =
            self.with_an_axis()?.scattered(axis, &places, &used, fold, Indices::Checked)?;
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
        self.with_slices(
            resolve_row_axis(axis, self.shape())?,
            index,
            source,
            fold,
            Indices::Checked,
        )
    }

    /// A copy with the slices of `source` folded into those along `axis` that `index` names, or put there.
    pub(super) fn with_slices(
        &self,
        axis: usize,
        index: &Self,
        source: Value<'_>,
        fold: Option<Fold>,
        indices: Indices,
    ) -> Result<Self> {
        let target = self.with_an_axis()?;
        let (before, after) = (&target.shape()[..axis], &target.shape()[axis + 1..]);
        let around = |middle: &[usize]| -> Shape { [before, middle, after].concat().into() };
        let slices = self.alike(source)?.broadcast_to(&around(index.shape())[..])?;
        let slices = slices.reshaped(&around(&[index.numel()]))?;
        let line = index.laid_along(axis, target.rank())?;
        target.scattered(axis, &line, &slices, fold, indices)?.reshaped(self.shape())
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
        let result = self.raw().clone().scatter(axis, &index.raw, &values.raw, fold, indices)?;
        Ok(Self::from_raw(result).recorded([self, values], |result| {
            gradient::scatter([self, values], (axis, index, indices), fold, result)
        }))
    }
}
