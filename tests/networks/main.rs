//! Layers, optimisers and checkpoints.
//!
//! `scripts/make_network_answers.py` writes PyTorch's answers. Layers are composed of ops that other
//! tests check on every device, so most tests here run on the built-in CPU. Those that are ignored
//! repeat them on the drivers.

#![cfg(feature = "io")]

mod adapting;
mod answers;
mod bad_batches;
mod cache;
mod cells;
mod checkpointing;
mod checkpoints;
#[path = "../common/mod.rs"]
mod common;
mod freezing;
mod initial;
mod layers;
mod loader;
mod losses;
mod masks;
mod modules;
mod optimizers;
mod precision;
mod training;

use std::fmt::Debug;

use twinsor::nn::Init;
use twinsor::{DType, Device, Generator, Result, Stats, Tensor};

/// A private CPU, whose counters no other test moves.
fn cpu() -> Device {
    common::targets()[0].open()
}

fn init(device: &Device) -> Init {
    Init::new(DType::F32, device, 1)
}

fn noise(shape: &[usize], seed: u64, device: &Device) -> Result<Tensor> {
    Tensor::randn(shape, DType::F32, &Device::cpu(), &Generator::new(seed))?.to_device(device)
}

/// How far `work` moves one of the device's counters.
fn counted<T>(
    device: &Device,
    counter: fn(&Stats) -> u64,
    work: impl FnOnce() -> Result<T>,
) -> u64 {
    let before = counter(&device.stats());
    work().unwrap();
    counter(&device.stats()) - before
}

#[track_caller]
fn assert_fails<T: Debug>(result: Result<T>, words: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(words), "`{error}` does not say `{words}`");
    assert!(error.contains("(at tests"), "`{error}` does not point at its caller");
}

/// Each element is within `tolerance` of the wanted one, times that one's size if it is above 1.
/// Gives the largest such difference.
#[track_caller]
fn assert_close(what: &str, found: &Tensor, wanted: &Tensor, tolerance: f64) -> f64 {
    assert_eq!(found.shape(), wanted.shape(), "the shape of {what}");
    let read = |x: &Tensor| x.to_device(&Device::cpu())?.to_dtype(DType::F64).to_vec::<f64>();
    let pairs = read(found).unwrap().into_iter().zip(read(wanted).unwrap());
    pairs.enumerate().fold(0.0, |worst, (position, (found, wanted))| {
        let difference = (found - wanted).abs() / wanted.abs().max(1.0);
        assert!(difference <= tolerance, "{what} has {found} at {position}, not {wanted}");
        difference.max(worst)
    })
}
