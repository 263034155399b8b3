//! What goes wrong around a program: in drivers, in the cache folder, at exit, and over long runs.
//!
//! The faults are made with Linux's means. Tests that take minutes, or a large GPU, are ignored:
//! `cargo test --test faults -- --ignored` runs them.

#![cfg(target_os = "linux")]

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/process.rs"]
mod process;

#[cfg(feature = "opencl")]
mod cache;
#[cfg(feature = "opencl")]
mod drivers;
mod endurance;
mod exit;
#[cfg(feature = "opencl")]
mod injected;
mod large;
#[cfg(feature = "opencl")]
mod once;
#[cfg(feature = "opencl")]
mod shim;
mod surroundings;
#[cfg(feature = "opencl")]
mod watchdog;
#[cfg(feature = "wgpu")]
mod wgpu;

use std::fmt::Debug;
use std::path::Path;
use std::process::Command;

use twinsor::{Device, Error, Result, Tensor};

use self::common::{Target, targets};

fn backend(target: &Target) -> &'static str {
    target.open().info().backend
}

/// The target's number among its backend's devices.
fn number(target: &Target) -> usize {
    target.open().info().spec.split_once(':').unwrap().1.parse().unwrap()
}

/// Hides from `command` what Twinsor and the drivers have compiled before.
fn cold<'a>(command: &'a mut Command, folder: &Path) -> &'a mut Command {
    let caches =
        ["TWINSOR_CACHE_DIR", "POCL_CACHE_DIR", "MESA_SHADER_CACHE_DIR", "CUDA_CACHE_PATH"];
    command.envs(caches.map(|variable| (variable, folder)))
}

/// One target for each driver.
fn specs() -> Vec<&'static str> {
    let mut specs: Vec<_> = targets().iter().map(|target| target.spec.as_str()).collect();
    specs.dedup();
    specs
}

/// 0, 1, 2 and so on, uploaded.
fn counting(length: i32, device: &Device) -> Result<Tensor> {
    Tensor::new(Vec::from_iter(0..length), device)
}

/// Asserts that `x`, from [`counting`], is as it was, and that its device computes with it.
fn assert_works(x: &Tensor) -> Result<()> {
    let length = x.numel() as i32;
    assert!(x.to_vec::<i32>()?.into_iter().eq(0..length));
    assert!((x + 1).to_vec::<i32>()?.into_iter().eq(1..=length));
    Ok(())
}

#[track_caller]
fn refused<T: Debug>(result: Result<T>, cause: &str) -> Error {
    let error = result.expect_err(cause);
    assert!(error.to_string().contains(cause), "{error}");
    error
}
