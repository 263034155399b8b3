//! The adapters that are installed, and what each is and has.
//!
//! There is one instance for the process, without OpenGL: making several at once crashes some
//! drivers. wgpu's own variables apply, such as `WGPU_BACKEND` and `WGPU_VALIDATION`.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use twinsor_core::device::{DeviceInfo, DeviceKind, Platform};
use twinsor_core::wait::IS_BROWSER;
use twinsor_core::{DType, Result, bail, ensure, error, gate, lock};
use twinsor_shaders::Target;
use wgpu::{Backends, DeviceType, Features};

use crate::gpu::Gpu;

/// An adapter, and its device once that is wanted.
pub struct Adapter {
    pub info: DeviceInfo,
    adapter: wgpu::Adapter,
    /// In a browser, this is what [`prepare`] got last.
    gpu: Mutex<Option<Result<Arc<Gpu>>>>,
}

static INSTALLED: OnceLock<(Vec<Adapter>, Vec<Platform>)> = OnceLock::new();
/// Whether a browser has been asked for its adapter. One that had none may have one later.
static HAS_ASKED: AtomicBool = AtomicBool::new(false);

fn installed() -> Option<&'static (Vec<Adapter>, Vec<Platform>)> {
    if IS_BROWSER {
        return INSTALLED.get();
    }
    Some(INSTALLED.get_or_init(|| {
        let _loading = gate::loading();
        let found = instance().map(|it| pollster::block_on(it.enumerate_adapters(Backends::all())));
        list(found.unwrap_or_default())
    }))
}

fn list(found: Vec<wgpu::Adapter>) -> (Vec<Adapter>, Vec<Platform>) {
    let mut adapters = Vec::new();
    let mut platforms: Vec<Platform> = Vec::new();
    for adapter in found {
        let spec = format!("wgpu:{}", adapters.len());
        let info = describe(adapter.get_info(), &adapter.limits(), adapter.features(), spec);
        if platforms.last().is_none_or(|platform| platform.name != info.platform) {
            let mut platform = Platform::default();
            (platform.backend, platform.name) = ("wgpu", info.platform.clone());
            platforms.push(platform);
        }
        platforms.last_mut().into_iter().for_each(|platform| platform.devices.push(info.clone()));
        adapters.push(Adapter { info, adapter, gpu: Mutex::default() });
    }
    (adapters, platforms)
}

pub fn platforms() -> &'static [Platform] {
    gate::enter().ok().and_then(|_inside| installed()).map_or(&[], |(_, platforms)| platforms)
}

pub fn get(number: usize) -> Result<&'static Adapter> {
    let adapter = installed().and_then(|(adapters, _)| adapters.get(number));
    adapter.ok_or_else(|| error!(Device, "there is no device wgpu:{number}"))
}

/// Asks a browser for its one adapter and for a device, unless it has given one that still works. An adapter gives
/// a single device, so both are asked for again after a loss.
pub async fn prepare() {
    let is_open = || get(0).and_then(Adapter::gpu).is_ok();
    if !IS_BROWSER || is_open() {
        return;
    }
    let power_preference = wgpu::PowerPreference::HighPerformance;
    let options = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
    if let Some(instance) = instance()
        && let Ok(adapter) = instance.request_adapter(&options).await
    {
        let listed = &INSTALLED.get_or_init(|| list(vec![adapter.clone()])).0[0];
        let gpu = open(&adapter, &listed.info).await;
        // Another task may have been quicker.
        if !is_open()
            && let Some(Ok(lost)) = lock(&listed.gpu).replace(gpu)
        {
            lost.device.destroy();
        }
    }
    HAS_ASKED.store(true, Relaxed);
}

pub fn is_prepared() -> bool {
    !IS_BROWSER || HAS_ASKED.load(Relaxed)
}

fn instance() -> Option<wgpu::Instance> {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    descriptor.flags = wgpu::InstanceFlags::empty();
    descriptor = descriptor.with_env();
    descriptor.backends &= Backends::PRIMARY & wgpu::Instance::enabled_backend_features();
    if descriptor.backends.is_empty() {
        return None;
    }
    #[cfg(target_os = "linux")]
    crate::wayland::silence_if_headless();
    Some(wgpu::Instance::new(descriptor))
}

/// The features to ask of `adapter`. The functions of f64 work on its bits as
/// a u64. A browser is asked for none, so that all of them run the same shaders.
fn used_features(adapter: &wgpu::Adapter) -> Features {
    if IS_BROWSER {
        return Features::empty();
    }
    let features = adapter.features();
    let mut wanted = Features::IMMEDIATES
        | Features::SHADER_INT64
        | Features::SHADER_F16
        | Features::SUBGROUP
        | Features::TIMESTAMP_QUERY;
    wanted.set(Features::SHADER_F64, features.contains(Features::SHADER_INT64));
    wanted.set(Features::EXPERIMENTAL_COOPERATIVE_MATRIX, multiplies_f16(adapter));
    features & wanted
}

/// What products on matrix units need.
pub const COOPERATIVE: Features =
    Features::SHADER_F16.union(Features::SUBGROUP).union(Features::EXPERIMENTAL_COOPERATIVE_MATRIX);

/// The size of every subgroup, or 0 if it varies.
pub fn subgroup_size(about: &wgpu::AdapterInfo) -> usize {
    let size = about.subgroup_min_size as usize;
    let is_fixed = about.subgroup_min_size == about.subgroup_max_size && size.is_power_of_two();
    if is_fixed && about.backend == wgpu::Backend::Vulkan { size } else { 0 }
}

/// The side of the cooperative matrices that the shaders have for such subgroups, or 0.
pub fn fragment_size(subgroup: usize) -> usize {
    [8, 16].into_iter().find(|side| side * side == 8 * subgroup).unwrap_or(0)
}

/// Whether `adapter` has those matrices, for f16 and sums of f32.
fn multiplies_f16(adapter: &wgpu::Adapter) -> bool {
    use wgpu::CooperativeScalarType::{F16, F32};
    let side = fragment_size(subgroup_size(&adapter.get_info())) as u32;
    adapter.cooperative_matrix_properties().iter().any(|shape| {
        [shape.m_size, shape.n_size, shape.k_size] == [side; 3]
            && (shape.ab_type, shape.cr_type) == (F16, F32)
    })
}

/// Refuses a device that the shaders cannot run on.
pub fn require_limits(info: &DeviceInfo, limits: &wgpu::Limits) -> Result<()> {
    for (what, has, needs) in [
        ("invocations in a group", info.max_group_size, Target::GROUP),
        ("storage buffers", limits.max_storage_buffers_per_shader_stage as usize, 7),
        ("bytes of workgroup memory", info.local_memory as usize, Target::BASELINE.workgroup_bytes),
    ] {
        ensure!(
            has >= needs,
            Unsupported,
            "{} has {has} {what}, and Twinsor needs {needs}",
            info.name
        );
    }
    Ok(())
}

pub fn describe(
    about: wgpu::AdapterInfo,
    limits: &wgpu::Limits,
    features: Features,
    spec: String,
) -> DeviceInfo {
    let mut info = DeviceInfo::default();
    info.spec = spec;
    info.backend = "wgpu";
    info.platform =
        format!("{:?}", about.backend).replace("Dx", "DX").replace("BrowserWebGpu", "WebGPU");
    info.vendor = vendor(about.vendor);
    info.driver = format!("{} {}", about.driver, about.driver_info).trim().into();
    // Browsers keep the name to themselves.
    info.name = if about.name.is_empty() { info.platform.clone() } else { about.name };
    info.kind = match about.device_type {
        DeviceType::DiscreteGpu => DeviceKind::DiscreteGpu,
        DeviceType::IntegratedGpu => DeviceKind::IntegratedGpu,
        DeviceType::Cpu => DeviceKind::Cpu,
        DeviceType::VirtualGpu | DeviceType::Other => DeviceKind::Other,
    };
    info.largest_buffer = limits.max_buffer_size.min(isize::MAX as u64);
    info.unified_memory = matches!(info.kind, DeviceKind::IntegratedGpu | DeviceKind::Cpu);
    info.local_memory = limits.max_compute_workgroup_storage_size.into();
    info.dedicated_local_memory = info.kind != DeviceKind::Cpu;
    info.max_group_size = limits.max_compute_invocations_per_workgroup as usize;
    info.max_group_shape = [
        limits.max_compute_workgroup_size_x as usize,
        limits.max_compute_workgroup_size_y as usize,
        limits.max_compute_workgroup_size_z as usize,
    ];
    let timestamps = features.contains(Features::TIMESTAMP_QUERY);
    info.queue_properties = timestamps.then(|| "profiling".into()).into_iter().collect();
    info.extensions = features.iter_names().map(|(name, _)| name.into()).collect();
    info.dtypes = DType::ALL.to_vec();
    info.dtypes.retain(|dtype| match dtype {
        DType::I64 => features.contains(Features::SHADER_INT64),
        DType::F64 => features.contains(Features::SHADER_INT64 | Features::SHADER_F64),
        _ => true,
    });
    info
}

/// The owner of a PCI or Khronos vendor ID.
fn vendor(id: u32) -> String {
    match id {
        0x1002 => "AMD".into(),
        0x1010 => "Imagination".into(),
        0x106B => "Apple".into(),
        0x10DE => "NVIDIA".into(),
        0x13B5 => "Arm".into(),
        0x1414 => "Microsoft".into(),
        0x14E4 => "Broadcom".into(),
        0x5143 => "Qualcomm".into(),
        0x8086 => "Intel".into(),
        0x1_0005 => "Mesa".into(),
        _ => format!("{id:#06x}"),
    }
}

impl Adapter {
    /// The adapter's one device, which is made anew if it has been lost. In a browser, [`prepare`] does that.
    pub fn gpu(&self) -> Result<Arc<Gpu>> {
        let mut slot = lock(&self.gpu);
        match &*slot {
            Some(Ok(gpu)) if gpu.status().is_ok() => Ok(gpu.clone()),
            Some(Err(error)) if IS_BROWSER => Err(error.clone()),
            _ if IS_BROWSER => {
                bail!(WouldBlock, "a browser opens a device only through `Device::open_async`")
            }
            _ => slot.insert(pollster::block_on(open(&self.adapter, &self.info))).clone(),
        }
    }
}

async fn open(adapter: &wgpu::Adapter, info: &DeviceInfo) -> Result<Arc<Gpu>> {
    let (name, limits) = (&info.name, adapter.limits());
    require_limits(info, &limits)?;
    #[expect(unsafe_code, reason = "wgpu calls cooperative matrices experimental")]
    // SAFETY: no other experimental feature is asked for, and the shaders that use this one
    // load and store only within their own workgroup memory.
    let experimental_features = unsafe { wgpu::ExperimentalFeatures::enabled() };
    let descriptor = wgpu::DeviceDescriptor {
        experimental_features,
        label: Some("twinsor"),
        required_features: used_features(adapter),
        required_limits: limits,
        // The pool keeps buffers itself, so wgpu need not hold large blocks in reserve.
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    };
    let opened = adapter.request_device(&descriptor).await;
    let (device, queue) = opened.map_err(|cause| error!(Driver, "cannot open {name}: {cause}"))?;
    let gpu = Arc::new(Gpu::new(device, queue));
    gpu.watch();
    crate::exit::drain_at_exit(&gpu);
    Ok(gpu)
}
