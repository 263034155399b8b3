//! Ops that rewrite each lane of a tensor: scan, sort, softmax and normalisation.

use std::cmp::Ordering;

use twinsor_core::backend::Call;
use twinsor_core::eval::{self, Value};
use twinsor_core::op::{Normalize, Operand, Scan, Softmax, Sort};
use twinsor_core::{DType, Result};

use crate::{memory, parallel};

/// The order of sorting: NaN is the largest value, and the zeros are equal.
pub fn order(a: Value, b: Value, dtype: DType) -> Ordering {
    if !dtype.is_float() {
        return a.integer().cmp(&b.integer());
    }
    let (a, b) = (a.real(), b.real());
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}

pub fn scan(op: &Scan, call: &Call<'_>) -> Result<()> {
    let combine = eval::binary(op.fold.function(), op.input.dtype);
    let restarts = op.restarts.as_ref().map(lanes_last);
    rewrite(&op.input, &op.output, call, &|lane, start| {
        let load = |restarts| memory::load(call, restarts, start..start + lane.len());
        let restarts = restarts.as_ref().map(load).transpose()?;
        for i in 1..lane.len() {
            if !restarts.as_ref().is_some_and(|restarts| restarts[i].is_true()) {
                lane[i] = combine(lane[i - 1], lane[i]);
            }
        }
        Ok(())
    })
}

pub fn sort(op: &Sort, call: &Call<'_>) -> Result<()> {
    rewrite(&op.input, &op.values, call, &|row, start| {
        let mut entries: Vec<(Value, i64)> = row.iter().copied().zip(0..).collect();
        entries.sort_by(|a, b| {
            let ascending = order(a.0, b.0, op.input.dtype);
            if op.descending { ascending.reverse() } else { ascending }
        });
        row.iter_mut().zip(&entries).for_each(|(value, entry)| *value = entry.0);
        let indices: Vec<_> = entries.iter().map(|entry| entry.1.into()).collect();
        memory::store(call, &op.indices, start, &indices)
    })
}

pub fn softmax(op: &Softmax, call: &Call<'_>) -> Result<()> {
    rewrite(&op.input, &op.output, call, &|lane, _| {
        let max = lane.iter().map(|x| x.real()).fold(f64::NEG_INFINITY, f64::max);
        let total: f64 = lane.iter().map(|x| libm::exp(x.real() - max)).sum();
        for x in lane {
            let shifted = x.real() - max;
            *x =
                if op.log { shifted - libm::log(total) } else { libm::exp(shifted) / total }.into();
        }
        Ok(())
    })
}

pub fn normalize(op: &Normalize, call: &Call<'_>) -> Result<()> {
    let length = op.input.layout.shape[1];
    let load_or = |operand: &Option<Operand>, absent: f64| match operand {
        Some(operand) => memory::load(call, operand, 0..length),
        None => Ok(vec![absent.into(); length]),
    };
    let (weight, bias) = (load_or(&op.weight, 1.0)?, load_or(&op.bias, -0.0)?);
    rewrite(&op.input, &op.output, call, &|row, _| {
        let mean_of = |term: &dyn Fn(f64) -> f64| {
            row.iter().map(|x| term(x.real())).sum::<f64>() / length as f64
        };
        let mean = if op.centre { mean_of(&|x| x) } else { 0.0 };
        let spread = (mean_of(&|x| (x - mean) * (x - mean)) + Value::from(op.eps).real()).sqrt();
        for (i, x) in row.iter_mut().enumerate() {
            *x = ((x.real() - mean) / spread * weight[i].real() + bias[i].real()).into();
        }
        Ok(())
    })
}

/// `[outer, length, inner]` as `[outer, inner, length]`, and `[rows, length]` as it is.
fn lanes_last(operand: &Operand) -> Operand {
    Operand { layout: operand.layout.transpose(1, operand.layout.rank() - 1), ..*operand }
}

/// Stores each lane of `input` in `output` as `change` leaves it. That is also given the position
/// of the lane's first element, with lanes last.
fn rewrite(
    input: &Operand,
    output: &Operand,
    call: &Call<'_>,
    change: &(dyn Fn(&mut [Value], usize) -> Result<()> + Sync),
) -> Result<()> {
    let length = input.layout.shape[1];
    let (input, output) = (lanes_last(input), lanes_last(output));
    parallel::for_each(input.layout.numel() / length, length, &|lanes| {
        let mut values = memory::load(call, &input, lanes.start * length..lanes.end * length)?;
        for (lane, index) in values.chunks_mut(length).zip(lanes.clone()) {
            change(lane, index * length)?;
        }
        memory::store(call, &output, lanes.start * length, &values)
    })
}
