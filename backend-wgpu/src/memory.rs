//! Making, writing and reading buffers.

use std::task::Waker;

use twinsor_core::backend::{Buffer, Download, Memory};
use twinsor_core::{Result, gate};
use wgpu::BufferUsages;

use crate::Device;
use crate::bindings::Handle;
use crate::gpu::Gpu;

/// One that the host can write starts out mapped.
pub fn create_buffer(gpu: &Gpu, bytes: usize, usage: BufferUsages) -> Result<wgpu::Buffer> {
    let descriptor = wgpu::BufferDescriptor {
        label: None,
        size: bytes as u64,
        usage,
        mapped_at_creation: usage.contains(BufferUsages::MAP_WRITE),
    };
    gpu.guarded("a new buffer", || gpu.device.create_buffer(&descriptor))
}

impl Memory for Device {
    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        let _inside = gate::enter()?;
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let buffer = create_buffer(&self.gpu, bytes, usage)?;
        Ok(Buffer::new(Handle::new(buffer, &self.groups, Some(&self.queue)), bytes))
    }

    fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        let _inside = gate::enter()?;
        let Handle { buffer, .. } = buffer.handle()?;
        self.staging.write(&self.queue, buffer, bytes)
    }

    fn read(&self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let _inside = gate::enter()?;
        let Handle { buffer, .. } = buffer.handle()?;
        self.staging.read(&self.queue, buffer, offset, bytes)
    }

    fn begin_read(
        &self,
        buffer: &Buffer,
        offset: usize,
        bytes: usize,
    ) -> Result<Box<dyn Download>> {
        let _inside = gate::enter()?;
        let Handle { buffer, .. } = buffer.handle()?;
        Ok(Box::new(self.staging.begin_read(&self.queue, buffer, offset, bytes)?))
    }

    fn flush(&self) -> Result<()> {
        let _inside = gate::enter()?;
        self.queue.submit().map(drop)
    }

    fn synchronize(&self) -> Result<()> {
        let _inside = gate::enter()?;
        self.queue.finish()
    }

    fn wake_on_progress(&self, task: &Waker) {
        self.gpu.reports.subscribe(task);
    }
}
