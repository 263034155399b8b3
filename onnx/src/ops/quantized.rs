//! Linear quantization, and ops on quantized integers. Scales and zero points stay on the device.

use twinsor::{Axes, DType, Keep, Tensor};

use super::conv::convolved;
use super::pool::global;
use super::{Op, many, one};
use crate::Result;
use crate::call::{Call, along, size, widened};

pub const OPS: &[Op] = &[
    one("QuantizeLinear", quantize_linear).folds(),
    one("DequantizeLinear", dequantize_linear).folds(),
    one("com.microsoft.QuantizeLinear", quantize_linear).folds(),
    one("com.microsoft.DequantizeLinear", dequantize_linear).folds(),
    many("DynamicQuantizeLinear", |call| dynamically_quantized(&call.input(0)?, ..).map(Vec::from)),
    one("MatMulInteger", |call| {
        product(&call.input(0)?, call.optional(2)?, &call.input(1)?, call.optional(3)?)
    }),
    one("ConvInteger", |call| conv_sums(call, [0, 2], [1, 3], None)),
    one("QLinearMatMul", qlinear_matmul),
    one("QLinearConv", qlinear_conv),
    one("com.microsoft.DynamicQuantizeMatMul", dynamic_matmul),
    one("com.microsoft.MatMulIntegerToFloat", matmul_to_float),
    one("com.microsoft.QGemm", qgemm),
    one("com.microsoft.QLinearAdd", |call| {
        requantized(call, &(real(call, 0)? + real(call, 3)?), 6)
    }),
    one("com.microsoft.QLinearMul", |call| {
        requantized(call, &(real(call, 0)? * real(call, 3)?), 6)
    }),
    one("com.microsoft.QLinearSigmoid", |call| requantized(call, &real(call, 0)?.sigmoid(), 3)),
    one("com.microsoft.QLinearGlobalAveragePool", qlinear_global_average),
];

/// The scale or the zero point `index` of `x`, so that it broadcasts: one for all, for each place along an axis, or for
/// each block along it.
fn parameter(call: &Call<'_>, index: usize, x: &Tensor) -> Result<Option<Tensor>> {
    let Some(given) = call.optional(index)? else { return Ok(None) };
    if given.numel() == 1 {
        return Ok(Some(given.reshape([])?));
    }
    let axis = call.axis(1, x.rank())?;
    let spread = match size(call.int("block_size")?.unwrap_or(0))? {
        0 => along(&given, axis, x.rank())?,
        block => given.repeat_interleave(block.min(x.shape()[axis]), axis)?.narrow(
            axis,
            0,
            x.shape()[axis],
        )?,
    };
    Ok(Some(spread.broadcast_to(x.shape())?))
}

/// `steps` rounded to even and moved by the zero point. The cast saturates.
fn levels(steps: &Tensor, zero_point: Option<Tensor>, dtype: DType) -> Tensor {
    zero_point
        .into_iter()
        .fold(widened(steps).round(), |steps, point| steps + point)
        .to_dtype(dtype)
}

/// Integers less their zero point, as i32.
fn centred(levels: &Tensor, zero_point: Option<Tensor>) -> Tensor {
    zero_point.into_iter().fold(levels.to_dtype(DType::I32), |levels, point| levels - point)
}

fn scale(call: &Call<'_>, x: &Tensor) -> Result<Tensor> {
    parameter(call, 1, x)?.ok_or_else(|| error!(Invalid, "needs a scale"))
}

fn quantize_linear(call: &Call<'_>) -> Result<Tensor> {
    let x = call.input(0)?;
    let (scale, zero_point) = (scale(call, &x)?, parameter(call, 2, &x)?);
    let dtype =
        zero_point.as_ref().map(Tensor::dtype).or(call.dtype("output_dtype")?).unwrap_or(DType::U8);
    let precision = call.dtype("precision")?.unwrap_or(scale.dtype());
    Ok(levels(&(x.to_dtype(precision) / scale.to_dtype(precision)), zero_point, dtype))
}

fn dequantize_linear(call: &Call<'_>) -> Result<Tensor> {
    let x = call.input(0)?;
    let scale = scale(call, &x)?;
    let dtype = call.dtype("output_dtype")?.unwrap_or(scale.dtype());
    Ok((centred(&x, parameter(call, 2, &x)?) * widened(&scale)).to_dtype(dtype))
}

/// The bytes, the scale and the zero point for a range that holds 0 and all of `x` along `axes`.
pub fn dynamically_quantized(x: &Tensor, axes: impl Axes + Copy) -> Result<[Tensor; 3]> {
    let (low, high) = match x.numel() {
        0 => (x.sum(axes)?, x.sum(axes)?),
        _ => (x.amin(axes)?.clamp_max(0), x.amax(axes)?.clamp_min(0)),
    };
    let scale = high.eq(&low).if_else(1, (&high - &low) / 255);
    let zero_point = levels(&(-low / &scale), None, DType::U8);
    Tensor::realize_all(&[&scale, &zero_point])?;
    Ok([levels(&(x / &scale), Some(zero_point.clone()), DType::U8), scale, zero_point])
}

/// A vector of scales or zero points of a product's left operand has one for each row.
fn by_row(parameter: Tensor) -> Result<Tensor> {
    Ok(match parameter.shape() {
        [1] => parameter.reshape([])?,
        [_] => parameter.unsqueeze(1)?,
        _ => parameter,
    })
}

/// `(a - a_zero) · (b - b_zero)`. It is the product of the bytes, which a device can multiply four at a time, less
/// what the zero points add.
fn product(
    a: &Tensor,
    a_zero: Option<Tensor>,
    b: &Tensor,
    b_zero: Option<Tensor>,
) -> Result<Tensor> {
    let a_zero = a_zero.map(by_row).transpose()?;
    if a.rank() < 2 || b.rank() < 2 {
        return Ok(centred(a, a_zero).matmul(&centred(b, b_zero))?);
    }
    let of_columns = a_zero.as_ref().map(|zero| b.sum(Keep(-2)).map(|sums| sums * zero));
    let of_rows =
        b_zero.map(|zero| centred(a, a_zero.clone()).sum(Keep(-1)).map(|sums| sums * zero));
    Ok(of_columns
        .into_iter()
        .chain(of_rows)
        .try_fold(a.matmul(b)?, |sums, excess| excess.map(|it| sums - it))?)
}

/// The sums of a convolution, from the places of the input and of the weight, each with its zero point.
fn conv_sums(
    call: &Call<'_>,
    x: [usize; 2],
    weight: [usize; 2],
    bias: Option<Tensor>,
) -> Result<Tensor> {
    let operand = |[levels, zero]: [usize; 2]| {
        let levels = call.input(levels)?;
        let zero = call.optional(zero)?.map(|zero| along(&zero, 0, levels.rank())).transpose()?;
        Result::<_>::Ok(centred(&levels, zero))
    };
    convolved(call, &operand(x)?, &operand(weight)?, bias.as_ref())
}

/// The real values of the input `index`, which its scale and its zero point follow.
fn real(call: &Call<'_>, index: usize) -> Result<Tensor> {
    Ok(centred(&call.input(index)?, call.optional(index + 2)?) * call.input(index + 1)?)
}

/// The levels of `real`, by the scale at `index` and the zero point after it.
fn requantized(call: &Call<'_>, real: &Tensor, index: usize) -> Result<Tensor> {
    rescaled(call, real / call.input(index)?, index)
}

/// The same from `steps` of that scale.
fn rescaled(call: &Call<'_>, steps: Tensor, index: usize) -> Result<Tensor> {
    let zero_point = call.optional(index + 1)?;
    let dtype = zero_point.as_ref().unwrap_or(&call.input(0)?).dtype();
    Ok(levels(&steps, zero_point, dtype))
}

fn qlinear_matmul(call: &Call<'_>) -> Result<Tensor> {
    let sums = product(&call.input(0)?, call.optional(2)?, &call.input(3)?, call.optional(5)?)?;
    let ratio = widened(&by_row(call.input(1)?)?) * call.input(4)? / by_row(call.input(6)?)?;
    rescaled(call, sums * ratio, 6)
}

fn qlinear_conv(call: &Call<'_>) -> Result<Tensor> {
    let sums = conv_sums(call, [0, 2], [3, 5], call.optional(8)?)?;
    let ratio = call.input(1)? * along(&call.input(4)?, 1, sums.rank())? / call.input(6)?;
    rescaled(call, sums * ratio, 6)
}

fn qgemm(call: &Call<'_>) -> Result<Tensor> {
    let operand = |index, flag| super::products::operand(call, call.input(index)?, flag);
    let sums = product(
        &operand(0, "transA")?,
        call.optional(2)?,
        &operand(3, "transB")?,
        call.optional(5)?,
    )?;
    let sums = call.optional(6)?.into_iter().fold(sums, |sums, bias| sums + bias);
    let unit = call.input(1)? * call.input(4)? * call.float("alpha")?.unwrap_or(1.0);
    match call.optional(7)? {
        Some(scale) => rescaled(call, sums * (unit / scale), 7),
        None => Ok(sums * unit),
    }
}

/// `sums` in units of `unit`, plus the bias at `index`.
fn to_float(call: &Call<'_>, sums: Tensor, unit: Tensor, index: usize) -> Result<Tensor> {
    let real =
        call.optional(index)?.into_iter().fold(sums * widened(&unit), |real, bias| real + bias);
    Ok(real.to_dtype(unit.dtype()))
}

fn dynamic_matmul(call: &Call<'_>) -> Result<Tensor> {
    let [a, scale, zero_point] = dynamically_quantized(&call.input(0)?, ..)?;
    to_float(
        call,
        product(&a, Some(zero_point), &call.input(1)?, call.optional(3)?)?,
        scale * call.input(2)?,
        4,
    )
}

fn matmul_to_float(call: &Call<'_>) -> Result<Tensor> {
    let sums = product(&call.input(0)?, call.optional(4)?, &call.input(1)?, call.optional(5)?)?;
    to_float(call, sums, by_row(call.input(2)?)? * call.input(3)?, 6)
}

fn qlinear_global_average(call: &Call<'_>) -> Result<Tensor> {
    let channels = if call.flag("channels_last")? { -1 } else { 1 };
    let means = global(&real(call, 0)?.movedim(channels, 1)?, |x, axes| x.mean(axes))?;
    requantized(call, &means.movedim(1, channels)?, 3)
}
