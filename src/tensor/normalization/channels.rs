//! Normalisation by channel.

use twinsor_core::dtype::widened;
use twinsor_core::ensure;

use super::gradient;
use crate::autocast::Autocast;
use crate::tensor::reduction::moments::Moments;
use crate::tensor::spatial::window::Sliding;
use crate::{Axes, Keep, Padding, Result, Tensor, no_grad};

/// What batch norm has learned of each channel. PyTorch starts these at 0 and 1.
#[derive(Clone, Debug)]
pub struct RunningStats {
    /// The mean, as `[channels]`.
    pub mean: Tensor,
    /// The unbiased variance, as `[channels]`.
    pub var: Tensor,
}

options! {
    /// The settings of [`Tensor::local_response_norm`].
    LocalResponseOptions {
        /// What the mean square is multiplied by. The default is 0.0001.
        alpha(f64): f64 = 1e-4;
        /// The exponent. The default is 0.75.
        beta(f64): f64 = 0.75;
        /// What is added before the power is taken. The default is 1.
        k(f64): f64 = 1.0;
    }
}

/// # Normalisation by channel
///
/// An input is `[batch, channels, ..]` and of floats. A weight and a bias are `[channels]`, and may
/// be f32 beside an input of f16. The result has the input's shape and dtype, and is rounded once.
impl Tensor {
    /// `(x - mean) / sqrt(var + eps) * weight + bias`, with each channel's mean and variance from
    /// `running`. That is elementwise, so it runs inside a convolution that comes before it. With
    /// `None` they are those of the channel's elements in this batch.
    ///
    /// # Errors
    /// If the shapes do not fit, or the batch's own variance is to come from a single element.
    ///
    /// ```
    /// # use twinsor::{Device, RunningStats, Tensor};
    /// let x = Tensor::new([[3.0f32], [7.0]], &Device::cpu())?;
    /// let (mean, var) = (Tensor::new([1.0f32], x.device())?, Tensor::new([4.0f32], x.device())?);
    /// let y = x.batch_norm(Some(&RunningStats { mean, var }), None, None, 0.0)?;
    /// assert_eq!(y.to_vec::<f32>()?, [1.0, 3.0]);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn batch_norm(
        &self,
        running: Option<&RunningStats>,
        weight: Option<&Self>,
        bias: Option<&Self>,
        eps: f64,
    ) -> Result<Self> {
        let _call = self.enter("batch_norm")?;
        self.check_parameters(running, weight, bias)?;
        match running {
            _ if self.rank() < 2 => Ok(self.clone()),
            Some(running) => self.standardized(running, weight, bias, eps),
            None => Ok(self.standardized_by_batch(weight, bias, eps)?.0),
        }
    }

    /// [`batch_norm`](Self::batch_norm) with this batch's own statistics, and `running` moved towards
    /// those: `(1 - momentum) * running + momentum * own`. An empty batch leaves them as they are.
    ///
    /// # Errors
    /// If the shapes do not fit, or each channel has a single element.
    ///
    /// ```
    /// # use twinsor::{Device, RunningStats, Tensor};
    /// let x = Tensor::new([[3.0f32], [7.0]], &Device::cpu())?;
    /// let (mean, var) = (Tensor::new([0.0f32], x.device())?, Tensor::new([1.0f32], x.device())?);
    /// let (y, running) = x.batch_norm_training(&RunningStats { mean, var }, None, None, 0.5, 0.0)?;
    /// assert_eq!(y.to_vec::<f32>()?, [-1.0, 1.0]);
    /// assert_eq!(format!("{} {}", running.mean, running.var), "[2.5] [4.5]");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn batch_norm_training(
        &self,
        running: &RunningStats,
        weight: Option<&Self>,
        bias: Option<&Self>,
        momentum: f64,
        eps: f64,
    ) -> Result<(Self, RunningStats)> {
        let _call = self.enter("batch_norm_training")?;
        if self.numel() == 0 {
            return Ok((self.batch_norm(Some(running), weight, bias, eps)?, running.clone()));
        }
        self.check_parameters(Some(running), weight, bias)?;
        let (result, own) = self.standardized_by_batch(weight, bias, eps)?;
        let count = (self.numel() / self.shape()[1]) as f64;
        let moved = |old: &Self, own: &Self, share: f64| {
            old.in_full_precision(|old| Ok(old * (1.0 - momentum) + own * share))
        };
        let mean = moved(&running.mean, &own.mean, momentum)?;
        let var = moved(&running.var, &own.var, momentum * count / (count - 1.0))?;
        Ok((result, RunningStats { mean, var }))
    }

    /// [`layer_norm`](Self::layer_norm) over each of `groups` equal parts of a sample's channels, and
    /// then a weight and a bias for each channel.
    ///
    /// # Errors
    /// If the shapes do not fit, or `groups` does not divide the channels.
    #[doc = example!(
        [[1.0f32, 3.0, 20.0, 10.0]], "x.group_norm(2, None, None, 0.0)?", "[[-1.  1.  1. -1.]]"
    )]
    #[track_caller]
    pub fn group_norm(
        &self,
        groups: usize,
        weight: Option<&Self>,
        bias: Option<&Self>,
        eps: f64,
    ) -> Result<Self> {
        let call = self.enter("group_norm")?;
        let x = &*Autocast::of(&call).widen(self);
        self.check_parameters(None, weight, bias)?;
        let (batch, channels, rest) = self.channels()?;
        let length = self.divided(channels, groups)? * rest.iter().product::<usize>();
        let normalized = |x: &Self| {
            x.reshape([batch, groups, length])?
                .layer_norm(length, None, None, eps)?
                .reshaped(x.shape())
        };
        if weight.is_none() && bias.is_none() {
            return normalized(x);
        }
        x.in_full_precision(|x| normalized(x)?.scaled_and_shifted(weight, bias))
    }

    /// [`group_norm`](Self::group_norm) with a group for each channel. With running statistics, use
    /// [`batch_norm`](Self::batch_norm).
    ///
    /// # Errors
    /// If the shapes do not fit, or a channel of a sample has a single element.
    #[doc = example!([[[1.0f32, 3.0]]], "x.instance_norm(None, None, 0.0)?", "[[[-1.  1.]]]")]
    #[track_caller]
    pub fn instance_norm(
        &self,
        weight: Option<&Self>,
        bias: Option<&Self>,
        eps: f64,
    ) -> Result<Self> {
        let call = self.enter("instance_norm")?;
        let (_, channels, rest) = self.channels()?;
        self.check_spread(rest.iter().product())?;
        Autocast::of(&call).widen(self).group_norm(channels.max(1), weight, bias, eps)
    }

    /// `x / (k + alpha * mean(y²))^beta`, where `y` are the elements of `size` neighbouring channels,
    /// from `size / 2` before this one, with zeros past the ends.
    ///
    /// # Errors
    /// If `size` is 0.
    #[doc = example!(
        [[3.0f32, 4.0]],
        "x.local_response_norm(3, LocalResponseOptions::default().alpha(3.0).beta(0.5).k(0.0))?",
        "[[0.6 0.8]]"
    )]
    #[doc(alias = "lrn")]
    #[track_caller]
    pub fn local_response_norm(&self, size: usize, options: LocalResponseOptions) -> Result<Self> {
        let _call = self.enter("local_response_norm")?;
        self.check_parameters(None, None, None)?;
        let (batch, channels, rest) = self.channels()?;
        let (kernel, one) = ([size, 1].into(), 1.into());
        let padding = Padding::sides([size / 2, 0], [size.saturating_sub(1) / 2, 0]);
        let sliding = Sliding { kernel, stride: one, dilation: one, padding, ceil_mode: false };
        let planes = [batch, channels, rest.iter().product()];
        let windows = sliding.over(&[channels.max(1), planes[2].max(1)])?;
        if self.numel() == 0 {
            return Ok(self.clone());
        }
        let neighbours =
            self.reshaped(&planes)?.windowed(&windows, 0.0)?.to_dtype(widened(self.dtype()));
        let energy = (&neighbours * &neighbours).mean([3, 4])?.reshaped(self.shape())?;
        self.in_full_precision(|x| Ok(x / (energy * options.alpha + options.k).pow(options.beta)))
    }

    /// `x / max(norm, eps)`, where the `p`-[`norm`](Self::norm) is taken along `axes`. This one takes
    /// any shape, and bools and integers as f32. PyTorch's defaults are 2, axis 1 and `1e-12`.
    ///
    /// # Errors
    /// If an axis is out of range.
    #[doc = example!([[3.0f32, 4.0]], "x.normalize(2.0, 1, 1e-12)?", "[[0.6 0.8]]")]
    #[doc(alias = "l2_normalize")]
    #[track_caller]
    pub fn normalize(&self, p: impl Into<f64>, axes: impl Axes, eps: f64) -> Result<Self> {
        let _call = self.enter("normalize")?;
        self.in_full_precision(|x| Ok(x / x.norm(p, Keep(axes))?.clamp_min(eps)))
    }

    /// Refuses an input that is not of floats, and parameters that are not one to a channel.
    fn check_parameters(
        &self,
        running: Option<&RunningStats>,
        weight: Option<&Self>,
        bias: Option<&Self>,
    ) -> Result<()> {
        ensure!(self.dtype().is_float(), DType, "needs floats, not {}", self.dtype());
        // As in PyTorch, an empty vector passes for a batch without channels.
        let channels = if self.shape() == [0] { 0 } else { self.channels()?.1 };
        let (mean, var) = running.map(|running| (&running.mean, &running.var)).unzip();
        for (name, tensor) in
            [("mean", mean), ("variance", var), ("weight", weight), ("bias", bias)]
        {
            let Some(tensor) = tensor else { continue };
            self.raw().accepts(tensor.raw())?;
            let shape = tensor.shape();
            ensure!(
                shape == [channels],
                Shape,
                "the {name} has the shape {shape:?}, not [{channels}]"
            );
        }
        Ok(())
    }

    fn check_spread(&self, count: usize) -> Result<()> {
        let shape = self.shape();
        ensure!(count != 1, Shape, "a channel of {shape:?} has one element, and so no variance");
        Ok(())
    }

    /// The result by the batch's own statistics, and those, which are not tracked.
    fn standardized_by_batch(
        &self,
        weight: Option<&Self>,
        bias: Option<&Self>,
        eps: f64,
    ) -> Result<(Self, RunningStats)> {
        let (result, stats) = no_grad(|| -> Result<_> {
            let stats = self.batch_stats()?;
            Ok((self.standardized(&stats, weight, bias, eps)?, stats))
        })?;
        let inputs = [Some(self), weight, bias].into_iter().flatten();
        Ok((
            result.recorded(inputs, |_| gradient::batch_norm(self, [weight, bias], &stats, eps)),
            stats,
        ))
    }

    /// Each channel's mean, and its variance without correction.
    pub(super) fn batch_stats(&self) -> Result<RunningStats> {
        let (batch, _, rest) = self.channels()?;
        let plane: usize = rest.iter().product();
        self.check_spread(batch * plane)?;
        let channels = self.shape()[1];
        let planes = self.to_dtype(widened(self.dtype())).reshaped(&[batch, channels, plane])?;
        let Moments { mean, squares } = planes.moments(&[0, 2])?;
        let var = (squares / (batch * plane)).reshaped(&[channels])?;
        Ok(RunningStats { mean: mean.reshaped(&[channels])?, var })
    }

    fn standardized(
        &self,
        stats: &RunningStats,
        weight: Option<&Self>,
        bias: Option<&Self>,
        eps: f64,
    ) -> Result<Self> {
        self.in_full_precision(|x| {
            let spread = (x.by_channel(&stats.var)? + eps).sqrt();
            ((x - x.by_channel(&stats.mean)?) / spread).scaled_and_shifted(weight, bias)
        })
    }

    fn scaled_and_shifted(mut self, weight: Option<&Self>, bias: Option<&Self>) -> Result<Self> {
        if let Some(weight) = weight {
            self = &self * self.by_channel(weight)?;
        }
        if let Some(bias) = bias {
            self = &self + self.by_channel(bias)?;
        }
        Ok(self)
    }

    /// `vector` in this tensor's dtype, laid along its channels.
    fn by_channel(&self, vector: &Self) -> Result<Self> {
        vector.laid_along(1, self.rank())?.to_dtype(self.dtype()).checked()
    }
}
