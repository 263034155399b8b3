//! What is timed, by family. Each file has a namesake in `scripts/speed` with the peers' rows.

mod fft;
mod linalg;
mod networks;
pub mod ops;
mod sparse;

use twinsor::{DType, Device, Tensor};

use super::op::OpRow;
use super::timing::Method;
use super::workload::{self, Measurement, SetUp};
use crate::Result;

#[derive(Clone, Copy)]
pub struct Row {
    pub name: &'static str,
    pub dtype: DType,
    /// What `--size` replaces. Each is at least 1.
    pub sizes: &'static [usize],
    /// The sizes on a device that is a CPU.
    pub cpu_sizes: &'static [usize],
    pub work: Work,
}

#[derive(Clone, Copy)]
pub enum Work {
    Op(&'static OpRow),
    Workload(SetUp),
}

impl Row {
    const fn of_op(op: &'static OpRow) -> Self {
        let &OpRow { name, dtype, sizes, cpu_sizes, .. } = op;
        Self { name, dtype, sizes, cpu_sizes, work: Work::Op(op) }
    }

    /// Whether the row opts in to TF32.
    pub fn is_tf32(&self) -> bool {
        matches!(self.work, Work::Op(op) if op.is_tf32())
    }

    /// Sets the row up and runs it once, untimed.
    pub fn run_once(&self, sizes: &[usize], device: &Device) -> Result<()> {
        let results = match self.work {
            Work::Op(op) => op.run_once(sizes, device)?,
            Work::Workload(set_up) => set_up(sizes, self.dtype, device)?.run()?,
        };
        Ok(results.iter().try_for_each(Tensor::realize)?)
    }

    /// Sets the row up, times it and checks it.
    pub fn measure(&self, sizes: &[usize], device: &Device, method: Method) -> Result<Measurement> {
        match self.work {
            Work::Op(op) => op.measure(sizes, device, method),
            Work::Workload(set_up) => {
                workload::measure(&*set_up(sizes, self.dtype, device)?, device, method)
            }
        }
    }
}

/// A filter chooses those that take much time or memory only if it has one of these in it.
pub const LARGE_FAMILIES: [&str; 3] = ["llama", "train-", "poisson"];

pub fn large() -> Vec<Row> {
    [networks::LARGE_ROWS, sparse::LARGE_ROWS].concat()
}

/// All but the [`large`] ones.
pub fn usual() -> Vec<Row> {
    let ops = ops::ROWS.iter().map(Row::of_op);
    ops.chain([networks::ROWS, fft::ROWS, linalg::ROWS, sparse::ROWS].concat()).collect()
}
