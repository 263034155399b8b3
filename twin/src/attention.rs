//! How far rounding can take each element of an attention.
//!
//! An error in a score is a relative error in its weight, so an element may be off by that share of
//! the same mix of its values' magnitudes.

use twinsor_core::dtype::widened;
use twinsor_core::op::{Attention, Op, Operand};

use crate::bounds::Guide;
use crate::interval::real;
use crate::products::of_magnitudes;
use crate::sums::Terms;
use crate::tolerance::Precision;
use crate::trial::Trial;
use twinsor_core::Result;

/// The error bound of each element of the result.
pub fn error_bound(op: &Attention, trial: &Trial, guide: Guide<'_>) -> Result<Vec<f64>> {
    let [_, heads, queries, head_dim] = std::array::from_fn(|axis| op.query.layout.shape[axis]);
    let [_, key_heads, keys, width] = std::array::from_fn(|axis| op.value.layout.shape[axis]);
    let dtype = op.query.dtype;
    let (stored, arithmetic) = (Precision::of(dtype), Precision::of(widened(dtype)));
    let cut = guide.tf32_error(dtype);

    // The values may share their buffer with the keys, which must keep their signs.
    let (mut apart, mut buffers) = (op.clone(), trial.buffers.clone());
    apart.value.slot = buffers.len();
    buffers.push(buffers[op.value.slot].clone());
    let sizes = of_magnitudes(&Trial::new(Op::Attention(apart), buffers), &[2], guide.device)?;

    // A norm that is NaN counts as infinite.
    let norm = |operand: &Operand, row: usize, length: usize| {
        let squares = (0..length).map(|i| real(trial.get(operand, row * length + i)).powi(2));
        squares.sum::<f64>().sqrt().min(f64::INFINITY)
    };
    let longest = |operand: &Operand, length: usize| -> Vec<f64> {
        let of_head = |head| (0..keys).map(move |key| norm(operand, head * keys + key, length));
        let count = operand.layout.numel() / (keys * length);
        (0..count).map(|head| of_head(head).fold(0.0, f64::max)).collect()
    };
    let (longest_key, longest_value) = (longest(&op.key, head_dim), longest(&op.value, width));
    let may_hide = op.mask.is_some() || op.diagonal.is_some();

    let mut error_bound = Vec::with_capacity(op.output.layout.numel());
    for row in 0..op.output.layout.numel() / width {
        let head = row / queries / (heads / key_heads);
        let (query, key, value) =
            (norm(&op.query, row, head_dim), longest_key[head], longest_value[head]);
        let score = query * key * real(op.scale.scalar()).abs();
        let error = Terms { count: head_dim, size: score, peak: score }.error_bound(dtype)
            + cut * score
            + 2.0 * arithmetic.epsilon * offset(op, trial, row);
        let relative = (2.0 * error).exp_m1()
            + 2.0 * Terms::relative_error_bound(keys, dtype)
            + stored.epsilon
            + cut;
        // Weights that are rounded to the dtype may underflow it.
        let lost = keys as f64 * stored.unit(0.0).max(arithmetic.smallest_normal) * value;
        error_bound.extend((row * width..(row + 1) * width).map(|position| {
            let is_nan = real(guide.answers[0].get(position)).is_nan();
            match relative * real(sizes.get(position)) + lost {
                // A NaN must show, unless it may come from a key that need not be read.
                _ if is_nan && !(may_hide && (key + value).is_infinite()) => 0.0,
                error_bound if !error_bound.is_finite() && !guide.is_reference => 0.0,
                error_bound => error_bound,
            }
        }));
    }
    Ok(error_bound)
}

/// The magnitude of what the mask adds to the scores that matter to a query, which costs them digits.
fn offset(op: &Attention, trial: &Trial, row: usize) -> f64 {
    let Some(mask) = op.mask.as_ref().filter(|mask| mask.dtype.is_float()) else { return 0.0 };
    let (queries, keys) = (mask.layout.shape[2], mask.layout.shape[3]);
    let seen = op.diagonal.map_or(keys, |last| (row % queries + 1).saturating_add_signed(last));
    let entries = (0..seen.min(keys)).map(|key| real(trial.get(mask, row * keys + key)));
    entries.filter(|entry| entry.is_finite()).reduce(f64::max).map_or(0.0, f64::abs)
}
