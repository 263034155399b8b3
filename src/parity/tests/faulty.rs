//! The built-in CPU with a fault planted in it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Pod;
use twinsor_backend_cpu::Cpu;
use twinsor_core::backend::{
    Backend, Buffer, Call, Elementwise, Indexing, Layers, Memory, Numerics, Outcome, Products,
    Reductions,
};
use twinsor_core::device::Options;
use twinsor_core::op::{
    Attention, AttentionBackward, Conv, Custom, Distances, Factor, Fft, Gather, Map, MapBatch,
    MapReduce, Matmul, MaxPool, Normalize, Op, Operand, Reduce, Rows, Scan, Scatter, ScatterReduce,
    SearchSorted, Softmax, Sort, SparseProduct, WeightedGather,
};
use twinsor_core::{RawDevice, bail};

use twinsor_twin::{Policy, Twin};

use crate::device::SERVICES;
use crate::{DType, Device, DeviceInfo, Result};

/// An op that has just run, whose results a fault may spoil.
pub struct Done<'a> {
    pub op: Op,
    cpu: &'a Cpu,
    call: &'a Call<'a>,
}

impl Done<'_> {
    /// Changes the element at `address` of the buffer of `operand`.
    pub fn change_at<T: Pod>(&self, operand: &Operand, address: usize, change: impl Fn(T) -> T) {
        let buffer = self.call.buffer(operand.slot);
        let mut elements = vec![T::zeroed(); address + 1];
        self.cpu.read(buffer, 0, bytemuck::cast_slice_mut(&mut elements)).unwrap();
        elements[address] = change(elements[address]);
        self.cpu.write(buffer, bytemuck::cast_slice(&elements)).unwrap();
    }

    /// Changes the last element of the last output.
    pub fn change_last<T: Pod>(&self, change: impl Fn(T) -> T) {
        let output = self.op.outputs().pop().unwrap();
        self.change_at(output, output.layout.address(output.layout.numel() - 1), change);
    }

    /// Changes every element of the first output.
    pub fn change_all<T: Pod>(&self, change: impl Fn(T) -> T) {
        let output = self.op.outputs()[0];
        for position in 0..output.layout.numel() {
            self.change_at(output, output.layout.address(position), &change);
        }
    }
}

type Fault = dyn Fn(&Done<'_>) + Send + Sync;

/// What sets a device apart from the built-in CPU.
#[derive(Clone, Default)]
pub struct Plan {
    pub fault: Option<Arc<Fault>>,
    pub lacks: Option<DType>,
    pub max_operands: Option<usize>,
    /// Whether it leaves the optional ops to the core's compositions.
    pub composes: bool,
    /// Whether it takes a user's kernel, which then does nothing but what the fault does.
    pub runs_kernels: bool,
    /// The bytes that have moved to and from it.
    pub moved: Arc<AtomicUsize>,
}

impl Plan {
    pub fn with(fault: impl Fn(&Done<'_>) + Send + Sync + 'static) -> Self {
        Self { fault: Some(Arc::new(fault)), ..Self::default() }
    }

    fn open(&self, spec: &str) -> Box<dyn Backend> {
        let (cpu, plan) = (Cpu::default(), self.clone());
        let mut info = cpu.info().clone();
        info.spec = spec.into();
        info.dtypes.retain(|&dtype| Some(dtype) != plan.lacks);
        Box::new(Faulty { cpu, info, plan })
    }

    pub fn device(&self) -> Device {
        Device::from_raw(&RawDevice::new(self.open("cpu:a"), Options::default())).clone()
    }
}

pub fn twin([first, second]: [Plan; 2], policy: Policy) -> Device {
    let (first, second) = (|_: &_| Ok(first.open("cpu:a")), |_: &_| Ok(second.open("cpu:b")));
    Device::from_raw(&Twin::open([&first, &second], Options::default(), policy, SERVICES).unwrap())
        .clone()
}

struct Faulty {
    cpu: Cpu,
    info: DeviceInfo,
    plan: Plan,
}

impl Faulty {
    fn spoil(&self, op: Op, call: &Call<'_>) {
        if let Some(fault) = &self.plan.fault {
            fault(&Done { op, cpu: &self.cpu, call });
        }
    }
}

impl Backend for Faulty {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn max_operands(&self) -> usize {
        self.plan.max_operands.unwrap_or(self.cpu.max_operands())
    }

    fn custom(&self, op: &Custom, call: &Call<'_>) -> Result<()> {
        if !self.plan.runs_kernels {
            bail!(Unsupported, "it runs no kernels");
        }
        self.spoil(Op::Custom(op.clone()), call);
        Ok(())
    }
}

impl Memory for Faulty {
    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        self.cpu.allocate(bytes)
    }

    fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        self.plan.moved.fetch_add(bytes.len(), Relaxed);
        self.cpu.write(buffer, bytes)
    }

    fn read(&self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.plan.moved.fetch_add(bytes.len(), Relaxed);
        self.cpu.read(buffer, offset, bytes)
    }

    fn flush(&self) -> Result<()> {
        self.cpu.flush()
    }

    fn synchronize(&self) -> Result<()> {
        self.cpu.synchronize()
    }
}

macro_rules! required {
    ($($method:ident: $op:ident),*) => {$(
        fn $method(&self, op: &$op, call: &Call<'_>) -> Result<()> {
            self.cpu.$method(op, call).map(|()| self.spoil(Op::$op(op.clone()), call))
        }
    )*};
}

macro_rules! optional {
    ($($method:ident: $op:ident),*) => {$(
        fn $method(&self, op: &$op, call: &Call<'_>) -> Result<Outcome> {
            if self.plan.composes {
                return Ok(Outcome::Declined);
            }
            let outcome = self.cpu.$method(op, call)?;
            if outcome == Outcome::Enqueued {
                self.spoil(Op::$op(op.clone()), call);
            }
            Ok(outcome)
        }
    )*};
}

impl Elementwise for Faulty {
    required!(map: Map);
    optional!(map_batch: MapBatch);

    fn fits_one_launch(&self, maps: &[Map]) -> bool {
        self.cpu.fits_one_launch(maps)
    }
}

impl Reductions for Faulty {
    required!(reduce: Reduce, scan: Scan, sort: Sort);
    optional!(map_reduce: MapReduce);

    fn takes_whole_rows(&self, rows: Rows) -> bool {
        self.cpu.takes_whole_rows(rows)
    }
}

impl Indexing for Faulty {
    required!(gather: Gather, scatter: Scatter);
    optional!(search_sorted: SearchSorted, scatter_reduce: ScatterReduce, weighted_gather: WeightedGather);
}

impl Products for Faulty {
    required!(matmul: Matmul);
}

impl Layers for Faulty {
    optional!(max_pool: MaxPool);
    optional!(softmax: Softmax, normalize: Normalize, conv: Conv, attention: Attention);
    optional!(attention_backward: AttentionBackward);
}

impl Numerics for Faulty {
    optional!(distances: Distances);
    optional!(fft: Fft, sparse_product: SparseProduct, factor: Factor);
}
