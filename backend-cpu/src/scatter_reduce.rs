//! Scatter with equal indices, a line at a time and in the order of its entries.

use std::collections::BTreeMap;

use twinsor_core::Result;
use twinsor_core::backend::Call;
use twinsor_core::eval::{self, Value};
use twinsor_core::op::{Operand, ScatterReduce};

use crate::{memory, parallel};

pub fn scatter_reduce(op: &ScatterReduce, call: &Call<'_>) -> Result<()> {
    let ([extent, entries, count], dtype) = (op.lengths(), op.target.dtype);
    let combine = op.fold.map(|fold| eval::binary(fold.function(), dtype));
    let lines_last = |operand: &Operand| {
        let layout = operand.layout.transpose(op.axis, operand.layout.rank() - 1);
        Operand { layout, ..*operand }
    };
    let [target, index, values] = [&op.target, &op.index, &op.values].map(lines_last);
    let weights = op.weights.as_ref().map(lines_last);

    parallel::for_each(index.layout.numel() / entries, entries, &|lines| {
        let load = |operand: &Operand, length: usize| {
            memory::load(call, operand, lines.start * length..lines.end * length)
        };
        let (indices, values) = (load(&index, entries)?, load(&values, count)?);
        let weights = weights.as_ref().map(|weights| load(weights, entries)).transpose()?;

        let (mut folded, mut is_faulty) = (BTreeMap::<usize, Value>::new(), false);
        for (entry, index) in indices.into_iter().enumerate() {
            let Some(index) = usize::try_from(index.integer()).ok().filter(|&it| it < extent)
            else {
                is_faulty = true;
                continue;
            };
            let (line, value) = (entry / entries, values[entry / entries * count + entry % count]);
            let term = weights.as_ref().map_or(value, |it| weighted(value, it[entry]).into());
            let before = folded.entry((lines.start + line) * extent + index);
            before
                .and_modify(|it| *it = combine.map_or(term, |combine| combine(*it, term)))
                .or_insert(term);
        }
        if is_faulty {
            memory::store(call, &op.fault, 0, &[true.into()])?;
        }

        let addresses = Vec::from_iter(folded.keys().map(|&place| target.layout.address(place)));
        let mut results = Vec::from_iter(folded.into_values());
        if let Some(combine) = combine {
            let old = memory::load_at(call.buffer(target.slot), dtype, &addresses)?;
            results.iter_mut().zip(old).for_each(|(result, old)| *result = combine(*result, old));
        }
        memory::store_at(call.buffer(target.slot), dtype, &addresses, &results)
    })
}

/// A weight of 0 gives 0 even for a NaN or an infinity.
pub fn weighted(value: Value, weight: Value) -> f64 {
    if weight.real() == 0.0 { 0.0 } else { value.real() * weight.real() }
}
