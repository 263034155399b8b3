//! How far rounding can take each element of an attention, and of its gradients.
//!
//! An error in a score is a relative error in its weight, so an element may be off by that share of
//! the same mix of its values' magnitudes.

use std::array::from_fn;

use twinsor_core::Result;
use twinsor_core::dtype::widened;
use twinsor_core::op::{Attention, AttentionBackward, Op, Operand};
use twinsor_core::raw::Scoring;

use crate::bounds::Guide;
use crate::host::Host;
use crate::interval::real;
use crate::products::of_magnitudes;
use crate::sums::Terms;
use crate::tolerance::Precision;
use crate::trial::Trial;

/// What the errors of the weights depend on.
struct Weights<'a> {
    op: &'a Attention,
    trial: &'a Trial,
    guide: Guide<'a>,
    /// The largest norms in each key head.
    longest_key: Vec<f64>,
    longest_value: Vec<f64>,
    /// The queries that a key head serves.
    rows: usize,
}

impl<'a> Weights<'a> {
    fn new(op: &'a Attention, trial: &'a Trial, guide: Guide<'a>) -> Self {
        let (shape, key_heads) = (&op.query.layout.shape, op.key.layout.shape[1]);
        let [longest_key, longest_value] =
            [&op.key, &op.value].map(|it| longest(trial, it, key_heads));
        Self { op, trial, guide, longest_key, longest_value, rows: shape[1] / key_heads * shape[2] }
    }

    /// The relative error of a query's weights once they are rounded, and of a sum over the keys.
    fn relative_error(&self, row: usize) -> f64 {
        let Self { op, trial, guide, .. } = *self;
        let (dtype, [keys, head_dim]) =
            (op.query.dtype, from_fn(|axis| op.key.layout.shape[2 + axis]));
        let (cut, scale) = (guide.tf32_error(dtype), real(op.scale.scalar()).abs());
        let score = norm(trial, &op.query, row) * self.longest_key[row / self.rows] * scale;
        let error = Terms { count: head_dim, size: score, peak: score }.error_bound(dtype)
            + cut * score
            + 2.0 * Precision::of(widened(dtype)).epsilon * offset(op, trial, row);
        (2.0 * error).exp_m1()
            + 2.0 * Terms::relative_error_bound(keys, dtype)
            + Precision::of(dtype).epsilon
            + cut
    }

    /// What is lost of a number that underflows as it is rounded to the dtype.
    fn underflow(&self) -> f64 {
        let dtype = self.op.query.dtype;
        Precision::of(dtype).unit(0.0).max(Precision::of(widened(dtype)).smallest_normal)
    }

    /// The `error_bound` that holds for an element of an answer, whose head's operands have norms that add up to `norms`.
    fn allowed(&self, error_bound: f64, answer: usize, position: usize, norms: f64) -> f64 {
        let may_hide = self.op.mask.is_some() || self.op.diagonal.is_some();
        let is_nan = real(self.guide.answers[answer].get(position)).is_nan();
        // A NaN must show, unless it may come from something that need not be read.
        let must_show = is_nan && !(may_hide && norms.is_infinite());
        if must_show || !error_bound.is_finite() && !self.guide.is_reference {
            0.0
        } else {
            error_bound
        }
    }
}

/// That of a row. One that is NaN counts as infinite.
fn norm(trial: &Trial, operand: &Operand, row: usize) -> f64 {
    let length = operand.layout.shape[3];
    let squares = (0..length).map(|i| real(trial.get(operand, row * length + i)).powi(2));
    squares.sum::<f64>().sqrt().min(f64::INFINITY)
}

/// The largest norm of a row, for each of the batch's key heads.
fn longest(trial: &Trial, operand: &Operand, key_heads: usize) -> Vec<f64> {
    let [batch, heads, length] = from_fn(|axis| operand.layout.shape[axis]);
    let rows = heads / key_heads * length;
    let of_head = |head| (head * rows..(head + 1) * rows).map(|row| norm(trial, operand, row));
    (0..batch * key_heads).map(|head| of_head(head).fold(0.0, f64::max)).collect()
}

/// The error bound of each element of the result.
pub fn error_bound(op: &Attention, trial: &Trial, guide: Guide<'_>) -> Result<Vec<f64>> {
    // The values may share their buffer with the keys, which must keep their signs.
    let (mut apart, mut buffers) = (op.clone(), trial.buffers.clone());
    apart.value.slot = buffers.len();
    buffers.push(buffers[op.value.slot].clone());
    let sizes = of_magnitudes(&Trial::new(Op::Attention(apart), buffers), &[2], guide.device)?;

    let (weights, [keys, width]) =
        (Weights::new(op, trial, guide), from_fn(|axis| op.value.layout.shape[2 + axis]));
    let mut error_bound = Vec::with_capacity(op.output.layout.numel());
    for row in 0..op.output.layout.numel() / width {
        let (key, value) =
            (weights.longest_key[row / weights.rows], weights.longest_value[row / weights.rows]);
        let (relative, lost) =
            (weights.relative_error(row), keys as f64 * weights.underflow() * value);
        let allowed = |position| {
            weights.allowed(relative * real(sizes.get(position)) + lost, 0, position, key + value)
        };
        error_bound.extend((row * width..(row + 1) * width).map(allowed));
    }
    Ok(error_bound)
}

/// The error bounds of the three gradients. All of a key head's have the relative error of its worst query.
pub fn error_bounds_backward(
    op: &AttentionBackward,
    trial: &Trial,
    guide: Guide<'_>,
) -> Result<Vec<Vec<f64>>> {
    let forward = &op.forward;
    let (dtype, scale) = (forward.query.dtype, real(forward.scale.scalar()).abs());
    let (weights, sizes) = (Weights::new(forward, trial, guide), sizes_backward(op, trial, guide)?);
    let ([key_heads, keys, width], rows) =
        (from_fn(|axis| forward.value.layout.shape[1 + axis]), weights.rows);
    let longest =
        [&forward.query, op.gradient(), &op.mean].map(|operand| longest(trial, operand, key_heads));
    let sums = Terms::relative_error_bound(width, dtype) + Terms::relative_error_bound(rows, dtype);

    let mut error_bounds = vec![Vec::new(); 3];
    for (head, (key, value)) in weights.longest_key.iter().zip(&weights.longest_value).enumerate() {
        let [query, gradient, mean] = longest.each_ref().map(|norms| norms[head]);
        let worst = (head * rows..(head + 1) * rows)
            .map(|row| weights.relative_error(row))
            .fold(0.0, f64::max);
        let relative = worst + sums + guide.tf32_error(dtype);
        // A score's gradient may underflow the dtype, and its weight the arithmetic.
        let flushed = Precision::of(widened(dtype)).smallest_normal * (gradient * value + mean);
        let of_score = scale * (weights.underflow() + flushed);
        let lost = [
            keys as f64 * of_score * key,
            rows as f64 * of_score * query,
            rows as f64 * weights.underflow() * gradient,
        ];
        for (answer, error_bound) in error_bounds.iter_mut().enumerate() {
            let count = sizes[answer].len() / weights.longest_key.len();
            error_bound.extend((head * count..(head + 1) * count).map(|position| {
                let bound = relative * sizes[answer][position].abs() + lost[answer];
                weights.allowed(bound, answer, position, query + key + value + gradient + mean)
            }));
        }
    }
    Ok(error_bounds)
}

/// The gradients with every term as its magnitude. The scores need the signs of the query and the key, so each gets its
/// magnitudes as further columns, which meet zeros in the other.
fn sizes_backward(
    op: &AttentionBackward,
    trial: &Trial,
    guide: Guide<'_>,
) -> Result<[Vec<f64>; 3]> {
    let forward = &op.forward;
    type Part = fn(f64) -> f64;
    let (arith, head_dim) = (widened(forward.query.dtype), forward.query.layout.shape[3]);
    let upload = |operand: &Operand, parts: &[Part]| {
        let (mut shape, length) = (operand.layout.shape.clone(), operand.layout.shape[3]);
        shape[3] *= parts.len();
        let element = |at: usize| {
            parts[at % shape[3] / length](real(
                trial.get(operand, at / shape[3] * length + at % length),
            ))
        };
        Host::of_reals(arith, &shape, (0..shape.iter().product()).map(element)).upload(guide.device)
    };
    let (same, zero): (Part, Part) = (|x| x, |_| 0.0);
    let added =
        |mask: &Operand| upload(mask, &[if mask.dtype.is_float() { same } else { f64::ln }]);
    let (query, key) = (
        upload(&forward.query, &[same, zero, f64::abs])?,
        upload(&forward.key, &[same, f64::abs, zero])?,
    );
    let (value, gradient) =
        (upload(&forward.value, &[f64::abs])?, upload(op.gradient(), &[f64::abs])?);
    let (mean, mask) =
        (upload(&op.mean, &[|x| -x.abs()])?, forward.mask.as_ref().map(added).transpose()?);
    let copied = |seeds: &Operand| {
        let all = (0..seeds.layout.numel()).map(|at| real(trial.get(seeds, at)) as i64);
        Host::of_integers(seeds.dtype, &seeds.layout.shape, all).upload(guide.device)
    };
    let seeds = forward.seeds.as_ref().map(copied).transpose()?;
    let scoring = Scoring {
        mask: mask.as_ref(),
        seeds: seeds.as_ref(),
        threshold: forward.threshold,
        ..Scoring::new(forward.diagonal, real(forward.scale.scalar()))
    };
    let sizes = query.attention_backward([&key, &value, &gradient, &mean], scoring, arith)?;

    let columns = |answer: usize, first: usize| -> Result<Vec<f64>> {
        let part = sizes[answer].layout().narrow(3, first, op.outputs[answer].layout.shape[3]);
        let (count, host) = (part.numel(), Host::download(&sizes[answer].view(part))?);
        Ok((0..count).map(|position| real(host.get(position))).collect())
    };
    Ok([columns(0, head_dim)?, columns(1, 2 * head_dim)?, columns(2, 0)?])
}

/// The magnitude of what the mask adds to the scores that matter to a query, which costs them digits.
fn offset(op: &Attention, trial: &Trial, row: usize) -> f64 {
    let Some(mask) = op.mask.as_ref().filter(|mask| mask.dtype.is_float()) else { return 0.0 };
    let (queries, keys) = (mask.layout.shape[2], mask.layout.shape[3]);
    let seen = op.diagonal.map_or(keys, |last| (row % queries + 1).saturating_add_signed(last));
    let entries = (0..seen.min(keys)).map(|key| real(trial.get(mask, row * keys + key)));
    entries.filter(|entry| entry.is_finite()).reduce(f64::max).map_or(0.0, f64::abs)
}
