//! How large a vector is, as the host needs to know it.

use crate::real::download;
use crate::{DType, Generator, Result, Tensor};

/// The one element of a tensor of f32 or f64.
pub(super) fn read(scalar: &Tensor) -> Result<f64> {
    Ok(download(scalar)?[0])
}

/// The largest absolute value, or 0 if there is none. This waits.
pub(super) fn magnitude(tensor: &Tensor) -> Result<f64> {
    if tensor.numel() == 0 { Ok(0.0) } else { read(&tensor.abs().amax(..)?) }
}

/// The Euclidean norm, even where the squares would overflow or vanish. This waits.
pub(super) fn norm(vector: &Tensor) -> Result<f64> {
    let largest = magnitude(vector)?;
    if largest == 0.0 || !largest.is_finite() {
        return Ok(largest);
    }
    let scale = scale_to_one(largest, vector.dtype());
    Ok(read(&(vector * scale).square().sum(..)?)?.sqrt() / scale)
}

/// The elements of `x` with signs that are random, and the same in every call. The image of that is as large as the
/// rounding errors of the image of `x`, in units of epsilon.
pub(super) fn with_random_signs(x: &Tensor) -> Result<Tensor> {
    let draws = Tensor::rand(x.shape(), DType::F32, x.device(), &Generator::new(0x0053_4947_4E53))?;
    let signed = draws.lt(0.5).if_else(-x, x);
    signed.realize().map(|()| signed)
}

/// A power of two that brings `size` near 1, and that `dtype` holds as well as its reciprocal.
/// Multiplying by it rounds nothing.
pub(super) fn scale_to_one(size: f64, dtype: DType) -> f64 {
    let most = if dtype == DType::F32 { f32::MAX_EXP } else { f64::MAX_EXP } - 2;
    2f64.powi(-(size.log2().floor() as i32).clamp(-most, most))
}
