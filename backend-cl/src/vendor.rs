//! Trials of the kernels that use a vendor's own instructions, or an extension.
//!
//! Such a kernel leans on more than OpenCL 1.2 promises. So before the first one of a
//! [`VendorPath`] runs on a device, an op with ragged sizes runs both through the path and through
//! a portable kernel. Only if they build and agree is the path taken.
//!
//! A kernel that faults leaves its context unusable, so each trial has one of its own. The verdict is
//! kept in the disk cache, for this device and driver, and this text of the kernels, their planner and
//! the trial.

use std::sync::Arc;

use half::f16;
use twinsor_core::device::{KernelFamily, Options};
use twinsor_core::op::Fold;
use twinsor_core::raw::Scoring;
use twinsor_core::{DType, RawDevice, RawTensor, Result, Site};
use twinsor_kernels::{Traits, VendorPath};

use crate::backend::ClBackend;
use crate::cache;
use crate::context::Context;
use crate::planner::Planner;
use crate::queue::Queue;

/// Whether `path` gives the portable kernels' answers on this device.
pub fn passes(context: &Context, traits: &Traits, path: VendorPath) -> bool {
    let info = &context.info;
    let name = format!("verdict on {path:?} with {traits:?}");
    let mut key =
        vec![&info.platform[..], &info.name, &info.driver, &name, env!("CARGO_PKG_VERSION")];
    key.extend(twinsor_kernels::sources().chain([include_str!("vendor.rs")]));
    let entry = cache::Entry::new(&key);
    if let Some(verdict) = entry.load() {
        return verdict == [1];
    }
    let _scope = Site::resume(None);
    let outcome = trial(context, traits, path);
    tracing::debug!(?path, ?outcome, "tried a vendor's path");
    // An error may pass, as a lack of memory does, so only a comparison is remembered.
    if let Ok(agrees) = outcome {
        entry.store(|| Some(vec![agrees.into()]));
    }
    outcome.unwrap_or(false)
}

fn trial(users: &Context, traits: &Traits, path: VendorPath) -> Result<bool> {
    let context = Arc::new(Context::new(users.device, users.info.clone())?);
    let run = |planner: Planner| {
        let backend = ClBackend::new(Queue::new(&context)?, planner, &Options::default());
        let device = RawDevice::new(Box::new(backend), Options::default());
        answers(&device, path)
    };
    let portable = Options { kernels: KernelFamily::Portable, ..Options::default() };
    let expected = run(Planner::new(context.clone(), &portable, |_, _, _| false)?)?;
    let found = run(Planner::on_trial(context.clone(), traits, path))?;
    // Products of eighths are exact. Attention rounds its weights.
    let tolerance = if is_attention(path) { 4e-3 } else { 0.0 };
    let agree = |(expected, found): (&Vec<f64>, &Vec<f64>)| {
        let allowed = tolerance * expected.iter().fold(0.0, |largest, it| it.abs().max(largest));
        expected.iter().zip(found).all(|(expected, found)| (expected - found).abs() <= allowed)
    };
    Ok(expected.iter().zip(&found).all(agree))
}

fn is_attention(path: VendorPath) -> bool {
    use VendorPath::*;
    matches!(path, Attention | AttentionBackward | HopperAttention | HopperAttentionBackward)
}

/// The results of ops that take `path` across the edges of their tiles, on eighths from -1 to 1, or on integers.
fn answers(device: &RawDevice, path: VendorPath) -> Result<Vec<Vec<f64>>> {
    let input = |seed: usize, shape: &[usize], dtype: DType| {
        let steps = (0..shape.iter().product())
            .map(|i: usize| ((i * (i % 1021) / 7 + i * seed) % 17) as f64);
        let host = match dtype.is_float() {
            true => steps.map(|step| step / 8.0 - 1.0).collect::<Vec<_>>(),
            false => steps
                .map(|step| step * 15.0 - if dtype == DType::I8 { 128.0 } else { 0.0 })
                .collect(),
        };
        RawTensor::from_bytes(&encoded(&host, dtype), shape, dtype, device)
    };
    let product = |dtype| input(3, &[264, 328], dtype)?.matmul(&input(5, &[328, 488], dtype)?);
    let attention = |head| -> Result<Vec<RawTensor>> {
        let [query, key, value, gradient] =
            [3, 5, 7, 11].map(|seed| input(seed, &[1, 2, 200, head], DType::F16));
        let (query, operands) =
            (query?, [key?, value?, gradient?, input(13, &[1, 2, 200, 1], DType::F32)?]);
        let (operands, scoring) = (operands.each_ref(), Scoring::new(Some(0), 0.5));
        Ok(match path {
            VendorPath::Attention | VendorPath::HopperAttention => {
                vec![query.attention([operands[0], operands[1]], scoring)?]
            }
            _ => query.attention_backward(operands, scoring, DType::F32)?.into(),
        })
    };
    let results = match path {
        VendorPath::Products | VendorPath::Hopper => vec![product(DType::F16)?],
        VendorPath::HopperF64 => vec![product(DType::F64)?],
        VendorPath::HopperTf32 => vec![product(DType::F32)?],
        VendorPath::IntegerDot => vec![product(DType::I8)?, product(DType::U8)?],
        VendorPath::Subgroups => {
            vec![
                product(DType::F32)?,
                input(7, &[70, 101], DType::F32)?.fold(Fold::Sum, &[1], DType::F32)?,
            ]
        }
        VendorPath::HopperAttention | VendorPath::HopperAttentionBackward => attention(56)?,
        // Its kernels for wide heads differ more.
        VendorPath::Attention | VendorPath::AttentionBackward => {
            [attention(56)?, attention(120)?].concat()
        }
    };
    let read = |result: RawTensor| -> Result<Vec<f64>> {
        Ok(match result.dtype() {
            DType::F16 => result.to_vec::<f16>()?.into_iter().map(f64::from).collect(),
            DType::F64 => result.to_vec()?,
            DType::I32 => result.to_vec::<i32>()?.into_iter().map(f64::from).collect(),
            _ => result.to_vec::<f32>()?.into_iter().map(f64::from).collect(),
        })
    };
    results.into_iter().map(read).collect()
}

/// The bytes of `values` in one of the dtypes of the trials.
fn encoded(values: &[f64], dtype: DType) -> Vec<u8> {
    let values = values.iter();
    match dtype {
        DType::F16 => values.flat_map(|&value| f16::from_f64(value).to_ne_bytes()).collect(),
        DType::F64 => values.flat_map(|value| value.to_ne_bytes()).collect(),
        DType::F32 => values.flat_map(|&value| (value as f32).to_ne_bytes()).collect(),
        _ => values.map(|&value| value as i32 as u8).collect(),
    }
}
