//! Models against the answers of ONNX and ONNX Runtime, and against what the docs promise.

mod build;
mod cases;
#[path = "../../../tests/common/mod.rs"]
mod common;
mod files;
mod fuzz;
#[path = "../../../tests/behaviour/narrow_device.rs"]
mod narrow_device;
#[path = "../../src/proto.rs"]
#[expect(dead_code, reason = "the tests write only some attributes")]
mod proto;
mod refusals;
mod running;
#[path = "../../../tests/common/source.rs"]
mod source;

use twinsor::Device;
use twinsor_onnx::Result;

/// A private one, so its counters are the test's own and known values have to be uploaded to it.
fn device() -> Device {
    Device::builder("cpu").fusion(true).build().unwrap()
}

/// Asserts that `result` is an error whose text has each of `parts`.
#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T>, parts: &[&str]) {
    let text = result.unwrap_err().to_string();
    assert!(parts.iter().all(|part| text.contains(part)), "{text:?} lacks one of {parts:?}");
}
