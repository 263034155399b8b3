//! Internal to Twinsor: the OpenCL backend.

use twinsor_core::backend::{Backend, Provider};
use twinsor_core::device::{Options, Platform};
use twinsor_core::{Result, bail};

/// Finds and opens devices.
pub struct OpenCl;

impl Provider for OpenCl {
    fn name(&self) -> &'static str {
        "opencl"
    }

    fn platforms(&self) -> &[Platform] {
        &[]
    }

    fn advice(&self) -> &'static str {
        "the opencl backend has no devices yet"
    }

    fn open(&self, _: usize, _: &Options) -> Result<Box<dyn Backend>> {
        bail!(Device, "{}", self.advice())
    }
}
