//! Functions of one element. The tolerances are those that OpenCL C sets for its own functions.

use super::prelude::*;

/// The record of a function of each element, on its hard cases and densely around 0.
pub fn function(
    name: &'static str,
    dtypes: &'static [DType],
    tolerance: Tolerance,
    function: fn(&Tensor) -> Tensor,
) -> Record {
    let samples = [any([7, 45]), real([523])];
    op(name, dtypes, tolerance, samples.map(|x| sample!(x = x => function(&x)).briefly()))
}

pub fn records() -> Vec<Record> {
    vec![
        function("neg", NUMBERS, Exact, |x| -x)
            .and([sample!(x = mask([3]) => -x).refused("bool has no negative")]),
        function("not", BITS, Exact, |x| !x)
            .and([sample!(x = real([3]).of(F32) => !x).refused("needs bool or integers")]),
        function("abs", NUMBERS, Exact, Tensor::abs),
        function("floor", FLOATS, Exact, Tensor::floor),
        function("ceil", FLOATS, Exact, Tensor::ceil),
        function("round", FLOATS, Exact, Tensor::round),
        function("trunc", FLOATS, Exact, Tensor::trunc),
        function("isnan", FLOATS, Exact, Tensor::isnan),
        function("sqrt", &[F32, F16, BF16, F64, I32], Ulps(3), Tensor::sqrt),
        function("rsqrt", FLOATS, Ulps(2), Tensor::rsqrt),
        function("exp", FLOATS, Ulps(3), Tensor::exp),
        function("exp2", FLOATS, Ulps(3), Tensor::exp2),
        function("expm1", FLOATS, Ulps(3), Tensor::expm1),
        function("log", FLOATS, Ulps(3), Tensor::log),
        function("log2", FLOATS, Ulps(3), Tensor::log2),
        function("log10", FLOATS, Ulps(3), Tensor::log10),
        function("log1p", FLOATS, Ulps(2), Tensor::log1p),
        function("sin", FLOATS, Ulps(4), Tensor::sin),
        function("cos", FLOATS, Ulps(4), Tensor::cos),
        function("tan", FLOATS, Ulps(5), Tensor::tan),
        function("asin", FLOATS, Ulps(4), Tensor::asin),
        function("acos", FLOATS, Ulps(4), Tensor::acos),
        function("atan", FLOATS, Ulps(5), Tensor::atan),
        function("sinh", FLOATS, Ulps(4), Tensor::sinh),
        function("cosh", FLOATS, Ulps(4), Tensor::cosh),
        function("tanh", FLOATS, Ulps(5), Tensor::tanh),
        function("asinh", FLOATS, Ulps(4), Tensor::asinh),
        function("acosh", FLOATS, Ulps(4), Tensor::acosh),
        function("atanh", FLOATS, Ulps(5), Tensor::atanh),
        function("erf", FLOATS, Ulps(16), Tensor::erf),
    ]
}
