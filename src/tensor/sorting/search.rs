//! Finding values in sorted ones, and counting integers.

use twinsor_core::dtype::summed;
use twinsor_core::ensure;
use twinsor_core::raw::countable;

use crate::{DType, Device, Result, Tensor};

/// Where [`Tensor::searchsorted`] puts a value among those that equal it, or [`data::pad`](crate::data::pad) its padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Side {
    /// Before them all.
    Left,
    /// After them all.
    Right,
}

/// # Searching and counting
///
/// Positions and counts are i32. Each op fails if that cannot count the elements.
impl Tensor {
    /// For each of `values`, the index at which it would keep the last axis in ascending order,
    /// with NaN last. A vector serves values of any shape; otherwise each row serves its row of
    /// values. Integers and floats are compared exactly.
    ///
    /// # Errors
    /// If the tensor has rank 0, or is no vector and its leading axes are not those of `values`.
    #[doc = example!([1, 3, 3, 7], "x.searchsorted(&x, Side::Right)?", "[1 3 3 4]")]
    #[doc(alias = "bucketize", alias = "digitize")]
    #[track_caller]
    pub fn searchsorted(&self, values: &Self, side: Side) -> Result<Self> {
        let _call = self.enter_with("searchsorted", [values])?;
        let (shape, wanted) = (self.shape(), values.shape());
        let axis = self.axis(-1)?;
        ensure!(
            axis == 0 || (shape.len() == wanted.len() && shape[..axis] == wanted[..axis]),
            Shape,
            "the rows of {shape:?} are not those of the values {wanted:?}"
        );
        countable(shape[axis])?;
        let rows = shape[..axis].iter().product();
        let count = if axis == 0 { values.numel() } else { wanted[axis] };
        let sorted = self.detach().reshaped(&[rows, shape[axis]])?;
        sorted.searched(&values.detach().reshaped(&[rows, count])?, side)?.reshaped(wanted)
    }

    /// How often each integer from 0 to the largest stands in this vector, in at least `min_length`
    /// bins. With `weights`, each bin has the [`sum`](Self::sum) of theirs. This waits for the
    /// largest.
    ///
    /// # Errors
    /// If the tensor is no vector of integers, or `weights` has another shape. A negative element
    /// is an index out of range.
    #[doc = example!([1, 3, 1], "x.bincount(None, 0)?", "[0 2 0 1]")]
    #[track_caller]
    pub fn bincount(&self, weights: Option<&Self>, min_length: usize) -> Result<Self> {
        let _call = self.enter_with("bincount", weights)?;
        let shape = self.shape();
        ensure!(shape.len() == 1, Shape, "needs a vector, not {shape:?}");
        countable(self.numel())?;
        let Some(weights) = weights else {
            return self.occurrences(self.class_count()?.max(min_length));
        };
        let given = weights.shape();
        ensure!(given == shape, Shape, "the weights have the shape {given:?}, not {shape:?}");
        let length = self.class_count()?.max(min_length);
        weights.checked_sums(self.numel(), &|weights| {
            Self::zeros([length], summed(weights.dtype()), self.device())?
                .scatter_add(0, self, weights)
        })
    }

    /// How often each integer in `0..count` stands in this vector, whose length an i32 can count.
    pub(crate) fn occurrences(&self, count: usize) -> Result<Self> {
        Self::zeros([count], DType::I32, self.device())?.scatter_add(0, self, 1)
    }

    /// [`searchsorted`](Self::searchsorted) for two matrices.
    fn searched(&self, values: &Self, side: Side) -> Result<Self> {
        let is_rounded = |a: &Self, b: &Self| a.has_wide_integers() && b.dtype().is_float();
        if !is_rounded(self, values) && !is_rounded(values, self) {
            let dtype = self.dtype().promote(values.dtype());
            let [sorted, values] = [self, values].map(|x| x.to_dtype(dtype));
            return sorted.raw.search_sorted(&values.raw, side == Side::Right).map(Self::from_raw);
        }
        // No dtype holds both, so each comparison takes several steps.
        let found = self.raw.bisect(values.shape()[1], &|met| {
            let met = Self::from_raw(met);
            let passed = match side {
                Side::Left => met.exactly_below(values) | (values.isnan() & !met.isnan()),
                Side::Right => !(values.exactly_below(&met) | met.isnan()) | values.isnan(),
            };
            Ok(passed.into_raw())
        });
        found.map(Self::from_raw)
    }

    /// One more than the largest of these integers, or 0 if there is none from 0 up. This waits.
    pub(crate) fn class_count(&self) -> Result<usize> {
        ensure!(self.dtype().is_integer(), DType, "needs integers, not {}", self.dtype());
        if self.numel() == 0 {
            return Ok(0);
        }
        // The device need not have i64.
        let largest: i64 =
            self.amax(..)?.to_device(&Device::cpu())?.to_dtype(DType::I64).to_scalar()?;
        Ok(largest.saturating_add(1).max(0).try_into().unwrap_or(usize::MAX))
    }
}
