//! Compiled shaders.
//!
//! Each shader is compiled once, under a lock of its own: threads that want it wait, and the others
//! go on. A failure is not remembered.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use twinsor_core::device::Counters;
use twinsor_core::{Result, error, lock};
use twinsor_shaders::Shader;
use wgpu::{BindGroupLayout, BufferBindingType};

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

type Slot = Arc<Mutex<Option<Arc<Pipeline>>>>;

#[derive(Default)]
pub struct Pipelines(Mutex<HashMap<Shader, Slot>>);

impl Pipelines {
    pub fn get(&self, gpu: &Gpu, shader: &Shader, counters: &Counters) -> Result<Arc<Pipeline>> {
        let slot = {
            let mut slots = lock(&self.0);
            slots
                .get(shader)
                .cloned()
                .unwrap_or_else(|| slots.entry(shader.clone()).or_default().clone())
        };
        let mut slot = lock(&slot);
        if let Some(pipeline) = &*slot {
            return Ok(pipeline.clone());
        }
        let (label, source) = (shader.label(), shader.source());
        tracing::debug!(label, source, "compiling a shader");
        let (doing, mut messages) = (format!("compiling the shader {label}"), Vec::new());
        let compiled = gpu.guarded(&doing, || {
            let module = parse(&gpu.device, &label, source);
            messages = pollster::block_on(module.get_compilation_info()).messages;
            link(&gpu.device, shader, &label, &module)
        });
        // What is wrong with a source is told only here.
        let pipeline = compiled.map_err(|cause| match messages.first() {
            Some(first) => error!(Driver, "{doing} failed: {}", first.message),
            None => cause,
        })?;
        counters.compiled(false);
        Ok(slot.insert(Arc::new(pipeline)).clone())
    }
}

fn parse(device: &wgpu::Device, label: &str, source: String) -> wgpu::ShaderModule {
    let label = Some(label);
    let descriptor =
        wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl(source.into()) };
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

fn link(
    device: &wgpu::Device,
    shader: &Shader,
    label: &str,
    module: &wgpu::ShaderModule,
) -> Pipeline {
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

fn buffer_layout(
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
