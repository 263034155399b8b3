//! The platforms and devices that are installed, asked for once.

use std::sync::{Arc, LazyLock, Mutex};

use opencl3::device::{self as cl, Device};
use twinsor_core::device::{DeviceInfo, DeviceKind, Platform};
use twinsor_core::{DType, Result, bail, gate, lock};

use crate::context::Context;
use crate::handle::{Status, or_lost};
use crate::queue::Queue;

pub struct Installed {
    pub platforms: Vec<Platform>,
    /// The devices of all the platforms, by number.
    pub devices: Vec<Found>,
}

pub struct Found {
    device: Device,
    info: DeviceInfo,
    context: Mutex<Option<Arc<Context>>>,
}

impl Found {
    /// A new queue in the device's one context. That is made when it is first wanted, and again if it
    /// no longer works.
    pub fn open(&self) -> Result<(Arc<Queue>, Arc<Context>)> {
        let working = |context: Arc<Context>| -> Result<_> {
            let queue = Queue::new(&context)?;
            queue.drain().map(|()| (queue, context))
        };
        let mut known = lock(&self.context);
        if let Some(Ok(opened)) = known.clone().map(working) {
            return Ok(opened);
        }
        let fresh = Context::new(self.device, self.info.clone()).map(Arc::new).and_then(working);
        // A device that has never been opened is not lost, but may be full.
        let opened = fresh.map_err(|error| or_lost(error, &|| known.is_some()))?;
        *known = Some(opened.1.clone());
        Ok(opened)
    }
}

impl Installed {
    pub fn get() -> Result<&'static Self> {
        static INSTALLED: LazyLock<Installed> = LazyLock::new(Installed::search);
        gate::enter().map(|_inside| &*INSTALLED)
    }

    /// What a user's device is. A sub-device is not among those installed, and has no number.
    pub fn describe(&self, device: Device) -> Result<DeviceInfo> {
        let asking = "describe the device";
        let info = describe(device).map_err(|error| error.0).or_failed_to(asking)?;
        let Some(mut info) = info else {
            bail!(
                Unsupported,
                "the device is unavailable, is older than OpenCL 1.2, has no compiler, or has another \
                 byte order"
            );
        };
        let platform = device.platform().and_then(|id| opencl3::platform::Platform::new(id).name());
        info.platform = platform.map_err(|error| error.0).or_failed_to(asking)?;
        let found = self.devices.iter().find(|found| found.device.id() == device.id());
        info.spec = found.map_or("opencl", |found| &found.info.spec).into();
        Ok(info)
    }

    /// A missing library, and a platform or a device that does not answer, are simply not there.
    fn search() -> Self {
        let _loading = gate::loading();
        #[cfg(target_os = "android")]
        crate::android::name_libraries();
        let mut installed = Self { platforms: Vec::new(), devices: Vec::new() };
        for found in opencl3::platform::get_platforms().unwrap_or_default() {
            let mut platform = Platform::default();
            platform.backend = "opencl";
            platform.name = found.name().unwrap_or_default();
            platform.version = found.version().unwrap_or_default().trim().into();
            for device in found.get_devices(cl::CL_DEVICE_TYPE_ALL).unwrap_or_default() {
                let device = Device::new(device);
                let Ok(Some(mut info)) = describe(device) else { continue };
                info.spec = format!("opencl:{}", installed.devices.len());
                info.platform = platform.name.clone();
                platform.devices.push(info.clone());
                installed.devices.push(Found { device, info, context: Mutex::default() });
            }
            installed.platforms.push(platform);
        }
        installed
    }
}

/// What a device is, unless it cannot run OpenCL C 1.2 from source on the host's bytes.
fn describe(device: Device) -> opencl3::Result<Option<DeviceInfo>> {
    let same_byte_order = device.endian_little()? == cfg!(target_endian = "little");
    if !(device.available()? && device.compiler_available()? && same_byte_order) {
        return Ok(None);
    }
    let platform = opencl3::platform::Platform::new(device.platform()?);
    let versions = [platform.version()?, device.version()?, device.opencl_c_version()?];
    if versions.iter().any(|text| version(text).is_some_and(|version| version < (1, 2))) {
        return Ok(None);
    }
    let mut info = DeviceInfo::default();
    info.backend = "opencl";
    info.name = device.name()?.trim().into();
    info.vendor = device.vendor()?.trim().into();
    info.driver = format!("{} ({})", device.driver_version()?.trim(), device.version()?.trim());
    info.memory = Some(device.global_mem_size()?);
    info.largest_buffer = device.max_mem_alloc_size()?;
    info.unified_memory = device.host_unified_memory().unwrap_or(false);
    info.local_memory = device.local_mem_size()?;
    info.dedicated_local_memory = device.local_mem_type()? == cl::CL_LOCAL;
    info.compute_units = Some(device.max_compute_units()?);
    info.max_group_size = device.max_work_group_size()?;
    let sizes = device.max_work_item_sizes()?;
    info.max_group_shape = std::array::from_fn(|axis| sizes.get(axis).copied().unwrap_or(1));
    info.extensions = device.extensions()?.split_whitespace().map(String::from).collect();

    // Simulators claim to be every kind of device; they are no reason to pass over a real one.
    let is = |kind| device.dev_type().map(|kinds| kinds & kind != 0);
    info.kind = match (is(cl::CL_DEVICE_TYPE_CPU)?, is(cl::CL_DEVICE_TYPE_GPU)?) {
        (true, _) => DeviceKind::Cpu,
        (_, true) if info.unified_memory => DeviceKind::IntegratedGpu,
        (_, true) => DeviceKind::DiscreteGpu,
        _ => DeviceKind::Other,
    };

    let queues = device.queue_on_host_properties()?;
    let properties = [
        (opencl3::command_queue::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, "out-of-order"),
        (opencl3::command_queue::CL_QUEUE_PROFILING_ENABLE, "profiling"),
    ];
    let offered = properties.into_iter().filter(|(bit, _)| queues & bit != 0);
    info.queue_properties = offered.map(|(_, name)| name.into()).collect();

    let has = |extension: &str| info.extensions.iter().any(|listed| listed == extension);
    let i64 = device.profile()? == "FULL_PROFILE" || has("cles_khr_int64");
    let f64 = i64 && has("cl_khr_fp64");
    let supported = |dtype: &DType| (i64 || *dtype != DType::I64) && (f64 || *dtype != DType::F64);
    info.dtypes = DType::ALL.iter().copied().filter(supported).collect();
    Ok(Some(info))
}

/// The major and minor number in `OpenCL 1.1 Mesa 22.3.6` or `OpenCL C 1.2`.
pub fn version(text: &str) -> Option<(u32, u32)> {
    let (major, minor) = text.split_whitespace().find_map(|word| word.split_once('.'))?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}
