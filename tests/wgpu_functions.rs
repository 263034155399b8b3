//! The accuracy of the wgpu backend's own functions, over the whole range of f32 and f64.
//!
//! Subnormal operands and results are left out, since a driver may flush them.

#![cfg(feature = "wgpu")]

mod common;

use std::f64::consts::FRAC_PI_2;
use std::ops::{Div, Rem};

use twinsor::{DType, Device, Result, Tensor};

type Function = fn(&Tensor, &Tensor) -> Tensor;

macro_rules! functions {
    (unary $($unary:ident $a:literal),*; binary $($binary:ident $b:literal),*) => {
        [
            $((stringify!($unary), (|x, _| x.$unary()) as Function, $a),)*
            $((stringify!($binary), |x, y| x.$binary(y), $b),)*
        ]
    };
}

/// Each function with the most ulp by which it may differ from the built-in CPU.
const FUNCTIONS: &[(&str, Function, u64)] = &functions!(
    unary floor 0, ceil 0, round 0, trunc 0, sqrt 1, rsqrt 2, exp 2, exp2 2, expm1 3, log 2, log2 3,
        log10 2, log1p 3, sin 3, cos 3, tan 4, asin 4, acos 4, atan 3, sinh 3, cosh 3, tanh 3, asinh 4,
        acosh 4, atanh 4, erf 3;
    binary div 1, fmod 0, rem 0, pow 1, atan2 3
);

/// Pairs of operands: all pairs of edge cases, then values of every size, small ones, and ones that
/// lie close to 1 or to a multiple of a quarter turn.
fn operands(dtype: DType) -> (Vec<f64>, Vec<f64>) {
    let edges = [0.0, 0.5, 1.0, 2.0, 3.0, 10.0, 1e30, f64::INFINITY, f64::NAN].map(|x| [x, -x]);
    let edges = edges.as_flattened();
    let largest = if dtype == DType::F64 { 1020.0 } else { 125.0 };
    let spread = |i: usize, step: f64| (i as f64 * step).fract() * 2.0 - 1.0;
    let value = |i: usize, step: f64| {
        let (unit, sign) = (spread(i, step), spread(i, step * 77.0).signum());
        match i % 6 {
            0 => sign * (unit * largest).exp2(),
            1 => sign * (unit * 10.0).exp2(),
            2 => unit,
            3 => unit * 10.0,
            4 => 1.0 + sign * (unit * 10.0 - 11.0).exp2(),
            _ => (unit * 1000.0).round() * FRAC_PI_2,
        }
    };
    // The remainder of the first pair and the residual of the second's quotient are subnormal.
    let tiny =
        [(3.749_000_240_436_518e-16, -2.991_544_058_184_132e-37), (-3.596_398e-38, 1.656_694_3e-3)];
    let pairs = edges.iter().flat_map(|&x| edges.iter().map(move |&y| (x, y)));
    pairs
        .chain(tiny)
        .chain((0..60_000).map(|i| (value(i, 0.618_033_988_7), value(i + i / 6, 0.754_877_666_2))))
        .unzip()
}

/// How many values of `dtype` lie between two results. Zeros of opposite signs are far apart.
fn ulp_between(got: f64, expected: f64, dtype: DType) -> u64 {
    let (smallest, spare_bits) = match dtype {
        DType::F64 => (f64::MIN_POSITIVE, 0),
        _ => (f32::MIN_POSITIVE.into(), 29),
    };
    let flushed = got != expected && got.abs() <= smallest && expected.abs() <= smallest;
    if flushed || (got.is_nan() && expected.is_nan()) {
        return 0;
    }
    got.to_bits().abs_diff(expected.to_bits()) >> spare_bits
}

#[test]
fn functions_are_within_a_few_ulp() -> Result<()> {
    let (cpu, mut failures) = (Device::cpu(), Vec::new());
    let devices = common::targets().iter().map(common::Target::open);
    for device in devices.filter(|device| device.info().backend == "wgpu") {
        for dtype in [DType::F32, DType::F64].into_iter().filter(|&dtype| device.supports(dtype)) {
            let (xs, ys) = operands(dtype);
            let [x, y] = [&xs, &ys].map(|values| Tensor::from_slice(values, [values.len()], &cpu));
            let (x, y) = (x?.to_dtype(dtype), y?.to_dtype(dtype));
            let (device_x, device_y) = (x.to_device(&device)?, y.to_device(&device)?);
            let read =
                |result: Tensor| result.to_device(&cpu)?.to_dtype(DType::F64).to_vec::<f64>();
            for (name, function, allowed) in FUNCTIONS {
                let (got, expected) =
                    (read(function(&device_x, &device_y))?, read(function(&x, &y))?);
                let errors = (0..xs.len()).map(|i| (ulp_between(got[i], expected[i], dtype), i));
                let (ulp, i) = errors.max().unwrap();
                let (x, y, got, expected) = (xs[i], ys[i], got[i], expected[i]);
                let finding = format!(
                    "{name} in {dtype}: {ulp} ulp at ({x:e}, {y:e}), {got:e} for {expected:e}"
                );
                println!("{finding}");
                failures.extend((ulp > *allowed).then_some(finding));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}
