//! Normalisation with a learned scale and shift, which start at 1 and 0.

use twinsor_core::dtype::widened;
use twinsor_core::{Shape, Site, ensure};

use super::Initializer::Constant;
use super::parts::Count;
use super::{Buffer, Init, Layer, Mode, module};
use crate::autograd::{Guard, Update, is_replaying};
use crate::real::epsilon;
use crate::{IntoShape, Param, Result, RunningStats, Tensor};

const EPS: f64 = 1e-5;

/// [`Tensor::batch_norm`] of `[batch, channels, ..]`: PyTorch's `BatchNorm1d`, `2d` and `3d`.
///
/// In training mode it uses each batch's statistics, and moves the running ones towards them. In
/// eval mode it uses the running ones, and runs inside the convolution before it. A batch that
/// depends on an index out of range leaves them as they are.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[doc(alias = "BatchNorm1d", alias = "BatchNorm2d", alias = "BatchNorm3d")]
pub struct BatchNorm {
    /// The scale, `[channels]`.
    pub weight: Option<Param>,
    /// The shift, `[channels]`.
    pub bias: Option<Param>,
    /// The running mean, `[channels]`.
    pub running_mean: Buffer,
    /// The running unbiased variance, `[channels]`.
    pub running_var: Buffer,
    pub(super) eps: f64,
    momentum: f64,
    num_batches_tracked: Count,
    mode: Mode,
}

module!(BatchNorm {
    weight, bias, running_mean, running_var, num_batches_tracked, mode; eps, momentum
});

impl BatchNorm {
    /// A layer with an `eps` of 1e-5 and a momentum of 0.1.
    ///
    /// # Errors
    /// If the dtype is no float.
    #[track_caller]
    pub fn new(channels: usize, init: &Init) -> Result<Self> {
        let _call = Site::enter("BatchNorm::new");
        let (weight, bias) = affine(&[channels], init)?;
        Ok(Self {
            weight,
            bias,
            running_mean: Buffer::new(init.tensor(&[channels], Constant(0.0))?)?,
            running_var: Buffer::new(init.tensor(&[channels], Constant(1.0))?)?,
            eps: EPS,
            momentum: 0.1,
            num_batches_tracked: Count::new(0),
            mode: Mode::default(),
        })
    }

    /// Sets the share that each batch gets in the running statistics.
    #[must_use]
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }
}

impl Layer for BatchNorm {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let _call = Site::enter("batch_norm");
        let running = RunningStats { mean: self.running_mean.get(), var: self.running_var.get() };
        let [weight, bias] = values([&self.weight, &self.bias]);
        let (weight, bias) = (weight.as_ref(), bias.as_ref());
        if !self.mode.is_training() {
            return x.batch_norm(Some(&running), weight, bias, self.eps);
        }
        let (y, moved) = x.batch_norm_training(&running, weight, bias, self.momentum, self.eps)?;
        if is_replaying() {
            return Ok(y);
        }
        let guard = Guard::over(&[&moved.mean, &moved.var])?;
        let moved = [(&*self.running_mean, &moved.mean), (&*self.running_var, &moved.var)];
        Param::apply(&mut [Update::unless(guard.as_ref().map(|guard| &guard.failed), &moved)?])?;
        self.num_batches_tracked.tick_unless(guard.as_ref().map(|guard| &guard.checks));
        Ok(y)
    }
}

/// [`Tensor::layer_norm`] over the last axes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LayerNorm {
    /// The scale, in the normalised shape.
    pub weight: Option<Param>,
    /// The shift, in the normalised shape.
    pub bias: Option<Param>,
    eps: f64,
    shape: Shape,
}

module!(LayerNorm { weight, bias; eps, shape });

impl LayerNorm {
    /// A layer for inputs that end with `normalized_shape`, with an `eps` of 1e-5.
    ///
    /// # Errors
    /// If the dtype is no float.
    #[track_caller]
    pub fn new(normalized_shape: impl IntoShape, init: &Init) -> Result<Self> {
        let _call = Site::enter("LayerNorm::new");
        let shape = normalized_shape.sizes().known()?;
        let (weight, bias) = affine(&shape, init)?;
        Ok(Self { weight, bias, eps: EPS, shape })
    }

    /// The layer with a scale but no shift.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }
}

impl Layer for LayerNorm {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let [weight, bias] = values([&self.weight, &self.bias]);
        x.layer_norm(&self.shape[..], weight.as_ref(), bias.as_ref(), self.eps)
    }
}

/// [`Tensor::group_norm`] of `[batch, channels, ..]`. With a group for each channel, it is instance
/// norm.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[doc(alias = "InstanceNorm")]
pub struct GroupNorm {
    /// The scale, `[channels]`.
    pub weight: Option<Param>,
    /// The shift, `[channels]`.
    pub bias: Option<Param>,
    eps: f64,
    groups: usize,
}

module!(GroupNorm { weight, bias; eps, groups });

impl GroupNorm {
    /// A layer with an `eps` of 1e-5.
    ///
    /// # Errors
    /// If `groups` does not divide `channels`, or the dtype is no float.
    #[track_caller]
    pub fn new(groups: usize, channels: usize, init: &Init) -> Result<Self> {
        let _call = Site::enter("GroupNorm::new");
        let divides = groups > 0 && channels.is_multiple_of(groups);
        ensure!(divides, Argument, "{groups} groups do not divide {channels} channels");
        let (weight, bias) = affine(&[channels], init)?;
        Ok(Self { weight, bias, eps: EPS, groups })
    }
}

impl Layer for GroupNorm {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let [weight, bias] = values([&self.weight, &self.bias]);
        x.group_norm(self.groups, weight.as_ref(), bias.as_ref(), self.eps)
    }
}

/// [`Tensor::rms_norm`] over the last axes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RmsNorm {
    /// The scale, in the normalised shape.
    pub weight: Option<Param>,
    eps: f64,
    shape: Shape,
}

module!(RmsNorm { weight; eps, shape });

impl RmsNorm {
    /// A layer for inputs that end with `normalized_shape`. Its `eps` is the machine epsilon of f32,
    /// or of f64 if that is its dtype.
    ///
    /// # Errors
    /// If the dtype is no float.
    #[track_caller]
    pub fn new(normalized_shape: impl IntoShape, init: &Init) -> Result<Self> {
        let _call = Site::enter("RmsNorm::new");
        let shape = normalized_shape.sizes().known()?;
        let eps = epsilon(widened(init.dtype()));
        Ok(Self { weight: Some(init.param(&shape[..], Constant(1.0))?), eps, shape })
    }
}

impl Layer for RmsNorm {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        x.rms_norm(&self.shape[..], self.weight.as_ref().map(Param::get).as_ref(), self.eps)
    }
}

macro_rules! settings {
    ($($name:ident { $($learned:ident),* })*) => {$(
        impl $name {
            /// Sets what is added under the root, to keep the divisor above 0.
            #[must_use]
            pub fn eps(self, eps: f64) -> Self {
                Self { eps, ..self }
            }

            /// The layer without parameters: it only normalises.
            #[must_use]
            pub fn without_affine(self) -> Self {
                Self { $($learned: None,)* ..self }
            }
        }
    )*};
}

settings! {
    BatchNorm { weight, bias }
    GroupNorm { weight, bias }
    LayerNorm { weight, bias }
    RmsNorm { weight }
}

fn affine(shape: &[usize], init: &Init) -> Result<(Option<Param>, Option<Param>)> {
    Ok((Some(init.param(shape, Constant(1.0))?), Some(init.param(shape, Constant(0.0))?)))
}

fn values(params: [&Option<Param>; 2]) -> [Option<Tensor>; 2] {
    params.map(|param| param.as_ref().map(Param::get))
}
