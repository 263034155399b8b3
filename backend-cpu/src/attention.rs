//! Attention, one query at a time.

use std::array::from_fn;

use twinsor_core::backend::Call;
use twinsor_core::eval::Value;
use twinsor_core::op::{Attention, Operand};
use twinsor_core::{DType, Result};

use crate::{matmul, memory, parallel};

/// The queries that share one load of their head's keys and values.
const TILE: usize = 128;

pub fn attention(op: &Attention, call: &Call<'_>) -> Result<()> {
    let [batch, heads, queries, head_dim]: [usize; 4] = from_fn(|axis| op.query.layout.shape[axis]);
    let [_, key_heads, keys, width]: [usize; 4] = from_fn(|axis| op.value.layout.shape[axis]);
    let (dot, tiles) = (matmul::dot(op.query.dtype), queries.div_ceil(TILE));
    let scale = Value::from(op.scale).real();
    let load = |operand: &Operand, index: usize, length: usize| {
        memory::load(call, operand, index * length..(index + 1) * length)
    };

    parallel::for_each(batch * heads * tiles, keys * (head_dim + width), &|mut all| {
        all.try_for_each(|tile| {
            let (head, start) = (tile / tiles, tile % tiles * TILE);
            let key_head = head / (heads / key_heads);
            let key = load(&op.key, key_head, keys * head_dim)?;
            let value = load(&op.value, key_head, keys * width)?;
            (start..queries.min(start + TILE)).try_for_each(|index| {
                let row = head * queries + index;
                let query = load(&op.query, row, head_dim)?;
                let seen = op.diagonal.map_or(keys, |last| (index + 1).saturating_add_signed(last));
                let mut scores: Vec<_> = key
                    .chunks(head_dim)
                    .take(seen)
                    .map(|key| dot(&query, key).real() * scale)
                    .collect();
                if let Some(mask) = &op.mask {
                    for (score, entry) in scores.iter_mut().zip(load(mask, row, keys)?) {
                        match mask.dtype {
                            DType::Bool if entry.is_true() => {}
                            DType::Bool => *score = f64::NEG_INFINITY,
                            _ => *score += entry.real(),
                        }
                    }
                }
                memory::store(call, &op.output, row * width, &mix(&scores, &value, width))
            })
        })
    })
}

/// The rows of `values`, weighted by the softmax of `scores`.
fn mix(scores: &[f64], values: &[Value], width: usize) -> Vec<Value> {
    let largest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let (mut sums, mut total) = (vec![0.0; width], 0.0);
    for (&score, row) in scores.iter().zip(values.chunks(width)) {
        if score != f64::NEG_INFINITY {
            let weight = libm::exp(score - largest);
            total += weight;
            sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += weight * value.real());
        }
    }
    sums.into_iter().map(|sum| if total == 0.0 { 0.0 } else { sum / total }.into()).collect()
}
