//! Which frequency stands where.

use twinsor_core::{Site, ensure};

use super::Signal;
use crate::args::AxisList;
use crate::{Axes, DType, Device, Result, Tensor};

/// The frequency of each result of an [`fft`](super::fft) of `n` samples that are `spacing` apart, in
/// cycles per unit of that: 0, the positive ones, and then the negative ones.
///
/// # Errors
/// If `dtype` is no float, or `spacing` is 0 or not finite.
///
/// ```
/// # use twinsor::{DType, Device, fft::fftfreq};
/// assert_eq!(fftfreq(4, 0.25, DType::F32, &Device::cpu())?.to_vec::<f32>()?, [0.0, 1.0, -2.0, -1.0]);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[track_caller]
pub fn fftfreq(n: usize, spacing: f64, dtype: DType, device: &Device) -> Result<Tensor> {
    let _call = Site::enter("fft::fftfreq");
    let places = Tensor::positions(&[n], device)?;
    in_cycles(&places.lt(n.div_ceil(2)).if_else(&places, &places - n), n, spacing, dtype)
}

/// [`fftfreq`] for the `n / 2 + 1` results of an [`rfft`](super::rfft), which are not negative.
///
/// # Errors
/// If `n` is 0, `dtype` is no float, or `spacing` is 0 or not finite.
///
/// ```
/// # use twinsor::{DType, Device, fft::rfftfreq};
/// assert_eq!(rfftfreq(4, 0.25, DType::F32, &Device::cpu())?.to_vec::<f32>()?, [0.0, 1.0, 2.0]);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[track_caller]
pub fn rfftfreq(n: usize, spacing: f64, dtype: DType, device: &Device) -> Result<Tensor> {
    let _call = Site::enter("fft::rfftfreq");
    ensure!(n > 0, Argument, "a transform needs at least one sample");
    in_cycles(&Tensor::positions(&[n / 2 + 1], device)?, n, spacing, dtype)
}

fn in_cycles(counts: &Tensor, n: usize, spacing: f64, dtype: DType) -> Result<Tensor> {
    ensure!(dtype.is_float(), DType, "frequencies are floats, not {dtype}");
    ensure!(spacing.is_finite() && spacing != 0.0, Argument, "{spacing} is no spacing of samples");
    let counts = counts.to_dtype(twinsor_core::dtype::widened(dtype));
    (counts / (n as f64 * spacing)).to_dtype(dtype).checked()
}

/// Rolls a spectrum along `axes` so that its frequencies rise, with 0 in the middle.
///
/// # Errors
/// If an axis is out of range, or named twice.
#[doc = example!([0, 1, 2, -2, -1], "fft::fftshift(&x, ..)?", "[-2 -1  0  1  2]")]
#[track_caller]
pub fn fftshift<S: Signal>(spectrum: &S, axes: impl Axes) -> Result<S> {
    let (_call, axes) = (Site::enter("fft::fftshift"), axes.list());
    spectrum.map_parts(&|part| rolled_by_half(part, &axes, 1))
}

/// Undoes [`fftshift`], which differs from doing it again where a size is odd.
///
/// # Errors
/// If an axis is out of range, or named twice.
#[doc = example!([-2, -1, 0, 1, 2], "fft::ifftshift(&x, ..)?", "[ 0  1  2 -2 -1]")]
#[track_caller]
pub fn ifftshift<S: Signal>(spectrum: &S, axes: impl Axes) -> Result<S> {
    let (_call, axes) = (Site::enter("fft::ifftshift"), axes.list());
    spectrum.map_parts(&|part| rolled_by_half(part, &axes, -1))
}

fn rolled_by_half(part: &Tensor, axes: &AxisList, direction: isize) -> Result<Tensor> {
    let part = part.clone().checked()?;
    let axes = axes.resolve(part.shape())?;
    let halves = axes.iter().map(|&axis| direction * (part.shape()[axis] / 2) as isize);
    part.roll(Vec::from_iter(halves), &axes[..])
}
