//! Losses that compare each element with its target.

use twinsor_core::dtype::{floating, widened};
use twinsor_core::ensure;

use crate::autocast::Autocast;
use crate::{Result, Tensor};

/// The logarithm of a probability counts as no less than this, so that a loss stays finite.
const LOWEST_LOG: f64 = -100.0;

/// How the losses of single elements become a loss function's result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// Their mean, which is NaN over nothing.
    #[default]
    Mean,
    /// Their sum.
    Sum,
    /// Their sum divided by the size of the first axis. For [`Tensor::kl_div`], this is the mean
    /// divergence of a batch of distributions.
    BatchMean,
    /// They stay as they are.
    None,
}

impl Reduction {
    pub(crate) fn apply(self, losses: Tensor) -> Result<Tensor> {
        match self {
            Self::Mean => losses.mean(..),
            Self::Sum => losses.sum(..),
            Self::BatchMean => Ok(losses.sum(..)? / losses.shape().first().copied().unwrap_or(1)),
            Self::None => Ok(losses),
        }
    }
}

options! {
    /// The settings of [`Tensor::kl_div`].
    KlDivOptions {
        /// Whether the target holds log-probabilities too. The default is no.
        log_target(bool): bool = false;
        /// The default is PyTorch's, the mean. The divergence itself takes [`Reduction::BatchMean`].
        reduction(Reduction): Reduction = Reduction::Mean;
    }
}

/// # Losses
///
/// This tensor is the prediction, and has the dtype of the result once it is promoted with the
/// target; bools and integers are taken as f32. Losses are computed in f32 or better, inside their
/// reduction, and rounded once.
impl Tensor {
    /// The squared error, `(x - target)²`.
    ///
    /// # Errors
    /// If the shapes do not broadcast.
    #[doc = example!([1.0f32, 3.0], "x.mse_loss(&(&x * 2), Reduction::Mean)?", "5.0")]
    #[track_caller]
    pub fn mse_loss(&self, target: &Self, reduction: Reduction) -> Result<Self> {
        self.error_loss("mse_loss", target, reduction, &|error| Ok(error * error))
    }

    /// The absolute error, `|x - target|`.
    ///
    /// # Errors
    /// If the shapes do not broadcast.
    #[doc = example!([1.0f32, 3.0], "x.l1_loss(&(&x * 2), Reduction::Sum)?", "4.0")]
    #[track_caller]
    pub fn l1_loss(&self, target: &Self, reduction: Reduction) -> Result<Self> {
        self.error_loss("l1_loss", target, reduction, &|error| Ok(error.abs()))
    }

    /// `d² / (2 * beta)` where the absolute error `d` is below `beta`, and `d - beta / 2` elsewhere.
    /// PyTorch's default is 1.
    ///
    /// # Errors
    /// If the shapes do not broadcast, or `beta` is negative.
    #[doc = example!([1.0f32, 3.0], "x.smooth_l1_loss(&(&x * 2), 2.0, Reduction::None)?", "[0.25 2.  ]")]
    #[track_caller]
    pub fn smooth_l1_loss(&self, target: &Self, beta: f64, reduction: Reduction) -> Result<Self> {
        self.error_loss("smooth_l1_loss", target, reduction, &|error| {
            ensure!(beta >= 0.0, Argument, "beta must be at least 0, not {beta}");
            let distance = error.abs();
            Ok(if beta == 0.0 { distance } else { huber(&distance, beta) / beta })
        })
    }

    /// `d² / 2` where the absolute error `d` is below `delta`, and `delta * (d - delta / 2)`
    /// elsewhere. PyTorch's default is 1.
    ///
    /// # Errors
    /// If the shapes do not broadcast, or `delta` is not above 0.
    #[doc = example!([1.0f32, 3.0], "x.huber_loss(&(&x * 2), 2.0, Reduction::None)?", "[0.5 4. ]")]
    #[track_caller]
    pub fn huber_loss(&self, target: &Self, delta: f64, reduction: Reduction) -> Result<Self> {
        self.error_loss("huber_loss", target, reduction, &|error| {
            ensure!(delta > 0.0, Argument, "delta must be above 0, not {delta}");
            Ok(huber(&error.abs(), delta))
        })
    }

    /// `-weight * (target * log(x) + (1 - target) * log(1 - x))` for probabilities `x`, with neither
    /// logarithm below -100. An `x` outside `[0, 1]` gives NaN.
    ///
    /// # Errors
    /// If the target has another shape, or the weight does not broadcast to it.
    #[doc = example!([0.5f32], "x.binary_cross_entropy(&(&x * 2), None, Reduction::Mean)?", "0.6931")]
    #[doc(alias = "bce")]
    #[track_caller]
    pub fn binary_cross_entropy(
        &self,
        target: &Self,
        weight: Option<&Self>,
        reduction: Reduction,
    ) -> Result<Self> {
        self.loss("binary_cross_entropy", target, reduction, &|x, target| {
            x.check_target(target)?;
            let (never, always) = (x.eq(0), x.eq(1));
            let yes = never.if_else(LOWEST_LOG, never.if_else(1, x).log().clamp_min(LOWEST_LOG));
            let no = always.if_else(LOWEST_LOG, always.if_else(0, -x).log1p());
            ((target - 1) * no - target * yes).weighted(weight)
        })
    }

    /// [`binary_cross_entropy`](Self::binary_cross_entropy) of the sigmoid of these logits, accurate
    /// however large they are. `pos_weight` multiplies only the term of the positive class.
    ///
    /// # Errors
    /// If the target has another shape, or a weight does not broadcast to it.
    #[doc = example!(
        [-200.0f32], "x.binary_cross_entropy_with_logits(&x.lt(0), None, None, Reduction::Mean)?", "200.0"
    )]
    #[track_caller]
    pub fn binary_cross_entropy_with_logits(
        &self,
        target: &Self,
        weight: Option<&Self>,
        pos_weight: Option<&Self>,
        reduction: Reduction,
    ) -> Result<Self> {
        self.loss("binary_cross_entropy_with_logits", target, reduction, &|x, target| {
            x.check_target(target)?;
            // Choices, unlike `abs` and `relu`, give the right slope at 0.
            let (negative, flipped) = (x.lt(0), -x);
            let shared = negative.if_else(x, &flipped).exp().log1p();
            let missed = negative.if_else(&flipped, 0) + &shared;
            let mistaken = negative.if_else(0, x) + &shared;
            ((target * missed).weighted(pos_weight)? + (1 - target) * mistaken).weighted(weight)
        })
    }

    /// The terms of the Kullback-Leibler divergence of these log-probabilities from `target`:
    /// `target * (log(target) - x)`, which is 0 where the target is.
    ///
    /// # Errors
    /// If the shapes do not broadcast.
    #[doc = example!(
        [[1.0f32, 0.0]],
        "x.full_like(0.5)?.log().kl_div(&x, KlDivOptions::default().reduction(Reduction::BatchMean))?",
        "0.6931"
    )]
    #[track_caller]
    pub fn kl_div(&self, target: &Self, options: KlDivOptions) -> Result<Self> {
        self.loss("kl_div", target, options.reduction, &|x, target| {
            if options.log_target {
                return Ok(target.exp() * (target - x));
            }
            Ok(target * (target.eq(0).if_else(1, target).log() - x))
        })
    }

    /// The `reduction` of what `each` makes of this tensor less the target.
    #[track_caller]
    fn error_loss(
        &self,
        op: &'static str,
        target: &Self,
        reduction: Reduction,
        each: &dyn Fn(&Self) -> Result<Self>,
    ) -> Result<Self> {
        let dtype = self.dtype().promote(target.dtype());
        let is_exact = dtype.is_integer() && self.device().supports(dtype);
        self.loss(op, target, reduction, &|x, real_target| {
            each(&if is_exact { self.integer_difference(target) } else { x - real_target })
        })
    }

    /// The `reduction` of what `each` makes of this tensor and the target, both in full precision.
    #[track_caller]
    fn loss(
        &self,
        op: &'static str,
        target: &Self,
        reduction: Reduction,
        each: &dyn Fn(&Self, &Self) -> Result<Self>,
    ) -> Result<Self> {
        let call = self.enter_with(op, [target])?;
        let dtype = floating(self.dtype().promote(target.dtype()));
        let [x, target] = [self, target].map(|tensor| tensor.to_dtype(widened(dtype)));
        reduction
            .apply(each(&x, &target)?)?
            .to_dtype(Autocast::of(&call).wide_dtype(dtype))
            .checked()
    }

    pub(crate) fn check_target(&self, target: &Self) -> Result<()> {
        let (shape, given) = (self.shape(), target.shape());
        ensure!(
            given == shape,
            Shape,
            "the target {given:?} is not of the input's shape {shape:?}"
        );
        Ok(())
    }

    /// These losses times `weight`, which broadcasts to them.
    pub(crate) fn weighted(self, weight: Option<&Self>) -> Result<Self> {
        let Some(weight) = weight else { return Ok(self) };
        Ok(weight.to_dtype(self.dtype()).broadcast_to(self.shape())? * self)
    }
}

fn huber(distance: &Tensor, delta: f64) -> Tensor {
    let near = distance.lt(delta).if_else(distance, delta);
    &near * (distance - &near * 0.5)
}
