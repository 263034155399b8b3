//! 8-bit ops, which give the same bits everywhere.

use super::prelude::*;
use crate::{ConvOptions, Quantization, QuantizedOptions};

type Product = fn(&Tensor, &Tensor, Option<&Tensor>, QuantizedOptions<'_>) -> Result<Tensor>;

/// The record of a product of u8 with i8 that has five output channels.
fn product(name: &'static str, input: &[usize], weight: &[usize], product: Product) -> Record {
    let (x, weight) = (between(0, 256, input), between(-128, 128, weight).of(I8));
    let sample = sample!(x = x, weight = weight, bias = between(-999, 999, [5]).of(I32) => {
        let [of_x, of_weight, of_result] = [(0.02, 120, U8), (0.01, -3, I8), (0.15, 128, U8)]
            .map(|(scale, zero_point, dtype)| Quantization::per_tensor(scale, zero_point, dtype));
        let options = QuantizedOptions::new(&of_x, &of_weight).output(&of_result);
        product(&x, &weight, Some(&bias), options)
    });
    op(name, &[U8], Exact, [sample.briefly()])
}

pub fn records() -> Vec<Record> {
    let channels = || Quantization::per_channel(&[0.01, 0.5, 0.03], &[0, -7, 100], 1, I8);
    vec![
        composed("quantize", Exact, sample!(x = any([35, 3, 5]) => x.quantize(&channels()))),
        op("dequantize", &[I8], Exact, [sample!(x = any([35, 3, 5]) => x.dequantize(&channels()))]),
        product("quantized_matmul", &[9, 35], &[35, 5], Tensor::quantized_matmul),
        product("quantized_conv1d", &[2, 3, 35], &[5, 3, 3], |x, weight, bias, quantized| {
            x.quantized_conv1d(weight, bias, padded(), quantized)
        }),
        product("quantized_conv2d", &[2, 3, 6, 7], &[5, 3, 3, 3], |x, weight, bias, quantized| {
            x.quantized_conv2d(weight, bias, padded(), quantized)
        }),
        product(
            "quantized_conv3d",
            &[2, 3, 4, 5, 6],
            &[5, 3, 2, 2, 2],
            |x, weight, bias, quantized| x.quantized_conv3d(weight, bias, padded(), quantized),
        ),
    ]
}

fn padded() -> ConvOptions {
    ConvOptions::default().padding(1)
}
