//! Max pooling.

use twinsor_core::Number;
use twinsor_core::op::{MaxPool, PoolWindow};

use super::copies::Copies;
use super::{MOST_STEPS, Plan};
use crate::work::{self, Work};

impl Plan {
    /// Adds a max pool, unless its windows are large enough to be shared among work-items. On a CPU, a vectorised
    /// reduction finds the maxima alone sooner.
    pub fn max_pool(&mut self, op: &MaxPool) {
        let dtype = op.input.dtype;
        let Ok(lowest) = Number::new(dtype.limits()[0], dtype) else { return };
        if self.traits.is_cpu() && op.positions.is_none() || op.taps() > MOST_STEPS {
            return;
        }
        let (sizes, counts) = (&op.input.layout.shape, &op.output.layout.shape);
        let copies = Copies::along(counts, 0..1);
        self.launch("max_pool", self.traits.group(0), copies.items(), |launch| {
            copies.pass(launch.define("DTYPE", dtype).define("LOCATES", op.positions.is_some()));
            copies.operand(launch, &op.input);
            copies.operand(launch, &op.output);
            for (axis, window) in (1..4).zip(op.windows).rev() {
                let PoolWindow { taps, stride, dilation, padding } = window;
                launch.counts([sizes[axis], taps, stride, dilation, padding]);
                launch.reaches(window.covered(counts[axis]));
            }
            launch.number(lowest).buffer(op.positions.as_ref().unwrap_or(&op.output).slot);
        });
    }
}

impl Work for MaxPool {
    fn work(&self) -> u64 {
        work::over(&self.output, self.taps().saturating_mul(work::MOVE))
    }
}
