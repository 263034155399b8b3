//! Weighted sums of gathered elements.

use twinsor_core::op::WeightedGather;

use super::copies::{Copies, line_starts};
use super::{MOST_STEPS, Plan, viewed};
use crate::work::{self, Work};

impl Plan {
    /// Adds a weighted gather, unless its sums are long.
    pub fn weighted_gather(&mut self, op: &WeightedGather) {
        if op.taps() > MOST_STEPS {
            return;
        }
        let (axis, shape) = (op.axis, &op.output.layout.shape);
        let first_taps = [&op.index, &op.weights].map(|it| viewed(it, it.layout.select(axis, 0)));
        let is_shared = |&other: &usize| first_taps.iter().all(|it| it.layout.strides[other] == 0);
        let copies = Copies::along(shape, (0..shape.len()).filter(is_shared));
        self.launch("weighted_gather", self.traits.group(0), copies.items(), |launch| {
            copies.pass(launch.define("DTYPE", op.source.dtype).define("OUTPUT", op.output.dtype));
            copies.operand(launch, &line_starts(&op.source, axis));
            copies.operand(launch, &op.output);
            launch.operand(&first_taps[0]).operand(&first_taps[1]);
            launch.stride(op.source.layout.strides[axis]).counts([op.extent(), op.taps()]);
            for operand in [&op.index, &op.weights] {
                launch.stride(operand.layout.strides[axis]).reaches(operand.layout.span().end);
            }
            launch.reaches(op.source.layout.span().end);
        });
    }
}

impl Work for WeightedGather {
    fn work(&self) -> u64 {
        work::over(&self.index, 4 * work::MOVE)
    }
}
