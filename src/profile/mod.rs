//! Seeing what ran on a device, and for how long.

mod table;
#[cfg(feature = "io")]
mod trace;

use std::mem::ManuallyDrop;

use twinsor_core::Site;
use twinsor_core::device::profile::Record;

pub use self::table::KernelTime;
use crate::{Clock, Device, Result};

/// # Profiling
impl Device {
    /// Begins to time every kernel that any thread enqueues on this device, until the profiler is
    /// [finished](Profiler::finish) or dropped.
    ///
    /// # Errors
    /// If the device is being profiled already, or has no timestamps.
    ///
    /// ```
    /// # use twinsor::{DType, Device, Tensor};
    /// # let device = Device::builder("cpu").build()?;
    /// let x = Tensor::from_slice(&[0.5f32; 64 * 64], [64, 64], &device)?;
    /// let profiler = device.profile()?;
    /// x.matmul(&x)?.realize()?;
    /// let profile = profiler.finish()?;
    /// println!("{profile}");
    /// assert_eq!(profile.kernels()[0].flops, 2 * 64 * 64 * 64);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn profile(&self) -> Result<Profiler<'_>> {
        let _call = Site::enter("Device::profile");
        Ok(Profiler { device: self, clock: self.raw().start_profile()? })
    }
}

/// A profile in the making, from [`Device::profile`]. It keeps a record of every launch.
#[derive(Debug)]
#[must_use = "the profile ends when the profiler is dropped"]
pub struct Profiler<'a> {
    device: &'a Device,
    clock: Clock,
}

impl Profiler<'_> {
    /// Waits for the device, and reads the times. A value that is still pending has not run, so
    /// [realize](crate::Tensor::realize) results first.
    ///
    /// # Errors
    /// If the driver fails.
    #[track_caller]
    pub fn finish(self) -> Result<Profile> {
        let _call = Site::enter("Profiler::finish");
        // Stopping a second time could end the profile that another thread has begun meanwhile.
        let Self { device, clock } = *ManuallyDrop::new(self);
        let records = device.raw().stop_profile()()?;
        Ok(Profile { device: device.to_string(), clock, kernels: table::rows(&records), records })
    }
}

impl Drop for Profiler<'_> {
    fn drop(&mut self) {
        drop(self.device.raw().stop_profile());
    }
}

/// The kernels that ran during a stretch of code. It prints as a table, and with the feature `io`
/// it saves as a trace.
///
/// It holds kernels alone. [`Device::stats`] counts transfers and compiles.
#[derive(Clone, Debug)]
pub struct Profile {
    device: String,
    clock: Clock,
    kernels: Vec<KernelTime>,
    #[cfg_attr(not(feature = "io"), expect(dead_code, reason = "only a trace needs them"))]
    records: Vec<Record>,
}

impl Profile {
    /// The rows of the table, with the longest time first.
    pub fn kernels(&self) -> &[KernelTime] {
        &self.kernels
    }

    /// Where the times come from.
    pub fn clock(&self) -> Clock {
        self.clock
    }

    fn title(&self) -> String {
        let clock =
            if self.clock == Clock::Host { "the host's clock" } else { "device timestamps" };
        format!("{}, by {clock}", self.device)
    }
}
