//! Convolution by the product of spectra.

use twinsor_core::{Shape, ensure};

use super::{FftOptions, irfft, rfft};
use crate::{Axes, Result, Tensor};

/// Which part of a convolution is given. These are SciPy's modes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Extent {
    /// Wherever the two overlap at all.
    #[default]
    Full,
    /// The middle, as long as the signal.
    Same,
    /// Wherever the shorter lies wholly within the longer.
    Valid,
}

/// The convolution of two real tensors of one rank along `axes`. Their other axes broadcast. For long kernels this is far
/// quicker than [`conv1d`](Tensor::conv1d), but its rounding errors are relative to the largest result.
///
/// # Errors
/// If the ranks differ, no axis is named or one is empty, or the others do not broadcast.
#[doc = example!([1.0f32, 2.0], "fft::convolve(&x, &x, -1, fft::Extent::Full)?.round()", "[1. 4. 4.]")]
#[doc(alias = "fftconvolve")]
#[track_caller]
pub fn convolve(
    signal: &Tensor,
    kernel: &Tensor,
    axes: impl Axes,
    extent: Extent,
) -> Result<Tensor> {
    let _call = signal.enter_with("fft::convolve", [kernel])?;
    let (own, taps) = (signal.shape(), kernel.shape());
    ensure!(own.len() == taps.len(), Shape, "the ranks of {own:?} and {taps:?} differ");
    let axes = axes.list().resolve(own)?;
    ensure!(
        axes.iter().all(|&axis| own[axis].min(taps[axis]) > 0),
        Shape,
        "an axis of {own:?} or {taps:?} is empty"
    );
    let lengths =
        Shape::from_iter(axes.iter().map(|&axis| fast_length(own[axis] + taps[axis] - 1)));
    let padded = || FftOptions::default().n(&lengths[..]);

    signal.to_dtype(signal.dtype().promote(kernel.dtype())).in_full_precision(|signal| {
        let product = rfft(signal, &axes[..], padded())?
            * rfft(&kernel.to_dtype(signal.dtype()), &axes[..], padded())?;
        axes.iter().try_fold(irfft(&product, &axes[..], padded())?, |whole, &axis| {
            let full = own[axis] + taps[axis] - 1;
            let length = match extent {
                Extent::Full => full,
                Extent::Same => own[axis],
                Extent::Valid => own[axis].abs_diff(taps[axis]) + 1,
            };
            whole.narrow(axis, (full - length) / 2, length)
        })
    })
}

/// The least length from `least` on that is a power of two, times 1, 3, 5 or 7. Such transforms are the quickest.
fn fast_length(least: usize) -> usize {
    let with = |factor: usize| least.div_ceil(factor).next_power_of_two().saturating_mul(factor);
    [3, 5, 7].map(with).into_iter().fold(with(1), usize::min)
}
