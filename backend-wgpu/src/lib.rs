//! Internal to Twinsor: the wgpu backend.

use twinsor_core::backend::{Backend, Provider};
use twinsor_core::device::{Options, Platform};
use twinsor_core::{Result, bail};

/// Finds and opens devices.
pub struct Wgpu;

impl Provider for Wgpu {
    fn name(&self) -> &'static str {
        "wgpu"
    }

    fn platforms(&self) -> &[Platform] {
        &[]
    }

    fn advice(&self) -> &'static str {
        "the wgpu backend has no devices yet"
    }

    fn open(&self, _: usize, _: &Options) -> Result<Box<dyn Backend>> {
        bail!(Device, "{}", self.advice())
    }
}
