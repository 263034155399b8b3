//! Reading and writing by index, and selecting by value.

use twinsor::{Combine, Order, Tensor};

use super::{Folding, Op, many, one};
use crate::Result;
use crate::call::{Call, along, resolve, size};

pub const OPS: &[Op] = &[
    one("Gather", gather).folding(Folding::Known),
    one("GatherElements", gather_elements).folding(Folding::Known),
    one("GatherND", gather_nd).folding(Folding::Known),
    one("Scatter", scatter_elements).folding(Folding::Known),
    one("ScatterElements", scatter_elements).folding(Folding::Known),
    one("ScatterND", scatter_nd).folding(Folding::Known),
    one("TensorScatter", tensor_scatter),
    one("ReverseSequence", reverse_sequence),
    one("Compress", compress).folding(Folding::Known),
    one("NonZero", non_zero).folding(Folding::Known),
    one("OneHot", one_hot),
    many("TopK", top_k),
    many("Unique", unique),
];

/// Indices into an axis of `size`, of which negative ones count from its end.
fn from_start(indices: &Tensor, size: usize) -> Tensor {
    indices.lt(0).if_else(indices + size, indices)
}

/// [`from_start`] for the input `index`, which needs no kernel if it is known to have none of those.
fn indices(call: &Call<'_>, index: usize, size: usize) -> Result<Tensor> {
    let is_plain =
        call.value(index)?.as_known().is_some() && call.integers(index)?.iter().all(|&it| it >= 0);
    Ok(if is_plain { call.input(index)? } else { from_start(&call.input(index)?, size) })
}

fn gather(call: &Call<'_>) -> Result<Tensor> {
    let x = call.input(0)?;
    let axis = call.axis(0, x.rank())?;
    let size = x.shape()[axis];
    match call.single(1).map(|_| call.integer(1)).transpose()?.flatten() {
        Some(index) if call.shape(1)?.is_empty() => Ok(x.select(axis, resolve(index, size)?)?),
        _ => Ok(x.index_select(axis, &indices(call, 1, size)?)?),
    }
}

fn gather_elements(call: &Call<'_>) -> Result<Tensor> {
    let x = call.input(0)?;
    let axis = call.axis(0, x.rank())?;
    Ok(x.gather(axis, &indices(call, 1, x.shape()[axis])?)?)
}

/// An index for each of the first axes of `x`: positions for the `batch` axes, and then those along the last
/// axis of `tuples`.
fn coordinates(call: &Call<'_>, x: &Tensor, tuples: &Tensor, batch: usize) -> Result<Vec<Tensor>> {
    let (shape, given) = (x.shape(), tuples.shape());
    ensure!(
        batch < given.len()
            && shape.get(..batch) == given.get(..batch)
            && given[given.len() - 1] <= shape.len() - batch,
        Invalid,
        "the indices {given:?} do not fit {shape:?} with {batch} batch axes"
    );
    let positions = (0..batch).map(|axis| call.positions(shape[axis], axis, given.len() - 1));
    let columns = tuples.unbind(-1)?.into_iter().zip(&shape[batch..]);
    positions.chain(columns.map(|(column, &size)| Ok(from_start(&column, size)))).collect()
}

fn gather_nd(call: &Call<'_>) -> Result<Tensor> {
    let (x, batch) = (call.input(0)?, size(call.int("batch_dims")?.unwrap_or(0))?);
    let coordinates = coordinates(call, &x, &call.input(1)?, batch)?;
    Ok(x.index(&Vec::from_iter(coordinates.iter().map(Some)))?)
}

fn reduction(call: &Call<'_>) -> Result<Option<Combine>> {
    use Combine::{Max, Min, Prod, Sum};
    call.choice(
        "reduction",
        &[
            ("none", None),
            ("add", Some(Sum)),
            ("mul", Some(Prod)),
            ("max", Some(Max)),
            ("min", Some(Min)),
        ],
    )
}

fn scatter_elements(call: &Call<'_>) -> Result<Tensor> {
    let (x, updates) = (call.input(0)?, call.input(2)?);
    let axis = call.axis(0, x.rank())?;
    let indices = indices(call, 1, x.shape()[axis])?;
    Ok(match reduction(call)? {
        Some(combine) => x.scatter_reduce(axis, &indices, updates, combine)?,
        None => x.scatter(axis, &indices, updates)?,
    })
}

fn scatter_nd(call: &Call<'_>) -> Result<Tensor> {
    let x = call.input(0)?;
    let coordinates = coordinates(call, &x, &call.input(1)?, 0)?;
    Ok(x.index_put(
        &Vec::from_iter(coordinates.iter().map(Some)),
        call.input(2)?,
        reduction(call)?,
    )?)
}

fn tensor_scatter(call: &Call<'_>) -> Result<Tensor> {
    let (cache, update) = (call.input(0)?, call.input(1)?);
    let (axis, rank) = (call.axis(-2, cache.rank())?, cache.rank());
    let mut places = call.positions(update.size(axis)?, axis, rank)?;
    if let Some(starts) = call.optional(2)? {
        places = &places + along(&starts, 0, rank)?;
    }
    if call.choice("mode", &[("linear", false), ("circular", true)])? {
        places = &places % cache.shape()[axis];
    }
    Ok(cache.scatter(axis, &places.broadcast_to(update.shape())?, update)?)
}

fn reverse_sequence(call: &Call<'_>) -> Result<Tensor> {
    let x = call.input(0)?;
    let axis = |name, default| resolve(call.int(name)?.unwrap_or(default), x.rank());
    reversed(
        call,
        &x,
        &along(&call.input(1)?, axis("batch_axis", 1)?, x.rank())?,
        axis("time_axis", 0)?,
    )
}

/// `x` with the first `lengths` of its elements along the axis `time` in reverse. The lengths broadcast to it.
pub fn reversed(call: &Call<'_>, x: &Tensor, lengths: &Tensor, time: usize) -> Result<Tensor> {
    let steps = call.positions(x.shape()[time], time, x.rank())?;
    let sources = steps.lt(lengths).if_else(lengths - 1 - &steps, &steps);
    Ok(x.gather(time, &sources.broadcast_to(x.shape())?)?)
}

/// The input, and the attribute `axis`. Without one, the input is flattened.
fn input_and_axis(call: &Call<'_>) -> Result<(Tensor, usize)> {
    let x = call.input(0)?;
    match call.int("axis")? {
        Some(axis) => resolve(axis, x.rank()).map(|axis| (x, axis)),
        None => Ok((x.flatten(0, -1)?, 0)),
    }
}

fn compress(call: &Call<'_>) -> Result<Tensor> {
    let (x, axis) = input_and_axis(call)?;
    Ok(x.index_select(axis, &call.input(1)?.flatten(0, -1)?.nonzero()?.select(1, 0)?)?)
}

fn non_zero(call: &Call<'_>) -> Result<Tensor> {
    Ok(call.as_i64(&call.input(0)?.nonzero()?.t()?))
}

fn one_hot(call: &Call<'_>) -> Result<Tensor> {
    let (indices, depth, values) = (call.as_i64(&call.input(0)?), call.length(1)?, call.input(2)?);
    let (axis, rank) = (call.axis(-1, indices.rank() + 1)?, indices.rank() + 1);
    let is_hot =
        from_start(&indices, depth).unsqueeze(axis)?.eq(call.positions(depth, axis, rank)?);
    Ok(is_hot.if_else(values.select(0, 1)?, values.select(0, 0)?))
}

fn top_k(call: &Call<'_>) -> Result<Vec<Tensor>> {
    let x = call.input(0)?;
    let (axis, k) =
        (call.axis(-1, x.rank())?, call.int("k")?.map_or_else(|| call.length(1), size)?);
    let (values, indices) =
        if call.int("largest")? == Some(0) { x.bottomk(k, axis)? } else { x.topk(k, axis)? };
    Ok(vec![values, call.as_i64(&indices)])
}

fn unique(call: &Call<'_>) -> Result<Vec<Tensor>> {
    let (x, axis) = input_and_axis(call)?;
    let mut found = x.unique_slices(axis)?;
    if call.int("sorted")? == Some(0) {
        let order = found.first.argsort(0, Order::Ascending)?;
        found.values = found.values.index_select(axis, &order)?;
        found.first = found.first.index_select(0, &order)?;
        found.counts = found.counts.index_select(0, &order)?;
        found.inverse = order.argsort(0, Order::Ascending)?.index_select(0, &found.inverse)?;
    }
    let positions = [found.first, found.inverse, found.counts].map(|it| call.as_i64(&it));
    Ok([found.values].into_iter().chain(positions).collect())
}
