//! The interpreter of fused expressions: a node at a time, over a block of elements.

use std::ops::Range;

use twinsor_core::Result;
use twinsor_core::backend::Call;
use twinsor_core::eval::{self, Value};
use twinsor_core::expr::{NodeId, NodeRule};
use twinsor_core::op::{Fused, Map, Operand};

use crate::{memory, parallel};

/// What an expression needs beside its inputs.
#[derive(Clone, Copy, Default)]
pub struct Context<'a> {
    /// The value of its product at each position.
    pub product: &'a [Value],
    /// The elements in each row that a fold combines. The positions are whole rows.
    pub row_length: usize,
}

pub fn map(op: &Map, call: &Call<'_>) -> Result<()> {
    parallel::for_each(op.outputs[0].layout.numel(), 1, &|block| {
        store_roots(&op.values, op.outputs.iter(), call, &[block], &[])
    })
}

/// Stores each root of `fused` at `positions` of its output. Its product has the values given.
pub fn store_roots<'a>(
    fused: &Fused,
    outputs: impl Iterator<Item = &'a Operand>,
    call: &Call<'_>,
    positions: &[Range<usize>],
    product: &[Value],
) -> Result<()> {
    let nodes = evaluate(fused, call, positions, Context { product, ..Context::default() })?;
    outputs.zip(&fused.expr.roots).try_for_each(|(output, &root)| {
        let addresses = memory::addresses(&output.layout, positions.iter().cloned());
        memory::store_at(
            call.buffer(output.slot),
            output.dtype,
            &addresses,
            &nodes[usize::from(root)],
        )
    })
}

/// The values of every node at `positions`.
pub fn evaluate(
    fused: &Fused,
    call: &Call<'_>,
    positions: &[Range<usize>],
    context: Context<'_>,
) -> Result<Vec<Vec<Value>>> {
    let count = positions.iter().map(Range::len).sum();
    let mut nodes: Vec<Vec<Value>> = Vec::with_capacity(fused.expr.nodes.len());
    for node in &fused.expr.nodes {
        let of = |id: NodeId| &nodes[usize::from(id)];
        let mut values: Vec<Value> = match node.rule {
            NodeRule::Input(input) => {
                let input = &fused.inputs[usize::from(input)];
                let addresses = memory::addresses(&input.layout, positions.iter().cloned());
                match input.slot {
                    Some(slot) => memory::load_at(call.buffer(slot), input.dtype, &addresses)?,
                    None => addresses.into_iter().map(|address| (address as i64).into()).collect(),
                }
            }
            NodeRule::Scalar(scalar) => vec![fused.scalars[usize::from(scalar)].into(); count],
            NodeRule::Product => context.product.to_vec(),
            NodeRule::Cast(x) => {
                of(x).iter().map(|v| v.convert(fused.expr.dtype(x), node.dtype)).collect()
            }
            NodeRule::Unary(function, x) => {
                of(x).iter().copied().map(eval::unary(function, fused.expr.dtype(x))).collect()
            }
            NodeRule::Binary(function, [a, b]) => {
                let function = eval::binary(function, fused.expr.dtype(a));
                of(a).iter().zip(of(b)).map(|(&a, &b)| function(a, b)).collect()
            }
            NodeRule::Select([condition, a, b]) => {
                (0..count).map(|i| of(if of(condition)[i].is_true() { a } else { b })[i]).collect()
            }
            NodeRule::Philox(words) => {
                (0..count).map(|i| eval::random_word(words.map(|id| of(id)[i]))).collect()
            }
            NodeRule::Fold(fold, terms) => {
                let combine = eval::binary(fold.function(), fused.expr.dtype(terms));
                // Block by block, which keeps even an f64 sum accurate.
                let of_block = |block: &[Value]| block.iter().copied().reduce(&combine);
                let of_row = |row: &[Value]| {
                    row.chunks(parallel::BLOCK).filter_map(of_block).reduce(&combine)
                };
                let results = of(terms).chunks(context.row_length).filter_map(of_row);
                results.flat_map(|result| std::iter::repeat_n(result, context.row_length)).collect()
            }
        };
        values.iter_mut().for_each(|value| *value = value.narrow(node.dtype));
        nodes.push(values);
    }
    Ok(nodes)
}
