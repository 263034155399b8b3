//! Trials of the kernels that use a vendor's own instructions.
//!
//! Such a kernel leans on more than the OpenCL specification promises. So before the first one of a
//! [`VendorPath`] runs on a device, an op with ragged sizes runs both through the path and through
//! a portable kernel. Only if they build and agree is the path taken.
//!
//! A kernel that faults leaves its context unusable, so each trial has one of its own. The verdict is
//! kept in the disk cache, for this device and driver, and this text of the kernels, their planner and
//! the trial.

use std::sync::Arc;

use half::f16;
use twinsor_core::device::{KernelFamily, Options};
use twinsor_core::{Element, RawDevice, RawTensor, Result, Site};
use twinsor_kernels::VendorPath;

use crate::backend::ClBackend;
use crate::cache;
use crate::context::Context;
use crate::planner::Planner;
use crate::queue::Queue;

/// Whether `path` gives the portable kernels' answers on this device.
pub fn passes(context: &Context, path: VendorPath) -> bool {
    let info = &context.info;
    let name = format!("verdict on {path:?} with {:?}", context.traits(&Options::default()));
    let mut key =
        vec![&info.platform[..], &info.name, &info.driver, &name, env!("CARGO_PKG_VERSION")];
    key.extend(twinsor_kernels::sources().chain([include_str!("vendor.rs")]));
    let entry = cache::Entry::new(&key);
    if let Some(verdict) = entry.load() {
        return verdict == [1];
    }
    let _scope = Site::resume(None);
    let outcome = trial(context, path);
    tracing::debug!(?path, ?outcome, "tried a vendor's path");
    // An error may pass, as a lack of memory does, so only a comparison is remembered.
    if let Ok(agrees) = outcome {
        entry.store(|| Some(vec![agrees.into()]));
    }
    outcome.unwrap_or(false)
}

fn trial(users: &Context, path: VendorPath) -> Result<bool> {
    let context = Arc::new(Context::new(users.device, users.info.clone())?);
    let run = |planner: Planner| {
        let backend = ClBackend::new(Queue::new(&context)?, planner, &Options::default());
        let device = RawDevice::new(Box::new(backend), Options::default());
        match path {
            VendorPath::HopperTf32 => answers(&device, path, |value| value),
            _ => answers(&device, path, f16::from_f32),
        }
    };
    let portable = Options { kernels: KernelFamily::Portable, ..Options::default() };
    let expected = run(Planner::new(context.clone(), &portable, |_, _| false))?;
    let found = run(Planner::on_trial(context.clone(), path))?;
    // Products of eighths are exact. Attention rounds its weights, and its results are at most 1.
    let tolerance = if path == VendorPath::Attention { 4e-3 } else { 0.0 };
    Ok(expected.iter().zip(found).all(|(expected, found)| (expected - found).abs() <= tolerance))
}

/// The results of an op that takes `path` across the edges of its tiles, on eighths from -1 to 1.
fn answers<T: Element + Into<f32>>(
    device: &RawDevice,
    path: VendorPath,
    element: fn(f32) -> T,
) -> Result<Vec<f32>> {
    let input = |seed: usize, shape: &[usize]| {
        let eighths = |i: usize| element(((i * (i % 1021) / 7 + i * seed) % 17) as f32 / 8.0 - 1.0);
        let values: Vec<_> = (0..shape.iter().product()).map(eighths).collect();
        RawTensor::from_bytes(bytemuck::cast_slice(&values), shape, T::DTYPE, device)
    };
    let result = if path == VendorPath::Attention {
        let [query, key, value] = [3, 5, 7].map(|seed| input(seed, &[1, 2, 200, 56]));
        query?.attention([&key?, &value?], None, Some(0), 0.5)?
    } else {
        input(3, &[264, 328])?.matmul(&input(5, &[328, 488])?)?
    };
    Ok(result.to_vec::<T>()?.into_iter().map(T::into).collect())
}
