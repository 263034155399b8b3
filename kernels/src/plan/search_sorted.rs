//! Binary search.

use twinsor_core::op::SearchSorted;

use super::sort::define_keys;
use super::{Plan, in_vectors};
use crate::work::{self, Work};

impl Plan {
    /// Adds a search.
    pub fn search_sorted(&mut self, op: &SearchSorted) {
        let (shape, dtype, lanes) = (&op.values.layout.shape, op.sorted.dtype, self.traits.lanes());
        let (grid, steps) = (in_vectors(shape, 1, lanes), if self.traits.is_cpu() { 8 } else { 1 });
        let vectors = grid.iter().product::<usize>();
        self.launch("search_sorted", self.traits.group(0), vectors.div_ceil(steps), |launch| {
            define_keys(launch, dtype, dtype.bits().max(32));
            launch.define("LANES", lanes).define("STEPS", steps);
            launch.define("OUTPUT", op.output.dtype).define("RIGHT", op.right);
            launch.shape(&grid).counts([shape[1], vectors]);
            launch.operand(&op.sorted).operand(&op.values).operand(&op.output);
            launch.counts([op.sorted.layout.shape[1]]);
        });
    }
}

impl Work for SearchSorted {
    fn work(&self) -> u64 {
        work::over(
            &self.output,
            (2 + self.sorted.layout.shape[1].ilog2() as usize) * 4 * work::MOVE,
        )
    }
}
