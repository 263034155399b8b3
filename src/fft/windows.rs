//! Window functions.

use std::f64::consts::TAU;

use twinsor_core::dtype::widened;
use twinsor_core::{Site, ensure};

use crate::{DType, Device, Result, Tensor};

/// Whether a window's last sample mirrors its first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symmetry {
    /// It is one period, as spectra need. This is PyTorch's default.
    Periodic,
    /// It does, as filters need. This is what NumPy gives.
    Symmetric,
}

/// The `n` samples of `a₀ - a₁ cos x + a₂ cos 2x - ..` over one period, for these `coefficients`. One sample is 1.
///
/// # Errors
/// If `dtype` is no float.
///
/// ```
/// # use twinsor::{DType, Device, fft::{Symmetry, cosine_window}};
/// let window = cosine_window(&[2.0, 1.0], 3, Symmetry::Symmetric, DType::F32, &Device::cpu())?;
/// assert_eq!(window.to_vec::<f32>()?, [1.0, 3.0, 1.0]);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[doc(alias = "general_cosine")]
#[track_caller]
pub fn cosine_window(
    coefficients: &[f64],
    n: usize,
    symmetry: Symmetry,
    dtype: DType,
    device: &Device,
) -> Result<Tensor> {
    let _call = Site::enter("fft::cosine_window");
    ensure!(dtype.is_float(), DType, "a window is of floats, not {dtype}");
    if n <= 1 {
        return Tensor::ones([n], dtype, device);
    }
    let period = if symmetry == Symmetry::Periodic { n } else { n - 1 };
    let places = Tensor::positions(&[n], device)?.to_dtype(widened(dtype));
    let term = |sum: Tensor, (order, &weight): (usize, &f64)| {
        let weight = if order % 2 == 0 { weight } else { -weight };
        sum + (&places * (TAU * order as f64 / period as f64)).cos() * weight
    };
    coefficients.iter().enumerate().fold(places.zeros_like()?, term).to_dtype(dtype).checked()
}

macro_rules! windows {
    ($($name:ident = $inventor:literal, $coefficients:expr;)*) => {$(
        #[doc = concat!($inventor, "'s window: the [`cosine_window`] of `", stringify!($coefficients), "`.")]
        ///
        /// # Errors
        /// If `dtype` is no float.
        #[track_caller]
        pub fn $name(n: usize, symmetry: Symmetry, dtype: DType, device: &Device) -> Result<Tensor> {
            let _call = Site::enter(concat!("fft::", stringify!($name)));
            cosine_window(&$coefficients, n, symmetry, dtype, device)
        }
    )*};
}

windows! {
    hann_window = "Hann", [0.5, 0.5];
    hamming_window = "Hamming", [0.54, 0.46];
    blackman_window = "Blackman", [0.42, 0.5, 0.08];
}
