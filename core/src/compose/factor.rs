//! Factorisations of matrices. A large matrix is halved, so that nearly all of the work is matrix
//! products. A panel is worked through column by column, in all the matrices of the batch at once.

use std::ops::{Bound, RangeBounds};

use crate::backend::Call;
use crate::expr::Binary::{Add, Div, Eq, Lt, Min, Mul, Rem, Sub};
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
        Method::Tridiagonal(scales) => {
            return tridiagonal(
                input,
                RawTensor::of(&op.result(), call),
                &RawTensor::of(scales, call),
            );
        }
        Method::Bidiagonal(scales) => {
            return bidiagonal(
                input,
                RawTensor::of(&op.result(), call),
                &RawTensor::of(scales, call),
            );
        }
        Method::Jacobi => jacobi(&input)?,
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
        scale.store_into(&scale_at(scales, k))?;

        let vector = choose(&row.with(Eq, k)?, 1, &tail.with(Div, &lead)?)?.realized()?;
        let weights = transposed(&vector).matmul(&x)?.realized()?;
        let reflected = x.with(Sub, &vector.with(Mul, &weights.with(Mul, &scale)?)?)?;
        x = around(&column, k, [&x, &around(&row, k, [&x, &new, &vector])?, &reflected])?
            .realized()?;
    }
    Ok(x)
}

fn tridiagonal(mut rest: RawTensor, mut result: RawTensor, scales: &RawTensor) -> Result<()> {
    let size = rest.shape()[1];
    rest.store_into(&result)?;
    for k in 0..size - 1 {
        let [v, scale] =
            clear(&part(&rest, 1.., ..1), &part(&result, 1.., ..1), &scale_at(scales, k))?;
        (rest, result) = (part(&rest, 1.., 1..), part(&result, 1.., 1..));
        // One update of rank two reflects from both sides, and keeps the matrix symmetric.
        let product = rest.matmul(&v)?.with(Mul, &scale)?;
        let product = product.realized()?;
        let overlap = product.with(Mul, &v)?.fold(Fold::Sum, &[1], rest.dtype())?;
        let w = product
            .with(Sub, &v.with(Mul, &overlap.with(Mul, &scale)?.with(Mul, 0.5)?)?)?
            .realized()?;
        let update = v.with(Mul, &transposed(&w))?.with(Add, &w.with(Mul, &transposed(&v))?)?;
        rest = rest.with(Sub, &update)?.realized()?;
        part(&rest, ..1, ..1).store_into(&part(&result, ..1, ..1))?;
    }
    let last = scale_at(scales, size - 1);
    RawTensor::full(0.into(), last.shape(), last.dtype(), last.device())?.store_into(&last)
}

/// Clearing a row is clearing a column of the transpose, so the two sides take turns.
fn bidiagonal(mut rest: RawTensor, mut result: RawTensor, scales: &RawTensor) -> Result<()> {
    for turn in 0..scales.shape()[1] {
        let [v, scale] =
            clear(&part(&rest, .., ..1), &part(&result, .., ..1), &scale_at(scales, turn))?;
        (rest, result) = (transposed(&part(&rest, .., 1..)), transposed(&part(&result, .., 1..)));
        let weights = rest.matmul(&v)?.with(Mul, &scale)?;
        let weights = weights.realized()?;
        rest = rest.with(Sub, &weights.with(Mul, &transposed(&v))?)?.realized()?;
    }
    Ok(())
}

/// Finds the reflection that clears `column`, stores it in `packed` and `scale`, and gives its `v` and its `τ`.
fn clear(column: &RawTensor, packed: &RawTensor, scale: &RawTensor) -> Result<[RawTensor; 2]> {
    let (found, tau) = column.householder()?;
    let (tau, [row, _]) = (scale_at(&tau, 0), coordinates(column)?);
    found.store_into(packed)?;
    tau.store_into(scale)?;
    Ok([choose(&row.with(Eq, 0)?, 1, &found)?.realized()?, tau])
}

/// Number `k` of `scales`, as `[batch, 1, 1]`.
fn scale_at(scales: &RawTensor, k: usize) -> RawTensor {
    scales.view(scales.layout().narrow(1, k, 1).insert(2, 1, 0))
}

/// In a round, the columns whose numbers have the same sum, modulo the size, are paired. Nothing is read back, so
/// all the sweeps are made.
fn jacobi(input: &RawTensor) -> Result<RawTensor> {
    let ([row, column], size, dtype) = (coordinates(input)?, input.shape()[1], input.dtype());
    let epsilon = if dtype == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
    let identity = row.with(Eq, &column)?.cast(dtype)?.broadcast(input.shape())?;
    let mut x = joined(input, &identity, 1)?;
    for round in 0..Factor::MOST_SWEEPS * size {
        let partner = column.unary(Neg)?.with(Add, round + size)?.with(Rem, size)?.realized()?;
        let of_partner =
            |x: &RawTensor| x.gather(2, &partner.broadcast(x.shape())?, Indices::Trusted);
        let y = of_partner(&x)?;
        let dot = |x: &RawTensor, y: &RawTensor| {
            part(&x.with(Mul, y)?, ..size, ..).fold(Fold::Sum, &[1], dtype)
        };
        let (a, b, overlap) = (dot(&x, &x)?, dot(&y, &y)?, dot(&x, &y)?);

        let secant = |tangent: &RawTensor| tangent.with(Mul, tangent)?.with(Add, 1)?.unary(Sqrt);
        let cotangent = b.with(Sub, &a)?.with(Div, &overlap.with(Mul, 2)?)?;
        let sign = choose(&cotangent.with(Lt, 0)?, -1, 1)?.cast(dtype)?;
        let tangent = sign.with(Div, &cotangent.unary(Abs)?.with(Add, &secant(&cotangent)?)?)?;
        let noise = a.with(Mul, &b)?.unary(Sqrt)?.with(Mul, 2.0 * epsilon)?;
        let tangent = choose(&noise.with(Lt, &overlap.unary(Abs)?)?, &tangent, 0)?;
        let tangent = choose(&a.with(Min, &b)?.with(Lt, epsilon * epsilon / 16.0)?, 0, &tangent)?;
        // The first of a pair decides for both.
        let tangent = choose(&column.with(Lt, &partner)?, &tangent, 0)?.realized()?;
        let tangent = tangent.with(Sub, &of_partner(&tangent)?)?;

        let sine = tangent.with(Div, &secant(&tangent)?)?;
        let half = tangent.with(Div, &secant(&tangent)?.with(Add, 1)?)?;
        x = x.with(Sub, &sine.with(Mul, &y.with(Add, &half.with(Mul, &x)?)?)?)?.realized()?;
    }
    Ok(part(&x, size.., ..))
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
