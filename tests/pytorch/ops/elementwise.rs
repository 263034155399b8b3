//! Elementwise ops and activations.

use twinsor::{Tensor, Tolerance};

use crate::args::{Args, Outcome, unknown};

pub fn run(op: &str, args: &Args<'_>) -> Outcome<Option<Vec<Tensor>>> {
    let x = || args.tensor("input");
    macro_rules! by_name {
        ($name:expr; $($unary:ident)*; $($binary:ident)*) => {
            match $name {
                $(stringify!($unary) => return Ok(Some(vec![x()?.$unary()])),)*
                $(stringify!($binary) => {
                    return Ok(Some(vec![either!(args["other"], |y| x()?.$binary(y))]));
                })*
                _ => {}
            }
        };
    }
    by_name! {
        op.trim_start_matches("F.");
        abs sign floor ceil round trunc frac sqrt rsqrt reciprocal square exp exp2 expm1 log log2
        log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf isnan isinf
        isfinite logical_not sigmoid relu relu6 selu silu mish hardswish hardsigmoid;
        floor_divide fmod atan2 maximum minimum hypot logaddexp eq ne lt le gt ge logical_and
        logical_or logical_xor
    }
    let result = match op {
        "to" => x()?.to_dtype(args.get("dtype")?),
        "neg" => -x()?,
        "bitwise_not" => !x()?,
        "add" => either!(args["other"], |y| x()? + y),
        "sub" => either!(args["other"], |y| x()? - y),
        "mul" => either!(args["other"], |y| x()? * y),
        "div" => either!(args["other"], |y| x()? / y),
        "remainder" => either!(args["other"], |y| x()? % y),
        "bitwise_and" => either!(args["other"], |y| x()? & y),
        "bitwise_or" => either!(args["other"], |y| x()? | y),
        "bitwise_xor" => either!(args["other"], |y| x()? ^ y),
        "bitwise_left_shift" => either!(args["other"], |y| x()? << y),
        "bitwise_right_shift" => either!(args["other"], |y| x()? >> y),
        "pow" => either!(args["exponent"], |y| x()?.pow(y)),
        "lerp" => either!(args["weight"], |weight| x()?.lerp(args.tensor("end")?, weight)),
        "masked_fill" => either!(args["value"], |y| x()?.masked_fill(&args.tensor("mask")?, y)),
        "where" => {
            let condition = args.tensor("condition")?;
            either!(args["input"], |x| either!(args["other"], |y| condition.if_else(x, y)))
        }
        "clamp" => match (args.has("min"), args.has("max")) {
            (true, true) => {
                either!(args["min"], |min| either!(args["max"], |max| x()?.clamp(min, max)))
            }
            (true, false) => either!(args["min"], |min| x()?.clamp_min(min)),
            (false, _) => either!(args["max"], |max| x()?.clamp_max(max)),
        },
        "nan_to_num" => x()?.nan_to_num(
            args.or("nan", 0.0)?,
            args.optional("posinf")?,
            args.optional("neginf")?,
        ),
        "isclose" => x()?.isclose(args.tensor("other")?, tolerance(args)?),
        "allclose" => {
            Tensor::new(x()?.allclose(args.tensor("other")?, tolerance(args)?)?, args.device)?
        }
        "equal" => Tensor::new(x()?.equal(&args.tensor("other")?)?, args.device)?,
        "F.gelu" => match args.or("approximate", String::from("none"))?.as_str() {
            "none" => x()?.gelu(),
            "tanh" => x()?.gelu_tanh(),
            other => return unknown("approximation", other),
        },
        "F.leaky_relu" => x()?.leaky_relu(args.or("negative_slope", 0.01)?),
        "F.elu" => x()?.elu(args.or("alpha", 1.0)?),
        "F.softplus" => x()?.softplus(args.or("beta", 1.0)?, args.or("threshold", 20.0)?),
        "F.hardtanh" => x()?.clamp(args.or("min_val", -1.0)?, args.or("max_val", 1.0)?),
        "F.logsigmoid" => x()?.log_sigmoid(),
        "F.prelu" => x()?.prelu(&args.tensor("weight")?)?,
        "F.glu" => x()?.glu(args.or("dim", -1)?)?,
        _ => return Ok(None),
    };
    Ok(Some(vec![result]))
}

fn tolerance(args: &Args<'_>) -> Outcome<Tolerance> {
    let mut tolerance = Tolerance::default();
    tolerance = args.optional("rtol")?.map_or(tolerance, |rtol| tolerance.rtol(rtol));
    tolerance = args.optional("atol")?.map_or(tolerance, |atol| tolerance.atol(atol));
    Ok(args.optional("equal_nan")?.map_or(tolerance, |equal| tolerance.equal_nan(equal)))
}
