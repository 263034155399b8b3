//! Reductions, running sums and products, and softmax.

use twinsor::{DType, Keep, PadMode, Tensor};

use super::elementwise::divided;
use super::shape::{as_matrix, padded};
use super::{Folding, Op, one};
use crate::Result;
use crate::call::{Call, resolve, resolve_all, widened};
use crate::graph::Node;

/// Reductions that are an expression of their input and their axes, which they keep.
macro_rules! reduction {
    ($name:literal, |$x:ident, $axes:ident| $result:expr) => {
        one($name, |call| reduced(call, |$x, $axes| Ok($result))).folding(Folding::Known)
    };
}

pub const OPS: &[Op] = &[
    reduction!("ReduceL1", |x, axes| x.abs().sum(axes)?).can_overflow(),
    reduction!("ReduceL2", |x, axes| widened(x).square().sum(axes)?.sqrt()),
    reduction!("ReduceLogSum", |x, axes| widened(x).sum(axes)?.log()),
    reduction!("ReduceLogSumExp", |x, axes| x.logsumexp(axes)?),
    reduction!("ReduceMax", |x, axes| if x.numel() > 0 {
        x.amax(axes)?
    } else {
        limit(x, axes, 0)?
    }),
    reduction!("ReduceMin", |x, axes| if x.numel() > 0 {
        x.amin(axes)?
    } else {
        limit(x, axes, 1)?
    }),
    reduction!("ReduceMean", |x, axes| mean(x, axes)?).can_overflow(),
    reduction!("ReduceProd", |x, axes| x.prod(axes)?).can_overflow(),
    reduction!("ReduceSum", |x, axes| x.sum(axes)?).can_overflow(),
    reduction!("ReduceSumSquare", |x, axes| if x.dtype().is_float() {
        widened(x)
    } else {
        x.clone()
    }
    .square()
    .sum(axes)?)
    .can_overflow(),
    one("ArgMax", |call| position(call, |x, axis| x.argmax(axis))).folding(Folding::Known),
    one("ArgMin", |call| position(call, |x, axis| x.argmin(axis))).folding(Folding::Known),
    one("CumSum", |call| running(call, |x, axis| x.cumsum(axis), 0.0))
        .folding(Folding::Known)
        .can_overflow(),
    one("CumProd", |call| running(call, |x, axis| x.cumprod(axis), 1.0))
        .folding(Folding::Known)
        .can_overflow(),
    one("Softmax", |call| over_rows(call, |x, axis| Ok(x.softmax(axis)?))),
    one("LogSoftmax", |call| over_rows(call, |x, axis| Ok(x.log_softmax(axis)?))),
    one("Hardmax", |call| over_rows(call, hardmax)),
];

type Kept<'a> = Keep<&'a [usize]>;

fn reduced(call: &Call<'_>, reduce: fn(&Tensor, Kept<'_>) -> Result<Tensor>) -> Result<Tensor> {
    let x = call.input(0)?;
    let mut axes = resolve_all(&call.list("axes", 1)?.unwrap_or_default(), x.rank())?;
    if axes.is_empty() && !call.flag("noop_with_empty_axes")? {
        axes.extend(0..x.rank());
    }
    let result = reduce(&x, Keep(&axes))?.to_dtype(x.dtype());
    Ok(if call.int("keepdims")? == Some(0) { result.squeeze(axes)? } else { result })
}

/// The extreme of no elements: one of the dtype's two limits.
fn limit(x: &Tensor, axes: Kept<'_>, side: usize) -> Result<Tensor> {
    Ok(Tensor::full(x.sum(axes)?.shape(), x.dtype().limits()[side], x.dtype(), x.device())?)
}

fn mean(x: &Tensor, axes: Kept<'_>) -> Result<Tensor> {
    if x.dtype().is_float() {
        return Ok(x.mean(axes)?);
    }
    let sums = x.sum(axes)?;
    Ok(divided(&sums, &sums.full_like(x.numel() / sums.numel().max(1))?))
}

fn position(
    call: &Call<'_>,
    find: fn(&Tensor, Keep<usize>) -> twinsor::Result<Tensor>,
) -> Result<Tensor> {
    let x = call.input(0)?;
    let axis = call.axis(0, x.rank())?;
    let places = match call.flag("select_last_index")? {
        true => -find(&x.flip(axis)?, Keep(axis))? - 1 + x.shape()[axis],
        false => find(&x, Keep(axis))?,
    };
    Ok(call.as_i64(&if call.int("keepdims")? == Some(0) { places.squeeze(axis)? } else { places }))
}

fn running(
    call: &Call<'_>,
    scan: fn(&Tensor, usize) -> twinsor::Result<Tensor>,
    neutral: f64,
) -> Result<Tensor> {
    let x = call.input(0)?;
    let axis =
        resolve(call.integer(1)?.ok_or_else(|| error!(Invalid, "needs an axis"))?, x.rank())?;
    let flipped = Vec::from_iter(call.flag("reverse")?.then_some(axis));
    let mut terms = x.flip(&flipped)?;
    if call.flag("exclusive")? && x.numel() > 0 {
        terms = padded(&terms, [(axis, [1, -1])], PadMode::Constant(neutral))?;
    }
    Ok(scan(&terms, axis)?.to_dtype(x.dtype()).flip(flipped)?)
}

/// The attribute `axis` of a softmax and its like. Before opset 13, all the axes from that one on count.
pub fn softmax_axis(node: &Node) -> Result<i64> {
    Ok(node.int("axis")?.unwrap_or(if node.opset < 13 { 1 } else { -1 }))
}

fn over_rows(call: &Call<'_>, function: fn(&Tensor, usize) -> Result<Tensor>) -> Result<Tensor> {
    let x = call.input(0)?;
    let axis = resolve(softmax_axis(call)?, x.rank())?;
    if call.opset >= 13 || axis + 1 == x.rank() {
        return function(&x, axis);
    }
    Ok(function(&as_matrix(&x, axis)?, 1)?.reshape(x.shape())?)
}

fn hardmax(x: &Tensor, axis: usize) -> Result<Tensor> {
    let places = Tensor::arange(0, x.shape()[axis], 1, DType::I32, x.device())?;
    Ok(x.argmax(Keep(axis))?.eq(crate::call::along(&places, axis, x.rank())?).to_dtype(x.dtype()))
}
