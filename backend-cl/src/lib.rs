//! Twinsor's OpenCL backend: it runs the plans of `twinsor-kernels` through a driver that is loaded
//! at run time.
//!
//! **This crate is internal.** It changes with every release; depend on `twinsor` instead.
//!
//! Each physical device has one [`context`] with its compiled [`program`]s, for the life of the
//! process. Each Twinsor device on it has its own in-order [`queue`]. A device on a user's queue has a
//! context of its own: see [`foreign`].

#![expect(unsafe_code, reason = "the driver's API is C")]
#![allow(rustdoc::private_intra_doc_links)]

mod backend;
mod cache;
mod context;
mod custom;
mod discovery;
mod foreign;
mod handle;
mod program;
mod queue;
mod staging;
mod timing;
mod vendor;

use twinsor_core::backend::{Backend, Provider};
use twinsor_core::device::{Options, Platform};
use twinsor_core::{Result, error};

pub use crate::backend::ClBackend;
use crate::discovery::Installed;

/// Finds and opens OpenCL devices.
pub struct OpenCl;

impl Provider for OpenCl {
    fn name(&self) -> &'static str {
        "opencl"
    }

    fn platforms(&self) -> &[Platform] {
        &Installed::get().platforms
    }

    fn advice(&self) -> &'static str {
        if self.platforms().is_empty() {
            "no OpenCL platform found: install your GPU's OpenCL driver, or PoCL to run on the CPU \
             (Debian and Ubuntu: pocl-opencl-icd)"
        } else {
            "no OpenCL platform has a usable device: install your GPU's OpenCL driver, or PoCL to \
             run on the CPU (Mesa's Rusticl lists devices only if RUSTICL_ENABLE names their driver)"
        }
    }

    fn open(&self, number: usize, options: &Options) -> Result<Box<dyn Backend>> {
        let device = Installed::get().devices.get(number);
        let device = device.ok_or_else(|| error!(Device, "there is no OpenCL device {number}"))?;
        Ok(Box::new(ClBackend::new(device.context()?, options)?))
    }
}
