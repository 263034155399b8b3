//! The discrete cosine transform of type II and its inverse, by a real FFT of the signal and its mirror image.

use std::f64::consts::PI;

use super::{Complex, FftOptions, Norm, irfft, rfft};
use crate::{Axes, Result, Tensor};

/// The DCT-II along each of `axes`: `y[k] = 2 Σⱼ x[j] · cos(π k (2j + 1) / 2n)`, as `scipy.fft.dctn` has it.
/// [`Norm::Ortho`] makes it orthogonal, as in JPEG.
///
/// # Errors
/// If an axis is out of range, named twice or empty.
#[doc = example!([1.0f32, 1.0, 1.0, 1.0], "fft::dct(&x, -1, fft::Norm::Ortho)?.abs().round()", "[2. 0. 0. 0.]")]
#[doc(alias = "dctn")]
#[track_caller]
pub fn dct(signal: &Tensor, axes: impl Axes, norm: Norm) -> Result<Tensor> {
    let _call = signal.enter("fft::dct")?;
    along(signal, &axes.list().resolve(signal.shape())?, &|x, axis| {
        let spectrum =
            rfft(&Tensor::cat(&[x, &x.flip(axis)?], axis)?, axis, FftOptions::default())?;
        let (twiddles, scales) = factors(x, axis, norm)?;
        Ok((spectrum.map(|part| part.narrow(axis, 0, x.shape()[axis]))? * twiddles.conj()).real()
            * scales)
    })
}

/// The inverse of [`dct`] with the same `norm`, which is a DCT-III.
///
/// # Errors
/// As for [`dct`].
#[doc = example!([2.0f32, 0.0, 0.0, 0.0], "fft::idct(&x, -1, fft::Norm::Ortho)?.round()", "[1. 1. 1. 1.]")]
#[doc(alias = "idctn")]
#[track_caller]
pub fn idct(spectrum: &Tensor, axes: impl Axes, norm: Norm) -> Result<Tensor> {
    let _call = spectrum.enter("fft::idct")?;
    along(spectrum, &axes.list().resolve(spectrum.shape())?, &|y, axis| {
        let ((twiddles, scales), length) = (factors(y, axis, norm)?, y.shape()[axis]);
        irfft(&(twiddles * (y / scales)), axis, FftOptions::default().n(2 * length))?
            .narrow(axis, 0, length)
    })
}

fn along(
    x: &Tensor,
    axes: &[usize],
    step: &dyn Fn(&Tensor, usize) -> Result<Tensor>,
) -> Result<Tensor> {
    x.in_full_precision(|x| axes.iter().try_fold(x.clone(), |x, &axis| step(&x, axis)))
}

/// For each frequency, the twiddle factor that shifts by half a sample, and what `norm` scales it by.
fn factors(like: &Tensor, axis: usize, norm: Norm) -> Result<(Complex, Tensor)> {
    let (frequencies, doubled) =
        (like.coordinates(axis)?.to_dtype(like.dtype()), 2.0 * like.shape()[axis] as f64);
    let (angles, ones) = (&frequencies * (PI / doubled), frequencies.ones_like()?);
    let scales = match norm {
        Norm::Backward => ones,
        Norm::Forward => ones / doubled,
        Norm::Ortho => frequencies
            .eq(0)
            .if_else(&ones * (2.0 * doubled).sqrt().recip(), doubled.sqrt().recip()),
    };
    Ok((Complex::new(&angles.cos(), &angles.sin())?, scales))
}
