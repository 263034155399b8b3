//! Users' own kernels, their own queues and buffers, and profiles.

#![allow(unsafe_code, clippy::undocumented_unsafe_blocks, reason = "this tests the unsafe API")]

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/events.rs"]
mod events;
mod kernels;
mod misuse;
#[cfg(feature = "opencl")]
mod opencl;
mod profile;
mod sources;
mod transfers;
#[cfg(feature = "wgpu-31")]
mod wgpu_31;

use std::fmt::Debug;

use twinsor::{Device, Kernel, Result};

/// `y = factor * x + y + bias`, where the bias may be absent.
fn axpy() -> Kernel {
    Kernel::new("axpy")
        .opencl(
            "kernel void axpy(global const float *x, global float *y, global const float *bias,
                              float factor, uint count) {
                 size_t i = get_global_id(0);
                 if (i < count) y[i] += factor * x[i] + (bias ? bias[i] : 0.0f);
             }",
        )
        .wgsl(
            "struct Settings { factor: f32, count: u32 }
             @group(0) @binding(0) var<storage> x: array<f32>;
             @group(0) @binding(1) var<storage, read_write> y: array<f32>;
             @group(0) @binding(2) var<storage> bias: array<f32>;
             @group(0) @binding(3) var<uniform> settings: Settings;
             override has_bias: bool;
             @compute @workgroup_size(64) fn axpy(@builtin(global_invocation_id) id: vec3<u32>) {
                 let i = id.x;
                 if i < settings.count { y[i] += settings.factor * x[i] + select(0.0, bias[i], has_bias); }
             }",
        )
}

/// Runs `test` on each device whose backend is among `backends`.
fn on(backends: &[&str], test: impl Fn(&Device) -> Result<()>) {
    for target in common::targets() {
        let device = target.open();
        if backends.contains(&device.info().backend) {
            println!("on {target}");
            test(&device).unwrap_or_else(|error| panic!("on {target}: {error}"));
        }
    }
}

const DRIVERS: &[&str] = &["opencl", "wgpu"];

/// Asserts that `result` is an error that says `text`, and names a line of these tests.
#[track_caller]
fn refused<T>(result: Result<T>, text: impl AsRef<str> + Debug) {
    let Err(error) = result else { panic!("no error, where {text:?} was expected") };
    assert!(error.to_string().contains(text.as_ref()), "{text:?} is not in: {error}");
    assert!(error.details().location().unwrap().file().contains("own"), "{error}");
}
