//! The bind groups that show buffers to shaders, each of which is kept as long as its buffers are.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use twinsor_core::gate::{self, Gated};
use twinsor_core::{Result, lock};
use wgpu::{BindGroup, BindGroupLayout};

use crate::gpu::Gpu;
use crate::pipelines::Pipeline;
use crate::queue::Queue;

/// What a [`Buffer`](twinsor_core::backend::Buffer) of this backend holds.
pub struct Handle {
    pub buffer: Gated<wgpu::Buffer>,
    id: u64,
    groups: Gated<Arc<BindGroups>>,
    /// The queue that made the buffer. An application's has none.
    maker: Option<Weak<Queue>>,
}

impl Handle {
    pub fn new(buffer: wgpu::Buffer, groups: &Arc<BindGroups>, maker: Option<&Arc<Queue>>) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let id = MADE.fetch_add(1, Ordering::Relaxed);
        Self {
            buffer: buffer.into(),
            id,
            groups: groups.clone().into(),
            maker: maker.map(Arc::downgrade),
        }
    }
}

impl Drop for Handle {
    /// A bind group would keep the memory from being freed.
    fn drop(&mut self) {
        let Some(_inside) = gate::try_enter() else { return };
        lock(&self.groups.known).retain(|(_, bound), _| bound.iter().all(|&(id, _)| id != self.id));
        if let Some(queue) = self.maker.as_ref().and_then(Weak::upgrade) {
            queue.retire(&self.buffer);
        }
    }
}

/// The bind groups made lately. The pool hands out the same buffers again and again, and making a
/// bind group costs as much as the rest of a launch.
pub struct BindGroups {
    known: Mutex<HashMap<GroupKey, BindGroup>>,
    binding_bytes: u64,
}

/// Which bindings are written, and each one's buffer and offset.
type GroupKey = (u32, Vec<(u64, usize)>);

impl BindGroups {
    const MOST: usize = 4096;

    pub fn new(binding_bytes: usize) -> Self {
        Self { known: Mutex::default(), binding_bytes: binding_bytes as u64 }
    }

    /// Bind group 0 of `pipeline`, with each buffer from its offset on.
    pub fn get(
        &self,
        gpu: &Gpu,
        pipeline: &Pipeline,
        bound: &[(&Handle, usize)],
    ) -> Result<BindGroup> {
        let key = (pipeline.writes, bound.iter().map(|&(handle, at)| (handle.id, at)).collect());
        let mut known = lock(&self.known);
        if let Some(group) = known.get(&key) {
            return Ok(group.clone());
        }
        let ranges = bound.iter().map(|&(Handle { buffer, .. }, offset)| {
            // A binding is whole words, which an application's buffer need not be.
            let end = (buffer.size() & !3).min(offset as u64 + self.binding_bytes);
            (&**buffer, offset as u64..end)
        });
        let group = bind(gpu, &pipeline.layout, ranges)?;
        if known.len() == Self::MOST {
            known.clear();
        }
        known.insert(key, group.clone());
        Ok(group)
    }
}

pub fn bind<'a>(
    gpu: &Gpu,
    layout: &BindGroupLayout,
    ranges: impl Iterator<Item = (&'a wgpu::Buffer, Range<u64>)>,
) -> Result<BindGroup> {
    let entry = |((buffer, range), binding): ((_, Range<u64>), _)| {
        let (offset, size) = (range.start, wgpu::BufferSize::new(range.end - range.start));
        let resource = wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset, size });
        wgpu::BindGroupEntry { binding, resource }
    };
    let entries: Vec<_> = ranges.zip(0..).map(entry).collect();
    let descriptor = wgpu::BindGroupDescriptor { label: None, layout, entries: &entries };
    gpu.guarded("binding buffers", || gpu.device.create_bind_group(&descriptor))
}
