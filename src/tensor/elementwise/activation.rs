//! Activation functions. Each is composed in f32 or f64, and rounded once.
//!
//! No exponential overflows, even in a branch that is not chosen, and at a corner the chosen branch
//! has the slope that PyTorch gives there. So the derivative of each composition is finite, and
//! right.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use twinsor_core::{bail, ensure};

use super::gradient;
use crate::{Axis, Result, Tensor};

/// # Activations
///
/// These take bools and integers as f32, unless they say otherwise.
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
        self.elementwise("relu", || {
            let result = self.le(false).if_else(false, self.detach()).checked()?;
            Ok(result.recorded([self], |result| gradient::relu(self, result)))
        })
    }

    /// `1 / (1 + exp(-x))`.
    #[doc = example!([-200.0f32, 0.0, 200.0], "x.sigmoid()", "[0.  0.5 1. ]")]
    #[doc(alias = "expit", alias = "logistic")]
    #[track_caller]
    pub fn sigmoid(&self) -> Self {
        self.real_function("sigmoid", |x| {
            let (plain, decay) = (x.detach(), (-x.detach().abs()).exp());
            let total = &decay + 1;
            let y = plain.lt(0).if_else(&decay, 1) / &total;
            y.clone().recorded([x], |_| gradient::sigmoid(x, &y, [decay, total]))
        })
    }

    /// The element, kept within 0 and 6. Integers keep their dtype.
    #[doc = example!([-1, 2, 9], "x.relu6()", "[0 2 6]")]
    #[track_caller]
    pub fn relu6(&self) -> Self {
        self.elementwise("relu6", || Ok(self.clamp(0, 6)))
    }

    /// The element if it is above 0, and otherwise `slope` times it. PyTorch's default is 0.01.
    #[doc = example!([-2.0f32, 2.0], "x.leaky_relu(0.25)", "[-0.5  2. ]")]
    #[track_caller]
    pub fn leaky_relu(&self, slope: f64) -> Self {
        self.real_function("leaky_relu", |x| x.gt(0).if_else(x, x * slope))
    }

    /// [`leaky_relu`](Self::leaky_relu) whose slope is the one element of `weight`, or its element
    /// for each index along axis 1. The two dtypes are promoted.
    ///
    /// # Errors
    /// If `weight` has neither one element nor the shape `[channels]`.
    #[doc = example!([[-2, -2]], "x.prelu(&Tensor::new([1, 3], x.device())?)?", "[[-2 -6]]")]
    #[track_caller]
    pub fn prelu(&self, weight: &Self) -> Result<Self> {
        let _call = self.enter_with("prelu", [weight])?;
        let slopes = match (self.shape(), weight.shape()) {
            (_, [] | [1]) => weight.reshaped(&[])?,
            ([_, channels, ..], [slopes]) if channels == slopes => {
                weight.laid_along(1, self.rank())?
            }
            (input, weights) => {
                bail!(Shape, "the weight {weights:?} is not [channels] for the input {input:?}")
            }
        };
        self.gt(0).if_else(self, self * slopes).checked()
    }

    /// The element if it is above 0, and otherwise `alpha · (exp(x) - 1)`. PyTorch's default is 1.
    #[doc = example!([-1.0f32, 2.0], "x.elu(1.0)", "[-0.6321  2.    ]")]
    #[track_caller]
    pub fn elu(&self, alpha: f64) -> Self {
        self.real_function("elu", |x| {
            let above = x.gt(0);
            above.if_else(x, above.if_else(0, x).expm1() * alpha)
        })
    }

    /// [`elu`](Self::elu), scaled so that it keeps a mean of 0 and a variance of 1.
    #[doc = example!([-1.0f32, 1.0], "x.selu()", "[-1.1113  1.0507]")]
    #[track_caller]
    pub fn selu(&self) -> Self {
        self.real_function("selu", |x| x.elu(1.673_263_242_354_377_2) * 1.050_700_987_355_480_5)
    }

    /// `x · sigmoid(x)`.
    #[doc = example!([-1.0f32, 1.0], "x.silu()", "[-0.2689  0.7311]")]
    #[doc(alias = "swish")]
    #[track_caller]
    pub fn silu(&self) -> Self {
        self.real_function("silu", |x| x * x.sigmoid())
    }

    /// The logarithm of [`sigmoid`](Self::sigmoid), accurate even where that is 0.
    #[doc = example!([-200.0f32], "x.log_sigmoid()", "[-200.]")]
    #[doc(alias = "logsigmoid")]
    #[track_caller]
    pub fn log_sigmoid(&self) -> Self {
        self.real_function("log_sigmoid", |x| -(-x).log1p_exp())
    }

    /// `log(1 + exp(beta · x)) / beta`, or `x` where `beta · x` is above `threshold`. PyTorch's
    /// defaults are 1 and 20.
    #[doc = example!([0.0f32, 9.0], "x.softplus(1.0, 5.0)", "[0.6931 9.    ]")]
    #[track_caller]
    pub fn softplus(&self, beta: f64, threshold: f64) -> Self {
        self.real_function("softplus", |x| {
            let scaled = x * beta;
            scaled.gt(threshold).if_else(x, scaled.log1p_exp() / beta)
        })
    }

    /// `x · tanh(log(1 + exp(x)))`.
    #[doc = example!([-1.0f32, 1.0], "x.mish()", "[-0.3034  0.8651]")]
    #[track_caller]
    pub fn mish(&self) -> Self {
        self.real_function("mish", |x| x * x.log1p_exp().tanh())
    }

    /// A straight line from 0 at -3 to 1 at 3, and flat outside.
    #[doc = example!([-4, 0, 4], "x.hardsigmoid()", "[0.  0.5 1. ]")]
    #[track_caller]
    pub fn hardsigmoid(&self) -> Self {
        self.real_function("hardsigmoid", |x| (x + 3).relu6() / 6)
    }

    /// `x · hardsigmoid(x)`.
    #[doc = example!([1.5f32, 4.0], "x.hardswish()", "[1.125 4.   ]")]
    #[track_caller]
    pub fn hardswish(&self) -> Self {
        self.real_function("hardswish", |x| x * x.hardsigmoid())
    }

    /// The first half of `axis` times the [`sigmoid`](Self::sigmoid) of the second.
    ///
    /// # Errors
    /// If `axis` is out of range, or its size is odd.
    #[doc = example!([6.0f32, 0.0], "x.glu(0)?", "[3.]")]
    #[track_caller]
    pub fn glu(&self, axis: impl Axis) -> Result<Self> {
        let _call = self.enter("glu")?;
        let (axis, shape) = (self.axis(axis)?, self.shape());
        let half = shape[axis] / 2;
        ensure!(half * 2 == shape[axis], Shape, "axis {axis} of {shape:?} has no halves");
        self.in_full_precision(|x| {
            Ok(x.narrow(axis, 0, half)? * x.narrow(axis, half, half)?.sigmoid())
        })
    }

    /// `log(1 + exp(x))`, without overflow on the way.
    fn log1p_exp(&self) -> Self {
        self.lt(0).if_else(0, self) + self.decay().log1p()
    }

    /// `exp(-|x|)`, which cannot overflow. At 0 it has the slope of `exp(-x)`, where `abs` has
    /// none.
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
