//! The interpreter of fused expressions: a node at a time, over a block of elements.

use std::ops::Range;

use twinsor_core::Result;
use twinsor_core::backend::Call;
use twinsor_core::eval::{self, Value};
use twinsor_core::expr::{NodeId, NodeRule};
use twinsor_core::op::{Fused, Map};

use crate::{memory, parallel};

pub fn map(op: &Map, call: &Call<'_>) -> Result<()> {
    parallel::for_each(op.outputs[0].layout.numel(), 1, &|block| {
        let nodes = evaluate(&op.values, call, std::slice::from_ref(&block), &[])?;
        op.outputs.iter().zip(&op.values.expr.roots).try_for_each(|(output, &root)| {
            memory::store(call, output, block.start, &nodes[usize::from(root)])
        })
    })
}

/// The values of the one root of `fused` at `positions`, where its product has the values given.
pub fn evaluate_root(
    fused: &Fused,
    call: &Call<'_>,
    positions: &[Range<usize>],
    product: &[Value],
) -> Result<Vec<Value>> {
    Ok(evaluate(fused, call, positions, product)?.swap_remove(fused.expr.roots[0].into()))
}

/// The values of every node.
fn evaluate(
    fused: &Fused,
    call: &Call<'_>,
    positions: &[Range<usize>],
    product: &[Value],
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
            NodeRule::Product => product.to_vec(),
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
        };
        values.iter_mut().for_each(|value| *value = value.narrow(node.dtype));
        nodes.push(values);
    }
    Ok(nodes)
}
