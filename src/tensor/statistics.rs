//! Reductions that are composed from the others.

use twinsor_core::ensure;

use super::Tensor;
use crate::args::AxisList;
use crate::{Axes, Keep, Result};

/// # Statistics
///
/// These take [`Axes`] as the [reductions](Self::sum) do. Those with real values take bools and
/// integers as f32, compute in f32 or better, and round once.
impl Tensor {
    /// The variance: the sum of squared distances from the mean, over their number less
    /// `correction`. PyTorch's default correction is 1, and NumPy's is 0.
    ///
    /// # Errors
    /// If `correction` is not finite.
    #[doc = example!([1e6f32 + 1.0, 1e6 + 2.0, 1e6 + 3.0], "x.var(.., 1)?", "1.")]
    #[track_caller]
    pub fn var(&self, axes: impl Axes, correction: impl Into<f64>) -> Result<Self> {
        let correction = correction.into();
        self.statistic("var", &axes.list(), &|x, axes| x.variance(axes, correction))
    }

    /// The standard deviation: the square root of [`var`](Self::var).
    ///
    /// # Errors
    /// If `correction` is not finite.
    #[doc = example!([1, 5], "x.std(.., 0)?", "2.")]
    #[track_caller]
    pub fn std(&self, axes: impl Axes, correction: impl Into<f64>) -> Result<Self> {
        let correction = correction.into();
        self.statistic("std", &axes.list(), &|x, axes| {
            Ok(x.variance(axes, correction)?.flat_at_zero(Self::sqrt))
        })
    }

    fn variance(&self, axes: &[usize], correction: f64) -> Result<Self> {
        ensure!(correction.is_finite(), Argument, "the correction {correction} is not finite");
        let count: usize = axes.iter().map(|&axis| self.shape()[axis]).product();
        // Measured from one of the elements, a large mean costs no accuracy.
        let origin =
            axes.iter().try_fold(self.clone(), |x, &axis| x.narrow(axis, 0, count.min(1)))?;
        let offsets = if count == 0 { self.clone() } else { self - origin };
        let centred = &offsets - offsets.mean(Keep(axes))?;
        Ok((&centred * &centred).sum(Keep(axes))? / (count as f64 - correction).max(0.0))
    }

    /// A `root` of each element, whose infinite slope at 0 is taken as none, as PyTorch's norms do.
    pub(crate) fn flat_at_zero(&self, root: impl FnOnce(&Self) -> Self) -> Self {
        let zero = self.eq(0);
        zero.if_else(0, root(&zero.if_else(1, self)))
    }

    /// Runs `reduce`, which keeps its axes, in full precision, and then drops them unless they are
    /// to be kept.
    #[track_caller]
    fn statistic(
        &self,
        op: &'static str,
        axes: &AxisList,
        reduce: &dyn Fn(&Self, &[usize]) -> Result<Self>,
    ) -> Result<Self> {
        let _call = self.enter(op)?;
        let resolved = axes.resolve(self.shape())?;
        let result = self.in_full_precision(|x| reduce(x, &resolved))?;
        if axes.keep { Ok(result) } else { result.without_unit_axes(axes) }
    }
}
