//! What the library promises beyond each op's answer, through the public API on every device.

#[path = "../common/mod.rs"]
mod common;

mod awaiting;
mod batches;
mod derivatives;
mod empty;
mod errors;
mod fusion;
mod gradients;
mod indices;
mod large_integers;
mod laziness;
mod memory;
mod narrow_device;
mod numbers;
mod order;
mod overflow;
mod printing;
mod reductions;
mod resampling;
mod threads;
mod transposed;
mod views;
mod writes;

use twinsor::{DType, Device, Result, Tensor};

/// The i32 from 0 up, uploaded.
fn counting(shape: &[usize], device: &Device) -> Result<Tensor> {
    let elements: Vec<i32> = (0..).take(shape.iter().product()).collect();
    Tensor::from_slice(&elements, shape, device)
}

/// Uploaded f32 between -1 and 1 that use all their bits.
fn wavy(shape: &[usize], phase: f32, device: &Device) -> Result<Tensor> {
    let elements: Vec<_> = (0..shape.iter().product()).map(|i| (i as f32 + phase).sin()).collect();
    Tensor::from_slice(&elements, shape, device)
}

fn integers(tensor: &Tensor) -> Result<Vec<i32>> {
    tensor.to_vec()
}

/// The bits of each float, as an f32.
fn bits(tensor: &Tensor) -> Result<Vec<u32>> {
    let on_host = tensor.to_device(&Device::cpu())?.to_dtype(DType::F32);
    Ok(on_host.to_vec()?.into_iter().map(f32::to_bits).collect())
}

/// The kernels that `work` launches.
fn launches<T>(device: &Device, work: impl FnOnce() -> Result<T>) -> Result<u64> {
    let before = device.stats().launches;
    work()?;
    Ok(device.stats().launches - before)
}
