//! Sequences of tensors, and optionals.

use twinsor::{DType, Tensor};

use super::{Op, one, values};
use crate::Result;
use crate::call::{Call, resolve};
use crate::value::Value;

pub const OPS: &[Op] = &[
    values("SequenceEmpty", |_| sequence([])),
    values("SequenceConstruct", |call| {
        sequence((0..call.inputs.len()).filter_map(|index| call.given(index).cloned()))
    }),
    values("SequenceLength", |call| {
        Ok(vec![Value::scalar(call.value(0)?.sequence()?.len(), DType::I64)?])
    }),
    values("SequenceAt", |call| {
        elements_and_place(call).map(|(all, place)| vec![all[place].clone()])
    }),
    values("SequenceErase", |call| {
        elements_and_place(call)
            .and_then(|(all, place)| sequence([&all[..place], &all[place + 1..]].concat()))
    }),
    values("SequenceInsert", insert),
    values("SplitToSequence", split),
    one("ConcatFromSequence", concat),
    values("Optional", |call| Ok(vec![call.given(0).cloned().unwrap_or(Value::Nothing)])),
    values("OptionalHasElement", |call| {
        Ok(vec![Value::scalar(element(call).is_some(), DType::Bool)?])
    }),
    values("OptionalGetElement", |call| {
        Ok(vec![element(call).ok_or_else(|| error!(Invalid, "the optional is empty"))?])
    }),
];

/// One result, which is a sequence of tensors.
pub fn sequence(elements: impl IntoIterator<Item = Value>) -> Result<Vec<Value>> {
    let checked = |element: Value| element.tensor().map(drop).map(|()| element);
    Ok(vec![Value::Sequence(elements.into_iter().map(checked).collect::<Result<_>>()?)])
}

fn element(call: &Call<'_>) -> Option<Value> {
    call.given(0).filter(|value| !matches!(value, Value::Nothing)).cloned()
}

/// The place is the last by default.
fn elements_and_place<'a>(call: &Call<'a>) -> Result<(&'a [Value], usize)> {
    let all = call.value(0)?.sequence()?;
    Ok((all, resolve(call.integer(1)?.unwrap_or(-1), all.len())?))
}

fn insert(call: &Call<'_>) -> Result<Vec<Value>> {
    let (all, new) = (call.value(0)?.sequence()?, call.value(1)?);
    let place = call
        .integer(2)?
        .filter(|&place| place != all.len() as i64)
        .map_or(Ok(all.len()), |it| resolve(it, all.len()))?;
    sequence(all[..place].iter().chain([new]).chain(&all[place..]).cloned())
}

fn split(call: &Call<'_>) -> Result<Vec<Value>> {
    let x = call.input(0)?;
    let axis = call.axis(0, x.rank())?;
    let parts = match call.given(1) {
        None if call.int("keepdims")? == Some(0) => x.unbind(axis)?,
        None => x.split(1, axis)?,
        Some(_) if call.shape(1)?.is_empty() => x.split(call.length(1)?, axis)?,
        Some(_) => x.split_with_sizes(call.sizes(1)?, axis)?,
    };
    sequence(parts.into_iter().map(Value::from))
}

fn concat(call: &Call<'_>) -> Result<Tensor> {
    let parts: Vec<_> = call
        .value(0)?
        .sequence()?
        .iter()
        .map(|part| part.on(call.device))
        .collect::<Result<_>>()?;
    let axis = call.int("axis")?.unwrap_or(0) as isize;
    Ok(if call.flag("new_axis")? {
        Tensor::stack(&parts, axis)?
    } else {
        Tensor::cat(&parts, axis)?
    })
}
