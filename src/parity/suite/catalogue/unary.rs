//! Functions of one element. The tolerances are those that OpenCL C sets for its own functions.

use twinsor_core::expr::NodeRule;
use twinsor_core::expr::Unary::*;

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
    let of = |function| Tolerance::of(NodeRule::Unary(function, 0));
    // Each size of angle takes other bits of 2 / pi. These are edges of the kernels, where finite differences say nothing.
    let circular = |name, tolerance, call: fn(&Tensor) -> Tensor| {
        let within = |size: f64| sample!(x = between(-size, size, [6007]) => call(&x)).once();
        function(name, FLOATS, tolerance, call).and([1e4, 1e13, 1e22, 1e31, 3e38].map(within))
    };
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
        function("sqrt", &[F32, F16, BF16, F64, I32], of(Sqrt), Tensor::sqrt),
        function("rsqrt", FLOATS, of(Rsqrt), Tensor::rsqrt),
        function("exp", FLOATS, of(Exp), Tensor::exp),
        function("exp2", FLOATS, of(Exp2), Tensor::exp2),
        function("expm1", FLOATS, of(Expm1), Tensor::expm1),
        function("log", FLOATS, of(Log), Tensor::log),
        function("log2", FLOATS, of(Log2), Tensor::log2),
        function("log10", FLOATS, of(Log10), Tensor::log10),
        function("log1p", FLOATS, of(Log1p), Tensor::log1p),
        circular("sin", of(Sin), Tensor::sin),
        circular("cos", of(Cos), Tensor::cos),
        circular("tan", of(Tan), Tensor::tan),
        function("asin", FLOATS, of(Asin), Tensor::asin),
        function("acos", FLOATS, of(Acos), Tensor::acos),
        function("atan", FLOATS, of(Atan), Tensor::atan),
        function("sinh", FLOATS, of(Sinh), Tensor::sinh),
        function("cosh", FLOATS, of(Cosh), Tensor::cosh),
        function("tanh", FLOATS, of(Tanh), Tensor::tanh),
        function("asinh", FLOATS, of(Asinh), Tensor::asinh),
        function("acosh", FLOATS, of(Acosh), Tensor::acosh),
        function("atanh", FLOATS, of(Atanh), Tensor::atanh),
        function("erf", FLOATS, of(Erf), Tensor::erf),
    ]
}
