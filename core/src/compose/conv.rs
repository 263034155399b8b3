//! Convolution, as a matrix product with the input's windows for columns.

use std::array::from_fn;

use super::pieces::{Piece, pieces, volume};
use crate::backend::Call;
use crate::dtype::widened;
use crate::expr::{Binary, NodeRule};
use crate::op::{Conv, ConvGeometry, Fold};
use crate::{DType, RawTensor, Result, Scalar};

/// With no more filters than this to a group, a window is used too seldom to be worth copying, and
/// a reduction reads it where it stands.
const FEW_FILTERS: usize = 2;

pub(crate) fn conv(op: &Conv, call: &Call<'_>) -> Result<()> {
    let (input, weight) = (RawTensor::of(&op.input, call), RawTensor::of(&op.weight, call));
    let shape: [usize; 6] = from_fn(|axis| op.output.layout.shape[axis]);
    let [groups, filters, channels, taps @ ..]: [usize; 6] = from_fn(|axis| weight.shape()[axis]);
    let terms = channels * volume(taps);
    let product = op.epilogue.expr.nodes.iter().find(|node| node.rule == NodeRule::Product);
    let dtype = product.map_or(op.output.dtype, |node| node.dtype);

    // Without fusion the reduction's terms would be stored, which is worse than storing windows.
    let reduces = filters <= FEW_FILTERS && call.device.options().fusion;
    let copies_windows =
        !reduces && (terms > channels || op.geometries != [ConvGeometry::PLAIN; 3]);
    let weight =
        if reduces { weight } else { weight.reshape(&[groups, filters, terms])?.realized()? };
    let temporary = |[batch, groups, _, sizes @ ..]: [usize; 6]| {
        let spans: [usize; 3] = from_fn(|axis| span(op.geometries[axis], sizes[axis], taps[axis]));
        let columns = if copies_windows { terms } else { 0 }.max(filters);
        let largest =
            volume(spans).saturating_mul(channels).max(volume(sizes).saturating_mul(columns));
        volume([batch, groups, largest])
    };

    for piece in pieces(shape, &[0, 1, 3, 4, 5], temporary, dtype, call.device) {
        let windows = windows(&input, &piece, op.geometries, taps)?;
        let weight = weight.view(piece.cut(weight.layout(), [1]));
        let sums = if reduces {
            by_reduction(&windows, &weight)?
        } else {
            by_matmul(&windows, &weight, dtype)?
        };
        sums.finish(Some(&op.epilogue), op.outputs(), &|layout| piece.cut(layout, 0..6), call)?;
    }
    Ok(())
}

/// The places that `count` windows of `taps` cover.
fn span(geometry: ConvGeometry, count: usize, taps: usize) -> usize {
    (count - 1) * geometry.stride + (taps - 1) * geometry.dilation + 1
}

/// What the outputs of `piece` read, as `[batch, groups, channels, outputs.., taps..]`. It is a view
/// of the input, or where places hold zeros, of a copy with those written out.
fn windows(
    input: &RawTensor,
    piece: &Piece<6>,
    geometries: [ConvGeometry; 3],
    taps: [usize; 3],
) -> Result<RawTensor> {
    let mut read = piece.cut(input.layout(), 0..2);
    let mut shape = read.shape.clone();
    let mut starts = [0; 3];
    for (axis, geometry) in (3..).zip(geometries) {
        let outputs = &piece.0[axis];
        shape[axis] = span(geometry, outputs.len(), taps[axis - 3]);
        let origin = (outputs.start * geometry.stride) as isize - geometry.padding;
        let elements_before = |place: isize| {
            (place.max(0) as usize).div_ceil(geometry.input_dilation).min(input.shape()[axis])
        };
        let (first, end) =
            (elements_before(origin), elements_before(origin + shape[axis] as isize));
        read = read.narrow(axis, first, end - first);
        starts[axis - 3] = (first * geometry.input_dilation).saturating_add_signed(-origin);
    }

    let mut places = input.view(read);
    if places.shape() != &shape[..] {
        let padded = RawTensor::allocate(&shape, input.dtype(), input.device())?;
        RawTensor::full(Scalar::Integer(0), &shape, input.dtype(), input.device())?
            .store_into(&padded)?;
        let inside = (3..6).fold(padded.layout().clone(), |layout, axis| {
            let step = geometries[axis - 3].input_dilation as isize;
            layout.slice(axis, starts[axis - 3], places.shape()[axis], step)
        });
        if inside.numel() > 0 {
            places.store_into(&padded.view(inside))?;
        }
        places = padded;
    }
    Ok(places.view((3..6).fold(places.layout().clone(), |layout, axis| {
        let (geometry, count) = (geometries[axis - 3], piece.0[axis].len());
        layout.windows(axis, [count, geometry.stride], [taps[axis - 3], geometry.dilation])
    })))
}

/// The sums, from a weight of `[groups, filters, terms]`.
fn by_matmul(windows: &RawTensor, weight: &RawTensor, dtype: DType) -> Result<RawTensor> {
    let shape = windows.shape();
    let matrices = [shape[0], shape[1], weight.shape()[2], shape[3..6].iter().product()];
    let columns = windows.view(windows.layout().permute(&[0, 1, 2, 6, 7, 8, 3, 4, 5]));
    weight.matmul_as(&columns.reshape(&matrices)?, dtype)
}

/// The sums, from a weight of `[groups, filters, channels, taps..]`.
fn by_reduction(windows: &RawTensor, weight: &RawTensor) -> Result<RawTensor> {
    // Both become [batch, groups, filters, channels, outputs.., taps..].
    let windows = windows.view(windows.layout().insert(2, 1, 0));
    let weight =
        weight.view((3..6).fold(weight.layout().clone(), |layout, _| layout.insert(3, 1, 0)));
    let terms = windows.widen()?.with(Binary::Mul, &weight.widen()?)?;
    terms.fold(Fold::Sum, &[3, 7, 8, 9], widened(weight.dtype()))
}
