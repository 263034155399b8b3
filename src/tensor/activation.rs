//! Activation functions. Each is composed in f32 or f64, and rounded once.

use std::f64::consts::FRAC_1_SQRT_2;

use super::Tensor;

/// # Activations
impl Tensor {
    /// `x · Φ(x)`, where `Φ` is the normal distribution function.
    #[doc = example!([-1.0f32, 1.0], "x.gelu()", "[-0.1587  0.8413]")]
    #[track_caller]
    pub fn gelu(&self) -> Self {
        self.real_function("gelu", |x| x * 0.5 * ((x * FRAC_1_SQRT_2).erf() + 1.0))
    }

    /// A real-valued function of each element, composed of other elementwise ops.
    #[track_caller]
    pub(crate) fn real_function(
        &self,
        op: &'static str,
        function: impl FnOnce(&Self) -> Self,
    ) -> Self {
        self.elementwise(op, || self.in_full_precision(|x| Ok(function(x))))
    }
}
