//! The two dtypes that numerics work in, f32 and f64, as the host sees them: it holds both as f64.

use twinsor_core::ensure;

use crate::{DType, Device, Result, Tensor};

/// Refuses any other dtype.
pub fn require_real(dtype: DType) -> Result<()> {
    let is_real = matches!(dtype, DType::F32 | DType::F64);
    ensure!(is_real, DType, "needs f32 or f64, not {dtype}");
    Ok(())
}

/// The distance from 1 to the next number.
pub fn epsilon(dtype: DType) -> f64 {
    if dtype == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() }
}

pub fn smallest_normal(dtype: DType) -> f64 {
    if dtype == DType::F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() }
}

/// The host rounds, since the device may lack f64.
pub fn upload(values: &[f64], shape: &[usize], dtype: DType, device: &Device) -> Result<Tensor> {
    if dtype == DType::F64 {
        return Tensor::from_slice(values, shape, device);
    }
    let rounded: Vec<_> = values.iter().map(|&value| value as f32).collect();
    Tensor::from_slice(&rounded, shape, device)
}

pub fn download(tensor: &Tensor) -> Result<Vec<f64>> {
    if tensor.dtype() == DType::F64 {
        return tensor.to_vec();
    }
    Ok(tensor.to_vec::<f32>()?.into_iter().map(f64::from).collect())
}
