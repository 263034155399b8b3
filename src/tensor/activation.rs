//! Activation functions. Each is composed in f32 or f64, and rounded once.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::Tensor;

/// # Activations
impl Tensor {
    /// `x · Φ(x)`, where `Φ` is the normal distribution function.
    #[doc = example!([-1.0f32, 1.0], "x.gelu()", "[-0.1587  0.8413]")]
    #[track_caller]
    pub fn gelu(&self) -> Self {
        self.real_function("gelu", |x| x * 0.5 * ((x * FRAC_1_SQRT_2).erf() + 1.0))
    }

    /// [`gelu`](Self::gelu) as GPT-2 has it: PyTorch's `approximate="tanh"`.
    #[doc = example!([-1.0f32, 1.0], "x.gelu_tanh()", "[-0.1588  0.8412]")]
    #[track_caller]
    pub fn gelu_tanh(&self) -> Self {
        self.real_function("gelu_tanh", |x| {
            let inner = (x * x * x * 0.044715 + x) * (FRAC_2_SQRT_PI * FRAC_1_SQRT_2);
            x * 0.5 * (inner.tanh() + 1.0)
        })
    }

    /// The element, or 0 if it is negative. Integers keep their dtype.
    #[doc = example!([-1, 2], "x.relu()", "[0 2]")]
    #[track_caller]
    pub fn relu(&self) -> Self {
        self.elementwise("relu", || Ok(self.le(false).if_else(false, self)))
    }

    /// `1 / (1 + exp(-x))`.
    #[doc = example!([-200.0f32, 0.0, 200.0], "x.sigmoid()", "[0.  0.5 1. ]")]
    #[doc(alias = "expit", alias = "logistic")]
    #[track_caller]
    pub fn sigmoid(&self) -> Self {
        self.real_function("sigmoid", |x| {
            let decay = x.decay();
            x.lt(0).if_else(&decay, 1) / (&decay + 1)
        })
    }

    /// `exp(-|x|)`, which cannot overflow. At 0 it has the slope of `exp(-x)`, where `abs` has none.
    fn decay(&self) -> Self {
        self.lt(0).if_else(self, -self).exp()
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
