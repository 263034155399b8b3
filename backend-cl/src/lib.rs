//! Twinsor's OpenCL backend: it runs the plans of `twinsor-kernels` through a driver that is loaded
//! at run time.
//!
//! **This crate is internal.** It changes with every release; depend on `twinsor` instead.
//!
//! Each physical device has one [`context`] with its compiled [`program`]s, until the process ends or
//! the device is lost. Each Twinsor device on it is a [`backend`] with its own [`planner`], [`tuning`] and in-order
//! [`queue`], and on a GPU a [`submitter`]. The trials of a [`vendor`]'s paths stand on all of those. A
//! device on a user's queue has a context of its own: see [`foreign`].

#![expect(unsafe_code, reason = "the driver's API is C")]
#![allow(rustdoc::private_intra_doc_links)]

#[cfg(target_os = "android")]
mod android;
mod backend;
mod cache;
mod command;
mod context;
mod custom;
mod discovery;
mod download;
mod foreign;
mod handle;
mod planner;
mod program;
mod queue;
mod staging;
mod submitter;
mod timing;
mod traits;
mod tuning;
mod uploads;
mod vendor;

use twinsor_core::backend::{Backend, Provider};
use twinsor_core::device::{Options, Platform};
use twinsor_core::{Result, error, gate};
pub use twinsor_kernels::{Specimen, Variant};

pub use crate::backend::ClBackend;
use crate::discovery::Installed;
use crate::planner::Planner;
pub use crate::traits::profile_named;
pub use crate::tuning::{Recorded, Tuning, usual_folder as usual_tuning_folder};

/// Finds and opens OpenCL devices.
pub struct OpenCl;

impl OpenCl {
    /// A new queue that cuts each launch of more than `launch_work`, as it would on a weak GPU. This
    /// is how cutting is tested.
    pub fn open_weak(
        &self,
        number: usize,
        options: &Options,
        launch_work: u64,
    ) -> Result<Box<dyn Backend>> {
        let mut backend = open(number, options)?;
        backend.planner.launch_work = launch_work.max(1);
        Ok(Box::new(backend))
    }
}

impl Provider for OpenCl {
    fn name(&self) -> &'static str {
        "opencl"
    }

    fn platforms(&self) -> &[Platform] {
        Installed::get().map_or(&[], |installed| &installed.platforms)
    }

    fn advice(&self) -> &'static str {
        if self.platforms().is_empty() {
            "no OpenCL platform found: install your GPU's OpenCL driver, or PoCL to run on the CPU \
             (Debian and Ubuntu: pocl-opencl-icd)"
        } else {
            "no OpenCL platform has a usable device: install your GPU's OpenCL driver, or PoCL to \
             run on the CPU (a device needs OpenCL 1.2, which Mesa's Clover lacks, and Mesa's Rusticl \
             lists devices only if RUSTICL_ENABLE names their driver)"
        }
    }

    fn open(&self, number: usize, options: &Options) -> Result<Box<dyn Backend>> {
        Ok(Box::new(open(number, options)?))
    }
}

fn open(number: usize, options: &Options) -> Result<ClBackend> {
    let _loading = gate::loading()?;
    let device = Installed::get()?.devices.get(number);
    let device = device.ok_or_else(|| error!(Device, "there is no OpenCL device {number}"))?;
    let (queue, context) = device.open()?;
    let planner = Planner::new(context, options, vendor::passes)?;
    Ok(ClBackend::new(queue, planner, options).with_submission_thread(options))
}
