//! The first values of parameters.
//!
//! Each is one lazy expression, small enough for one kernel, so nothing is drawn or allocated until
//! the parameter is read.

use std::f64::consts::{FRAC_2_SQRT_PI, PI, SQRT_2};
use std::sync::atomic::{AtomicU64, Ordering};

use twinsor_core::dtype::widened;
use twinsor_core::{Site, bail, ensure};

use super::parts::RngState;
use crate::{DType, Device, Generator, IntoShape, Param, Result, Tensor};

/// A layer with random numbers of its own gets 2⁴⁰ of the seed's streams, after those of the
/// parameters.
const LAYER_STREAMS: u64 = 1 << 40;

/// From so many standard deviations on, `erf` is too close to 1 to be inverted.
const TAIL: f64 = 3.0;

/// A distribution for a parameter, as in `torch.nn.init`.
///
/// Those that depend on a fan take a weight as `[outputs, inputs, kernel..]`. Their `gain` makes up
/// for the activation that follows: 1 for none, `SQRT_2` for ReLU, 5/3 for tanh.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text explains its fields")]
pub enum Initializer {
    /// The same number everywhere.
    Constant(f64),
    /// Uniform from `low` to `high`.
    Uniform { low: f64, high: f64 },
    /// Normal, around `mean` with the standard deviation `std`.
    Normal { mean: f64, std: f64 },
    /// That normal distribution, without what lies outside `low..=high`.
    TruncatedNormal { mean: f64, std: f64, low: f64, high: f64 },
    /// Glorot's: uniform, with the standard deviation `gain * sqrt(2 / (fan in + fan out))`.
    XavierUniform { gain: f64 },
    /// Glorot's: normal, with the standard deviation `gain * sqrt(2 / (fan in + fan out))`.
    XavierNormal { gain: f64 },
    /// He's: uniform, with the standard deviation `gain / sqrt(fan)`.
    KaimingUniform { fan: Fan, gain: f64 },
    /// He's: normal, with the standard deviation `gain / sqrt(fan)`.
    KaimingNormal { fan: Fan, gain: f64 },
}

/// Which variance He's initialisers preserve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fan {
    /// That of the activations: the fan is the inputs times the kernel's size.
    In,
    /// That of the gradients: the fan is the outputs times the kernel's size.
    Out,
}

/// Makes a network's parameters, in one dtype, on one device, from one seed.
///
/// The same seed and the same calls give the same network, dropout included. A parameter is computed
/// when it is first read, so a network that is built only to be loaded into costs nothing.
///
/// ```
/// # use twinsor::nn::{Init, Initializer, Linear};
/// # use twinsor::{DType, Device};
/// let init = Init::new(DType::F32, &Device::cpu(), 7);
/// let head = Linear::new(64, 10, &init)?;
/// init.reset(&head.weight, Initializer::Normal { mean: 0.0, std: 0.02 })?;
/// assert!(head.weight.get().std(.., 1)?.to_scalar::<f32>()? < 0.025);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[derive(Debug)]
pub struct Init {
    dtype: DType,
    device: Device,
    generator: Generator,
    noises: AtomicU64,
}

impl Init {
    /// Starts on the numbers that `seed` gives.
    pub fn new(dtype: DType, device: &Device, seed: u64) -> Self {
        let (generator, noises) = (Generator::new(seed), AtomicU64::new(0));
        Self { dtype, device: device.clone(), generator, noises }
    }

    /// The parameters' dtype.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The parameters' device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// A new parameter.
    ///
    /// # Errors
    /// If the dtype is no float, a setting of `initializer` is out of range, or it needs a fan and
    /// the shape has fewer than two axes.
    #[track_caller]
    pub fn param(&self, shape: impl IntoShape, initializer: Initializer) -> Result<Param> {
        let _call = Site::enter("Init::param");
        Param::new(self.tensor(&shape.sizes().known()?, initializer)?)
    }

    /// Draws `param` anew, in its own shape and dtype and on its own device.
    ///
    /// # Errors
    /// As for [`param`](Self::param).
    #[track_caller]
    pub fn reset(&self, param: &Param, initializer: Initializer) -> Result<()> {
        let _call = Site::enter("Init::reset");
        let (shape, device) = (param.shape(), param.device());
        param.replace(&initializer.draw(&shape, param.dtype(), &device, &self.generator)?)
    }

    pub(super) fn tensor(&self, shape: &[usize], initializer: Initializer) -> Result<Tensor> {
        initializer.draw(shape, self.dtype, &self.device, &self.generator)
    }

    /// PyTorch's default for most layers: uniform within `1 / sqrt(fan)` of 0.
    pub(super) fn for_fan(&self, shape: &[usize], fan: usize) -> Result<Param> {
        let high = if fan == 0 { 0.0 } else { (fan as f64).sqrt().recip() };
        self.param(shape, Initializer::Uniform { low: -high, high })
    }

    /// Random numbers that neither a parameter nor another layer gets.
    pub(super) fn rng(&self) -> RngState {
        let number = self.noises.fetch_add(1, Ordering::Relaxed) + 1;
        RngState::new(Generator::resume(self.generator.seed(), number.wrapping_mul(LAYER_STREAMS)))
    }
}

impl Initializer {
    fn draw(
        self,
        shape: &[usize],
        dtype: DType,
        device: &Device,
        generator: &Generator,
    ) -> Result<Tensor> {
        ensure!(dtype.is_float(), DType, "parameters are floats, not {dtype}");
        let uniform = |low: f64, high: f64| {
            ensure!(low <= high && (high - low).is_finite(), Argument, "{self:?} is out of range");
            Ok(Tensor::rand(shape, widened(dtype), device, generator)? * (high - low) + low)
        };
        let normal = |mean: f64, std: f64| {
            ensure!(std >= 0.0 && (mean + std).is_finite(), Argument, "{self:?} is out of range");
            Ok(Tensor::randn(shape, widened(dtype), device, generator)? * std + mean)
        };
        let uniform_with = |std: f64| uniform(-3f64.sqrt() * std, 3f64.sqrt() * std);
        let kaiming = |fan: Fan| {
            let [outputs, inputs, kernel @ ..] = shape else {
                bail!(Shape, "a fan needs a weight of two axes or more, not {shape:?}");
            };
            let channels = if fan == Fan::In { inputs } else { outputs };
            Ok((channels * kernel.iter().product::<usize>()).max(1) as f64)
        };
        let xavier = || Ok::<_, crate::Error>((kaiming(Fan::In)? + kaiming(Fan::Out)?) / 2.0);

        let values: Result<Tensor> = match self {
            Self::Constant(value) => Tensor::full(shape, value, dtype, device),
            Self::Uniform { low, high } => uniform(low, high),
            Self::Normal { mean, std } => normal(mean, std),
            Self::TruncatedNormal { mean, std, low, high } => {
                let fits = std > 0.0 && (mean + std).is_finite() && low < high;
                ensure!(fits, Argument, "{self:?} is out of range");
                let values = if low - mean >= TAIL * std {
                    tail_excess(&uniform(0.0, 1.0)?, std, low - mean, high - low)? + low
                } else if mean - high >= TAIL * std {
                    high - tail_excess(&uniform(0.0, 1.0)?, std, mean - high, high - low)?
                } else {
                    let ends = Tensor::new([low, high], &Device::cpu())?;
                    let ends = ((ends - mean) / (std * SQRT_2)).erf().to_vec::<f64>()?;
                    inverse_erf(&uniform(ends[0], ends[1])?) * (std * SQRT_2) + mean
                };
                Ok(values.maximum(low).minimum(high))
            }
            Self::XavierUniform { gain } => uniform_with(gain / xavier()?.sqrt()),
            Self::XavierNormal { gain } => normal(0.0, gain / xavier()?.sqrt()),
            Self::KaimingUniform { fan, gain } => uniform_with(gain / kaiming(fan)?.sqrt()),
            Self::KaimingNormal { fan, gain } => normal(0.0, gain / kaiming(fan)?.sqrt()),
        };
        values?.to_dtype(dtype).checked()
    }
}

/// Winitzki's approximation, which is within 0.2%, and a step of Newton's method.
fn inverse_erf(y: &Tensor) -> Tensor {
    const A: f64 = 0.147;
    // An end that is drawn exactly must not become an infinity.
    let log = (1.0 - y * y).maximum(f32::EPSILON).log();
    let middle = &log * 0.5 + 2.0 / (PI * A);
    let size = ((&middle * &middle - log / A).sqrt() - middle).abs().sqrt();
    let x = y.lt(0).if_else(-&size, size);
    &x - (x.erf() - y) * (&x * &x).exp() / FRAC_2_SQRT_PI
}

/// How far normal numbers lie into an interval of `width` that starts `distance` from their mean, in
/// a tail. This inverts the cumulative hazard, which stays of moderate size however thin the tail is.
fn tail_excess(uniform: &Tensor, std: f64, distance: f64, width: f64) -> Result<Tensor> {
    // The excess is counted in its own typical size, in which the hazard starts near 1.
    let (unit, k) = (std * (std / distance), (std / distance).powi(2));
    let root_at_start = (1.0 + 8.0 * k).sqrt();
    let start = (3.0 + root_at_start) / 4.0;
    // Sampford's bound for the hazard, `(3x + sqrt(x² + 8)) / 4`, is within 0.1% from `TAIL` on. As
    // the density is the hazard times the tail's mass, it gives the cumulative hazard too.
    let hazards = |excess: &Tensor| {
        let moved = excess * k;
        let place = &moved + 1.0;
        let root = (place.square() + 8.0 * k).sqrt();
        let growth = &moved * ((place + 1.0) / (root + root_at_start) + 3.0) * (0.25 / start);
        (excess * (moved * 0.5 + 1.0) + growth.log1p(), (growth + 1.0) * start)
    };
    // No draw comes near an excess of 100.
    let end = Tensor::new((width / unit).min(100.0), &Device::cpu())?;
    let mass = -(-hazards(&end).0.to_scalar::<f64>()?).exp_m1();
    let wanted = -(uniform * -mass).log1p();
    // A hazard that rises in a line gives the first guess, and a step of Newton's method follows.
    let guess = (&wanted + &wanted) / ((&wanted * (2.0 * k) + start * start).sqrt() + start);
    let (cumulative, hazard) = hazards(&guess);
    Ok((guess + (wanted - cumulative) / hazard) * unit)
}
