//! An application's own device and buffers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use twinsor_core::backend::Buffer;
use twinsor_core::device::{Options, Storage};
use twinsor_core::raw::Adopted;
use twinsor_core::{Result, ensure, error, gate};
use wgpu::{BufferBindingType, BufferUsages};

use crate::bindings::{Handle, bind};
use crate::gpu::Gpu;
use crate::pipelines::buffer_layout;
use crate::{Device, adapters};

impl Device {
    /// A backend on the application's device, whose handlers it leaves as they are.
    pub fn on_device(
        device: &wgpu::Device,
        queue: &wgpu::Queue,
        options: &Options,
    ) -> Result<Self> {
        let _loading = gate::loading()?;
        let info = adapters::describe(
            device.adapter_info(),
            &device.limits(),
            device.features(),
            "wgpu".into(),
        );
        adapters::require_limits(&info, &device.limits())?;
        // wgpu panics if the device's own queue has been dropped, in which case this is not it.
        let is_its_queue = catch_unwind(AssertUnwindSafe(|| device.queue() == *queue));
        ensure!(is_its_queue.unwrap_or(false), Argument, "the queue is another device's");
        let mut gpu = Gpu::new(device.clone(), queue.clone());
        // Only the adapter could tell the shapes of its matrix units.
        gpu.target.dialect.fragment = 0;
        let gpu = Arc::new(gpu);
        crate::exit::drain_at_exit(&gpu);
        Self::new(info, gpu.target.clone(), gpu, options)
    }

    /// The wgpu device and its queue.
    pub fn handles(&self) -> Result<(wgpu::Device, wgpu::Queue)> {
        gate::ensure_not_forked()?;
        Ok((self.gpu.device.clone(), self.gpu.queue.clone()))
    }

    /// The wgpu buffer of a buffer.
    pub fn memory(buffer: &Buffer) -> Result<wgpu::Buffer> {
        Ok(wgpu::Buffer::clone(&buffer.handle::<Handle>()?.buffer))
    }

    /// Takes in the application's buffer.
    pub fn adopt(&self, buffer: &wgpu::Buffer) -> Result<Adopted> {
        let _inside = gate::enter()?;
        let (gpu, usage) = (&**self.gpu, buffer.usage());
        ensure!(
            usage.contains(BufferUsages::STORAGE | BufferUsages::COPY_SRC),
            Argument,
            "the buffer needs the usages STORAGE and COPY_SRC, and has {usage:?}"
        );
        // A buffer does not tell its device, but binding it does.
        if buffer.size() >= 4 {
            let storage = [BufferBindingType::Storage { read_only: true }].into_iter();
            let layout =
                gpu.guarded("wrapping a buffer", || buffer_layout(&gpu.device, storage))?;
            bind(gpu, &layout, [(buffer, 0..4)].into_iter()).map_err(|cause| {
                let cause = cause.details().message();
                error!(Device, "the buffer is of another device, or has been destroyed: {cause}")
            })?;
        }
        let bytes = usize::try_from(buffer.size()).unwrap_or(usize::MAX);
        let handle = Buffer::new(Handle::new(buffer.clone(), &self.groups, None), bytes);
        let is_same =
            |known: &Buffer| known.handle::<Handle>().is_ok_and(|known| *known.buffer == *buffer);
        Ok(Adopted {
            storage: Storage::foreign(handle, &self.foreign, is_same),
            writable: true,
            run: 4,
        })
    }
}
