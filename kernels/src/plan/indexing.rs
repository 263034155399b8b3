//! Gather and scatter.

use twinsor_core::DType;
use twinsor_core::op::{Gather, Indexed, Operand, Scatter};

use super::Plan;
use crate::work::{self, Work};

/// An element in an odd place costs a whole line of the cache.
const RANDOM_ACCESS: usize = 16 * work::MOVE;

impl Plan {
    /// Adds a gather.
    pub fn gather(&mut self, op: &Gather) {
        self.indexed("gather", &op.source, &[&op.output]);
    }

    /// Adds a scatter.
    pub fn scatter(&mut self, op: &Scatter) {
        self.indexed("scatter", &op.target, &[&op.values, &op.mask]);
    }

    fn indexed(&mut self, name: &'static str, indexed: &Indexed, others: &[&Operand]) {
        let Indexed { base, index, step, extent, fault } = indexed;
        let element = match base.dtype.bits() {
            8 => DType::U8,
            16 => DType::BF16,
            32 => DType::I32,
            _ => DType::I64,
        };
        self.over_vectors(
            name,
            &base.layout.shape,
            self.traits.map_lanes(element.bits()),
            |launch| {
                launch
                    .define("ELEMENT", element)
                    .define("INDEX", index.dtype)
                    .define("FLAG", DType::Bool);
                launch.reaches(base.layout.span().end + (extent - 1) * step.unsigned_abs());
                launch.operand(base).stride(*step).counts([*extent]).operand(index);
                launch.buffer(fault.slot).counts([fault.layout.offset]);
                for operand in others {
                    launch.operand(operand);
                }
            },
        );
    }
}

impl Work for Gather {
    fn work(&self) -> u64 {
        work::over(&self.output, RANDOM_ACCESS)
    }
}

impl Work for Scatter {
    fn work(&self) -> u64 {
        work::over(&self.values, RANDOM_ACCESS)
    }
}
