//! A backend that plans each op and runs nothing.

use std::sync::mpsc::Sender;

use twinsor_core::backend::{
    Backend, Buffer, Call, Elementwise, Indexing, Layers, Memory, Numerics, Outcome, Products,
    Reductions,
};
use twinsor_core::device::DeviceInfo;
use twinsor_core::op::*;
use twinsor_core::{DType, Result, error};
use twinsor_kernels::{Kernel, Plan, Traits};

pub struct Recorder {
    info: DeviceInfo,
    traits: Traits,
    kernels: Sender<Kernel>,
}

impl Recorder {
    /// It sends the kernel of each launch to `kernels`.
    pub fn new(traits: Traits, kernels: Sender<Kernel>) -> Self {
        let mut info = DeviceInfo::default();
        (info.dtypes, info.largest_buffer) = (DType::ALL.to_vec(), traits.largest_buffer as u64);
        Self { info, traits, kernels }
    }

    fn record<T>(&self, add: fn(&mut Plan, &T), op: &T) -> Result<Outcome> {
        let mut plan = Plan::new(self.traits);
        add(&mut plan, op);
        let outcome = if plan.launches.is_empty() { Outcome::Declined } else { Outcome::Enqueued };
        for launch in plan.launches {
            self.kernels.send(launch.kernel).map_err(|cause| error!(Device, "{cause}"))?;
        }
        Ok(outcome)
    }
}

impl Backend for Recorder {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn max_operands(&self) -> usize {
        10
    }
}

impl Memory for Recorder {
    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        Ok(Buffer::new((), bytes))
    }

    fn write(&self, _: &Buffer, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn read(&self, _: &Buffer, _: usize, _: &mut [u8]) -> Result<()> {
        Err(error!(Unsupported, "a recorder has no values"))
    }

    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}

macro_rules! recorded {
    (required $($name:ident($op:ty))*) => {$(
        fn $name(&self, op: &$op, _: &Call<'_>) -> Result<()> {
            self.record(Plan::$name, op).map(drop)
        }
    )*};
    (optional $($name:ident($op:ty))*) => {$(
        fn $name(&self, op: &$op, _: &Call<'_>) -> Result<Outcome> {
            self.record(Plan::$name, op)
        }
    )*};
}

impl Elementwise for Recorder {
    recorded!(required map(Map));
    recorded!(optional map_batch(MapBatch));

    fn fits_one_launch(&self, maps: &[Map]) -> bool {
        Plan::new(self.traits).fits_one_launch(maps)
    }
}

impl Reductions for Recorder {
    recorded!(required reduce(Reduce) scan(Scan) sort(Sort));
    recorded!(optional map_reduce(MapReduce));

    fn takes_whole_rows(&self, rows: Rows) -> bool {
        self.traits.takes_whole_rows(rows)
    }
}

impl Indexing for Recorder {
    recorded!(required gather(Gather) scatter(Scatter));
}

impl Products for Recorder {
    recorded!(required matmul(Matmul));
}

impl Layers for Recorder {
    recorded!(optional softmax(Softmax) normalize(Normalize) conv(Conv) attention(Attention));
}

impl Numerics for Recorder {
    recorded!(optional fft(Fft) sparse_product(SparseProduct) factor(Factor));
}
