//! Fourier transforms. With [`Norm::Ortho`], results are about as large as the inputs, near 1.

use super::prelude::*;
use crate::fft::{self, Complex, FftOptions, Norm};
use crate::parity::suite::record::Outputs;

const DTYPES: &[DType] = &[F32, F64];
const TOLERANCE: Tolerance = Near(32);

impl Outputs for Complex {
    fn list(self) -> Result<Vec<Tensor>> {
        Ok(vec![self.real().clone(), self.imag().clone()])
    }
}

/// Shapes, each with an axis and a length: every radix, lengths at the edges of what a work-item, a
/// group and one launch hold, lanes that lie apart, and inputs that are cut or padded.
fn transforms() -> impl Iterator<Item = (Vec<usize>, i32, usize)> {
    let lengths = [1, 2, 3, 5, 7, 8, 14, 16, 18, 21, 32, 64, 75, 256, 343, 1000, 4096, 4200, 8192];
    let others: [(&[usize], i32, usize); 9] = [
        (&[531, 6], 1, 6),
        (&[48, 37], 0, 48),
        (&[2, 60, 3], 1, 60),
        (&[2400, 3], 0, 2400),
        (&[18_000], 0, 18_000),
        (&[3, 40], 1, 12),
        (&[3, 5], 1, 40),
        (&[3, 1], 1, 6),
        (&[100], 0, 16_384),
    ];
    let rows = lengths.into_iter().map(|length| (vec![3, length], 1, length));
    rows.chain(others.map(|(shape, axis, n)| (shape.into(), axis, n)))
}

pub fn records() -> Vec<Record> {
    let ortho = || FftOptions::default().norm(Norm::Ortho);
    let forward = |(shape, axis, n): (Vec<usize>, i32, usize)| {
        sample!(x = real(&shape), y = real(&shape) => {
            fft::fft(&Complex::new(&x, &y)?, axis, ortho().n(n))
        }; axis, n)
    };
    let from_real = |(shape, axis, n): (Vec<usize>, i32, usize)| {
        sample!(x = real(shape) => {
            fft::rfft(&x, axis, ortho().n(n))
        }; axis, n)
    };
    let to_real = |(shape, axis, n): (Vec<usize>, i32, usize)| {
        sample!(x = real(&shape), y = real(&shape) => {
            fft::irfft(&Complex::new(&x, &y)?, axis, ortho().n(n))
        }; axis, n)
    };
    let usual = || (vec![2, 60, 3], 1, 60);
    let inverse = sample!(x = real([6, 10]), y = real([6, 10]) => {
        fft::ifft(&Complex::new(&x, &y)?, .., ortho())
    });
    let frequencies = |of: fn(usize, f64, DType, &crate::Device) -> Result<Tensor>| {
        sample!(like = real([1]) => of(37, 0.1, like.dtype(), like.device())).once()
    };
    type Window = fn(usize, fft::Symmetry, DType, &crate::Device) -> Result<Tensor>;
    let window = |name, of: Window| {
        let periodic = fft::Symmetry::Periodic;
        let sample = sample!(like = real([1]) => of(37, periodic, like.dtype(), like.device()));
        composed(name, Near(16), sample.once())
    };
    let frames = sample!(x = real([2, 60]), window = real([12]) => {
        fft::stft(&x, 16, fft::StftOptions::default().window(&window))
    });
    let overlapped = sample!(x = real([9, 7]), y = real([9, 7]) => {
        fft::istft(&Complex::new(&x, &y)?, 16, fft::StftOptions::default())
    });
    vec![
        window("fft::hann_window", fft::hann_window),
        window("fft::hamming_window", fft::hamming_window),
        window("fft::blackman_window", fft::blackman_window),
        window("fft::cosine_window", |n, symmetry, dtype, device| {
            fft::cosine_window(&[0.4, 0.3, 0.2], n, symmetry, dtype, device)
        }),
        composed("fft::stft", TOLERANCE, frames.once()),
        composed("fft::istft", TOLERANCE, overlapped.once()),
        op("fft::fft", DTYPES, TOLERANCE, [forward(usual())])
            .and(transforms().map(|transform| forward(transform).edge()))
            .and([
                // Primes: one for a Fourier matrix, and one for a convolution.
                forward((vec![3, 26], 1, 26)).once(),
                forward((vec![3, 67], 1, 67)).once(),
                forward((vec![4800], 0, 4800)).briefly(),
                forward((vec![3, 5], 1, 0)).refused("from 1 to"),
                forward((vec![3, 5], 2, 5)).refused("out of range"),
            ]),
        op("fft::ifft", &[F32], TOLERANCE, [inverse]),
        op("fft::rfft", DTYPES, TOLERANCE, [from_real(usual())])
            .and(transforms().map(|transform| from_real(transform).edge()))
            // Enough for a program that is built for one length.
            .and([from_real((vec![129, 8192], 1, 8192)).once()]),
        op("fft::irfft", &[F32], TOLERANCE, [to_real(usual())])
            .and(transforms().map(|transform| to_real(transform).once())),
        composed("fft::dct", TOLERANCE, sample!(x = real([3, 8]) => fft::dct(&x, -1, fft::Norm::Ortho)).once()),
        composed("fft::idct", TOLERANCE, sample!(x = real([3, 8]) => fft::idct(&x, -1, fft::Norm::Ortho)).once()),
        composed(
            "fft::convolve",
            TOLERANCE,
            sample!(x = real([3, 9]), y = real([1, 4]) => fft::convolve(&x, &y, -1, fft::Extent::Same)).once(),
        ),
        composed("fft::fftshift", Exact, sample!(x = real([5, 6]) => fft::fftshift(&x, ..))),
        composed("fft::ifftshift", Exact, sample!(x = real([5, 6]) => fft::ifftshift(&x, ..))),
        composed("fft::fftfreq", Ulps(3), frequencies(fft::fftfreq)),
        composed("fft::rfftfreq", Ulps(3), frequencies(fft::rfftfreq)),
    ]
}
