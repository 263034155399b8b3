//! Weighted sums of gathered elements.

use twinsor_core::Result;
use twinsor_core::backend::Call;
use twinsor_core::eval::Value;
use twinsor_core::op::{Operand, WeightedGather};

use crate::scatter_reduce::weighted;
use crate::{memory, parallel};

pub fn weighted_gather(op: &WeightedGather, call: &Call<'_>) -> Result<()> {
    let (source, axis) = (&op.source, op.axis);
    let firsts = source.layout.select(axis, 0).insert(axis, op.output.layout.shape[axis], 0);
    let step = source.layout.strides[axis];
    parallel::for_each(op.output.layout.numel(), op.taps(), &|block| {
        let (firsts, mut sums) =
            (memory::addresses(&firsts, [block.clone()]), vec![0.0; block.len()]);
        for tap in 0..op.taps() {
            let load = |taps: &Operand| {
                let one = Operand { layout: taps.layout.select(axis, tap), ..*taps };
                memory::load(call, &one, block.clone())
            };
            let (indices, weights) = (load(&op.index)?, load(&op.weights)?);
            let is_inside = |index: Value| (0..op.extent() as i64).contains(&index.integer());
            let address = |(&first, &index): (&usize, &Value)| match is_inside(index) {
                true => first.wrapping_add_signed(index.integer() as isize * step),
                false => first,
            };
            let addresses = Vec::from_iter(firsts.iter().zip(&indices).map(address));
            let elements = memory::load_at(call.buffer(source.slot), source.dtype, &addresses)?;
            for (i, sum) in sums.iter_mut().enumerate() {
                *sum += weighted(
                    if is_inside(indices[i]) { elements[i] } else { 0.0.into() },
                    weights[i],
                );
            }
        }
        let sums = Vec::from_iter(sums.into_iter().map(Value::from));
        memory::store(call, &op.output, block.start, &sums)
    })
}
