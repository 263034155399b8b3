//! Max pooling, a window at a time.

use twinsor_core::backend::Call;
use twinsor_core::eval::Value;
use twinsor_core::op::MaxPool;
use twinsor_core::{Number, Result};

use crate::lanes::order;
use crate::{memory, parallel};

pub fn max_pool(op: &MaxPool, call: &Call<'_>) -> Result<()> {
    let (input, dtype) = (&op.input, op.input.dtype);
    let [size, count] = [input, &op.output].map(|it| it.layout.numel() / it.layout.shape[0]);
    let lowest = Value::from(Number::new(dtype.limits()[0], dtype)?);
    parallel::for_each(op.output.layout.numel(), op.taps(), &|block| {
        let (mut maxima, mut positions) = (Vec::new(), Vec::new());
        for output in block.clone() {
            let places = op.places(output);
            let address = |place: &usize| input.layout.address(output / count * size + place);
            let addresses = Vec::from_iter(places.iter().map(address));
            let taps = memory::load_at(call.buffer(input.slot), dtype, &addresses)?;
            // Of equal taps, `min_by` gives the first.
            let winner = taps.into_iter().zip(places).min_by(|a, b| order(b.0, a.0, dtype));
            maxima.push(winner.map_or(lowest, |(value, _)| value));
            positions.push(Value::from(winner.map_or(-1, |(_, place)| place as i64)));
        }
        memory::store(call, &op.output, block.start, &maxima)?;
        op.positions.iter().try_for_each(|it| memory::store(call, it, block.start, &positions))
    })
}
