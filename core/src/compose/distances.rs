//! Distances between rows: one reduction over the differences of all pairs, which are never stored.

use crate::backend::Call;
use crate::expr::Binary::{Mul, Sub};
use crate::expr::Unary::Abs;
use crate::op::{Distances, Fold, Operand};
use crate::{RawTensor, Result};

pub(crate) fn distances(op: &Distances, call: &Call<'_>) -> Result<()> {
    let with_axis = |operand: &Operand, axis| {
        RawTensor::of(operand, call).view(operand.layout.insert(axis, 1, 0))
    };
    let differences = with_axis(&op.a, 2).with(Sub, &with_axis(&op.b, 1))?;
    let terms =
        if op.squared { differences.with(Mul, &differences) } else { differences.unary(Abs) };
    terms?.fold(Fold::Sum, &[3], op.output.dtype)?.store_into(&with_axis(&op.output, 3))
}
