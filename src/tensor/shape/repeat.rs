//! Copies with the elements repeated or rotated.

use twinsor_core::raw::Indices;
use twinsor_core::{Shape, bail, ensure};

use super::gradient;
use crate::args::{AxisList, Value};
use crate::{Axes, Axis, DType, IntoShape, Operand, Result, Scalar, Shifts, Side, Tensor};

/// # Repeating and rolling
///
/// Each fails if an axis is out of range, or the result is too large.
impl Tensor {
    /// The whole tensor, `counts[i]` times along each axis. As in broadcasting, the counts line up
    /// with the last axes, and whichever is shorter gains leading ones.
    #[doc = example!([1, 2], "x.repeat([2, 2])?", "[[1 2 1 2]\n [1 2 1 2]]")]
    #[doc(alias = "tile")]
    #[track_caller]
    pub fn repeat(&self, counts: impl IntoShape) -> Result<Self> {
        let _call = self.enter("repeat")?;
        self.tiled(&counts.sizes().known()?)
    }

    /// Each slice along `axis` several times in a row, as NumPy's `repeat` does. `counts` is one
    /// number for all, or a vector of integers with one for each; that waits for their total.
    ///
    /// # Errors
    /// If a count is negative or no integer, or a vector of them has another length than the axis.
    #[doc = example!([1, 2], "x.repeat_interleave(&x, 0)?", "[1 2 2]")]
    #[track_caller]
    pub fn repeat_interleave(&self, counts: impl Operand, axis: impl Axis) -> Result<Self> {
        let _call = self.enter_with("repeat_interleave", counts.value().tensor())?;
        self.interleaved(counts.value(), self.axis(axis)?)
    }

    /// The elements moved on by each of `shifts` along its one of `axes`. Those that fall off one
    /// end come in at the other. With `..`, one shift moves all elements in row-major order.
    ///
    /// # Errors
    /// If there is not one shift for each axis.
    #[doc = example!([[1, 2, 3], [4, 5, 6]], "x.roll([1, -1], [0, 1])?", "[[5 6 4]\n [2 3 1]]")]
    #[track_caller]
    pub fn roll(&self, shifts: impl Shifts, axes: impl Axes) -> Result<Self> {
        let _call = self.enter("roll")?;
        self.rolled(&shifts.shifts(), &axes.list())
    }

    fn tiled(&self, counts: &[usize]) -> Result<Self> {
        let added = counts.len().saturating_sub(self.rank());
        let x = (0..added).try_fold(self.clone(), |x, _| x.unsqueeze(0))?;
        let mut counts = (0..x.rank()).rev().zip(counts.iter().rev());
        counts.try_fold(x, |x, (axis, &count)| x.repeated(axis, axis, count))
    }

    /// With `axis` `count` times as long, from a copy of every block of the axes from `block` on.
    fn repeated(&self, axis: usize, block: usize, count: usize) -> Result<Self> {
        let mut shape = Shape::from_slice(self.shape());
        shape[axis] = shape[axis].saturating_mul(count);
        if count == 1 || self.shape()[axis] == 1 {
            return self.broadcast_to(&shape[..]);
        }
        // With its axes merged, a tensor of any rank has room for one more.
        let (outer, inner) = self.shape().split_at(block);
        let blocks = self.reshaped(&[outer.iter().product(), 1, inner.iter().product()])?;
        blocks.stretched(1, count)?.reshape(&shape[..])
    }

    fn interleaved(&self, counts: Value<'_>, axis: usize) -> Result<Self> {
        let counts = match counts {
            Value::Scalar(count) => {
                let Scalar::Integer(whole @ 0..) = count else {
                    bail!(Argument, "the count {count} is no integer from 0 up");
                };
                return self.repeated(axis, axis + 1, whole.try_into().unwrap_or(usize::MAX));
            }
            Value::Tensor(counts) => counts,
        };
        let dtype = counts.dtype();
        ensure!(dtype.is_integer(), DType, "the counts must be integers, not {dtype}");
        let given = counts.broadcast_to([self.shape()[axis]])?;
        let counts = given.to_dtype(DType::I32);
        let ends = counts.cumsum(0)?;
        let wrong = counts.lt(0) | ends.lt(0) | counts.to_dtype(dtype).ne(&given);
        let total: i32 = wrong.any(..)?.if_else(-1, counts.sum(..)?).to_scalar()?;
        ensure!(
            total >= 0,
            Argument,
            "the counts must not be negative, and their sum must fit i32"
        );
        let places = Self::positions(&[total as usize], self.device())?;
        self.selected(axis, &ends.searchsorted(&places, Side::Right)?, Indices::Trusted)
    }

    fn rolled(&self, shifts: &[isize], axes: &AxisList) -> Result<Self> {
        let Some(axes) = axes.named() else {
            return self.flatten(0, -1)?.roll(shifts, 0)?.reshaped(self.shape());
        };
        ensure!(
            shifts.len() == axes.len(),
            Argument,
            "{shifts:?} are not a shift each for {axes:?}"
        );
        let x = self.with_an_axis()?;
        let mut totals = vec![0; x.rank()];
        for (shift, &axis) in shifts.iter().zip(axes) {
            let axis = self.row_axis(axis)?;
            let length = x.shape()[axis].max(1);
            totals[axis] = (totals[axis] + shift.rem_euclid(length as isize) as usize) % length;
        }
        if totals.iter().all(|&total| total == 0) {
            return Ok(self.clone());
        }
        let rolled = Self::from_raw(self.raw.roll(&totals)?);
        Ok(rolled.recorded([self], |_| gradient::roll(self, &totals)))
    }
}
