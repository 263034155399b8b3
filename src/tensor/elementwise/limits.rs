//! Elementwise ops that choose between values.

use crate::args::Value;
use crate::{Operand, Tensor};

/// # Limits and masks
///
/// These broadcast their operands.
impl Tensor {
    /// The element, or the nearer of `min` and `max` if it lies outside them; `max` if they cross,
    /// and NaN if any of the three is. Their dtypes are promoted.
    #[doc = example!([-5, 1, 5], "x.clamp(0, 3)", "[0 1 3]")]
    #[doc(alias = "clip", alias = "hardtanh")]
    #[track_caller]
    pub fn clamp(&self, min: impl Operand, max: impl Operand) -> Self {
        self.limited("clamp", Some(min.value()), Some(max.value()))
    }

    /// [`clamp`](Self::clamp) with no upper limit.
    #[doc = example!([-5, 5], "x.clamp_min(0)", "[0 5]")]
    #[track_caller]
    pub fn clamp_min(&self, min: impl Operand) -> Self {
        self.limited("clamp_min", Some(min.value()), None)
    }

    /// [`clamp`](Self::clamp) with no lower limit.
    #[doc = example!([1, 5], "x.clamp_max(3)", "[1 3]")]
    #[track_caller]
    pub fn clamp_max(&self, max: impl Operand) -> Self {
        self.limited("clamp_max", None, Some(max.value()))
    }

    /// The elements, with `value` in place of those where the bool `mask` is true. The value is
    /// cast to this tensor's dtype.
    #[doc = example!([1, 2, 3], "x.masked_fill(&x.gt(1), 0)", "[1 0 0]")]
    #[track_caller]
    pub fn masked_fill(&self, mask: &Self, value: impl Operand) -> Self {
        let value = value.value();
        self.elementwise("masked_fill", || mask.if_else(self.alike(value)?, self).checked())
    }

    #[track_caller]
    fn limited(&self, op: &'static str, min: Option<Value<'_>>, max: Option<Value<'_>>) -> Self {
        self.elementwise(op, || {
            // As in PyTorch, an element that equals a number is replaced by it, and so has no
            // slope, while one that equals a tensor's element shares its slope with that.
            let x = match min {
                None => self.clone(),
                Some(Value::Tensor(min)) => self.maximum(min),
                Some(min) => (self.gt(min) | self.isnan()).if_else(self, min),
            };
            let x = match max {
                None => x,
                Some(Value::Tensor(max)) => x.minimum(max),
                Some(max) => (x.lt(max) | x.isnan()).if_else(&x, max),
            };
            x.checked()
        })
    }
}
