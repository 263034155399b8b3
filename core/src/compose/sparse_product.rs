//! Products with a sparse matrix: a gather of all terms, and a scan that restarts with each row.

use super::pieces::{pieces, volume};
use crate::backend::Call;
use crate::expr::Binary::{Add, Div, Lt, Mul, Sub};
use crate::op::{Fold, Op, Search, SparseProduct};
use crate::raw::{Arg, Indices};
use crate::{DType, RawTensor, Result};

pub(crate) fn sparse_product(op: &SparseProduct, call: &Call<'_>) -> Result<()> {
    let Some(search) = &op.search else { return product(op, call) };
    // The backend may well have a kernel for the product alone.
    let alone = SparseProduct { search: None, ..op.clone() };
    call.device.execute(&Op::SparseProduct(alone), call.storages)?;
    step_scalars(op, search, call)
}

fn product(op: &SparseProduct, call: &Call<'_>) -> Result<()> {
    let ([rows, width], entries) = (op.sizes(), op.entries());
    let column = |tensor: RawTensor| tensor.view(tensor.layout().insert(1, 1, 0));
    let [offsets, indices, values] =
        [&op.offsets, &op.indices, &op.values].map(|operand| column(RawTensor::of(operand, call)));
    let [starts, ends] = [0, 1].map(|first| offsets.view(offsets.layout().narrow(0, first, rows)));
    let is_filled = starts.with(Lt, &ends)?;
    let none = RawTensor::full(false.into(), &[entries, 1], DType::Bool, call.device)?;
    let restarts = none.place(0, &starts, &is_filled, &is_filled, Indices::Trusted)?;
    let lasts = ends.with(Sub, 1)?;

    let (dense, output) = (RawTensor::of(&op.dense, call), RawTensor::of(&op.output, call));
    let largest = |[width]: [usize; 1]| volume([entries.max(rows), width]);
    for piece in pieces([width], &[0], largest, dense.dtype(), call.device) {
        let [columns] = piece.0;
        let cut =
            |whole: &RawTensor| whole.view(whole.layout().narrow(1, columns.start, columns.len()));
        let spread = |tensor: &RawTensor| tensor.broadcast(&[tensor.shape()[0], columns.len()]);
        let terms =
            cut(&dense).gather(0, &spread(&indices)?, Indices::Trusted)?.with(Mul, &values)?;
        let running = terms.scan(Fold::Sum, 0, Some(&spread(&restarts)?), dense.dtype())?;
        let sums = running.gather(0, &spread(&lasts)?, Indices::Trusted)?;
        is_filled.select((&sums).into(), 0.into())?.store_into(&cut(&output))?;
    }
    Ok(())
}

/// All five inner products are one reduction, and the three scalars one map.
fn step_scalars(op: &SparseProduct, search: &Search, call: &Call<'_>) -> Result<()> {
    let [direction, image] = [&op.dense, &op.output]
        .map(|operand| RawTensor::of(operand, call))
        .map(|matrix| matrix.view(matrix.layout().select(1, 0)));
    let residual = RawTensor::of(&search.residual, call);
    let weighted = match &search.weights {
        Some(weights) => {
            let weights = RawTensor::of(weights, call);
            [image.with(Mul, &weights)?, residual.with(Mul, &weights)?]
        }
        None => [image.clone(), residual.clone()],
    };
    // Rows 0 and 1 meet the image, and the others the residual.
    let row = RawTensor::positions(&[5, 1], call.device)?;
    let [weighted_image, weighted_residual] = &weighted;
    let left =
        chosen(&row, [(1, &direction), (3, weighted_image), (4, weighted_residual)], &residual)?;
    let terms = left.with(Mul, &chosen(&row, [(2, &image)], &residual)?)?;
    // Stored now, or each scalar that waited for them would be stored in a launch of its own.
    let sums = terms.fold(Fold::Sum, &[1], image.dtype())?.realized()?;

    let [mu, gamma, delta, nu, square] =
        std::array::from_fn(|row| sums.view(sums.layout().select(0, row)));
    let alpha = nu.with(Div, &mu)?;
    let change = alpha.with(Mul, &gamma)?.with(Sub, &delta.with(Mul, 2)?)?;
    let beta = change.with(Div, &mu)?.with(Add, 1)?;
    let place = RawTensor::positions(&[3], call.device)?;
    chosen(&place, [(1, &alpha), (2, &beta)], &square)?
        .store_into(&RawTensor::of(&search.scalars, call))
}

/// The first of `choices` whose bound `index` is below, or else `last`.
fn chosen<const N: usize>(
    index: &RawTensor,
    choices: [(i32, &RawTensor); N],
    last: &RawTensor,
) -> Result<RawTensor> {
    choices.into_iter().try_rfold(last.clone(), |later, (bound, choice)| {
        index.with(Lt, bound)?.select(Arg::from(choice), Arg::from(&later))
    })
}
