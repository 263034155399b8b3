//! Max pooling: a reduction over a view of the windows, in a padded copy if they leave the input.

use crate::backend::Call;
use crate::expr::Binary::{Add, And, FloorDiv, Lt, Mul, Rem, Sub};
use crate::op::{Fold, MaxPool, PoolWindow, Reduction};
use crate::{DType, Layout, RawTensor, Result};

/// The axes of the taps, after those of the output.
const TAPS: [usize; 3] = [4, 5, 6];

pub(crate) fn max_pool(op: &MaxPool, call: &Call<'_>) -> Result<()> {
    let (padded, counts) = (padded(op, call)?, &op.output.layout.shape);
    let layout = (1..4).zip(op.windows).fold(padded.layout().clone(), |layout, (axis, window)| {
        layout.windows(axis, [counts[axis], window.stride], [window.taps, window.dilation])
    });
    let taps = padded.view(layout);
    let maxima = taps.fold(Fold::Max, &TAPS, taps.dtype())?;
    maxima.store_into(&RawTensor::of(&op.output, call).reshape(maxima.shape())?)?;

    let Some(positions) = &op.positions else { return Ok(()) };
    let winners = taps.reduce(Reduction::ArgMax, &TAPS, DType::I32)?.reshape(counts)?;
    located(op, &winners)?.store_into(&RawTensor::of(positions, call))
}

/// The input between borders of the lowest value, as far as the windows reach.
fn padded(op: &MaxPool, call: &Call<'_>) -> Result<RawTensor> {
    let input = RawTensor::of(&op.input, call);
    let (sizes, mut shape) = (input.shape(), op.input.layout.shape.clone());
    for (axis, window) in (1..4).zip(op.windows) {
        shape[axis] =
            window.covered(op.output.layout.shape[axis]).max(window.padding + sizes[axis]);
    }
    if shape[..] == *sizes {
        return Ok(input);
    }
    let [lowest, _] = input.dtype().limits();
    let mut padded = RawTensor::full(lowest, &shape, input.dtype(), call.device)?;
    let inside = |whole: &Layout| {
        let axes = (1..4).zip(op.windows);
        Ok(axes
            .fold(whole.clone(), |it, (axis, window)| it.narrow(axis, window.padding, sizes[axis])))
    };
    padded.assign(&inside, (&input).into())?;
    Ok(padded)
}

/// The positions in their planes of the taps that `winners` number.
fn located(op: &MaxPool, winners: &RawTensor) -> Result<RawTensor> {
    let device = winners.device();
    let mut position = RawTensor::full(0.into(), &[], DType::I32, device)?;
    let mut is_inside = RawTensor::full(true.into(), &[], DType::Bool, device)?;
    let mut later = op.taps();
    for (axis, window) in (1..4).zip(op.windows) {
        let PoolWindow { taps, stride, dilation, padding } = window;
        let (size, count) = (op.input.layout.shape[axis], winners.shape()[axis]);
        later /= taps;
        if [size, count, taps] == [1; 3] {
            continue;
        }
        let tap = winners.with(FloorDiv, later)?.with(Rem, taps)?;
        let numbers = RawTensor::positions(&[count, 1, 1][..4 - axis], device)?;
        let starts = numbers.with(Mul, stride)?.with(Sub, padding)?;
        let place = tap.with(Mul, dilation)?.with(Add, &starts)?;
        // The padding wins only a tie with the whole window, whose first element then stands in.
        let first = place.with(Rem, dilation)?;
        let place = place.with(Lt, 0)?.select((&first).into(), (&place).into())?;
        is_inside = is_inside.with(And, &place.with(Lt, size)?)?;
        position = position.with(Mul, size)?.with(Add, &place)?;
    }
    is_inside.select((&position).into(), (-1).into())?.broadcast(winners.shape())
}
