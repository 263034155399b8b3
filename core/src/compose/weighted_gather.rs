//! Weighted sums of gathered elements: a gather of every tap, and a reduction.

use crate::backend::Call;
use crate::op::{Fold, WeightedGather};
use crate::raw::Indices;
use crate::{RawTensor, Result};

pub(crate) fn weighted_gather(op: &WeightedGather, call: &Call<'_>) -> Result<()> {
    let [source, index, weights, output] = [&op.source, &op.index, &op.weights, &op.output]
        .map(|operand| RawTensor::of(operand, call));
    let with_taps = |it: &RawTensor, taps| it.view(it.layout().insert(op.axis, taps, 0));
    let taps = with_taps(&source, op.taps()).gather(op.axis + 1, &index, Indices::Trusted)?;
    let sums = taps.weighted(&weights)?.fold(Fold::Sum, &[op.axis], output.dtype())?;
    sums.store_into(&with_taps(&output, 1))
}
