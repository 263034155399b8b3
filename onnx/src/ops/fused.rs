//! The ops that `optimize/fusions.rs` puts in place of several nodes. Each declines operands for which it would
//! not give what those nodes do.

use std::f64::consts::PI;

use twinsor::{AttentionOptions, Tensor};

use super::norm::{Centre, normalized};
use super::shape::reshaped;
use super::{Op, Run};
use crate::Result;
use crate::call::{Call, resolve_all};

pub const OPS: &[Op] = &[
    Op::new("fused.LayerNorm", Run::Fused(|call| norm(call, Centre::Mean))),
    Op::new("fused.RmsNorm", Run::Fused(|call| norm(call, Centre::Zero))),
    Op::new("fused.Gelu", Run::Fused(|call| Ok(Some(call.input(0)?.gelu())))),
    Op::new("fused.GeluTanh", Run::Fused(|call| Ok(Some(call.input(0)?.gelu_tanh())))),
    Op::new("fused.Atan2", Run::Fused(atan2)),
    Op::new("fused.Attention", Run::Fused(attention)),
];

/// A score this low hides a key whatever is added to it, so putting it in a score's place is the same as adding it.
const HIDING: f64 = -1e30;

#[rustfmt::skip]
pub const ATTENTION_INPUTS: [&str; 14] = [
    "query", "query factor", "key", "key factor", "value", "factor", "divisor", "visible", "hidden", "fill", "mask",
    "split", "joined", "blind",
];

/// The first of the axes of `rank` that the nodes reduced, if those are the last ones.
fn first_reduced(call: &Call<'_>, rank: usize) -> Option<usize> {
    let axes = resolve_all(call.ints("axes").ok()??, rank).ok()?;
    axes.iter().min().copied().filter(|first| first + axes.len() == rank)
}

/// The input `index`, if it is a known number that would not add axes to a tensor of `rank`.
fn number(call: &Call<'_>, index: usize, rank: usize) -> Option<f64> {
    call.single(index)
        .filter(|_| call.shape(index).is_ok_and(|shape| shape.len() <= rank))
        .map(f64::from)
}

fn norm(call: &Call<'_>, centre: Centre) -> Result<Option<Tensor>> {
    let x = call.input(0)?;
    let eps = number(call, 1, x.rank())
        .filter(|eps| eps.is_finite() && *eps >= 0.0 && x.dtype().is_float());
    let Some((first, eps)) = first_reduced(call, x.rank()).zip(eps) else { return Ok(None) };
    normalized(&x, first, centre, [call.optional(2)?, call.optional(3)?], eps).map(Some)
}

/// At the origin this is 0, as in the program that was exported, where the nodes divide 0 by 0. A spectrum of
/// silence has such points.
fn atan2(call: &Call<'_>) -> Result<Option<Tensor>> {
    let (y, x) = (call.input(0)?, call.input(1)?);
    // The nodes take any 0 for one just below the axis.
    let on_axis = x.lt(0).if_else(-PI, 0.0);
    Ok(Some(y.eq(0).if_else(x.isnan().if_else(&x, on_axis), y.atan2(&x)).to_dtype(y.dtype())))
}

fn attention(call: &Call<'_>) -> Result<Option<Tensor>> {
    let place = |name| ATTENTION_INPUTS.iter().position(|own| *own == name).unwrap_or(usize::MAX);
    let given = |name| call.optional(place(name));
    let value = call.input(place("value"))?;
    let (rank, mut scale) = (value.rank(), 1.0);
    // `None` if the input is there and is no number.
    let number_or = |name, default| {
        call.given(place(name)).map_or(Some(default), |_| number(call, place(name), rank))
    };

    // A product with a number goes into the scale, whichever of the two is the number.
    let mut operand = |first, second| match (number_or(first, 1.0), number_or(second, 1.0)) {
        (_, Some(factor)) => call.input(place(first)).inspect(|_| scale *= factor),
        (Some(factor), None) => call.input(place(second)).inspect(|_| scale *= factor),
        (None, None) => Ok(call.input(place(first))? * call.input(place(second))?),
    };
    let (query, key) = (operand("query", "query factor")?, operand("key", "key factor")?);
    let (Some(factor), Some(divisor), Some(fill @ ..=HIDING), Some(0.0)) = (
        number_or("factor", 1.0),
        number_or("divisor", 1.0),
        number_or("fill", HIDING),
        number_or("blind", 0.0),
    ) else {
        return Ok(None);
    };
    let scale = scale * factor / divisor;
    let ([batch @ .., queries, _], [key_batch @ .., _, keys], [value_batch @ .., _, width]) =
        (query.shape(), key.shape(), value.shape())
    else {
        return Ok(None);
    };
    let are_floats = [&query, &key, &value].iter().all(|it| it.dtype().is_float());
    if [key_batch, value_batch] != [batch; 2]
        || first_reduced(call, rank) != Some(rank - 1)
        || !are_floats
        || !scale.is_normal()
    {
        return Ok(None);
    }

    let scores = [batch, &[*queries, *keys]].concat();
    let mut masked = scores.clone();
    let hidden = given("visible")?.map(|visible| !visible).or(given("hidden")?);
    if call.given(place("split")).is_some() {
        let shape = |name, old: &[usize]| reshaped(old, &call.integers(place(name))?, false);
        masked = shape("split", &scores)?;
        if !masked.ends_with(&[*queries, *keys])
            || shape("joined", &masked)? != scores
            || hidden.is_some()
        {
            return Ok(None);
        }
    }
    let masks = hidden.map(|hidden| hidden.if_else(fill, 0.0)).into_iter().chain(given("mask")?);
    let mask = masks.reduce(|a, b| a + b);
    if mask.as_ref().is_some_and(|mask| mask.broadcast_to(&masked).is_err()) {
        return Ok(None);
    }
    let by_head =
        |x: &Tensor| x.reshape([&masked[..masked.len() - 2], &x.shape()[rank - 2..]].concat());
    let options = AttentionOptions::default().mask(mask.as_ref()).scale(scale);
    let result = by_head(&query)?.scaled_dot_product_attention(
        &by_head(&key.t()?)?,
        &by_head(&value)?,
        options,
    )?;
    Ok(Some(result.to_dtype(value.dtype()).reshape([batch, &[*queries, *width]].concat())?))
}
