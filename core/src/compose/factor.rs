//! Factorisations of matrices. A large matrix is halved, so that nearly all of the work is matrix
//! products. A panel is worked through column by column, in all the matrices of the batch at once.

use std::ops::{Bound, RangeBounds};

use crate::backend::Call;
use crate::expr::Binary::{Add, Div, Eq, Lt, Mul, Sub};
use crate::expr::Unary::{Abs, Neg, Sqrt};
use crate::op::{Factor, Fold, Method, Reduction};
use crate::raw::{Arg, Indices};
use crate::{DType, RawTensor, Result};

pub(crate) fn factor(op: &Factor, call: &Call<'_>) -> Result<()> {
    let input = RawTensor::of(&op.input, call);
    let result = match &op.method {
        Method::Lu(output) => {
            let (packed, order) = lu(&input)?;
            order.reshape(&output.layout.shape)?.store_into(&RawTensor::of(output, call))?;
            packed
        }
        Method::Cholesky => cholesky(&input)?,
        Method::Householder(scales) => householder(input, &RawTensor::of(scales, call))?,
        Method::Solve(triangle, unit) => solve(&RawTensor::of(triangle, call), &input, *unit)?,
    };
    transposed(&result).store_into(&RawTensor::of(&op.output, call))
}

/// The packed factors, and the order of the rows as `[batch, rows, 1]`.
fn lu(x: &RawTensor) -> Result<(RawTensor, RawTensor)> {
    let steps = x.shape()[1].min(x.shape()[2]);
    if steps == 0 || x.shape()[2] <= Factor::PANEL {
        return lu_panel(x.clone(), steps);
    }
    let cut = halve(steps);
    let (left, order) = lu(&part(x, .., ..cut))?;
    let right = reordered(&part(x, .., cut..), &order)?;
    let (corner, below) = (part(&left, ..cut, ..), part(&left, cut.., ..));
    let beside = solve(&corner, &part(&right, ..cut, ..), true)?;
    let (rest, later) = lu(&less_product(&part(&right, cut.., ..), &below, &beside)?)?;

    let left = joined(&corner, &reordered(&below, &later)?, 1)?;
    let moved = reordered(&part(&order, cut.., ..), &later)?;
    Ok((
        joined(&left, &joined(&beside, &rest, 1)?, 2)?,
        joined(&part(&order, ..cut, ..), &moved, 1)?,
    ))
}

fn lu_panel(mut x: RawTensor, steps: usize) -> Result<(RawTensor, RawTensor)> {
    let [row, column] = coordinates(&x)?;
    let mut order = row.broadcast(&[x.shape()[0], x.shape()[1], 1])?;
    for k in 0..steps {
        let sizes = part(&x, k.., k..=k).unary(Abs)?;
        let chosen = sizes.reduce(Reduction::ArgMax, &[1], DType::I32)?.with(Add, k)?;
        let others = choose(&row.with(Eq, &chosen)?, k, &row)?;
        let swap = choose(&row.with(Eq, k)?, &chosen, &others)?.realized()?;
        (x, order) = (reordered(&x, &swap)?, reordered(&order, &swap)?);

        let pivot = part(&x, k..=k, k..=k);
        let share = part(&x, .., k..=k).with(Div, &choose(&pivot.with(Eq, 0)?, 1, &pivot)?)?;
        let cleared = x.with(Sub, &share.with(Mul, &part(&x, k..=k, ..))?)?;
        let below = around(&column, k, [&x, &share, &cleared])?;
        x = choose(&row.with(Lt, k + 1)?, &x, &below)?.realized()?;
    }
    Ok((x, order))
}

fn cholesky(x: &RawTensor) -> Result<RawTensor> {
    let size = x.shape()[1];
    if size > Factor::PANEL {
        let cut = halve(size);
        let corner = cholesky(&part(x, ..cut, ..cut))?;
        let beside = solve(&corner, &transposed(&part(x, cut.., ..cut)), false)?;
        let rest = cholesky(&less_product(&part(x, cut.., cut..), &transposed(&beside), &beside)?)?;
        return joined(&joined(&corner, &beside, 2)?, &joined(&transposed(&beside), &rest, 2)?, 1);
    }
    let [_, column] = coordinates(x)?;
    (0..size).try_fold(x.clone(), |x, k| {
        let (line, root) = (part(&x, .., k..=k), part(&x, k..=k, k..=k).unary(Sqrt)?);
        let (down, across) = (line.with(Div, &root)?, transposed(&line).with(Div, &root)?);
        around(&column, k, [&x, &down, &x.with(Sub, &down.with(Mul, &across)?)?])?.realized()
    })
}

fn solve(triangle: &RawTensor, x: &RawTensor, unit: bool) -> Result<RawTensor> {
    let size = x.shape()[1];
    if size > Factor::PANEL {
        let cut = halve(size);
        let top = solve(&part(triangle, ..cut, ..cut), &part(x, ..cut, ..), unit)?;
        let rest = less_product(&part(x, cut.., ..), &part(triangle, cut.., ..cut), &top)?;
        return joined(&top, &solve(&part(triangle, cut.., cut..), &rest, unit)?, 1);
    }
    let [row, _] = coordinates(x)?;
    (0..size).try_fold(x.clone(), |x, k| {
        let line = part(&x, k..=k, ..);
        let found = if unit { line } else { line.with(Div, &part(triangle, k..=k, k..=k))? };
        let cleared = x.with(Sub, &part(triangle, .., k..=k).with(Mul, &found)?)?;
        around(&row, k, [&x, &found, &cleared])?.realized()
    })
}

fn householder(mut x: RawTensor, scales: &RawTensor) -> Result<RawTensor> {
    let ([row, column], dtype) = (coordinates(&x)?, x.dtype());
    let tiny = if dtype == DType::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    for k in 0..x.shape()[2] {
        // In units of the largest element, no square overflows, and none that matters underflows.
        let largest = part(&x, k.., k..=k).unary(Abs)?.fold(Fold::Max, &[1], dtype)?;
        let unit = choose(&largest.with(Lt, tiny)?, 1, &largest)?;
        let tail = choose(&row.with(Lt, k + 1)?, 0, &part(&x, .., k..=k).with(Div, &unit)?)?;
        let squares = tail.with(Mul, &tail)?.fold(Fold::Sum, &[1], dtype)?;

        let (old, is_clear) = (part(&x, k..=k, k..=k), squares.with(Eq, 0)?);
        let head = old.with(Div, &unit)?;
        let length = head.with(Mul, &head)?.with(Add, &squares)?.unary(Sqrt)?;
        let image = choose(&head.with(Lt, 0)?, &length, &length.unary(Neg)?)?;
        let lead = choose(&is_clear, 1, &head.with(Sub, &image)?)?;
        let scale = choose(&is_clear, 0, &lead.with(Div, &image)?.unary(Neg)?)?;
        let new = choose(&is_clear, &old, &image.with(Mul, &unit)?)?;
        RawTensor::realize_all(&[&lead, &scale, &new])?;
        let target = scales.view(scales.layout().narrow(1, k, 1).insert(2, 1, 0));
        scale.store_into(&target)?;

        let vector = choose(&row.with(Eq, k)?, 1, &tail.with(Div, &lead)?)?.realized()?;
        let weights = transposed(&vector).matmul(&x)?.realized()?;
        let reflected = x.with(Sub, &vector.with(Mul, &weights.with(Mul, &scale)?)?)?;
        x = around(&column, k, [&x, &around(&row, k, [&x, &new, &vector])?, &reflected])?
            .realized()?;
    }
    Ok(x)
}

/// Where to cut `size` lines: at a whole number of panels, or after all of them if they are one.
fn halve(size: usize) -> usize {
    size.div_ceil(2).next_multiple_of(Factor::PANEL).min(size)
}

fn part(
    x: &RawTensor,
    rows: impl RangeBounds<usize>,
    columns: impl RangeBounds<usize>,
) -> RawTensor {
    let bounds =
        [(rows.start_bound(), rows.end_bound()), (columns.start_bound(), columns.end_bound())];
    x.view((1..).zip(bounds).fold(x.layout().clone(), |layout, (axis, (start, end))| {
        let start = if let Bound::Included(&start) = start { start } else { 0 };
        let end = match end {
            Bound::Included(&last) => last + 1,
            Bound::Excluded(&end) => end,
            Bound::Unbounded => layout.shape[axis],
        };
        layout.narrow(axis, start, end - start)
    }))
}

fn transposed(x: &RawTensor) -> RawTensor {
    x.view(x.layout().transpose(1, 2))
}

fn joined(first: &RawTensor, second: &RawTensor, axis: usize) -> Result<RawTensor> {
    RawTensor::concatenate(first, &[second], axis, first.dtype())
}

fn reordered(x: &RawTensor, order: &RawTensor) -> Result<RawTensor> {
    x.gather(1, &order.broadcast(x.shape())?, Indices::Trusted)
}

fn less_product(x: &RawTensor, left: &RawTensor, right: &RawTensor) -> Result<RawTensor> {
    // The product is let go of first, so that it takes the subtraction as its epilogue.
    let difference = x.with(Sub, &left.matmul(right)?)?;
    difference.realized()
}

/// Each element's row and column.
fn coordinates(x: &RawTensor) -> Result<[RawTensor; 2]> {
    let along = |shape: [usize; 3]| RawTensor::positions(&shape, x.device());
    Ok([along([1, x.shape()[1], 1])?, along([1, 1, x.shape()[2]])?])
}

fn choose<'a>(
    condition: &RawTensor,
    on_true: impl Into<Arg<'a>>,
    on_false: impl Into<Arg<'a>>,
) -> Result<RawTensor> {
    condition.select(on_true.into(), on_false.into())
}

/// One of three values, as `coordinate` is before `k`, at it or after it.
fn around(
    coordinate: &RawTensor,
    k: usize,
    [before, at, after]: [&RawTensor; 3],
) -> Result<RawTensor> {
    choose(&coordinate.with(Lt, k)?, before, &choose(&coordinate.with(Eq, k)?, at, after)?)
}
