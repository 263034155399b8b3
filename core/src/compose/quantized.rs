//! Quantized weights, by shifts and masks; and their product, as a plain one of some rows at a time.

use std::ops::Range;

use super::pieces::{pieces, volume};
use crate::backend::Call;
use crate::blocks::{NONLINEAR_LEVELS, Packing};
use crate::expr::Binary::{And, Mul, Or, Shl, Shr, Sub};
use crate::op::{Dequantize, QuantizedMatmul};
use crate::raw::{Indices, QuantizedRows};
use crate::{DType, Layout, RawDevice, RawTensor, Result};

/// Cuts the rows of a matrix into ranges whose weights are a small part of what `device` can hold.
pub(crate) fn row_ranges(
    [rows, columns]: [usize; 2],
    device: &RawDevice,
) -> impl Iterator<Item = Range<usize>> {
    let temporary = move |[rows]: [usize; 1]| volume([rows, columns]);
    pieces([rows], &[0], temporary, DType::F32, device).map(|piece| piece.0[0].clone())
}

pub(crate) fn quantized_matmul(op: &QuantizedMatmul, call: &Call<'_>) -> Result<()> {
    let (input, weight) = (RawTensor::of(&op.input, call), QuantizedRows::of(&op.weight, call));
    row_ranges(weight.shape(), call.device).try_for_each(|rows| {
        let weights = weight.narrow(rows.clone()).dequantize(DType::F32)?;
        let sums = input.matmul(&weights.view(weights.layout().transpose(0, 1)))?;
        let window = |layout: &Layout| layout.narrow(1, rows.start, rows.len());
        sums.finish(Some(&op.epilogue), op.outputs(), &window, call)
    })
}

pub(crate) fn dequantize(op: &Dequantize, call: &Call<'_>) -> Result<()> {
    let weight = QuantizedRows::of(&op.weight, call);
    row_ranges(weight.shape(), call.device).try_for_each(|rows| {
        let weights = weights(weight.narrow(rows.clone()).words(), op.weight.packing)?;
        let window = |layout: &Layout| layout.narrow(0, rows.start, rows.len());
        weights.cast(op.output.dtype)?.finish(None, [&op.output], &window, call)
    })
}

/// `[rows, columns]` of f32.
fn weights(words: &RawTensor, packing: Packing) -> Result<RawTensor> {
    let (scheme, planes, device) = (packing.scheme(), packing.planes(), words.device());
    let (shape, each) = ([words.shape()[0], packing.columns], scheme.parameters());
    let plane =
        |range: Range<usize>| words.view(words.layout().narrow(1, range.start, range.len()));

    let mut codes = quads(&plane(0..planes.high), scheme.low_bits)?.reshape(&shape)?;
    if scheme.high_bits > 0 {
        let high = quads(&plane(planes.high..planes.multipliers), scheme.high_bits)?;
        codes = codes.with(Or, &high.reshape(&shape)?.with(Shl, scheme.low_bits)?)?;
    }
    let levels = if scheme.is_nonlinear {
        let table = NONLINEAR_LEVELS.map(i8::cast_unsigned);
        let table = RawTensor::from_bytes(&table, &[16], DType::I8, device)?;
        table.broadcast(&[shape[0], 16])?.gather(1, &codes, Indices::Trusted)?.cast(DType::F32)?
    } else {
        codes.cast(DType::F32)?.with(Sub, scheme.zero_point)?
    };

    // Of `values`, one for each parameter of each `len` weights, those of one kind at every weight.
    let spread = |values: RawTensor, len: usize, kind: usize| {
        let own = values.layout().slice(1, kind, packing.columns / len, each as isize);
        values.view(own.insert(2, len, 0)).cast(DType::F32)?.reshape(&shape)
    };
    let parameter = |kind: usize| {
        let factors = plane(planes.factors..planes.end).reinterpret(DType::F16)?;
        let factors = spread(factors, packing.format.block_len(), kind)?;
        let multipliers = plane(planes.multipliers..planes.factors);
        let multipliers = match scheme.multiplier_bits {
            0 => return Ok(factors),
            8 => multipliers.reinterpret(DType::I8)?,
            bits => {
                fields(&multipliers, bits)?.reshape(&[shape[0], shape[1] / scheme.group * each])?
            }
        };
        factors.with(Mul, &spread(multipliers, scheme.group, kind)?)
    };
    let scaled = parameter(0)?.with(Mul, &levels)?;
    if scheme.has_minimum { scaled.with(Sub, &parameter(1)?) } else { Ok(scaled) }
}

/// The fields of `bits` in each word of a plane, lowest first, along a new last axis.
fn fields(plane: &RawTensor, bits: usize) -> Result<RawTensor> {
    let shifts = RawTensor::positions(&[32 / bits], plane.device())?.with(Mul, bits)?;
    let words = plane.view(plane.layout().insert(2, 1, 0));
    words.with(Shr, &shifts.cast(DType::U32)?)?.with(And, (1 << bits) - 1)
}

/// The same in the order of the codes, along two new axes: the quads of a word, and its bytes.
fn quads(plane: &RawTensor, bits: usize) -> Result<RawTensor> {
    let by_byte = fields(plane, bits)?.reshape(&[plane.shape(), &[4, 8 / bits]].concat())?;
    Ok(by_byte.view(by_byte.layout().transpose(2, 3)))
}
