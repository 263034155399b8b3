//! Functions of elements, activations and casts.

use twinsor::{DType, Tensor};

use super::{Op, one, values};
use crate::Result;
use crate::call::{Call, rounded_once};
use crate::run::OVERFLOW;
use crate::value::{Value, held_as};

/// Ops that are an expression of their inputs.
macro_rules! function {
    ($name:literal, |$x:ident| $result:expr) => {
        one($name, |call| call.input(0).map(|$x| $result)).folds()
    };
    ($name:literal, |$a:ident, $b:ident| $result:expr) => {
        one($name, |call| call.input(0).and_then(|$a| call.input(1).map(|$b| $result))).folds()
    };
}

/// Activations of several steps, with their attributes and the defaults of those.
macro_rules! activation {
    ($name:literal, |$x:ident $(, $setting:ident = $default:literal)*| $result:expr) => {
        one($name, |call| {
            $(let $setting = call.float(stringify!($setting))?.unwrap_or($default);)*
            rounded_once(&call.input(0)?, |$x| Ok($result))
        })
    };
}

pub const OPS: &[Op] = &[
    function!("Abs", |x| x.abs()),
    function!("Acos", |x| x.acos()),
    function!("Acosh", |x| x.acosh()),
    function!("Asin", |x| x.asin()),
    function!("Asinh", |x| x.asinh()),
    function!("Atan", |x| x.atan()),
    function!("Atanh", |x| x.atanh()),
    function!("BitwiseNot", |x| !x),
    function!("Ceil", |x| x.ceil()),
    function!("Cos", |x| x.cos()),
    function!("Cosh", |x| x.cosh()),
    function!("Erf", |x| x.erf().to_dtype(x.dtype())),
    function!("Exp", |x| x.exp()),
    function!("Floor", |x| x.floor()),
    function!("HardSwish", |x| x.hardswish()),
    function!("IsNaN", |x| x.isnan()),
    function!("Log", |x| x.log()),
    function!("Mish", |x| x.mish()),
    function!("Neg", |x| -x),
    function!("Not", |x| x.logical_not()),
    function!("Reciprocal", |x| x.reciprocal()),
    function!("Relu", |x| x.relu()),
    function!("Round", |x| x.round()),
    function!("Sigmoid", |x| x.sigmoid()),
    function!("Sign", |x| x.sign()),
    function!("Sin", |x| x.sin()),
    function!("Sinh", |x| x.sinh()),
    function!("Softplus", |x| x.logaddexp(0)),
    function!("Sqrt", |x| x.sqrt()),
    function!("Tan", |x| x.tan()),
    function!("Tanh", |x| x.tanh()),
    function!("com.microsoft.Gelu", |x| x.gelu()),
    function!("Add", |a, b| a + b).can_overflow(),
    function!("Sub", |a, b| a - b).can_overflow(),
    function!("Mul", |a, b| a * b).can_overflow(),
    function!("Div", |a, b| divided(&a, &b)),
    function!("And", |a, b| a & b),
    function!("Or", |a, b| a | b),
    function!("Xor", |a, b| a ^ b),
    function!("BitwiseAnd", |a, b| a & b),
    function!("BitwiseOr", |a, b| a | b),
    function!("BitwiseXor", |a, b| a ^ b),
    function!("Equal", |a, b| a.eq(b)),
    function!("Greater", |a, b| a.gt(b)),
    function!("GreaterOrEqual", |a, b| a.ge(b)),
    function!("Less", |a, b| a.lt(b)),
    function!("LessOrEqual", |a, b| a.le(b)),
    function!("PRelu", |x, slope| x.lt(0).if_else(&x * slope, &x)),
    function!("com.microsoft.BiasGelu", |x, bias| (x + bias).gelu()),
    activation!("Celu", |x, alpha = 1.0| x.gt(0).if_else(x, (x / alpha).expm1() * alpha)),
    activation!("Elu", |x, alpha = 1.0| x.elu(alpha)),
    activation!("HardSigmoid", |x, alpha = 0.2, beta = 0.5| (x * alpha + beta).clamp(0, 1)),
    activation!("LeakyRelu", |x, alpha = 0.01| x.leaky_relu(alpha)),
    activation!("Selu", |x, alpha = 1.673_263_192_176_818_8, gamma = 1.050_701_022_148_132_3| x.elu(alpha) * gamma),
    activation!("Shrink", |x, bias = 0.0, lambd = 0.5| x.lt(-lambd).if_else(x + bias, x.gt(lambd).if_else(x - bias, 0))),
    activation!("Softsign", |x| x / (x.abs() + 1)),
    activation!("Swish", |x, alpha = 1.0| x * (x * alpha).sigmoid()),
    activation!("ThresholdedRelu", |x, alpha = 1.0| x.gt(alpha).if_else(x, 0)),
    activation!("com.microsoft.QuickGelu", |x, alpha = 1.702| x * (x * alpha).sigmoid()),
    one("Gelu", gelu),
    one("com.microsoft.FastGelu", fast_gelu),
    one("Max", |call| combined(call, |a, b| a.maximum(b))).folds(),
    one("Min", |call| combined(call, |a, b| a.minimum(b))).folds(),
    one("Sum", |call| combined(call, |a, b| a + b)).folds(),
    one("Mean", |call| Ok(combined(call, |a, b| a + b)? / call.inputs.len())).folds(),
    one("Where", |call| Ok(call.input(0)?.if_else(call.input(1)?, call.input(2)?))).folds(),
    one("BitShift", bit_shift).folds(),
    one("Clip", clip).folds(),
    one("IsInf", is_inf).folds(),
    one("Mod", modulo).folds(),
    one("Pow", power).folds().can_overflow(),
    one("BitCast", |call| Ok(call.input(0)?.view_dtype(exact_target(call)?)?)).folds(),
    one("Cast", |call| cast(&call.input(0)?, exact_target(call)?)).folds(),
    values("CastLike", cast_like),
];

/// Among integers, it is rounded towards zero.
pub fn divided(a: &Tensor, b: &Tensor) -> Tensor {
    if a.dtype().is_float() { a / b } else { (a - a.fmod(b)).floor_divide(b) }
}

fn combined(call: &Call<'_>, combine: fn(Tensor, Tensor) -> Tensor) -> Result<Tensor> {
    (1..call.inputs.len())
        .try_fold(call.input(0)?, |result, index| Ok(combine(result, call.input(index)?)))
}

fn gelu(call: &Call<'_>) -> Result<Tensor> {
    let (x, is_tanh) =
        (call.input(0)?, call.choice("approximate", &[("none", false), ("tanh", true)])?);
    Ok(if is_tanh { x.gelu_tanh() } else { x.gelu() })
}

fn fast_gelu(call: &Call<'_>) -> Result<Tensor> {
    Ok(call.optional(1)?.into_iter().fold(call.input(0)?, |x, bias| x + bias).gelu_tanh())
}

fn bit_shift(call: &Call<'_>) -> Result<Tensor> {
    let (x, count) = (call.input(0)?, call.input(1)?);
    Ok(if call.choice("direction", &[("LEFT", true), ("RIGHT", false)])? {
        x << count
    } else {
        x >> count
    })
}

fn clip(call: &Call<'_>) -> Result<Tensor> {
    let mut x = call.input(0)?;
    if call.opset < 11 {
        let largest = f64::from(f32::MAX);
        return Ok(
            x.clamp(call.float("min")?.unwrap_or(-largest), call.float("max")?.unwrap_or(largest))
        );
    }
    if let Some(lowest) = call.optional(1)? {
        x = x.maximum(lowest);
    }
    Ok(call.optional(2)?.into_iter().fold(x, |x, highest| x.minimum(highest)))
}

fn is_inf(call: &Call<'_>) -> Result<Tensor> {
    let x = call.input(0)?;
    let side = |name, infinity: f64| Result::<_>::Ok(x.eq(infinity) & (call.int(name)? != Some(0)));
    Ok(side("detect_negative", f64::NEG_INFINITY)? | side("detect_positive", f64::INFINITY)?)
}

fn modulo(call: &Call<'_>) -> Result<Tensor> {
    let (a, b) = (call.input(0)?, call.input(1)?);
    Ok(if call.flag("fmod")? { a.fmod(b) } else { a % b })
}

/// The result has the dtype of the base.
fn power(call: &Call<'_>) -> Result<Tensor> {
    let (base, exponent) = (call.input(0)?, call.input(1)?);
    let known = call.single(1).map(f64::from).filter(|_| exponent.rank() <= base.rank());
    let result = match known {
        Some(2.0) => base.square(),
        Some(3.0) if base.dtype().is_float() => rounded_once(&base, |x| Ok(x * x * x))?,
        _ if base.dtype().is_float() => base.pow(exponent),
        // A float's power may fall just short of the integer that it should be.
        _ => {
            let (whole, real) =
                (exponent.to_dtype(base.dtype()), base.pow(exponent.to_dtype(DType::F32)));
            (whole.eq(&exponent) & whole.ge(0))
                .if_else(base.pow(&whole), real.to_dtype(base.dtype()))
        }
    };
    Ok(result.to_dtype(base.dtype()))
}

/// The attribute `to`, even if the device lacks it.
fn exact_target(call: &Call<'_>) -> Result<DType> {
    crate::signature::dtype_of(call.int("to")?.ok_or_else(|| crate::graph::missing("to"))?)
}

fn cast(x: &Tensor, dtype: DType) -> Result<Tensor> {
    let held = held_as(dtype, x.device());
    let may_be_lost = held != dtype && (x.dtype().is_float() || x.dtype() == DType::U32);
    let result = x.to_dtype(held);
    if !may_be_lost {
        return Ok(result);
    }
    let limit = 1i64 << 31;
    Ok(result.assert(&!(x.ge(limit) | x.lt(-limit)), OVERFLOW)?)
}

/// Only the dtype of the second input counts, so a known value stays known.
fn cast_like(call: &Call<'_>) -> Result<Vec<Value>> {
    let (x, dtype) = (call.value(0)?, call.value(1)?.tensor()?.dtype());
    let result = cast(x.tensor()?, dtype)?;
    Ok(vec![if x.as_known().is_some() { Value::known(result)? } else { result.into() }])
}
