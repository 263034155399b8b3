//! Quantization. A case writes one as `[dtype, scale, zero point]`, or as
//! `[dtype, scales, zero points, axis]`.

use serde_json::Value;
use twinsor::{DType, Quantization, QuantizedOptions, Tensor};

use super::windows::conv_options;
use crate::args::{Args, FromArg, Outcome, unknown};

pub fn run(op: &str, args: &Args<'_>) -> Outcome<Vec<Tensor>> {
    let input = || args.tensor("input");
    let result = match op {
        "quantize" => input()?.quantize(&args.get("quantization")?),
        "dequantize" => input()?.dequantize(&args.get("quantization")?),
        "quantized_matmul" | "quantized_conv2d" => {
            let (from, by) = (args.get("of_input")?, args.get("of_weight")?);
            let to = args.optional("of_output")?;
            let quantized =
                to.iter().fold(QuantizedOptions::new(&from, &by), QuantizedOptions::output);
            let (weight, bias) = (args.tensor("weight")?, args.optional("bias")?);
            if op == "quantized_matmul" {
                input()?.quantized_matmul(&weight, bias.as_ref(), quantized)
            } else {
                input()?.quantized_conv2d(&weight, bias.as_ref(), conv_options(args)?, quantized)
            }
        }
        _ => return unknown("op", op),
    };
    Ok(vec![result?])
}

impl FromArg for Quantization {
    fn from_arg(value: &Value, _: &[Tensor]) -> Option<Self> {
        let dtype = DType::from_arg(&value[0], &[])?;
        let scales: Vec<_> =
            Vec::<f64>::from_arg(&value[1], &[])?.iter().map(|&scale| scale as f32).collect();
        let points = Vec::<i32>::from_arg(&value[2], &[])?;
        Some(match isize::from_arg(&value[3], &[]) {
            Some(axis) => Self::per_channel(&scales, &points, axis, dtype),
            None => Self::per_tensor(scales[0], points[0], dtype),
        })
    }
}
