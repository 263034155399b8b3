//! A wgpu device, with what all the backends on it share.
//!
//! Invariant: every call that can fail is made inside [`Gpu::guarded`] or [`Gpu::poll`], so no
//! error reaches wgpu's default handler, which panics.

use std::borrow::Cow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use twinsor_core::memo::{BUILT_IN_KERNELS, USER_KERNELS};
use twinsor_core::op::custom::Program;
use twinsor_core::wait::IS_BROWSER;
use twinsor_core::{Memo, Result, bail};
use twinsor_shaders::{Dialect, Shader, Target};
use wgpu::{DeviceType, ErrorFilter, Features, PollType, SubmissionIndex};

use crate::adapters;
use crate::custom::Built;
use crate::pipelines::Pipeline;
use crate::reports::Reports;

pub struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub target: Target,
    pub max_operands: usize,
    /// Whether shaders run on the host's own processor, in this process.
    pub is_host: bool,
    pub pipelines: Memo<Shader, Pipeline, BUILT_IN_KERNELS>,
    /// Users' shaders, with which of their buffers are present.
    pub custom: Memo<(Arc<Program>, Vec<bool>), Built, USER_KERNELS>,
    pub reports: Arc<Reports>,
}

impl Gpu {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        // The parts of an argmax have a second output.
        let max_operands =
            (device.limits().max_storage_buffers_per_shader_stage as usize - 1).min(12);
        let is_host = device.adapter_info().device_type == DeviceType::Cpu && !IS_BROWSER;
        let (target, (pipelines, custom, reports)) = (target(&device), Default::default());
        Self { device, queue, target, max_operands, is_host, pipelines, custom, reports }
    }

    /// Takes over the device's callbacks: for its loss, which no error scope reports, and for any
    /// error outside a scope, after which no result can be trusted either.
    pub fn watch(&self) {
        let [lost, failed] = [self.reports.clone(), self.reports.clone()];
        self.device.set_device_lost_callback(move |reason, why| {
            lost.lose(if why.is_empty() { format!("{reason:?}").to_lowercase() } else { why });
        });
        self.device.on_uncaptured_error(Arc::new(move |cause: wgpu::Error| {
            failed.lose(cause.to_string());
        }));
    }

    pub fn status(&self) -> Result<()> {
        self.reports.status()
    }

    /// Makes the calls of `work`, and turns what wgpu reports about them into an error: now, or in a browser
    /// [later](Reports).
    pub fn guarded<T>(
        &self,
        doing: impl Into<Cow<'static, str>>,
        work: impl FnOnce() -> T,
    ) -> Result<T> {
        let doing = doing.into();
        #[cfg(test)]
        crate::tests::planted(&doing)?;
        let filters = [ErrorFilter::Validation, ErrorFilter::Internal, ErrorFilter::OutOfMemory];
        let [invalid, internal, memory] = filters.map(|kind| self.device.push_error_scope(kind));
        let outcome = work();
        let scopes = [memory, internal, invalid].map(wgpu::ErrorScopeGuard::pop);
        let report = async move {
            for scope in scopes {
                match scope.await {
                    None => {}
                    Some(wgpu::Error::OutOfMemory { .. }) => {
                        bail!(OutOfMemory, "no memory left for {doing}")
                    }
                    Some(cause) => bail!(Driver, "{doing} failed: {cause}"),
                }
            }
            Ok(())
        };
        self.reports.take(Box::pin(report)).map(|()| outcome)
    }

    /// Waits for `submission`, or with none for all that there are.
    pub fn wait(&self, submission: Option<SubmissionIndex>) -> Result<()> {
        ensure_can_wait()?;
        self.poll(PollType::Wait { submission_index: submission, timeout: None })
    }

    /// Runs the callbacks of finished work. wgpu panics here if the driver fails, whatever its
    /// handlers.
    pub fn poll(&self, how: PollType) -> Result<()> {
        self.status()?;
        match catch_unwind(AssertUnwindSafe(|| self.device.poll(how))) {
            Ok(Ok(_)) => {}
            Ok(Err(cause)) => bail!(Driver, "waiting for the device failed: {cause}"),
            Err(_) => self.reports.lose("the driver failed during a wait".into()),
        }
        self.status()
    }
}

/// Refuses a wait in a browser, where it would never end.
pub fn ensure_can_wait() -> Result<()> {
    if IS_BROWSER { twinsor_core::wait::ensure_may_block() } else { Ok(()) }
}

fn target(device: &wgpu::Device) -> Target {
    const NVIDIA: u32 = 0x10DE;
    let (about, limits) = (device.adapter_info(), device.limits());
    let binding_alignment = (limits.min_storage_buffer_offset_alignment as usize).max(32);
    let binding_bytes = limits.max_storage_buffer_binding_size.min(i32::MAX as u64) as usize;
    let (invocations, launch_work) = match about.device_type {
        DeviceType::DiscreteGpu => (1 << 19, usize::try_from(1u64 << 35).unwrap_or(usize::MAX)),
        DeviceType::Cpu => (1 << 12, Target::BASELINE.launch_work),
        _ => (Target::BASELINE.invocations, Target::BASELINE.launch_work),
    };
    let has = |features| device.features().contains(features);
    let immediates = has(Features::IMMEDIATES);
    let subgroup = if has(Features::SUBGROUP) { adapters::subgroup_size(&about) } else { 0 };
    Target {
        binding_bytes: binding_bytes - binding_bytes % binding_alignment,
        binding_alignment,
        // A concatenation of sixteen is as much as a batch holds.
        storage_buffers: (limits.max_storage_buffers_per_shader_stage as usize).min(17),
        groups_per_dimension: limits.max_compute_workgroups_per_dimension as usize,
        // Other GPUs may refuse a large group that needs many registers.
        largest_group: match about.vendor == NVIDIA || about.device_type == DeviceType::Cpu {
            true => limits
                .max_compute_invocations_per_workgroup
                .min(limits.max_compute_workgroup_size_x) as usize,
            false => Target::GROUP,
        },
        workgroup_bytes: limits.max_compute_workgroup_storage_size as usize,
        invocations,
        launch_work,
        // A CPU pays for each lane of a tile, and no idle one hides a wait for memory.
        thin_product: match about.device_type {
            DeviceType::Cpu => 32,
            _ => Target::BASELINE.thin_product,
        },
        many_registers: about.vendor == NVIDIA,
        dialect: Dialect {
            // naga takes no more than 256 bytes.
            immediate_bytes: if immediates {
                limits.max_immediate_size.min(256) as usize
            } else {
                0
            },
            // Vulkan's memory model makes each component a location of its own.
            component_stores: about.backend == wgpu::Backend::Vulkan,
            coarse_division: about.device_type != DeviceType::Cpu,
            exact_halves: about.vendor == NVIDIA && about.backend == wgpu::Backend::Vulkan,
            wide_integers: has(Features::SHADER_INT64),
            subgroup,
            fragment: if has(adapters::COOPERATIVE) {
                adapters::fragment_size(subgroup)
            } else {
                0
            },
        },
    }
}
