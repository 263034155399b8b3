//! Integers that an f32 cannot hold, in ops that take integers as f32.
//!
//! Past 2²⁴, neighbouring integers round to one float. So these subtract and compare first, and
//! round afterwards.

use twinsor_core::dtype::widened;

use super::overflow::magnitude;
use crate::{DType, Tensor};

impl Tensor {
    /// Whether the dtype is an integer type with values that no f32 holds.
    pub(crate) fn has_wide_integers(&self) -> bool {
        self.dtype().is_integer() && self.dtype().bits() > 24
    }

    /// `self - other` for bools and integers, as f32. It never wraps, and large operands cost it no
    /// digits.
    pub(crate) fn integer_difference(&self, other: &Self) -> Self {
        let exact = self.to_dtype(widened(self.dtype().promote(other.dtype()))) - other;
        let exact = if exact.dtype() == DType::U32 { exact.to_dtype(DType::I32) } else { exact };
        // A difference that may have wrapped is so large that the floats have it right.
        let rounded = self.to_dtype(DType::F32) - other.to_dtype(DType::F32);
        rounded.abs().lt(magnitude(exact.dtype()) / 2.0).if_else(exact, &rounded)
    }

    /// [`lt`](Self::lt), which is exact even if one tensor holds integers and the other floats.
    pub(crate) fn exactly_below(&self, other: &Self) -> Self {
        let (integers, floats) = match (self.dtype().is_float(), other.dtype().is_float()) {
            (false, true) if self.has_wide_integers() => (self, other),
            (true, false) if other.has_wide_integers() => (other, self),
            _ => return self.lt(other),
        };
        let [left, right] = [self, other].map(|x| x.to_dtype(widened(floats.dtype())));
        // Rounding keeps the order, and a float that ties is a whole number. The dtype holds it,
        // unless it is the power of two that the largest integers round up to.
        let [whole_left, whole_right] = [self, other].map(|x| x.to_dtype(integers.dtype()));
        let past_all = magnitude(integers.dtype()).log2().round().exp2();
        let is_past_all = right.ge(past_all) & other.dtype().is_float();
        left.lt(&right) | (left.eq(&right) & (whole_left.lt(whole_right) | is_past_all))
    }
}
