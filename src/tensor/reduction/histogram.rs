//! Counting values into bins of equal width.
//!
//! A search among the least values of the bins finds that of each element, and those numbers are counted. Integers stay
//! integers: a bin's least is its edge rounded up, which is found exactly.

use std::ops::RangeInclusive;

use twinsor_core::dtype::{floating, widened};
use twinsor_core::ensure;
use twinsor_core::raw::countable;

use crate::real::upload;
use crate::{DType, Device, Result, Side, Tensor};

/// The most bins for which an i32 holds the remainders in [`Tensor::whole_edges`].
const MAX_I32_BINS: usize = 1 << 26;

/// # Histograms
impl Tensor {
    /// The number of elements in each of `bins` equal parts of `range`, as i32, and the `bins + 1`
    /// edges of those, as f32 or f64. A bin holds its lower edge, and the last one its upper edge too.
    /// Integers are counted by the exact edges, of which those returned are the nearest f32.
    ///
    /// With no range, it is that of the finite elements, or `0..=1` if there are none. A range of
    /// one point is widened by 0.5 each way.
    ///
    /// # Errors
    /// If `bins` is 0, `range` is not finite or runs backwards, or an i32 cannot count the elements.
    #[doc = example!([0.0f32, 0.2, 1.0, 7.0], "x.histogram(2, Some(0.0..=1.0))?.0", "[2 1]")]
    #[doc(alias = "histc")]
    #[track_caller]
    pub fn histogram(
        &self,
        bins: usize,
        range: Option<RangeInclusive<f64>>,
    ) -> Result<(Self, Self)> {
        let _call = self.enter("histogram")?;
        ensure!(bins > 0, Argument, "there must be at least one bin");
        countable(bins.saturating_add(2)).and(countable(self.numel()))?;
        let values = self.flatten(0, -1)?.to_dtype(widened(self.dtype()));
        let range = range.map(RangeInclusive::into_inner);
        match range.or((values.numel() == 0).then_some((0.0, 1.0))) {
            Some((low, high)) => values.bins_within(low, high, bins),
            None => values.bins_around(bins),
        }
    }

    /// How many of this vector lie in each of so many `bins`. The ascending `bounds` are the least value of each, and then
    /// the least that is past the last bin. They may stop short where the dtype has no such values.
    fn counts_between(&self, bounds: &Self, bins: usize) -> Result<Self> {
        bounds.searchsorted(self, Side::Right)?.occurrences(bins + 2)?.narrow(0, 1, bins)
    }

    /// The counts of this vector in the bins of `low..=high`, and their edges.
    fn bins_within(&self, low: f64, high: f64, bins: usize) -> Result<(Self, Self)> {
        let is_range = low <= high && low.is_finite() && high.is_finite();
        ensure!(is_range, Argument, "{low}..={high} is no range");
        let (dtype, device) = (self.dtype(), self.device());
        // Refuses more edges than the device holds, before the host lists them.
        let _ = Self::zeros([bins + 1], dtype, device)?;
        let margin = if low == high { 0.5 } else { 0.0 };
        let (first, last) = (low - margin, high + margin);
        // No difference of halves overflows.
        let step = (last / 2.0 - first / 2.0) / bins as f64;
        let lower = (0..bins).map(|bin| 2.0 * (first / 2.0 + bin as f64 * step));
        let exact: Vec<_> = lower.chain([last]).collect();

        if dtype.is_float() {
            // An edge past the dtype's range is rounded to infinity, which is in no bin.
            let (past, lowest) = match dtype {
                DType::F64 => (last.next_up(), f64::MIN),
                _ => ((last as f32).next_up().into(), f32::MIN.into()),
            };
            let bounds = exact[..bins].iter().chain([&past]).map(|bound| bound.max(lowest));
            let both = Vec::from_iter(exact.iter().copied().chain(bounds));
            let both = upload(&both, &[2, bins + 1], dtype, device)?;
            return Ok((self.counts_between(&both.select(0, 1)?, bins)?, both.select(0, 0)?));
        }
        let whole = |end: f64| (end.fract() == 0.0 && end.abs() < 1e27).then_some(end as i128);
        let least_in = |bin: usize| match (whole(low), whole(high)) {
            (Some(low), Some(high)) if low == high => low + i128::from(bin > bins / 2),
            (Some(low), Some(high)) => {
                low + ((high - low) as u128 * bin as u128).div_ceil(bins as u128) as i128
            }
            _ => exact[bin].ceil() as i128,
        };
        let count = 1 << dtype.bits();
        let lowest = f64::from(dtype.limits()[0]) as i128;
        let past = (last.floor() as i128).saturating_add(1);
        let bounds = (0..bins).map(|bin| least_in(bin).min(past)).chain([past]);
        let held = bounds.take_while(|&bound| bound < lowest + count);
        let held: Vec<_> = held.map(|bound| bound.max(lowest) as i64).collect();
        let bounds = Self::from_slice(&held, held.len(), &Device::cpu())?.to_dtype(dtype);
        let edges = upload(&exact, &[bins + 1], floating(dtype), device)?;
        Ok((self.counts_between(&bounds.to_device(device)?, bins)?, edges))
    }

    /// [`bins_within`](Self::bins_within) the range of the finite elements, which stays on the device.
    fn bins_around(&self, bins: usize) -> Result<(Self, Self)> {
        let (low, high) = if self.dtype().is_float() {
            let finite = self.isfinite();
            let low = finite.if_else(self, f64::INFINITY).amin(0)?;
            let high = finite.if_else(self, f64::NEG_INFINITY).amax(0)?;
            (low.gt(&high).if_else(0, &low), low.gt(&high).if_else(1, &high))
        } else {
            (self.amin(0)?, self.amax(0)?)
        };
        let (is_point, index) = (low.eq(&high), Self::positions(&[bins + 1], self.device())?);
        let margin = is_point.if_else(0.5, 0.0);
        let (first, last) = (&low - &margin, &high + margin);
        // A span that overflows is measured in a larger unit.
        let unit = (&last - &first).isinf().if_else(4.0, 1.0);
        let (origin, step) = (&first / &unit, (&last / &unit - &first / &unit) / bins);
        Self::realize_all(&[&last, &unit, &origin, &step])?;
        let edges =
            index.eq(bins).if_else(&last, ((&step * &index + origin) * &unit).minimum(&last));

        let bounds = if self.dtype().is_float() {
            // Any bound above the largest finite element will do. One step on, the bounds stay evenly spaced.
            let past = &last + step * unit;
            index.eq(bins).if_else(past.gt(&high).if_else(&past, f64::INFINITY), &edges)
        } else {
            low.whole_edges(&high, bins)?
        };
        let counts = self.counts_between(&bounds, bins)?;
        // A single point is in the middle bin, even where the margin is lost to rounding.
        let middle = index.narrow(0, 0, bins)?.eq(bins / 2).if_else(counts.sum(0)?, 0);
        Ok((is_point.if_else(middle, counts).checked()?, edges.checked()?))
    }

    /// `low + ceil(bin * (high - low) / bins)` for each bin, where this integer is `low`. Each fits
    /// the dtype, so arithmetic that wraps on the way arrives at it.
    fn whole_edges(&self, high: &Self, bins: usize) -> Result<Self> {
        let small = if bins <= MAX_I32_BINS { DType::I32 } else { DType::I64 };
        let bin = Self::positions(&[bins], self.device())?.to_dtype(small);
        let step = high.floor_divide(bins) - self.floor_divide(bins);
        let rest = (high % bins).to_dtype(small) - (self % bins).to_dtype(small);
        // `bin * rest` may overflow, so its quotient is estimated and put right by the remainder.
        let estimate = (&rest / bins * &bin).to_dtype(small);
        let extra = &estimate - (&estimate * bins - rest * &bin).floor_divide(bins);
        (self + bin.to_dtype(self.dtype()) * step + extra.to_dtype(self.dtype())).checked()
    }
}
