//! How far rounding can take each element of a softmax or a normalisation.

use twinsor_core::dtype::widened;
use twinsor_core::op::{Normalize, Operand, Softmax};

use crate::host::Host;
use crate::interval::real;
use crate::sums::Terms;
use crate::tolerance::Precision;
use crate::trial::Trial;

/// The error bound of each element of `expected`.
pub fn softmax(op: &Softmax, expected: &Host) -> Vec<f64> {
    let arithmetic = Precision::of(widened(op.input.dtype));
    let total = 2.0 * Terms::relative_error_bound(op.input.layout.shape[1], op.input.dtype);
    let error_bound = |position| match real(expected.get(position)) {
        y if !y.is_finite() => 0.0,
        y if op.log => total + 4.0 * arithmetic.epsilon * y.abs(),
        // The exponential turns the rounding of `x - max` into a relative error.
        y => {
            let exponent = y.max(arithmetic.smallest_normal).ln().abs();
            (total + 2.0 * exponent * arithmetic.epsilon) * y + arithmetic.smallest_normal
        }
    };
    (0..op.output.layout.numel()).map(error_bound).collect()
}

/// The error bound of each element of the result.
pub fn normalize(op: &Normalize, trial: &Trial) -> Vec<f64> {
    let (dtype, length) = (op.input.dtype, op.input.layout.shape[1]);
    let (arithmetic, count) = (Precision::of(widened(dtype)), length as f64);
    let magnitudes = |operand: &Option<Operand>, absent: f64| -> Vec<f64> {
        let at = |i| operand.as_ref().map_or(absent, |operand| real(trial.get(operand, i)).abs());
        (0..length).map(at).collect()
    };
    let (weight, bias) = (magnitudes(&op.weight, 1.0), magnitudes(&op.bias, 0.0));

    let mut error_bound = Vec::with_capacity(op.input.layout.numel());
    for start in (0..op.input.layout.numel()).step_by(length) {
        let row: Vec<_> = (start..start + length).map(|i| real(trial.get(&op.input, i))).collect();
        if row.iter().any(|x| !x.is_finite()) {
            error_bound.extend(row.iter().map(|_| 0.0));
            continue;
        }
        let (sum, size) = row.iter().fold((0.0, 0.0), |(sum, size), x| (sum + x, size + x.abs()));
        let terms = Terms { count: length, size, peak: sum.abs() };
        let (mean, drift) =
            if op.centre { (sum / count, terms.error_bound(dtype) / count) } else { (0.0, 0.0) };
        let size = row.iter().map(|x| (x - mean) * (x - mean)).sum();
        let squares = Terms { count: length, size, peak: size };
        let variance = size / count + real(op.eps.scalar());
        // A mean that is off adds its square to the variance.
        let relative = (squares.error_bound(dtype) / count + drift * drift) / variance.abs();
        error_bound.extend(row.iter().zip(weight.iter().zip(&bias)).map(|(x, (weight, bias))| {
            if !(weight + bias).is_finite() {
                // The result is not finite, but which way may hang on the sign of a rounding.
                return if (x - mean).abs() <= drift { f64::INFINITY } else { 0.0 };
            }
            let [y, drift] = [(x - mean).abs(), drift].map(|value| value / variance.abs().sqrt());
            weight * (drift + y * relative) + 8.0 * arithmetic.epsilon * (weight * y + bias)
        }));
    }
    error_bound
}
