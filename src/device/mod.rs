//! Devices: where tensors live and ops run.

mod builder;
mod discovery;
mod probe;
mod twin;

use std::fmt;
use std::sync::{Mutex, OnceLock};

use ref_cast::{RefCastCustom, ref_cast_custom};
use twinsor_backend_cpu::Cpu;
use twinsor_core::raw::Reading;
use twinsor_core::{RawDevice, Site, lock};
use twinsor_twin::{Summary, Twin};

pub use self::builder::DeviceBuilder;
use self::discovery::Choice;
pub(crate) use self::twin::SERVICES;
use crate::{DType, DeviceInfo, Error, Platform, Result, Stats};

/// Where tensors live and ops run: one in-order queue, with a pool of memory.
///
/// Clones are the same device, and any thread may use it. Ops are enqueued and return at once;
/// reading a tensor waits for what it needs. Data moves between devices only through
/// [`Tensor::to_device`](crate::Tensor::to_device).
#[derive(Clone, PartialEq, Eq, RefCastCustom)]
#[repr(transparent)]
pub struct Device(RawDevice);

impl Device {
    /// The device that `TWINSOR_DEVICE` names, or else the best that there is: a discrete GPU
    /// before an integrated one, through OpenCL before wgpu; then a CPU through OpenCL; then
    /// [`Device::cpu`]. A device whose driver cannot build a kernel is
    /// [passed over](Self::passed_over).
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    #[track_caller]
    pub fn best() -> Result<Self> {
        let _call = Site::enter("Device::best");
        match builder::variable("TWINSOR_DEVICE")? {
            Some(spec) => Self::open(&spec),
            None => Self::shared((discovery::best()?, None)),
        }
    }

    /// The device that `spec` names. The same device opened twice is one device, unless wgpu has lost it.
    ///
    /// | Spec | Device |
    /// |---|---|
    /// | `opencl`, `wgpu` | the best one of that backend |
    /// | `opencl:1` | the one of that number, as [`Device::available`] lists them |
    /// | `opencl:nvidia` | the best one with that in its name, vendor or platform, in any case |
    /// | `cpu` | [`Device::cpu`] |
    /// | `opencl+wgpu` | a [twin](crate::parity#the-twin) of any two: the first, checked against the second |
    ///
    /// # Errors
    /// If there is no such device, its driver fails, a `TWINSOR_` variable makes no sense, or the
    /// process was forked from one that had used a driver.
    ///
    /// ```
    /// # use twinsor::Device;
    /// assert_eq!(Device::open("cpu")?, Device::cpu());
    /// assert!(Device::open("abacus").is_err());
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn open(spec: &str) -> Result<Self> {
        let _call = Site::enter("Device::open");
        Self::shared(discovery::find(spec)?)
    }

    /// [`best`](Self::best), without blocking.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    #[track_caller]
    pub fn best_async() -> impl Future<Output = Result<Self>> + Send {
        let _call = Site::enter("Device::best_async");
        discovery::unblocked(Site::current(), Self::best)
    }

    /// [`open`](Self::open), without blocking. In a browser, this is the way to `wgpu`, which is WebGPU there.
    ///
    /// # Errors
    /// As for [`open`](Self::open).
    ///
    /// ```
    /// # use twinsor::Device;
    /// # pollster::block_on(async {
    /// assert_eq!(Device::open_async("cpu").await?, Device::cpu());
    /// # Ok::<(), twinsor::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn open_async(spec: &str) -> impl Future<Output = Result<Self>> + Send + use<> {
        let (_call, spec) = (Site::enter("Device::open_async"), spec.to_owned());
        discovery::unblocked(Site::current(), move || Self::open(&spec))
    }

    /// The host's processor, with no driver. It is always there, and is the reference that the
    /// other backends are checked against: it sums in f64, and is not tuned for speed.
    pub fn cpu() -> Self {
        static CPU: OnceLock<Device> = OnceLock::new();
        // A variable that makes no sense is reported by `open` and `best`, which can fail.
        let options = || builder::defaults().unwrap_or_default();
        CPU.get_or_init(|| Self(RawDevice::new(Box::<Cpu>::default(), options()))).clone()
    }

    /// Sets up a private device on the hardware that `spec` names, as for [`open`](Self::open).
    pub fn builder(spec: &str) -> DeviceBuilder {
        DeviceBuilder::new(spec)
    }

    /// Every device that can be opened: those of OpenCL, those of wgpu, and the built-in CPU.
    pub fn available() -> Vec<DeviceInfo> {
        Self::platforms().into_iter().flat_map(|platform| platform.devices).collect()
    }

    /// The same devices by driver, with the drivers that have none.
    pub fn platforms() -> Vec<Platform> {
        discovery::platforms()
    }

    /// The devices that [`best`](Self::best) and [`open`](Self::open) have passed over so far because
    /// they cannot build a kernel, each with its driver's error.
    pub fn passed_over() -> Vec<(DeviceInfo, Error)> {
        probe::failures()
    }

    /// What the device is and has.
    pub fn info(&self) -> &DeviceInfo {
        self.0.info()
    }

    /// Whether tensors on it can have `dtype`.
    pub fn supports(&self, dtype: DType) -> bool {
        self.info().dtypes.contains(&dtype)
    }

    /// The most bytes that the device may hold, if it was [given a limit](DeviceBuilder::memory_limit).
    pub fn memory_limit(&self) -> Option<usize> {
        self.raw().options().memory_limit
    }

    /// What it has done so far, and the memory that it holds.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor};
    /// let device = Device::builder("cpu").build()?;
    /// let x = Tensor::new([1.0f32, 2.0], &device)?;
    /// ((&x * &x + 1.0).tanh() * 0.5).realize()?;
    /// assert_eq!(device.stats().launches, 1);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    pub fn stats(&self) -> Stats {
        self.0.stats()
    }

    /// Makes the enqueued work start, without waiting for it.
    ///
    /// # Errors
    /// If the driver fails.
    #[track_caller]
    pub fn flush(&self) -> Result<()> {
        let _call = Site::enter("Device::flush");
        self.0.flush()
    }

    /// Waits for the enqueued work. A pending value is not enqueued until it is needed or
    /// [realized](crate::Tensor::realize).
    ///
    /// # Errors
    /// If the driver fails.
    #[track_caller]
    pub fn synchronize(&self) -> Result<()> {
        let _call = Site::enter("Device::synchronize");
        self.0.synchronize()
    }

    /// [`synchronize`](Self::synchronize), without blocking. Afterwards the indices of that work have been
    /// checked, so [`Tensor::check`](crate::Tensor::check) of its results need not wait.
    ///
    /// # Errors
    /// If the driver fails.
    #[track_caller]
    pub fn synchronize_async(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        let _call = Site::enter("Device::synchronize_async");
        let fence = Reading::awaited::<u8>(&|| self.0.begin_synchronize());
        async { fence.await.map(drop) }
    }

    /// Gives the memory that the pool keeps for reuse back to the driver.
    #[doc(alias = "empty_cache")]
    pub fn release_idle_memory(&self) {
        self.0.release_idle();
        if let Some(twin) = Twin::of(&self.0) {
            twin.release_idle();
        }
    }

    /// What a [twin](crate::parity#the-twin) has checked so far. Any other device has none.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor};
    /// let twin = Device::builder("cpu+cpu").carry_on(true).build()?;
    /// println!("{}", Tensor::new([1.0f32, 2.0], &twin)?.exp().sum(0)?);
    /// let summary = twin.twin_summary().expect("it is a twin");
    /// assert!(summary.agrees(), "{summary}");
    /// assert_eq!(summary.tallies[0].op, "sum");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    pub fn twin_summary(&self) -> Option<Summary> {
        Twin::of(&self.0).map(Twin::summary)
    }

    /// The settings of a device that no builder made.
    #[cfg(any(all(feature = "opencl", not(target_family = "wasm")), feature = "wgpu-31"))]
    pub(crate) fn default_options() -> Result<twinsor_core::device::Options> {
        builder::defaults()
    }

    #[ref_cast_custom]
    pub(crate) fn from_raw(raw: &RawDevice) -> &Self;

    pub(crate) fn raw(&self) -> &RawDevice {
        &self.0
    }

    /// A private device with the same spec and settings, in place of one that is lost.
    #[cfg(feature = "parity")]
    pub(crate) async fn reopened(&self) -> Result<Self> {
        let (spec, options) = (self.info().spec.clone(), self.0.options().clone());
        let open = move || Self::builder(&spec).open_with(discovery::find(&spec)?, options);
        discovery::unblocked(None, open).await
    }

    /// The process's one device for `choices`.
    fn shared(choices: (Choice, Option<Choice>)) -> Result<Self> {
        static OPEN: Mutex<Vec<Device>> = Mutex::new(Vec::new());
        builder::defaults()?;
        let spec = match choices {
            (Choice::BuiltIn, None) => return Ok(Self::cpu()),
            (only, None) => only.spec().into(),
            (first, Some(second)) => format!("{}+{}", first.spec(), second.spec()),
        };
        let mut open = lock(&OPEN);
        open.retain(|device| !device.0.backend().is_lost());
        if let Some(device) = open.iter().find(|device| device.info().spec == spec) {
            return Ok(device.clone());
        }
        let device = Self::builder(&spec).open(choices)?;
        open.push(device.clone());
        Ok(device)
    }
}

/// The spec and the name, as in `opencl:0 (NVIDIA H200)`.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.to_string())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
