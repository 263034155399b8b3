//! Compiled shaders.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use twinsor_core::device::Counters;
use twinsor_core::wait::IS_BROWSER;
use twinsor_core::{Result, error, gate};
use twinsor_shaders::Shader;
use web_time::Instant;
use wgpu::{BindGroupLayout, BufferBindingType, ShaderModule, ShaderModuleDescriptor};

use crate::gpu::Gpu;

pub struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    /// The layout of bind group 0.
    pub layout: BindGroupLayout,
    /// A bit for each binding that is written. Pipelines that agree in this can share bind groups.
    pub writes: u32,
    pub takes_immediates: bool,
    pub has_run: AtomicBool,
}

impl Gpu {
    /// The pipeline of `shader`, which is compiled unless it is held.
    pub fn pipeline(&self, shader: &Shader, counters: &Counters) -> Result<Arc<Pipeline>> {
        self.pipelines.get(shader, || {
            let label = shader.label();
            let link = |module: &_| link(&self.device, shader, &label, module);
            self.compile(&label, &shader.source(), parse_trusted, link, counters)
        })
    }

    /// What `link` makes of the module that `parse` makes of `source`.
    pub fn compile<T>(
        &self,
        kernel: &str,
        source: &str,
        parse: fn(&wgpu::Device, ShaderModuleDescriptor<'_>) -> ShaderModule,
        link: impl FnOnce(&ShaderModule) -> T,
        counters: &Counters,
    ) -> Result<T> {
        let _loading = gate::loading()?;
        let (doing, started) = (format!("compiling the shader `{kernel}`"), Instant::now());
        let mut messages = Vec::new();
        let compiled = self.guarded(doing.clone(), || {
            let (label, source) = (Some(kernel), wgpu::ShaderSource::Wgsl(source.into()));
            let module = parse(&self.device, ShaderModuleDescriptor { label, source });
            // A browser tells them in the error itself.
            if !IS_BROWSER {
                messages = pollster::block_on(module.get_compilation_info()).messages;
            }
            link(&module)
        });
        let compiled = compiled.map_err(|cause| {
            tracing::debug!(kernel, source, "build failed");
            // What is wrong with a source is told only in the messages.
            messages
                .first()
                .map_or(cause, |first| error!(Driver, "{doing} failed: {}", first.message))
        })?;
        counters.compiled(false);
        tracing::debug!(kernel, from_cache = false, elapsed = ?started.elapsed(), source, "compiled");
        Ok(compiled)
    }
}

fn parse_trusted(device: &wgpu::Device, descriptor: ShaderModuleDescriptor<'_>) -> ShaderModule {
    // Counting turns would keep drivers from unrolling loops, and clamping indices would cost an
    // instruction at each access to a tile. Integer division relies on its checks.
    let checks = wgpu::ShaderRuntimeChecks {
        int_div_checks: true,
        ..wgpu::ShaderRuntimeChecks::unchecked()
    };
    #[expect(unsafe_code, reason = "wgpu has no safe way to turn a check off")]
    // SAFETY: the source is our own. Each of its loops moves a counter towards a fixed bound, an
    // op's addresses lie inside its buffers, and kernels check the indices that come from data.
    unsafe {
        device.create_shader_module_trusted(descriptor, checks)
    }
}

fn link(device: &wgpu::Device, shader: &Shader, label: &str, module: &ShaderModule) -> Pipeline {
    let label = Some(label);
    let storage = shader.writes().map(|written| BufferBindingType::Storage { read_only: !written });
    let layout = buffer_layout(device, storage);
    let takes_immediates = shader.takes_immediates();
    let arguments = (!takes_immediates).then(|| argument_layout(device));
    let layouts: Vec<_> = [&layout].into_iter().chain(&arguments).map(Some).collect();
    let whole = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label,
        bind_group_layouts: &layouts,
        immediate_size: if takes_immediates { shader.argument_bytes() as u32 } else { 0 },
    });
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: Some(&whole),
        module,
        entry_point: Some("main"),
        // Every kernel writes its workgroup memory before it reads it.
        compilation_options: wgpu::PipelineCompilationOptions {
            zero_initialize_workgroup_memory: false,
            ..Default::default()
        },
        cache: None,
    });
    let writes = shader.writes().fold(0, |bits, written| bits << 1 | u32::from(written));
    Pipeline { pipeline, layout, writes, takes_immediates, has_run: AtomicBool::new(false) }
}

/// The layout of bind group 1: a uniform buffer, at an offset that each launch gives.
pub fn argument_layout(device: &wgpu::Device) -> BindGroupLayout {
    buffer_layout(device, [BufferBindingType::Uniform].into_iter())
}

pub fn buffer_layout(
    device: &wgpu::Device,
    types: impl Iterator<Item = BufferBindingType>,
) -> BindGroupLayout {
    let entry = |(ty, binding)| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty,
            has_dynamic_offset: ty == BufferBindingType::Uniform,
            min_binding_size: None,
        },
        count: None,
    };
    let entries: Vec<_> = types.zip(0..).map(entry).collect();
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
        label: None,
        entries: &entries,
    })
}
