//! Running folds along an axis.

use twinsor_core::op::Fold;
use twinsor_core::raw::{Indices, countable};

use super::gradient;
use crate::args::resolve_row_axis;
use crate::autocast::Autocast;
use crate::{Axis, Result, Tensor};

/// # Running folds
///
/// Each keeps the shape, and fails if `axis` is out of range. Floats are combined in f32 or better,
/// and each result is rounded once.
impl Tensor {
    /// The sum of each element and those before it. Its dtype is that of a [`sum`](Self::sum), and it
    /// fails as that does if one of them overflows.
    #[doc = example!([1, 2, 3], "x.cumsum(0)?", "[1 3 6]")]
    #[track_caller]
    pub fn cumsum(&self, axis: impl Axis) -> Result<Self> {
        let call = self.enter("cumsum")?;
        let axis = self.row_axis(axis)?;
        Autocast::of(&call)
            .widen(self)
            .checked_sums(self.row_length(axis), &|x| x.scanned(Fold::Sum, axis))
    }

    /// The product of each element and those before it. Its dtype is that of a [`sum`](Self::sum), and it
    /// fails as that does if one of them overflows.
    #[doc = example!([1, 2, 3], "x.cumprod(0)?", "[1 2 6]")]
    #[track_caller]
    pub fn cumprod(&self, axis: impl Axis) -> Result<Self> {
        let _call = self.enter("cumprod")?;
        let axis = self.row_axis(axis)?;
        self.checked_prods(self.row_length(axis), &|x| x.scanned(Fold::Prod, axis))
    }

    /// The largest element so far, and its index as i32. Ties go to the highest index, and NaN
    /// wins.
    #[doc = example!([1, 3, 2, 3], "x.cummax(0)?.1", "[0 1 1 3]")]
    #[track_caller]
    pub fn cummax(&self, axis: impl Axis) -> Result<(Self, Self)> {
        self.running_extreme("cummax", Fold::Max, axis.signed())
    }

    /// The smallest element so far, and its index, by the rules of [`cummax`](Self::cummax).
    #[doc = example!([2, 3, 1, 4], "x.cummin(0)?.0", "[2 2 1 1]")]
    #[track_caller]
    pub fn cummin(&self, axis: impl Axis) -> Result<(Self, Self)> {
        self.running_extreme("cummin", Fold::Min, axis.signed())
    }

    #[track_caller]
    fn running_extreme(&self, op: &'static str, fold: Fold, axis: isize) -> Result<(Self, Self)> {
        let _call = self.enter(op)?;
        let axis = resolve_row_axis(axis, self.shape())?;
        countable(self.row_length(axis))?;
        let positions = self.coordinates(axis)?;
        let leads = self.eq(self.scanned(fold, axis)?) | self.isnan();
        let indices = leads.if_else(positions, 0).scanned(Fold::Max, axis)?;
        Ok((self.gathered(axis, &indices, Indices::Trusted)?, indices))
    }

    /// The running `fold`, in which integers wrap.
    pub(crate) fn scanned(&self, fold: Fold, axis: usize) -> Result<Self> {
        let result = Self::from_raw(self.raw.scan(fold, axis, None, self.dtype_after(fold))?);
        Ok(result.recorded([self], |result| gradient::scan(fold, self, axis, result)))
    }
}
