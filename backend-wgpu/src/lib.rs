//! The wgpu backend of Twinsor: Vulkan, Metal, DX12 and WebGPU.
//!
//! **This crate is internal.** It changes with every release; depend on `twinsor` instead.
//!
//! `twinsor-shaders` plans each op, and this crate runs the plans. An adapter has one wgpu device
//! and one set of pipelines for the life of the process; every backend opened on it records its own
//! batches of launches.

mod adapters;
mod bindings;
mod custom;
mod exit;
mod foreign;
mod gpu;
mod launch;
mod memory;
mod pipelines;
mod queue;
mod reports;
#[cfg(test)]
mod tests;
mod timing;
mod transfer;
#[cfg(target_os = "linux")]
mod wayland;

use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};

use twinsor_core::backend::{
    Backend, Call, Elementwise, Indexing, Layers, Numerics, Outcome, Products, Provider, Reductions,
};
use twinsor_core::device::profile::Clock;
use twinsor_core::device::{DeviceInfo, KernelFamily, Options, Platform, Storage};
use twinsor_core::gate::{self, Gated};
use twinsor_core::op::{
    Attention, AttentionBackward, Conv, Custom, Dequantize, Distances, Factor, Fft, Gather, Map,
    MapBatch, MapReduce, Matmul, MaxPool, Normalize, QuantizedMatmul, Reduce, Rows, Scan, Scatter,
    ScatterReduce, SearchSorted, Softmax, Sort, SparseProduct, WeightedGather,
};
use twinsor_core::wait::IS_BROWSER;
use twinsor_core::{PlanCache, Result, ensure};
pub use twinsor_shaders::Target;
use twinsor_shaders::plan;
pub use wgpu;

use crate::bindings::BindGroups;
use crate::gpu::Gpu;
use crate::launch::Compiled;
use crate::queue::Queue;
use crate::transfer::Staging;

/// Finds and opens devices.
pub struct Wgpu;

impl Wgpu {
    /// A new queue that plans for a lesser device than it runs on: for the one that `restrict`
    /// makes of it. This is how the code for devices that are not at hand is tested.
    pub fn open_as(
        &self,
        number: usize,
        restrict: impl FnOnce(&mut Target),
    ) -> Result<Box<dyn Backend>> {
        open(number, restrict, &Options { kernels: KernelFamily::Gpu, ..Options::default() })
    }
}

fn open(
    number: usize,
    restrict: impl FnOnce(&mut Target),
    options: &Options,
) -> Result<Box<dyn Backend>> {
    let _loading = gate::loading()?;
    let adapter = adapters::get(number)?;
    let gpu = adapter.gpu()?;
    let mut target = gpu.target.clone();
    if options.kernels == KernelFamily::Gpu {
        target.thin_product = Target::BASELINE.thin_product;
    }
    restrict(&mut target);
    Ok(Box::new(Device::new(adapter.info.clone(), target, gpu, options)?))
}

impl Provider for Wgpu {
    fn name(&self) -> &'static str {
        "wgpu"
    }

    fn platforms(&self) -> &[Platform] {
        adapters::platforms()
    }

    fn prepare(&self) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(adapters::prepare())
    }

    fn is_prepared(&self) -> bool {
        adapters::is_prepared()
    }

    fn advice(&self) -> &'static str {
        if IS_BROWSER {
            return "this browser offers no WebGPU adapter: use a recent Chrome, Edge, Firefox or \
                    Safari with hardware acceleration on, and a page from https or localhost";
        }
        "no wgpu adapter found: install your GPU's Vulkan, Metal or DX12 driver, or Mesa's lavapipe \
         to run on the CPU (on Debian, mesa-vulkan-drivers)"
    }

    fn open(&self, number: usize, options: &Options) -> Result<Box<dyn Backend>> {
        open(number, |_| (), options)
    }
}

/// One queue of work on an adapter.
pub struct Device {
    info: DeviceInfo,
    gpu: Gated<Arc<Gpu>>,
    target: Target,
    plans: PlanCache<Compiled>,
    queue: Gated<Arc<Queue>>,
    groups: Gated<Arc<BindGroups>>,
    staging: Gated<Arc<Staging>>,
    /// The application's buffers that are wrapped.
    foreign: Mutex<Vec<Weak<Storage>>>,
}

impl Device {
    fn new(info: DeviceInfo, target: Target, gpu: Arc<Gpu>, options: &Options) -> Result<Self> {
        Ok(Self {
            queue: Arc::new(Queue::new(gpu.clone(), options.runs_ahead)?).into(),
            groups: Arc::new(BindGroups::new(target.binding_bytes)).into(),
            staging: Gated::default(),
            plans: PlanCache::default(),
            foreign: Mutex::default(),
            info,
            gpu: gpu.into(),
            target,
        })
    }
}

impl Backend for Device {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn max_operands(&self) -> usize {
        self.gpu.max_operands
    }

    fn is_lost(&self) -> bool {
        self.gpu.status().is_err()
    }

    fn clock(&self) -> Result<Clock> {
        let has_timestamps = self.gpu.device.features().contains(wgpu::Features::TIMESTAMP_QUERY);
        ensure!(
            has_timestamps,
            Unsupported,
            "{} lacks the feature TIMESTAMP_QUERY",
            self.info.name
        );
        Ok(Clock::Device)
    }

    fn custom(&self, op: &Custom, call: &Call<'_>) -> Result<()> {
        let _inside = gate::enter()?;
        self.run_custom(op, call)
    }
}

impl Elementwise for Device {
    fn map(&self, op: &Map, call: &Call<'_>) -> Result<()> {
        self.run_in_place(plan::map, op, call)
    }

    fn map_batch(&self, op: &MapBatch, call: &Call<'_>) -> Result<Outcome> {
        self.run_if_planned(plan::map_batch, op, call)
    }

    fn fits_one_launch(&self, maps: &[Map]) -> bool {
        plan::fits_one_launch(maps, &self.target)
    }
}

impl Reductions for Device {
    fn reduce(&self, op: &Reduce, call: &Call<'_>) -> Result<()> {
        self.run(plan::reduce, op, call)
    }

    fn scan(&self, op: &Scan, call: &Call<'_>) -> Result<()> {
        self.run(plan::scan, op, call)
    }

    fn sort(&self, op: &Sort, call: &Call<'_>) -> Result<()> {
        self.run(plan::sort, op, call)
    }

    fn map_reduce(&self, op: &MapReduce, call: &Call<'_>) -> Result<Outcome> {
        self.run_if_planned(plan::map_reduce, op, call)
    }

    fn takes_whole_rows(&self, rows: Rows) -> bool {
        plan::takes_whole_rows(rows, &self.target)
    }
}

impl Indexing for Device {
    fn gather(&self, op: &Gather, call: &Call<'_>) -> Result<()> {
        self.run(plan::gather, op, call)
    }

    fn scatter(&self, op: &Scatter, call: &Call<'_>) -> Result<()> {
        self.run_in_place(plan::scatter, op, call)
    }

    fn search_sorted(&self, op: &SearchSorted, call: &Call<'_>) -> Result<Outcome> {
        self.run_if_planned(plan::search_sorted, op, call)
    }

    fn scatter_reduce(&self, op: &ScatterReduce, call: &Call<'_>) -> Result<Outcome> {
        self.run_if_planned(plan::scatter_reduce, op, call)
    }

    fn weighted_gather(&self, op: &WeightedGather, call: &Call<'_>) -> Result<Outcome> {
        self.run_if_planned(plan::weighted_gather, op, call)
    }
}

impl Products for Device {
    fn matmul(&self, op: &Matmul, call: &Call<'_>) -> Result<()> {
        self.run(plan::matmul, op, call)
    }
}

impl Layers for Device {
    fn softmax(&self, op: &Softmax, call: &Call<'_>) -> Result<Outcome> {
        self.run_if_planned(plan::softmax, op, call)
    }

    fn normalize(&self, op: &Normalize, call: &Call<'_>) -> Result<Outcome> {
        self.run_if_planned(plan::normalize, op, call)
    }

    fn conv(&self, op: &Conv, call: &Call<'_>) -> Result<Outcome> {
        self.run_if_planned(plan::conv, op, call)
    }

    fn max_pool(&self, op: &MaxPool, call: &Call<'_>) -> Result<Outcome> {
        self.run_if_planned(plan::max_pool, op, call)
    }

    fn attention(&self, op: &Attention, call: &Call<'_>) -> Result<Outcome> {
        self.run_if_planned(plan::attention, op, call)
    }

    fn attention_backward(&self, op: &AttentionBackward, call: &Call<'_>) -> Result<Outcome> {
        self.run_if_planned(plan::attention_backward, op, call)
    }

    fn dequantize(&self, op: &Dequantize, call: &Call<'_>) -> Result<Outcome> {
        self.run(plan::dequantize, op, call).map(|()| Outcome::Enqueued)
    }

    fn quantized_matmul(&self, op: &QuantizedMatmul, call: &Call<'_>) -> Result<Outcome> {
        self.run_if_planned(plan::quantized_matmul, op, call)
    }
}

impl Numerics for Device {
    fn fft(&self, op: &Fft, call: &Call<'_>) -> Result<Outcome> {
        self.run_if_planned(plan::fft, op, call)
    }

    fn distances(&self, op: &Distances, call: &Call<'_>) -> Result<Outcome> {
        self.run_if_planned(plan::distances, op, call)
    }

    fn factor(&self, op: &Factor, call: &Call<'_>) -> Result<Outcome> {
        self.run_if_planned(plan::factor, op, call)
    }

    fn sparse_product(&self, op: &SparseProduct, call: &Call<'_>) -> Result<Outcome> {
        self.run_if_planned(plan::sparse_product, op, call)
    }
}
