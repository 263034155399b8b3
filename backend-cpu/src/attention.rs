//! Attention and its gradients, one query at a time.

use std::array::from_fn;

use twinsor_core::backend::Call;
use twinsor_core::eval::Value;
use twinsor_core::op::{Attention, AttentionBackward, Operand};
use twinsor_core::{DType, Result};

use crate::{matmul, memory, parallel};

/// The queries that share one load of their head's keys and values.
const TILE: usize = 128;

/// The keys and the values of one head.
struct Head<'a> {
    op: &'a Attention,
    call: &'a Call<'a>,
    keys: Vec<Value>,
    values: Vec<Value>,
}

impl<'a> Head<'a> {
    fn load(op: &'a Attention, call: &'a Call<'a>, key_head: usize) -> Result<Self> {
        let load = |operand: &Operand| {
            let length = operand.layout.shape[2] * operand.layout.shape[3];
            memory::load(call, operand, key_head * length..(key_head + 1) * length)
        };
        Ok(Self { op, call, keys: load(&op.key)?, values: load(&op.value)? })
    }

    fn row(&self, operand: &Operand, row: usize) -> Result<Vec<Value>> {
        let length = operand.layout.shape[3];
        memory::load(self.call, operand, row * length..(row + 1) * length)
    }

    /// The number and the weight of each key that a query sees. `row` counts the queries of all heads.
    fn weights(&self, query: &[Value], row: usize) -> Result<Vec<(usize, f64)>> {
        let Attention { diagonal, mask, scale, .. } = self.op;
        let (dot, index) = (matmul::dot(self.op.query.dtype), row % self.op.query.layout.shape[2]);
        let seen = diagonal.map_or(usize::MAX, |last| (index + 1).saturating_add_signed(last));
        let score = |key| dot(query, key).real() * Value::from(*scale).real();
        let mut scores: Vec<_> =
            self.keys.chunks(query.len()).take(seen).map(score).enumerate().collect();
        if let Some(mask) = mask {
            for ((_, score), entry) in scores.iter_mut().zip(self.row(mask, row)?) {
                match mask.dtype {
                    DType::Bool if entry.is_true() => {}
                    DType::Bool => *score = f64::NEG_INFINITY,
                    _ => *score += entry.real(),
                }
            }
        }
        scores.retain(|&(_, score)| score != f64::NEG_INFINITY);
        let largest = scores.iter().map(|it| it.1).fold(f64::NEG_INFINITY, f64::max);
        scores.iter_mut().for_each(|(_, score)| *score = libm::exp(*score - largest));
        let total: f64 = scores.iter().map(|it| it.1).sum();
        scores.iter_mut().for_each(|(_, weight)| *weight /= total);
        Ok(scores)
    }

    /// What dropout leaves of a number that belongs to a key, for the query `row`.
    fn kept(&self, row: usize) -> Result<impl Fn(usize, f64) -> f64> {
        let seed = self.op.seeds.as_ref().map(|seeds| self.row(seeds, row)).transpose()?;
        let (seed, threshold) = (seed.map(|seed| seed[0].integer() as u32), self.op.threshold);
        Ok(move |key, number| match seed {
            Some(seed) if Attention::draw(seed, key) < threshold => 0.0,
            _ => number,
        })
    }
}

fn add_multiple(sums: &mut [f64], factor: f64, row: &[Value]) {
    sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += factor * value.real());
}

fn store(call: &Call<'_>, output: &Operand, number: usize, sums: &[f64]) -> Result<()> {
    memory::store(
        call,
        output,
        number * sums.len(),
        &Vec::from_iter(sums.iter().map(|&sum| Value::from(sum))),
    )
}

pub fn attention(op: &Attention, call: &Call<'_>) -> Result<()> {
    let [batch, heads, queries, head_dim]: [usize; 4] = from_fn(|axis| op.query.layout.shape[axis]);
    let [_, key_heads, keys, width]: [usize; 4] = from_fn(|axis| op.value.layout.shape[axis]);
    let tiles = queries.div_ceil(TILE);

    parallel::for_each(batch * heads * tiles, keys * (head_dim + width), &|mut all| {
        all.try_for_each(|tile| {
            let (number, start) = (tile / tiles, tile % tiles * TILE);
            let head = Head::load(op, call, number / (heads / key_heads))?;
            (start..queries.min(start + TILE)).try_for_each(|index| {
                let (row, mut sums) = (number * queries + index, vec![0.0; width]);
                let kept = head.kept(row)?;
                for (key, weight) in head.weights(&head.row(&op.query, row)?, row)? {
                    add_multiple(&mut sums, kept(key, weight), &head.values[key * width..]);
                }
                store(call, &op.output, row, &sums)
            })
        })
    })
}

pub fn attention_backward(op: &AttentionBackward, call: &Call<'_>) -> Result<()> {
    let forward = &op.forward;
    let [_, heads, queries, head_dim]: [usize; 4] =
        from_fn(|axis| forward.query.layout.shape[axis]);
    let [batch, key_heads, keys, width]: [usize; 4] =
        from_fn(|axis| forward.value.layout.shape[axis]);
    let rows = heads / key_heads * queries;
    let (dot, scale) = (matmul::dot(forward.query.dtype), Value::from(forward.scale).real());

    parallel::for_each(
        batch * key_heads,
        (rows * keys).saturating_mul(head_dim + width),
        &|mut all| {
            all.try_for_each(|number| {
                let head = Head::load(forward, call, number)?;
                let (mut of_keys, mut of_values) =
                    (vec![0.0; keys * head_dim], vec![0.0; keys * width]);
                for row in number * rows..(number + 1) * rows {
                    let (query, gradient) =
                        (head.row(&forward.query, row)?, head.row(op.gradient(), row)?);
                    let (mean, mut of_query) =
                        (head.row(&op.mean, row)?[0].real(), vec![0.0; head_dim]);
                    let kept = head.kept(row)?;
                    for (key, weight) in head.weights(&query, row)? {
                        let of_weight = dot(&gradient, &head.values[key * width..][..width]).real();
                        let of_dot = weight * (kept(key, of_weight) - mean) * scale;
                        add_multiple(&mut of_query, of_dot, &head.keys[key * head_dim..]);
                        add_multiple(&mut of_keys[key * head_dim..], of_dot, &query);
                        add_multiple(&mut of_values[key * width..], kept(key, weight), &gradient);
                    }
                    store(call, &op.outputs[0], row, &of_query)?;
                }
                store(call, &op.outputs[1], number, &of_keys)?;
                store(call, &op.outputs[2], number, &of_values)
            })
        },
    )
}
