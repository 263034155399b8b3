//! Constants, ranges and random numbers.

use twinsor::{DType, Device, Generator, Replacement, Scalar, Tensor};

use super::{Op, many, one};
use crate::Result;
use crate::call::{Call, dims, rounded_once, size};
use crate::graph::missing;
use crate::value::held_as;

pub const OPS: &[Op] = &[
    one("Constant", |_| bail!(Invalid, "a constant is made at loading")),
    one("ConstantOfShape", constant_of_shape).folds(),
    one("Range", range).folds(),
    one("EyeLike", eye_like),
    one("RandomNormal", |call| normal(call, stated(call)?)),
    one("RandomNormalLike", |call| normal(call, like(call)?)),
    one("RandomUniform", |call| uniform(call, stated(call)?)),
    one("RandomUniformLike", |call| uniform(call, like(call)?)),
    one("Bernoulli", |call| Ok(call.input(0)?.bernoulli(call.random()?)?.to_dtype(like(call)?.1))),
    one("Multinomial", multinomial),
    many("Dropout", dropout),
];

fn constant_of_shape(call: &Call<'_>) -> Result<Tensor> {
    let value = match call.tensor("value")? {
        Some(value) => value.on(call.device)?.reshape([])?,
        None => Tensor::zeros([], DType::F32, call.device)?,
    };
    Ok(value.broadcast_to(call.sizes(0)?)?)
}

fn range(call: &Call<'_>) -> Result<Tensor> {
    let dtype = held_as(call.value(0)?.tensor()?.dtype(), call.device);
    let lacking = || error!(Invalid, "needs a start, a limit and a delta that is not 0");
    if !dtype.is_float() {
        let (Some(start), Some(limit), Some(delta @ (..=-1 | 1..))) =
            (call.integer(0)?, call.integer(1)?, call.integer(2)?)
        else {
            return Err(lacking());
        };
        let end = if delta > 0 { limit.max(start) } else { limit.min(start) };
        return Ok(Tensor::arange(start, end, delta, dtype, call.device)?);
    }
    let (Some(start), Some(limit), Some(delta)) =
        (call.real(0)?, call.real(1)?, call.real(2)?.filter(|&it| it != 0.0))
    else {
        return Err(lacking());
    };
    // The count is worked out in the dtype's own arithmetic, so 0.3 is not in the range from 0 to 0.3.
    let steps = (limit - start) / delta;
    let steps = if dtype == DType::F64 { steps } else { f64::from(steps as f32) };
    let places = call.positions(size(steps.ceil().max(0.0) as i64)?, 0, 1)?;
    Ok((places.to_dtype(dtype.promote(DType::F32)) * delta + start).to_dtype(dtype))
}

fn eye_like(call: &Call<'_>) -> Result<Tensor> {
    let ([rows, columns], (_, dtype)) = (dims(call.value(0)?.tensor()?)?, like(call)?);
    let above = call.positions(columns, 1, 2)? - call.positions(rows, 0, 2)?;
    Ok(above.eq(call.int("k")?.unwrap_or(0)).to_dtype(dtype))
}

/// The shape and the dtype of a result.
type Form = (Vec<usize>, DType);

fn stated(call: &Call<'_>) -> Result<Form> {
    let shape = call.ints("shape")?.ok_or_else(|| missing("shape"))?;
    Ok((
        shape.iter().map(|&it| size(it)).collect::<Result<_>>()?,
        call.dtype("dtype")?.unwrap_or(DType::F32),
    ))
}

fn like(call: &Call<'_>) -> Result<Form> {
    let x = call.value(0)?.tensor()?;
    Ok((x.shape().into(), call.dtype("dtype")?.unwrap_or(held_as(x.dtype(), call.device))))
}

type Distribution = fn(Vec<usize>, DType, &Device, &Generator) -> twinsor::Result<Tensor>;

fn drawn(
    call: &Call<'_>,
    (shape, dtype): Form,
    draw: Distribution,
    scale: f64,
    shift: f64,
) -> Result<Tensor> {
    rounded_once(&draw(shape, dtype, call.device, call.random()?)?, |x| Ok(x * scale + shift))
}

fn normal(call: &Call<'_>, form: Form) -> Result<Tensor> {
    drawn(
        call,
        form,
        Tensor::randn,
        call.float("scale")?.unwrap_or(1.0),
        call.float("mean")?.unwrap_or(0.0),
    )
}

fn uniform(call: &Call<'_>, form: Form) -> Result<Tensor> {
    let (low, high) = (call.float("low")?.unwrap_or(0.0), call.float("high")?.unwrap_or(1.0));
    drawn(call, form, Tensor::rand, high - low, low)
}

/// The input holds logits.
fn multinomial(call: &Call<'_>) -> Result<Tensor> {
    let (weights, count) = (call.input(0)?.softmax(-1)?, call.count("sample_size", 1)?);
    let classes = weights.multinomial(count, Replacement::With, call.random()?)?;
    Ok(classes.to_dtype(call.dtype("dtype")?.unwrap_or(DType::I32)))
}

fn dropout(call: &Call<'_>) -> Result<Vec<Tensor>> {
    let x = call.input(0)?;
    let is_off = call.given(2).is_none() || call.single(2) == Some(Scalar::Integer(0));
    if is_off {
        let mask = Tensor::ones(
            x.shape(),
            if call.opset < 10 { x.dtype() } else { DType::Bool },
            call.device,
        )?;
        return Ok(vec![x, mask]);
    }
    let ratio =
        call.optional(1)?.map_or_else(|| Tensor::full([], 0.5, DType::F32, call.device), Ok)?;
    let ratio = call.input(2)?.if_else(ratio, 0);
    let is_kept = Tensor::rand(x.shape(), DType::F32, call.device, call.random()?)?.ge(&ratio);
    Ok(vec![is_kept.if_else(&x / (1 - ratio), 0).to_dtype(x.dtype()), is_kept])
}
