//! The update rules, with PyTorch's formulas and defaults.
//!
//! Invariant: a rule's formula depends on its settings alone. The rate and the step enter it only as
//! scalars and coefficients, which are arguments of the kernel.

use twinsor_core::ensure;

use crate::{Result, Tensor};

/// How an [`Optimizer`](super::Optimizer) updates a group of parameters. Each rule converts into it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Rule {
    /// See [`Sgd`].
    Sgd(Sgd),
    /// See [`Adam`].
    Adam(Adam),
    /// See [`AdamW`].
    AdamW(AdamW),
}

/// Stochastic gradient descent, with momentum if asked.
///
/// ```text
/// g = gradient + weight_decay * p
/// m = momentum * m + (1 - dampening) * g     (at first, m = g)
/// p = p - rate * m                           (with Nesterov's, p - rate * (g + momentum * m))
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Sgd {
    rate: f64,
    momentum: f64,
    dampening: f64,
    nesterov: bool,
    weight_decay: f64,
}

impl Sgd {
    /// Plain descent at this learning rate.
    pub fn new(learning_rate: f64) -> Self {
        Self {
            rate: learning_rate,
            momentum: 0.0,
            dampening: 0.0,
            nesterov: false,
            weight_decay: 0.0,
        }
    }

    /// The share of each step that carries into the next. The default is 0.
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// The share of each gradient that stays out of the momentum. The default is 0.
    pub fn dampening(self, dampening: f64) -> Self {
        Self { dampening, ..self }
    }

    /// Whether the momentum is Nesterov's, which needs no dampening. The default is no.
    pub fn nesterov(self, nesterov: bool) -> Self {
        Self { nesterov, ..self }
    }

    /// The share of each parameter that is added to its gradient. The default is 0.
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }

    fn check(&self) -> Result<()> {
        check_size("momentum", self.momentum)?;
        check_size("dampening", self.dampening)?;
        ensure!(
            !self.nesterov || self.momentum > 0.0 && self.dampening == 0.0,
            Argument,
            "Nesterov's momentum needs a momentum above 0, and no dampening"
        );
        check_size("weight decay", self.weight_decay)
    }

    fn updated(&self, step: Step<'_>, slots: &mut [Tensor]) -> Tensor {
        let mut direction = step.decayed_gradient(self.weight_decay);
        if let [velocity] = slots {
            let [share, _] = step.coefficients;
            *velocity = &*velocity * self.momentum + &direction * share;
            direction = if self.nesterov {
                direction + &*velocity * self.momentum
            } else {
                velocity.clone()
            };
        }
        step.value - direction * step.rate
    }
}

/// What [`Adam`] and [`AdamW`] have in common.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Moments {
    rate: f64,
    betas: [f64; 2],
    eps: f64,
    weight_decay: f64,
    amsgrad: bool,
}

macro_rules! adams {
    ($($(#[$doc:meta])* $name:ident, weight_decay = $decay:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[must_use]
        pub struct $name(Moments);

        impl $name {
            /// The rule at this learning rate. PyTorch's default is 0.001.
            pub fn new(learning_rate: f64) -> Self {
                let (rate, betas, weight_decay) = (learning_rate, [0.9, 0.999], $decay);
                Self(Moments { rate, betas, eps: 1e-8, weight_decay, amsgrad: false })
            }

            /// How much of the two moments each step keeps. The defaults are 0.9 and 0.999.
            pub fn betas(self, beta1: f64, beta2: f64) -> Self {
                Self(Moments { betas: [beta1, beta2], ..self.0 })
            }

            /// What keeps the divisor above 0. The default is 1e-8.
            pub fn eps(self, eps: f64) -> Self {
                Self(Moments { eps, ..self.0 })
            }

            #[doc = concat!("The weight decay. The default is ", $decay, ".")]
            pub fn weight_decay(self, weight_decay: f64) -> Self {
                Self(Moments { weight_decay, ..self.0 })
            }

            /// Whether the largest `v` so far stands in the divisor. The default is no.
            pub fn amsgrad(self, amsgrad: bool) -> Self {
                Self(Moments { amsgrad, ..self.0 })
            }
        }
    )*};
}

adams! {
    /// Adam. At step `t`, counted from 1:
    ///
    /// ```text
    /// g = gradient + weight_decay * p
    /// m = beta1 * m + (1 - beta1) * g
    /// v = beta2 * v + (1 - beta2) * g²
    /// p = p - rate / (1 - beta1ᵗ) * m / (sqrt(v / (1 - beta2ᵗ)) + eps)
    /// ```
    Adam, weight_decay = 0.0;

    /// [`Adam`] whose weight decay stays out of the moments: each step first multiplies the
    /// parameter by `1 - rate * weight_decay`.
    AdamW, weight_decay = 0.01;
}

impl Moments {
    fn check(&self) -> Result<()> {
        let betas = self.betas;
        let fit = betas.iter().all(|beta| (0.0..1.0).contains(beta));
        ensure!(fit, Argument, "the betas {betas:?} are not both in 0..1");
        check_size("eps", self.eps)?;
        check_size("weight decay", self.weight_decay)
    }

    /// What is taken from the parameter.
    fn descent(&self, gradient: &Tensor, step: Step<'_>, slots: &mut [Tensor]) -> Tensor {
        let [beta1, beta2] = self.betas;
        slots[0] = &slots[0] + (gradient - &slots[0]) * (1.0 - beta1);
        slots[1] = &slots[1] * beta2 + gradient * (1.0 - beta2) * gradient;
        if self.amsgrad {
            slots[2] = slots[2].maximum(&slots[1]);
        }
        let [corrected_rate, correction] = step.coefficients;
        let spread = slots[slots.len() - 1].sqrt() / correction + self.eps;
        &slots[0] * corrected_rate / spread
    }
}

/// One update of one parameter. Its tensors are f32 or f64.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub value: &'a Tensor,
    pub gradient: &'a Tensor,
    pub rate: f64,
    /// [`Rule::coefficients`], each of rank 0.
    pub coefficients: &'a [Tensor; 2],
}

impl Step<'_> {
    fn decayed_gradient(&self, decay: f64) -> Tensor {
        if decay == 0.0 { self.gradient.clone() } else { self.gradient + self.value * decay }
    }
}

impl Rule {
    /// The learning rate that the rule was made with.
    pub(super) fn rate(&self) -> f64 {
        match self {
            Self::Sgd(sgd) => sgd.rate,
            Self::Adam(Adam(moments)) | Self::AdamW(AdamW(moments)) => moments.rate,
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        check_size("learning rate", self.rate())?;
        match self {
            Self::Sgd(sgd) => sgd.check(),
            Self::Adam(Adam(moments)) | Self::AdamW(AdamW(moments)) => moments.check(),
        }
    }

    /// PyTorch's names for what the rule keeps of each parameter. Each starts as zeros.
    pub(super) fn slots(&self) -> &'static [&'static str] {
        match self {
            Self::Sgd(sgd) => &["momentum_buffer"][..usize::from(sgd.momentum != 0.0)],
            Self::Adam(Adam(moments)) | Self::AdamW(AdamW(moments)) => {
                &["exp_avg", "exp_avg_sq", "max_exp_avg_sq"][..2 + usize::from(moments.amsgrad)]
            }
        }
    }

    /// What the formula needs of the `number` of a parameter's update, counted from 1. Neither is NaN.
    pub(super) fn coefficients(&self, rate: f64, number: u64) -> [f64; 2] {
        match self {
            Self::Sgd(sgd) => [if number == 1 { 1.0 } else { 1.0 - sgd.dampening }, 0.0],
            Self::Adam(Adam(moments)) | Self::AdamW(AdamW(moments)) => {
                let [first, second] = moments.betas.map(|beta| 1.0 - beta.powf(number as f64));
                [rate / first, second.sqrt()]
            }
        }
    }

    /// The parameter's next value, with `slots` moved on. All are pending.
    pub(super) fn updated(&self, step: Step<'_>, slots: &mut [Tensor]) -> Tensor {
        match self {
            Self::Sgd(sgd) => sgd.updated(step, slots),
            Self::Adam(Adam(moments)) => {
                let gradient = step.decayed_gradient(moments.weight_decay);
                step.value - moments.descent(&gradient, step, slots)
            }
            Self::AdamW(AdamW(moments)) => {
                let kept = 1.0 - step.rate * moments.weight_decay;
                step.value * kept - moments.descent(step.gradient, step, slots)
            }
        }
    }
}

macro_rules! conversions {
    ($($name:ident),*) => {$(
        impl From<$name> for Rule {
            fn from(rule: $name) -> Self {
                Self::$name(rule)
            }
        }
    )*};
}

conversions!(Sgd, Adam, AdamW);

pub(super) fn check_size(name: &str, value: f64) -> Result<()> {
    let fits = value.is_finite() && value >= 0.0;
    ensure!(fits, Argument, "the {name} must be finite and not negative, not {value}");
    Ok(())
}
