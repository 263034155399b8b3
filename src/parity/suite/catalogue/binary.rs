//! Functions of two or three elements.

use twinsor_core::expr::Binary::{Atan2, Div, FloorDiv, Pow};
use twinsor_core::expr::NodeRule;

use super::prelude::*;

/// The record of a function of two elements, on every pair of hard cases.
pub fn function(
    name: &'static str,
    dtypes: &'static [DType],
    tolerance: Tolerance,
    function: fn(&Tensor, &Tensor) -> Tensor,
) -> Record {
    let samples = [
        sample!(x = any(PAIRS), y = any(PAIRS) => function(&x, &y)).briefly(),
        sample!(x = real([3]), y = real([2]) => function(&x, &y)).refused("do not broadcast"),
    ];
    op(name, dtypes, tolerance, samples)
}

/// Each arithmetic type, and a float that is narrower than its own.
const COMPARED: &[DType] = &[F32, F16, F64, I32, U32, I64];

pub fn records() -> Vec<Record> {
    let of = |function| Tolerance::of(NodeRule::Binary(function, [0, 1]));
    let floats = || [real([3]).of(F32), real([3]).of(F32)];
    let no_floats = |function: fn(Tensor, Tensor) -> Tensor| {
        let [x, y] = floats();
        [sample!(x = x, y = y => function(x, y)).refused("integers, not f32")]
    };
    vec![
        function("add", ALL, Exact, |x, y| x + y),
        function("sub", NUMBERS, Exact, |x, y| x - y)
            .and([sample!(x = mask([3]) => x - true).refused("needs numbers")]),
        function("mul", ALL, Exact, |x, y| x * y),
        function("div", FLOATS, of(Div), |x, y| x / y),
        function("floor_divide", NUMBERS, of(FloorDiv), |x, y| x.floor_divide(y)),
        function("rem", NUMBERS, Exact, |x, y| x % y),
        function("fmod", &[F32, F64, I32, U32, I64, I8, I16], Exact, |x, y| x.fmod(y)),
        function("pow", NUMBERS, of(Pow), |x, y| x.pow(y)).and([
            // Large exponents magnify the error of a logarithm.
            sample!(x = between(0.7, 1.4, [523]), y = between(-240, 240, [523]) => x.pow(y)).once(),
        ]),
        function("atan2", FLOATS, of(Atan2), |x, y| x.atan2(y)),
        function("maximum", &[F32, F16, F64, I32, U32, I64, U8, Bool], Exact, |x, y| x.maximum(y)),
        function("minimum", &[F32, BF16, F64, I32, U32, I64, I8, Bool], Exact, |x, y| x.minimum(y)),
        function("bitand", &[I32, I64, U8, Bool], Exact, |x, y| x & y).and(no_floats(|x, y| x & y)),
        function("bitor", &[I32, U32, I8, Bool], Exact, |x, y| x | y),
        function("bitxor", &[I32, I64, I8, Bool], Exact, |x, y| x ^ y),
        function("shl", INTEGERS, Exact, |x, y| x << y).and(no_floats(|x, y| x << y)),
        function("shr", INTEGERS, Exact, |x, y| x >> y),
        function("eq", &[F32, F64, I64, Bool], Exact, |x, y| x.eq(y)),
        function("ne", &[F32, BF16, F64, U32], Exact, |x, y| x.ne(y)),
        function("lt", COMPARED, Exact, |x, y| x.lt(y)),
        function("le", COMPARED, Exact, |x, y| x.le(y)),
        function("gt", &[F32, U8, I8, Bool], Exact, |x, y| x.gt(y)),
        function("ge", &[F32, BF16, U8, I8, U16], Exact, |x, y| x.ge(y)),
        op(
            "if_else",
            &[F32, F16, F64, I64, U8, Bool],
            Exact,
            [
                sample!(x = any(PAIRS), y = any([45]), which = mask(PAIRS) => which.if_else(x, y)),
                sample!(x = real([3]) => x.if_else(1, 0)).refused("must be bool"),
            ],
        ),
    ]
}
