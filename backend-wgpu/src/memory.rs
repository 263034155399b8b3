//! Making, writing and reading buffers.

use twinsor_core::backend::{Buffer, Download, Memory};
use twinsor_core::{Result, gate};
use wgpu::BufferUsages;

use crate::bindings::Handle;
use crate::gpu::Gpu;
use crate::queue::Queue;
use crate::{Device, transfer};

pub fn create_buffer(gpu: &Gpu, bytes: usize, usage: BufferUsages) -> Result<wgpu::Buffer> {
    let descriptor = wgpu::BufferDescriptor {
        label: None,
        size: bytes as u64,
        usage,
        mapped_at_creation: false,
    };
    gpu.guarded("a new buffer", || gpu.device.create_buffer(&descriptor))
}

impl Memory for Device {
    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        let _inside = gate::enter()?;
        let mut usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        usage.set(BufferUsages::MAP_READ | BufferUsages::MAP_WRITE, self.maps);
        let buffer = create_buffer(&self.gpu, bytes, usage)?;
        Ok(Buffer::new(Handle::new(buffer, self.maps, &self.groups), bytes))
    }

    fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        let _inside = gate::enter()?;
        let Handle { buffer, maps, .. } = buffer.handle()?;
        // A small upload rides along with its batch, and waits for nothing.
        if *maps && bytes.len() > Queue::SMALL_WRITE {
            return transfer::write_mapped(&self.queue, buffer, bytes);
        }
        self.staging.write(&self.queue, buffer, bytes)
    }

    fn read(&self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let _inside = gate::enter()?;
        let Handle { buffer, maps, .. } = buffer.handle()?;
        // A mapping holds up the other threads, which a small result is not worth.
        if *maps && bytes.len() > Queue::SMALL_WRITE {
            return transfer::read_mapped(&self.queue, buffer, offset, bytes);
        }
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
}
