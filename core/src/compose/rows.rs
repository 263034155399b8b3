//! Softmax and normalisation, as reductions and maps.

use crate::backend::Call;
use crate::expr::Binary::{Add, Div, Mul, Sub};
use crate::expr::Unary::{Exp, Log, Sqrt};
use crate::op::{Fold, Normalize, Softmax};
use crate::{RawTensor, Result};

pub(crate) fn softmax(op: &Softmax, call: &Call<'_>) -> Result<()> {
    let x = RawTensor::of(&op.input, call).widen()?;
    let shifted = x.with(Sub, &x.fold(Fold::Max, &[1], x.dtype())?)?;
    let weights = shifted.unary(Exp)?;
    let total = weights.fold(Fold::Sum, &[1], x.dtype())?;
    let result =
        if op.log { shifted.with(Sub, &total.unary(Log)?)? } else { weights.with(Div, &total)? };
    result.cast(op.output.dtype)?.store_into(&RawTensor::of(&op.output, call))
}

pub(crate) fn normalize(op: &Normalize, call: &Call<'_>) -> Result<()> {
    let mut y = RawTensor::of(&op.input, call).widen()?;
    if op.centre {
        y = y.with(Sub, &y.mean(&[1])?)?;
    }
    let spread = y.with(Mul, &y)?.mean(&[1])?.with(Add, op.eps.scalar())?.unary(Sqrt)?;
    y = y.with(Div, &spread)?;
    for (function, operand) in [(Mul, &op.weight), (Add, &op.bias)] {
        if let Some(operand) = operand {
            y = y.with(function, &RawTensor::of(operand, call))?;
        }
    }
    y.cast(op.output.dtype)?.store_into(&RawTensor::of(&op.output, call))
}
