//! Losses over classes.

use twinsor_core::dtype::{floating, widened};
use twinsor_core::ensure;
use twinsor_core::raw::Indices;

use super::gradient::{self, Softmax};
use crate::autocast::Autocast;
use crate::{DType, Keep, Reduction, Result, Tensor};

options! {
    /// The settings of [`Tensor::cross_entropy`] and [`Tensor::nll_loss`].
    CrossEntropyOptions<'a> {
        /// What each class counts for, as `[classes]`. The default is 1.
        weight(impl Into<Option<&'a Tensor>>): Option<&'a Tensor> = None;
        /// The class index that marks a sample as not counting. The default is -100.
        ignore_index(i64): i64 = -100;
        /// The share of each target that is spread evenly over all classes. The default is 0.
        label_smoothing(f64): f64 = 0.0;
        /// The default is the mean. Over class indices that is weighted: the sum is divided by the
        /// weights of the targets that count.
        reduction(Reduction): Reduction = Reduction::Mean;
    }
}

/// What a loss takes its input for.
#[derive(Clone, Copy, PartialEq)]
enum Scores {
    Logits,
    LogProbabilities,
}

/// The input of a loss, with the classes along `axis`, and the dtype that the loss is computed in.
struct Prediction<'a> {
    input: &'a Tensor,
    scores: Scores,
    axis: usize,
    dtype: DType,
}

/// # Losses over classes
///
/// This tensor is `[batch, classes, ..]` or `[classes]`. A target of integers has that shape without
/// the classes, and names one for each sample. A target of floats has the whole shape, and gives each
/// class a probability. Losses are computed in f32 or better, and rounded once.
impl Tensor {
    /// [`nll_loss`](Self::nll_loss) of the [`log_softmax`](Self::log_softmax) of these logits.
    ///
    /// # Errors
    /// As for `nll_loss`.
    ///
    /// ```
    /// # use twinsor::{CrossEntropyOptions, Device, Tensor};
    /// let logits = Tensor::new([[0.0f32, 0.0], [5.0, -5.0]], &Device::cpu())?;
    /// let classes = Tensor::new([1, -100], logits.device())?;
    /// let loss = logits.cross_entropy(&classes, CrossEntropyOptions::default())?;
    /// assert_eq!(loss.to_string(), "0.6931");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn cross_entropy(&self, target: &Self, options: CrossEntropyOptions<'_>) -> Result<Self> {
        self.class_loss("cross_entropy", target, options, Scores::Logits)
    }

    /// The negative log-likelihood of `target` under these log-probabilities.
    ///
    /// # Errors
    /// If the shapes do not fit, or the label smoothing is not in `0..=1`. A class index out of range,
    /// other than the one to ignore, fails as in [`gather`](Self::gather).
    #[doc = example!(
        [-1.0f32, -2.0], "x.nll_loss(&Tensor::new(1, x.device())?, CrossEntropyOptions::default())?", "2.0"
    )]
    #[track_caller]
    pub fn nll_loss(&self, target: &Self, options: CrossEntropyOptions<'_>) -> Result<Self> {
        self.class_loss("nll_loss", target, options, Scores::LogProbabilities)
    }

    #[track_caller]
    fn class_loss(
        &self,
        op: &'static str,
        target: &Self,
        options: CrossEntropyOptions<'_>,
        scores: Scores,
    ) -> Result<Self> {
        let call = self.enter_with(op, options.weight.into_iter().chain([target]))?;
        ensure!(self.rank() > 0, Shape, "the input has no axis for the classes");
        let (axis, smoothing) = (usize::from(self.rank() > 1), options.label_smoothing);
        let classes = self.shape()[axis];
        ensure!(
            (0.0..=1.0).contains(&smoothing),
            Argument,
            "the label smoothing {smoothing} is not in 0..=1"
        );
        if let Some(shape) = options.weight.map(Self::shape) {
            ensure!(
                shape == [classes],
                Shape,
                "the weight has the shape {shape:?}, not [{classes}]"
            );
        }

        let dtype = floating(self.dtype().promote(target.dtype()));
        let prediction = Prediction { input: self, scores, axis, dtype: widened(dtype) };
        let weight =
            options.weight.map(|weight| weight.laid_along(axis, self.rank())).transpose()?;
        let loss = if target.dtype().is_float() {
            self.check_target(target)?;
            let logs = prediction.log_probabilities()?;
            let mut target = target.to_dtype(logs.dtype());
            if smoothing > 0.0 {
                target = target * (1.0 - smoothing) + smoothing / classes as f64;
            }
            options.reduction.apply(-(logs * target).weighted(weight.as_ref())?.sum(axis)?)?
        } else {
            prediction.loss_at_indices(target, weight.as_ref(), options)?
        };
        loss.to_dtype(Autocast::of(&call).wide_dtype(dtype)).checked()
    }
}

impl Prediction<'_> {
    fn log_probabilities(&self) -> Result<Tensor> {
        let scores = self.input.to_dtype(self.dtype);
        if self.scores == Scores::Logits { scores.log_softmax(self.axis) } else { Ok(scores) }
    }

    /// The log-probability of the class that `index` names, which has size 1 along the classes. Those
    /// of the other classes are never stored.
    fn log_probability_at(&self, index: &Tensor) -> Result<Tensor> {
        let Self { input, axis, dtype, .. } = *self;
        let pick = |from: &Tensor| from.gathered(axis, index, Indices::Checked);
        if self.scores == Scores::LogProbabilities || input.numel() == 0 {
            return Ok(pick(input)?.to_dtype(dtype));
        }
        let picked = pick(&input.detach())?.to_dtype(dtype);
        let logits = input.detach().to_dtype(dtype);
        let largest = logits.amax(Keep(axis))?;
        let total = (&logits - &largest).exp().sum(Keep(axis))?;
        let result = (&picked - &largest - total.log()).checked()?;
        let softmax = Softmax { logits, axis, largest, total };
        Ok(result.recorded([input], |_| gradient::log_softmax_at(input, softmax, index, picked)))
    }

    /// The loss, with `weight` laid along the classes.
    fn loss_at_indices(
        &self,
        target: &Tensor,
        weight: Option<&Tensor>,
        options: CrossEntropyOptions<'_>,
    ) -> Result<Tensor> {
        let (axis, shape, given, kind) =
            (self.axis, self.input.shape(), target.shape(), target.dtype());
        ensure!(kind.is_integer(), DType, "the target must be of integers or floats, not {kind}");
        let samples = [&shape[..axis], &shape[axis + 1..]].concat();
        ensure!(
            given == samples,
            Shape,
            "class indices for {shape:?} must be {samples:?}, not {given:?}"
        );

        let counts = target.ne(options.ignore_index);
        let index = counts.if_else(target, 0).unsqueeze(axis)?;
        let pick = |from: &Tensor| {
            from.broadcast_to(shape)?.gathered(axis, &index, Indices::Checked)?.squeeze(axis)
        };
        let own_weight = weight.map(pick).transpose()?;

        let own = self.log_probability_at(&index)?.squeeze(axis)?;
        let mut likelihood = own.weighted(own_weight.as_ref())?;
        let smoothing = options.label_smoothing;
        if smoothing > 0.0 {
            let spread = self.log_probabilities()?.weighted(weight)?.mean(axis)?;
            likelihood = likelihood * (1.0 - smoothing) + spread * smoothing;
        }
        let losses = counts.if_else(-likelihood, 0);
        if options.reduction != Reduction::Mean {
            return options.reduction.apply(losses);
        }
        let total = counts.to_dtype(self.dtype).weighted(own_weight.as_ref())?.sum(..)?;
        // If no sample counts, the mean is NaN but its gradient is 0.
        let none = total.eq(0);
        Ok(none.if_else(f64::NAN, losses.sum(..)? / none.if_else(1, &total)))
    }
}
