//! Counting values into bins of equal width.
//!
//! The values are sorted, and a search finds where each bin starts among them. Integers stay
//! integers: a bin starts at its edge rounded up, which is found exactly.

use std::ops::RangeInclusive;

use twinsor_core::dtype::{floating, widened};
use twinsor_core::ensure;
use twinsor_core::raw::countable;

use crate::real::upload;
use crate::{DType, Device, Keep, Order, Result, Scalar, Side, Tensor};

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
        countable(bins)?;
        let values = self.flatten(0, -1)?.to_dtype(widened(self.dtype()));
        let (sorted, _) = values.sort(0, Order::Ascending)?;
        let range = range.map(RangeInclusive::into_inner);
        let (starts, end, edges) = match range.or((sorted.numel() == 0).then_some((0.0, 1.0))) {
            Some((low, high)) => sorted.bins_within(low, high, bins)?,
            None => sorted.bins_around(bins)?,
        };
        Ok((Self::cat(&[starts, end], 0)?.diff(0)?, edges))
    }

    /// Where each bin of `low..=high` starts in this sorted vector, where the last ends, and the edges.
    fn bins_within(&self, low: f64, high: f64, bins: usize) -> Result<(Self, Self, Self)> {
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
        let edges = upload(&exact, &[bins + 1], floating(dtype), device)?;

        if dtype.is_float() {
            // An edge past the dtype's range is rounded to infinity, which is in no bin.
            let finite = edges.nan_to_num(0.0, Some(f64::INFINITY), None);
            let starts = self.searchsorted(&finite.narrow(0, 0, bins)?, Side::Left)?;
            let end = self.le(edges.select(0, -1)?.nan_to_num(0.0, None, Some(f64::NEG_INFINITY)));
            return Ok((starts, end.sum(Keep(0))?, edges));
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
        let held = (0..bins).map(least_in).take_while(|&least| least < lowest + count);
        let held: Vec<_> = held.map(|least| least.max(lowest) as i64).collect();
        let leasts = Self::from_slice(&held, held.len(), &Device::cpu())?.to_dtype(dtype);
        let starts = self.searchsorted(&leasts.to_device(device)?, Side::Left)?;
        let past_all = Self::full([bins - held.len()], self.numel(), DType::I32, device)?;
        let end = self.le(Scalar::Integer(last.floor() as i128)).sum(Keep(0))?;
        Ok((Self::cat(&[starts, past_all], 0)?, end, edges))
    }

    /// [`bins_within`](Self::bins_within) the range of the finite elements, which stays on the device.
    fn bins_around(&self, bins: usize) -> Result<(Self, Self, Self)> {
        let (low, high) = if self.dtype().is_float() {
            let finite = self.isfinite();
            let low = finite.if_else(self, f64::INFINITY).amin(0)?;
            let high = finite.if_else(self, f64::NEG_INFINITY).amax(0)?;
            (low.gt(&high).if_else(0, &low), low.gt(&high).if_else(1, &high))
        } else {
            (self.select(0, 0)?, self.select(0, -1)?)
        };
        let (is_point, index) = (low.eq(&high), Self::positions(&[bins + 1], self.device())?);
        let margin = is_point.if_else(0.5, 0.0);
        let (first, last) = (&low - &margin, &high + margin);
        // A span that overflows is measured in a larger unit.
        let unit = (&last - &first).isinf().if_else(4.0, 1.0);
        let (origin, step) = (&first / &unit, (&last / &unit - &first / &unit) / bins);
        Self::realize_all(&[&last, &unit, &origin, &step])?;
        let edges = index.eq(bins).if_else(&last, ((step * &index + origin) * unit).minimum(&last));

        let leasts = match self.dtype().is_float() {
            true => edges.narrow(0, 0, bins)?,
            false => low.whole_edges(&high, bins)?,
        };
        let (starts, end) = (self.searchsorted(&leasts, Side::Left)?, self.le(high).sum(Keep(0))?);
        // A single point is in the middle bin, even where the margin is lost to rounding.
        let is_above = is_point & index.narrow(0, 0, bins)?.gt(bins / 2);
        Ok((is_above.if_else(&end, starts), end, edges.checked()?))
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
