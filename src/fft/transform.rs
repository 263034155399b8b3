//! The transforms: one op of the core for each axis.

use smallvec::SmallVec;
use twinsor_core::dtype::{floating, widened};
use twinsor_core::op::Fft;
use twinsor_core::raw::fft::Transform;
use twinsor_core::{Site, bail, ensure};

use super::{Complex, Signal};
use crate::args::{AxisList, resolve_axis};
use crate::autograd::Edge;
use crate::{Axes, IntoShape, Result, Tensor};

/// Which direction is divided by the number of samples `n`, so that the two undo each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Norm {
    /// The inverse transform.
    #[default]
    Backward,
    /// The forward transform.
    Forward,
    /// Each by `√n`, which keeps the sum of the squares.
    Ortho,
}

/// The settings of [`fft`] and its siblings.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct FftOptions {
    n: Option<SmallVec<[Option<usize>; 6]>>,
    norm: Norm,
}

impl FftOptions {
    /// The number of samples along each of the axes, in their order: `n(8)` or `n([8, 6])`. The input
    /// is cut or padded with zeros at its end to fit. In a tuple, `..` keeps an axis's default.
    #[doc(alias = "s")]
    pub fn n(self, n: impl IntoShape) -> Self {
        Self { n: Some(n.sizes().0), ..self }
    }

    /// The default is [`Norm::Backward`].
    pub fn norm(self, norm: Norm) -> Self {
        Self { norm, ..self }
    }
}

/// The discrete Fourier transform along `axes`: `y[k] = Σⱼ x[j] · exp(-2πi·jk / n)` along each.
///
/// # Errors
/// If an axis is out of range or named twice, or a length is 0 or above 2²⁸.
#[doc = example!(
    [1.0f32, 2.0, 3.0, 4.0],
    "fft::fft(&x, -1, Default::default())?",
    "[10. -2. -2. -2.] + i·[ 0.  2.  0. -2.]"
)]
#[doc(alias = "fft2", alias = "fftn")]
#[track_caller]
pub fn fft(signal: &impl Signal, axes: impl Axes, options: FftOptions) -> Result<Complex> {
    let _call = Site::enter("fft::fft");
    complex(&transform(Kind::Forward, signal.parts(), &axes.list(), &options)?)
}

/// The inverse of [`fft`], whose exponent has the other sign.
///
/// # Errors
/// As for [`fft`].
#[doc = example!(
    [0.0f32, 4.0, 0.0, 0.0],
    "fft::ifft(&x, -1, Default::default())?",
    "[ 1.  0. -1.  0.] + i·[ 0.  1.  0. -1.]"
)]
#[doc(alias = "ifft2", alias = "ifftn")]
#[track_caller]
pub fn ifft(spectrum: &impl Signal, axes: impl Axes, options: FftOptions) -> Result<Complex> {
    let _call = Site::enter("fft::ifft");
    complex(&transform(Kind::Inverse, spectrum.parts(), &axes.list(), &options)?)
}

/// The [`fft`] of real values, with only the first `n / 2 + 1` frequencies along the last of `axes`.
/// The others are conjugates of those.
///
/// # Errors
/// As for [`fft`], or if there is no axis.
#[doc = example!(
    [1.0f32, 2.0, 3.0, 4.0],
    "fft::rfft(&x, -1, Default::default())?",
    "[10. -2. -2.] + i·[0. 2. 0.]"
)]
#[doc(alias = "rfft2", alias = "rfftn")]
#[track_caller]
pub fn rfft(signal: &Tensor, axes: impl Axes, options: FftOptions) -> Result<Complex> {
    let _call = Site::enter("fft::rfft");
    complex(&transform(Kind::FromReal, vec![signal.clone()], &axes.list(), &options)?)
}

/// The inverse of [`rfft`]. Along the last of `axes`, `m` frequencies give `2 * (m - 1)` samples
/// unless the options give `n`, as they must for an odd number. The imaginary parts that a real
/// signal's spectrum cannot have are ignored.
///
/// # Errors
/// As for [`fft`], or if there is no axis.
#[doc = example!([0.0f32, 2.0, 0.0], "fft::irfft(&x, -1, Default::default())?", "[ 1.  0. -1.  0.]")]
#[doc(alias = "irfft2", alias = "irfftn")]
#[track_caller]
pub fn irfft(spectrum: &impl Signal, axes: impl Axes, options: FftOptions) -> Result<Tensor> {
    let _call = Site::enter("fft::irfft");
    Ok(transform(Kind::ToReal, spectrum.parts(), &axes.list(), &options)?.remove(0))
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Forward,
    Inverse,
    FromReal,
    ToReal,
}

/// A convolution with a chirp, which is twice as long, must fit the op too.
const LONGEST: usize = Fft::LONGEST / 2;

fn complex(parts: &[Tensor]) -> Result<Complex> {
    match parts {
        [real, imag] => Complex::new(real, imag),
        _ => Complex::new(&parts[0], &parts[0].zeros_like()?),
    }
}

fn transform(
    kind: Kind,
    parts: Vec<Tensor>,
    axes: &AxisList,
    options: &FftOptions,
) -> Result<Vec<Tensor>> {
    let first = parts[0].clone().checked()?;
    let (steps, dtype) = (steps(kind, first.shape(), axes, options)?, floating(first.dtype()));
    let mut parts = parts;
    // What is cut off any axis need not be transformed along the others.
    for step in &steps {
        let needed = if step.complex { step.length } else { step.length / 2 + 1 };
        if needed < first.shape()[step.axis] {
            let cut = parts.iter().map(|part| part.narrow(step.axis, 0, needed));
            parts = cut.collect::<Result<_>>()?;
        }
    }
    parts = parts.iter().map(|part| part.to_dtype(widened(dtype))).collect();
    for step in steps {
        if !step.complex {
            parts = with_conjugates(&parts, step)?;
        }
        parts = recorded(step, &parts)?;
    }
    parts.iter().map(|part| part.to_dtype(dtype).checked()).collect()
}

/// What is done along each axis, in order: the real side of a transform is that of the last one named.
fn steps(
    kind: Kind,
    shape: &[usize],
    axes: &AxisList,
    options: &FftOptions,
) -> Result<Vec<Transform>> {
    for &axis in axes.named().unwrap_or_default() {
        resolve_axis(axis, shape.len(), shape)?;
    }
    let axes = axes.resolve(shape)?;
    let is_real = matches!(kind, Kind::FromReal | Kind::ToReal);
    ensure!(!is_real || !axes.is_empty(), Axis, "a real transform needs an axis of {shape:?}");
    let lengths = match &options.n {
        None => vec![None; axes.len()],
        Some(n) if n.len() == axes.len() => n.to_vec(),
        Some(n) => bail!(Argument, "`n` has {} lengths for {} axes", n.len(), axes.len()),
    };

    let inverse = matches!(kind, Kind::Inverse | Kind::ToReal);
    let mut steps = Vec::new();
    for (&axis, length) in axes.iter().zip(lengths) {
        let is = |own| kind == own && Some(&axis) == axes.last();
        let size = shape[axis];
        let usual = if is(Kind::ToReal) { size.saturating_sub(1).saturating_mul(2) } else { size };
        let length = length.unwrap_or(usual);
        ensure!(
            (1..=LONGEST).contains(&length),
            Argument,
            "a transform needs from 1 to {LONGEST} samples, not {length} along axis {axis} of {shape:?}"
        );
        let scale = match (options.norm, inverse) {
            (Norm::Ortho, _) => (length as f64).sqrt().recip(),
            (Norm::Backward, true) | (Norm::Forward, false) => (length as f64).recip(),
            _ => 1.0,
        };
        let wanted = if is(Kind::FromReal) { length / 2 + 1 } else { length };
        steps.push(Transform { axis, length, wanted, complex: !is(Kind::ToReal), inverse, scale });
    }
    if kind != Kind::ToReal {
        steps.reverse();
    }
    Ok(steps)
}

/// Half a spectrum, with each frequency standing for its conjugate too. Those that are their own
/// conjugates are real.
fn with_conjugates(parts: &[Tensor], step: Transform) -> Result<Vec<Tensor>> {
    let places = Tensor::positions(&[parts[0].shape()[step.axis]], parts[0].device())?;
    let places = places.laid_along(step.axis, parts[0].rank())?;
    let is_paired = places.gt(0) & places.lt(step.length.div_ceil(2));
    let mut doubled = vec![is_paired.if_else(&parts[0] * 2.0, &parts[0])];
    doubled.extend(parts.get(1).map(|imag| is_paired.if_else(imag * 2.0, 0.0)));
    Ok(doubled)
}

fn run(step: Transform, parts: &[Tensor]) -> Result<Vec<Tensor>> {
    let results = step.run(&parts.iter().map(Tensor::raw).collect::<Vec<_>>())?;
    Ok(results.into_iter().map(Tensor::from_raw).collect())
}

/// The step is linear, so its gradient is its adjoint: the same op the other way round.
fn recorded(step: Transform, parts: &[Tensor]) -> Result<Vec<Tensor>> {
    let wanted = parts[0].shape()[step.axis];
    let adjoint = Transform { wanted, complex: true, inverse: !step.inverse, ..step };
    let record = |(result, is_imaginary): (Tensor, bool)| {
        result.recorded(parts, |_| {
            Edge::jointly([parts.first(), parts.get(1)], move |gradient| {
                let [real, imag] = &recorded(adjoint, std::slice::from_ref(gradient))?[..] else {
                    bail!(Argument, "a complex transform has two parts");
                };
                Ok(if is_imaginary { [-imag, real.clone()] } else { [real.clone(), imag.clone()] })
            })
        })
    };
    Ok(run(step, parts)?.into_iter().zip([false, true]).map(record).collect())
}
