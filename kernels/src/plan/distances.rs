//! Distances between rows.

use twinsor_core::DType;
use twinsor_core::op::Distances;

use super::Plan;
use crate::work::{self, Work};

/// A work-group is a square of work-items with this side.
const SIDE: usize = 16;
/// The most terms that a work-item adds one after another.
const LONGEST_ROW: usize = 4096;

impl Plan {
    /// Adds distances, on a GPU, if there are enough rows to fill tiles.
    pub fn distances(&mut self, op: &Distances) {
        let ([batch, m, n, k], dtype, group) = (op.sizes(), op.output.dtype, SIDE * SIDE);
        if self.traits.group(48) < group || m.min(n) < SIDE || k > LONGEST_ROW {
            return;
        }
        let tiles = |each: usize| [batch, m.div_ceil(SIDE * each), n.div_ceil(SIDE * each)];
        let count = |each: usize| tiles(each).iter().product::<usize>();
        let is_large = m.min(n) > 4 * SIDE && count(8) >= self.traits.compute_units;
        let each = if is_large && self.traits.is_roomy() && dtype == DType::F32 { 8 } else { 4 };
        self.launch("distances", group, count(each) * group, |launch| {
            launch.define("DTYPE", dtype).define("EACH", each).define("SQUARED", op.squared);
            launch.shape(&tiles(each)).counts([m, n, k]).operand(&op.a).operand(&op.b);
            launch.buffer(op.output.slot).reaches(batch * m * n);
        });
    }
}

impl Work for Distances {
    fn work(&self) -> u64 {
        work::described(self)
    }
}
