//! What the sums of a product with quantized weights may be. They are few, so the host finds each that is asked for.

use twinsor_core::op::QuantizedMatmul;

use crate::interval::{Interval, real};
use crate::products::product_dtype;
use crate::sums::Terms;
use crate::trial::Trial;

/// What the product's node may be at a row-major position.
pub fn interval(op: &QuantizedMatmul, trial: &Trial, position: usize) -> Interval {
    let (words, count, columns) = (&op.weight.words, op.terms(), op.output.layout.shape[1]);
    let (row, length) = (position / columns, words.layout.shape[1]);
    let start = words.layout.address(position % columns * length);
    let packed = &trial.buffers[words.slot].bytes[4 * start..][..4 * length];
    let mut weights = vec![0.0; count];
    op.weight.packing.unpack(&bytemuck::pod_collect_to_vec(packed), &mut weights);

    let (mut sum, mut terms) = (0.0, Terms { count, ..Terms::default() });
    for (k, weight) in weights.into_iter().enumerate() {
        let value = real(trial.get(&op.input, row * count + k));
        // A device may read a denormal value as 0.
        let flushed = if value.abs() < f32::MIN_POSITIVE.into() {
            value / f64::from(f32::EPSILON)
        } else {
            0.0
        };
        sum += value * f64::from(weight);
        terms.size += ((value + flushed) * f64::from(weight)).abs();
        terms.peak = terms.peak.max(sum.abs());
    }
    let dtype = product_dtype(&op.epilogue).unwrap_or(op.output.dtype);
    match terms.size.is_finite() {
        true => Interval::within([sum; 2], terms.error_bound(dtype), dtype),
        // Beside an infinite term, the others may overflow to the opposite one.
        false => Interval { nan: true, ..Interval::only(sum.into()) },
    }
}
