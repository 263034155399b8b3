//! The device's timestamps around launches.
//!
//! A timed launch has a compute pass to itself, which writes two queries of a [`Page`]. A page is
//! read once, after it has been closed to further launches.

use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use twinsor_core::{Result, gate};
use wgpu::{BufferUsages, QuerySet};

use crate::gpu::Gpu;
use crate::memory::create_buffer;
use crate::queue::Queue;
use crate::transfer::Staging;

pub struct Page {
    pub queries: QuerySet,
    /// Changed only under the queue's lock.
    used: AtomicU32,
    ticks: OnceLock<Result<Vec<u64>>>,
}

impl Page {
    /// The first of two free queries, on the `open` page or on a new one that takes its place.
    pub fn take(open: &mut Option<Arc<Self>>, gpu: &Gpu) -> Result<(Arc<Self>, u32)> {
        let count = wgpu::QUERY_SET_MAX_QUERIES;
        let page = match open.take().filter(|page| page.used.load(Relaxed) < count) {
            Some(page) => page,
            None => {
                let descriptor =
                    wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count };
                let queries =
                    gpu.guarded("making timestamps", || gpu.device.create_query_set(&descriptor))?;
                Arc::new(Self { queries, used: AtomicU32::new(0), ticks: OnceLock::new() })
            }
        };
        Ok((open.insert(page.clone()).clone(), page.used.fetch_add(2, Relaxed)))
    }

    /// The nanoseconds of the two queries from `first`.
    pub fn times(&self, queue: &Arc<Queue>, first: u32) -> Result<Range<u64>> {
        let _inside = gate::enter()?;
        let ticks = self.ticks.get_or_init(|| self.read(queue)).as_ref().map_err(Clone::clone)?;
        // An f64 would round the ticks of a device that has been up for long.
        let period = (f64::from(queue.gpu.queue.get_timestamp_period()) * 2f64.powi(32)) as u128;
        let [start, end] =
            [first, first + 1].map(|at| ((u128::from(ticks[at as usize]) * period) >> 32) as u64);
        Ok(start..end)
    }

    fn read(&self, queue: &Arc<Queue>) -> Result<Vec<u64>> {
        queue.close_page()?;
        let used = self.used.load(Relaxed);
        let mut ticks = vec![0; used as usize];
        let usage = BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC;
        let buffer = create_buffer(&queue.gpu, size_of_val(&ticks[..]), usage)?;
        queue.encode(|encoder| encoder.resolve_query_set(&self.queries, 0..used, &buffer, 0))?;
        Arc::<Staging>::default().read(queue, &buffer, 0, bytemuck::cast_slice_mut(&mut ticks))?;
        Ok(ticks)
    }
}
