//! Reductions.

use twinsor_core::Result;
use twinsor_core::backend::Call;
use twinsor_core::eval::{self, Value};
use twinsor_core::op::{MapReduce, Reduce, Reduction};

use crate::elementwise::{Context, evaluate};
use crate::lanes::order;
use crate::{memory, parallel};

/// The longest row of a [`MapReduce`], of which a thread holds every node at once.
pub const LONGEST_ROW: usize = 1 << 16;

/// A value, and for argmax and argmin the position that it stands at.
type Candidate = (Value, usize);

pub fn reduce(op: &Reduce, call: &Call<'_>) -> Result<()> {
    let root = op.values.expr.roots[0];
    let dtype = op.values.expr.dtype(root);
    let outputs = op.output.layout.numel();
    let length = op.shape.iter().product::<usize>() / outputs;
    let is_nan = |value: Value| dtype.is_float() && value.real().is_nan();
    let merge = |best: Candidate, next: Candidate| match op.reduction {
        Reduction::Fold(fold) => (eval::binary(fold.function(), dtype)(best.0, next.0), 0),
        _ if is_nan(best.0) => best,
        _ if is_nan(next.0) => next,
        Reduction::ArgMax if order(next.0, best.0, dtype).is_gt() => next,
        Reduction::ArgMin if order(next.0, best.0, dtype).is_lt() => next,
        _ => best,
    };

    parallel::for_each(outputs, length, &|rows| {
        // Short rows come many to a block. A long one is reduced block by block, and then once
        // more, which keeps even an f64 sum accurate.
        let mut results = vec![None; rows.len()];
        for part in parallel::blocks(0..length, parallel::BLOCK) {
            let of_row = |row| row * length + part.start..row * length + part.end;
            let positions: Vec<_> = rows.clone().map(of_row).collect();
            let values =
                &evaluate(&op.values, call, &positions, Context::default())?[usize::from(root)];
            for (result, values) in results.iter_mut().zip(values.chunks(part.len())) {
                let partial = values.iter().copied().zip(part.clone()).reduce(merge);
                *result = result.iter().copied().chain(partial).reduce(merge);
            }
        }
        let answer = |(value, position): Candidate| match op.reduction {
            Reduction::Fold(_) => value,
            Reduction::ArgMax | Reduction::ArgMin => (position as i64).into(),
        };
        let answers: Vec<_> = results.into_iter().flatten().map(answer).collect();
        memory::store(call, &op.output, rows.start, &answers)
    })
}

pub fn map_reduce(op: &MapReduce, call: &Call<'_>) -> Result<()> {
    let length = op.length();
    parallel::for_each(op.shape[..op.kept].iter().product(), length, &|rows| {
        let elements = rows.start * length..rows.end * length;
        let context = Context { row_length: length, ..Context::default() };
        let nodes = evaluate(&op.values, call, std::slice::from_ref(&elements), context)?;
        op.outputs.iter().zip(&op.values.expr.roots).try_for_each(|(output, &root)| {
            let step = if op.is_per_row(output) { length } else { 1 };
            let values: Vec<_> = nodes[usize::from(root)].iter().copied().step_by(step).collect();
            memory::store(call, output, elements.start / step, &values)
        })
    })
}
