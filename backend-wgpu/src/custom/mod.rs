//! Users' own shaders.
//!
//! wgpu finds fault with a dispatch only when its batch is submitted, and then drops the whole batch.
//! So all that it would check then is checked here first.

mod interface;
mod overrides;

use std::sync::atomic::AtomicBool;

use twinsor_core::backend::Call;
use twinsor_core::device::Counters;
use twinsor_core::dtype::byte_len;
use twinsor_core::op::custom::{Argument, Custom, Program};
use twinsor_core::{Result, bail, ensure};
use wgpu::{BindGroup, BufferUsages};

use self::interface::{Interface, Place, StorageVariable};
use crate::Device;
use crate::bindings::Handle;
use crate::gpu::Gpu;
use crate::memory::create_buffer;
use crate::queue::Queue;

/// A user's shader that is ready to launch.
pub struct Built {
    pipeline: wgpu::ComputePipeline,
    interface: Interface,
    has_run: AtomicBool,
}

/// A binding of the first so many bytes of a buffer.
type Bound = (Place, wgpu::Buffer, usize);

impl Built {
    /// `present` says of each buffer argument whether it is there.
    fn new(gpu: &Gpu, program: &Program, present: &[bool], counters: &Counters) -> Result<Self> {
        let name = program.name.as_str();
        let Some(source) = &program.wgsl else {
            bail!(Unsupported, "`{name}` has no source in WGSL, which a wgpu device needs");
        };
        let source = &overrides::inline(program, source)?;
        let interface = Interface::new(program, source, present)?;
        let constants: Vec<_> =
            interface.constants.iter().map(|(key, value)| (&**key, *value)).collect();
        let label = Some(name);
        let link = |module: &_| {
            gpu.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label,
                layout: None,
                module,
                entry_point: label,
                compilation_options: wgpu::PipelineCompilationOptions {
                    constants: &constants,
                    ..Default::default()
                },
                cache: None,
            })
        };
        let pipeline =
            gpu.compile(name, source, wgpu::Device::create_shader_module, link, counters)?;
        Ok(Self { pipeline, interface, has_run: AtomicBool::new(false) })
    }

    /// A bind group for each number up to the highest that is used.
    fn bind(&self, gpu: &Gpu, bound: &[Bound]) -> Result<Vec<BindGroup>> {
        let bind_group = |group| {
            let entries = bound.iter().filter(|((at, _), ..)| *at == group);
            let entries = entries.map(|((_, binding), buffer, bytes)| {
                let size = wgpu::BufferSize::new(*bytes as u64);
                let resource =
                    wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset: 0, size });
                wgpu::BindGroupEntry { binding: *binding, resource }
            });
            let (layout, entries) =
                (&self.pipeline.get_bind_group_layout(group), &entries.collect::<Vec<_>>());
            gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout,
                entries,
            })
        };
        let groups = bound.iter().map(|((group, _), ..)| group + 1).max().unwrap_or(0);
        gpu.guarded("binding the arguments", || (0..groups).map(bind_group).collect())
    }
}

impl Device {
    pub(crate) fn run_custom(&self, op: &Custom, call: &Call<'_>) -> Result<()> {
        let (gpu, name) = (&**self.gpu, &op.program.name);
        // Each argument goes with its number, for errors to name.
        let (buffers, values): (Vec<_>, Vec<_>) = (1..)
            .zip(&op.arguments)
            .filter(|(_, argument)| !matches!(argument, Argument::Local(_)))
            .partition(|(_, argument)| !matches!(argument, Argument::Value { .. }));
        let present: Vec<_> =
            buffers.iter().map(|(_, buffer)| **buffer != Argument::Absent).collect();
        let key = (op.program.clone(), present);
        let built =
            gpu.custom.get(&key, || Built::new(gpu, &op.program, &key.1, call.counters()))?;
        let interface = &built.interface;

        let groups = op.groups(op.fixed_group(interface.group)?);
        let most = self.target.groups_per_dimension;
        ensure!(
            groups.iter().all(|&count| count <= most),
            Unsupported,
            "the grid {:?} is {groups:?} groups, and {} takes {most} along a dimension: spread it over two",
            op.items,
            self.info.spec
        );
        let mut bound = self.storage_bindings(name, &interface.storage, &buffers, call)?;
        for (at, bytes) in interface.uniforms(name, &values)? {
            ensure!(
                bytes.len() <= Queue::SMALL_WRITE,
                Unsupported,
                "a uniform of `{name}` is too large"
            );
            let usage = BufferUsages::UNIFORM | BufferUsages::COPY_DST;
            let buffer = create_buffer(gpu, bytes.len().next_multiple_of(16), usage)?;
            self.queue.write_small(&buffer, &bytes)?;
            bound.push((at, buffer, bytes.len().next_multiple_of(16)));
        }
        let bind_groups = built.bind(gpu, &bound)?;

        // How long it runs is unknown, and each work-item is likely to be worth several steps.
        let work = op.items.iter().fold(64usize, |work, &size| work.saturating_mul(size));
        self.queue.compute(
            work,
            &built.has_run,
            call.probe().map(|probe| (probe, name.clone())),
            |pass, _| {
                pass.set_pipeline(&built.pipeline);
                (0..)
                    .zip(&bind_groups)
                    .for_each(|(number, group)| pass.set_bind_group(number, group, &[]));
                let [x, y, z] = groups.map(|count| count as u32);
                pass.dispatch_workgroups(x, y, z);
            },
        )?;
        call.counters().launched();
        Ok(())
    }

    /// Each binding ends with its tensor, so that `arrayLength` is the tensor's.
    fn storage_bindings(
        &self,
        name: &str,
        variables: &[StorageVariable],
        buffers: &[(usize, &Argument)],
        call: &Call<'_>,
    ) -> Result<Vec<Bound>> {
        let mut bound: Vec<(&StorageVariable, Bound)> = Vec::new();
        for (variable, &(number, argument)) in variables.iter().zip(buffers) {
            let (declaration, least) = (&variable.declaration, variable.least_bytes);
            ensure!(
                variable.takes(argument),
                Argument,
                "argument {number} of `{name}` is {argument}, which does not fit `{declaration}`"
            );
            if !variable.is_used {
                continue;
            }
            let (Argument::Input(operand) | Argument::Output(operand)) = argument else {
                let stand_in = create_buffer(&self.gpu, least, BufferUsages::STORAGE)?;
                bound.push((variable, (variable.at, stand_in, least)));
                continue;
            };
            let buffer = &*call.buffer(operand.slot).handle::<Handle>()?.buffer;
            let bytes = byte_len(operand.dtype, operand.layout.numel()).next_multiple_of(4);
            ensure!(
                bytes >= least,
                Shape,
                "argument {number} of `{name}` has {bytes} bytes, and `{declaration}` takes {least}"
            );
            let most = self.gpu.device.limits().max_storage_buffer_binding_size;
            ensure!(
                bytes as u64 <= most,
                Unsupported,
                "argument {number} of `{name}` has {bytes} bytes, and {} binds {most} at once",
                self.info.spec
            );
            ensure!(
                !bound.iter().any(|(other, (_, known, _))| known == buffer
                    && (other.writable || variable.writable)),
                Argument,
                "argument {number} of `{name}` shares its memory with another, so both must be `var<storage, read>`"
            );
            bound.push((variable, (variable.at, buffer.clone(), bytes)));
        }
        Ok(bound.into_iter().map(|(_, bound)| bound).collect())
    }
}
