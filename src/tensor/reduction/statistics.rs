//! Reductions that are composed from the others.

use twinsor_core::dtype::{floating, widened};
use twinsor_core::ensure;

use super::reduce::Reducer;
use crate::args::AxisList;
use crate::autocast::Autocast;
use crate::{Axes, DType, Keep, Order, Result, Tensor};

/// In this unit, sums of the squares of i64 neither overflow an f32 nor vanish in it.
const I64_UNIT: f64 = (1u64 << 32) as f64;

/// # Statistics
///
/// These take [`Axes`] as the [reductions](Self::sum) do. Those with real values give f32 for
/// bools and integers, compute in f32 or better, and round once. Integers are subtracted before they
/// become floats, so large ones such as timestamps keep their spread.
impl Tensor {
    /// The variance: the sum of squared distances from the mean, over their number less
    /// `correction`. PyTorch's default correction is 1, and NumPy's is 0. It is NaN over nothing.
    ///
    /// # Errors
    /// If `correction` is not finite.
    #[doc = example!([1e6f32 + 1.0, 1e6 + 2.0, 1e6 + 3.0], "x.var(.., 1)?", "1.0")]
    #[track_caller]
    pub fn var(&self, axes: impl Axes, correction: impl Into<f64>) -> Result<Self> {
        let correction = correction.into();
        let call = self.enter("var")?;
        Autocast::of(&call)
            .widen(self)
            .spread(&axes.list(), correction, &|variance, unit| variance * (unit * unit))
    }

    /// The standard deviation: the square root of [`var`](Self::var).
    ///
    /// # Errors
    /// If `correction` is not finite.
    #[doc = example!([1, 5], "x.std(.., 0)?", "2.0")]
    #[track_caller]
    pub fn std(&self, axes: impl Axes, correction: impl Into<f64>) -> Result<Self> {
        let correction = correction.into();
        let call = self.enter("std")?;
        Autocast::of(&call).widen(self).spread(&axes.list(), correction, &|variance, unit| {
            variance.flat_at_zero(Self::sqrt) * unit
        })
    }

    /// `log(sum(exp(x)))`, without overflow on the way. It is -∞ over nothing.
    #[doc = example!([100.0f32, 100.0], "x.logsumexp(0)?", "100.6931")]
    #[track_caller]
    pub fn logsumexp(&self, axes: impl Axes) -> Result<Self> {
        self.statistic("logsumexp", &axes.list(), &|x, axes| {
            if x.numel() == 0 {
                return Ok(x.sum(Keep(axes))?.log());
            }
            // The result does not depend on the shift, so its gradient need not be found.
            let largest = x.detach().amax(Keep(axes))?;
            let shift = largest.isinf().if_else(0, &largest);
            Ok((x - &shift).exp().sum(Keep(axes))?.log() + shift)
        })
    }

    /// The `p`-norm of the elements as one vector: `sum(|x|^p)^(1/p)`. For ∞ it is the largest
    /// `|x|`, for -∞ the smallest, and for 0 the number that are not 0.
    ///
    /// # Errors
    /// If `p` is NaN, or is infinite and one of `axes` has length 0.
    #[doc = example!([3, -4], "x.norm(2, ..)?", "5.0")]
    #[doc(alias = "vector_norm")]
    #[track_caller]
    pub fn norm(&self, p: impl Into<f64>, axes: impl Axes) -> Result<Self> {
        let p = p.into();
        self.statistic("norm", &axes.list(), &|x, axes| match (self.dtype(), p) {
            (DType::I64, 2.0) => Ok((x / I64_UNIT).vector_norm(p, Keep(axes))? * I64_UNIT),
            _ => x.vector_norm(p, Keep(axes)),
        })
    }

    /// The number of elements that are not 0, as i32.
    ///
    /// # Errors
    /// A count that an i32 cannot hold fails the result, as in [`sum`](Self::sum).
    #[doc = example!([[0, 5], [7, 1]], "x.count_nonzero(1)?", "[1 2]")]
    #[track_caller]
    pub fn count_nonzero(&self, axes: impl Axes) -> Result<Self> {
        let _call = self.enter("count_nonzero")?;
        self.to_dtype(DType::Bool).sum(axes)
    }

    /// The middle element, in its own dtype, or NaN if there is one. As in PyTorch, of two in the
    /// middle it is the lower; NumPy's median is the [`quantile`](Self::quantile) at 0.5.
    ///
    /// # Errors
    /// If one of `axes` has length 0.
    #[doc = example!([4, 1, 3, 2], "x.median(..)?", "2")]
    #[track_caller]
    pub fn median(&self, axes: impl Axes) -> Result<Self> {
        let _call = self.enter("median")?;
        self.over_axes(&axes.list(), &|x, axes| {
            x.order_statistic(axes, &|sorted, last| sorted.select(-1, last / 2))
        })
    }

    /// The value `q` of the way through the sorted elements, on the line between the two nearest.
    /// It is NaN if any element is.
    ///
    /// # Errors
    /// If `q` is outside `0..=1`, or one of `axes` has length 0.
    #[doc = example!([4, 1, 3, 2], "x.quantile(0.5, ..)?", "2.5")]
    #[doc(alias = "percentile")]
    #[track_caller]
    pub fn quantile(&self, q: f64, axes: impl Axes) -> Result<Self> {
        let _call = self.enter("quantile")?;
        ensure!((0.0..=1.0).contains(&q), Argument, "q must be in 0..=1, not {q}");
        self.over_axes(&axes.list(), &|x, axes| {
            x.order_statistic(axes, &|sorted, last| {
                let place = q * last as f64;
                let below = sorted.select(-1, place.floor() as usize)?;
                let above = sorted.select(-1, place.ceil() as usize)?;
                let between = below.lerp(&above, place.fract());
                if !self.has_wide_integers() {
                    return Ok(between);
                }
                // If the two lie on both sides of 0, what rounding took from them may be all there is.
                let lost =
                    |x: &Self| x.integer_difference(&x.to_dtype(DType::F32).to_dtype(x.dtype()));
                Ok(between + lost(&below).lerp(lost(&above), place.fract()))
            })
        })
    }

    fn vector_norm(&self, p: f64, axes: Keep<&[usize]>) -> Result<Self> {
        ensure!(!p.is_nan(), Argument, "p must not be NaN");
        let sizes = self.abs();
        Ok(match p {
            0.0 => self.ne(0).to_dtype(self.dtype()).sum(axes)?,
            1.0 => sizes.sum(axes)?,
            2.0 => self.square().sum(axes)?.flat_at_zero(Self::sqrt),
            f64::INFINITY => sizes.amax(axes)?,
            f64::NEG_INFINITY => sizes.amin(axes)?,
            ..0.0 => {
                // One 0 makes the norm 0, and flat. Its infinite power would make the slopes NaN.
                let zeros = sizes.eq(0);
                let norm = zeros.if_else(1, sizes).pow(p).sum(axes)?.pow(p.recip());
                (zeros.any(axes)? & !norm.isnan()).if_else(0, norm)
            }
            _ => sizes.flat_at_zero(|x| x.pow(p)).sum(axes)?.flat_at_zero(|x| x.pow(p.recip())),
        })
    }

    /// What `pick` takes from the sorted elements along `axes`, which stay with size 1. It is given
    /// them as rows, and the index of the last in a row.
    fn order_statistic(
        &self,
        axes: &[usize],
        pick: &dyn Fn(&Self, usize) -> Result<Self>,
    ) -> Result<Self> {
        let (mut shape, count) = (self.shape().to_vec(), self.count_along(axes));
        ensure!(count > 0, Shape, "there is nothing to choose from along {axes:?} of {shape:?}");
        axes.iter().for_each(|&axis| shape[axis] = 1);
        let (sorted, _) = self.rows_along(axes)?.sort(1, Order::Ascending)?;
        let largest = sorted.select(1, -1)?;
        largest.isnan().if_else(&largest, pick(&sorted, count - 1)?).reshaped(&shape)
    }

    /// What `finish` makes of the variance along `axes`, and of the unit that the elements were
    /// measured in for it.
    fn spread(
        &self,
        axes: &AxisList,
        correction: f64,
        finish: &dyn Fn(Self, f64) -> Self,
    ) -> Result<Self> {
        ensure!(correction.is_finite(), Argument, "the correction {correction} is not finite");
        let (dtype, unit) =
            (floating(self.dtype()), if self.dtype() == DType::I64 { I64_UNIT } else { 1.0 });
        self.over_axes(axes, &|x, axes| {
            let count = x.count_along(axes);
            if count == 0 {
                return x.mean(Keep(axes));
            }
            // Measured from one of the elements, a large mean costs no accuracy.
            let origin = axes.iter().try_fold(x.detach(), |x, &axis| x.narrow(axis, 0, 1))?;
            let offsets = match x.has_wide_integers() {
                true => x.integer_difference(&origin) / unit,
                false => x.to_dtype(widened(dtype)) - origin,
            };
            let squares = offsets.moments(axes)?.squares;
            Ok(finish(squares / (count as f64 - correction).max(0.0), unit).to_dtype(dtype))
        })
    }

    /// A `root` of each element, whose infinite slope at 0 is taken as none, as PyTorch's norms do.
    pub(crate) fn flat_at_zero(&self, root: impl FnOnce(&Self) -> Self) -> Self {
        let zero = self.eq(0);
        zero.if_else(0, root(&zero.if_else(1, self)))
    }

    /// A real-valued reduction, run in full precision.
    #[track_caller]
    fn statistic(&self, op: &'static str, axes: &AxisList, reduce: Reducer<'_>) -> Result<Self> {
        let call = self.enter(op)?;
        Autocast::of(&call).widen(self).in_full_precision(|x| x.over_axes(axes, reduce))
    }
}
