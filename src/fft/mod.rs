//! Fourier transforms along any axes and of any length, and the [`Complex`] numbers that they give.
//!
//! ```
//! use twinsor::fft::{FftOptions, irfft, rfft};
//! use twinsor::{Device, Tensor};
//!
//! // A convolution: the product of two spectra, padded so that nothing wraps around.
//! let signal = Tensor::new([1.0f32, 2.0, 3.0], &Device::cpu())?;
//! let taps = Tensor::new([1.0f32, 1.0], signal.device())?;
//! let padded = || FftOptions::default().n(4);
//! let product = rfft(&signal, -1, padded())? * rfft(&taps, -1, padded())?;
//! assert_eq!(irfft(&product, -1, padded())?.to_vec::<f32>()?, [1.0, 3.0, 5.0, 3.0]);
//! # Ok::<(), twinsor::Error>(())
//! ```
//!
//! Each function takes its axes as a reduction does, so [`fft`] is also PyTorch's `fft2` and `fftn`.
//! Bools and integers are taken as f32, and f16 and bf16 are transformed in f32 and rounded once.
//! Everything here is differentiable.

mod arithmetic;
mod complex;
mod convolve;
mod cosine;
mod frequencies;
mod functions;
mod short_time;
mod signal;
mod transform;
mod windows;

pub use self::complex::Complex;
pub use self::convolve::{Extent, convolve};
pub use self::cosine::{dct, idct};
pub use self::frequencies::{fftfreq, fftshift, ifftshift, rfftfreq};
pub use self::short_time::{StftOptions, istft, stft};
pub use self::signal::Signal;
pub use self::transform::{FftOptions, Norm, fft, ifft, irfft, rfft};
pub use self::windows::{Symmetry, blackman_window, cosine_window, hamming_window, hann_window};
