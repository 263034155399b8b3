//! Elementwise ops that are composed of those that a backend has.

use super::prelude::*;
use super::{binary, unary};
use crate::Tolerance as Closeness;

pub fn records() -> Vec<Record> {
    let of_one = |name, tolerance, function| unary::function(name, &[F32], tolerance, function);
    let of_two = |name, tolerance, function| binary::function(name, &[F32], tolerance, function);
    let verdict = |name, decide: fn(&Tensor, &Tensor) -> Result<bool>| {
        let sample = sample!(x = grid([5, 67]), y = grid([5, 67]) => {
            Tensor::new([decide(&x, &x)?, decide(&x, &y)?], x.device())
        });
        composed(name, Exact, sample.briefly())
    };
    vec![
        of_one("sign", Exact, Tensor::sign),
        of_one("square", Exact, Tensor::square),
        of_one("reciprocal", Ulps(3), Tensor::reciprocal),
        of_one("frac", Exact, Tensor::frac),
        of_one("nan_to_num", Exact, |x| x.nan_to_num(0.5, None, Some(-9.0))),
        of_one("isinf", Exact, Tensor::isinf),
        of_one("isfinite", Exact, Tensor::isfinite),
        of_one("logical_not", Exact, Tensor::logical_not),
        of_one("clamp", Exact, |x| x.clamp(-1, 2.5)),
        of_two("clamp_min", Exact, |x, y| x.clamp_min(y)),
        of_two("clamp_max", Exact, |x, y| x.clamp_max(y)),
        of_two("logical_and", Exact, |x, y| x.logical_and(y)),
        of_two("logical_or", Exact, |x, y| x.logical_or(y)),
        of_two("logical_xor", Exact, |x, y| x.logical_xor(y)),
        of_two("masked_fill", Exact, |x, y| x.masked_fill(&y.gt(0), f64::NEG_INFINITY)).and([
            sample!(x = real([5, 7]), y = real([5, 7]) => x.masked_fill(&y.gt(0), 2.5)).once(),
        ]),
        of_two("lerp", Exact, |x, y| x.lerp(y, 0.7)),
        of_two("hypot", Ulps(8), |x, y| x.hypot(y)),
        of_two("logaddexp", Near(8), |x, y| x.logaddexp(y)),
        of_two("isclose", Exact, |x, y| x.isclose(y, Closeness::default().rtol(0.01))),
        verdict("allclose", |x, y| x.allclose(y, Closeness::default())),
        verdict("equal", Tensor::equal),
        composed("diff", Exact, sample!(x = any([5, 67]) => x.diff(1))),
        of_one("relu", Exact, Tensor::relu),
        of_one("relu6", Exact, Tensor::relu6),
        of_one("leaky_relu", Exact, |x| x.leaky_relu(0.01)),
        composed(
            "prelu",
            Exact,
            sample!(x = any([3, 5, 35]), slopes = real([5]) => x.prelu(&slopes)),
        ),
        unary::function("sigmoid", &[F32, F16], Ulps(8), Tensor::sigmoid),
        of_one("silu", Near(8), Tensor::silu),
        of_one("log_sigmoid", Ulps(8), Tensor::log_sigmoid),
        of_one("elu", Ulps(4), |x| x.elu(1.5)),
        of_one("selu", Ulps(8), Tensor::selu),
        of_one("softplus", Ulps(12), |x| x.softplus(2.0, 20.0)),
        of_one("mish", Near(16), Tensor::mish),
        of_one("hardsigmoid", Ulps(3), Tensor::hardsigmoid),
        of_one("hardswish", Ulps(6), Tensor::hardswish),
        // These add 1 to a function that nears -1, so its error counts once for each unit of `x`.
        composed("gelu", Near(32), sample!(x = between(-4, 4, [523]) => x.gelu()).briefly()),
        composed(
            "gelu_tanh",
            Near(16),
            sample!(x = between(-4, 4, [523]) => x.gelu_tanh()).briefly(),
        ),
        composed("erfc", Near(16), sample!(x = between(-3, 5, [523]) => x.erfc()).once()),
        composed("erfinv", Near(32), sample!(x = between(-0.99, 0.99, [523]) => x.erfinv()).once()),
        composed("lgamma", Near(32), sample!(x = between(-3, 12, [523]) => x.lgamma()).once()),
        composed("sinc", Near(16), sample!(x = real([523]) => x.sinc()).once()),
        composed("kron", Exact, sample!(x = grid([3, 5]), y = grid([2, 7]) => x.kron(&y)).once()),
        composed(
            "cdist",
            Near(16),
            sample!(x = real([2, 5, 9]), y = real([7, 9]) => x.cdist(&y, 2)).once(),
        )
        .and([1, 2].map(|p| {
            sample!(x = real([2, 67, 19]), y = real([131, 19]) => x.cdist(&y, p); p).edge()
        })),
        composed("cov", Near(32), sample!(x = real([5, 19]) => x.cov(1)).once()),
        composed("glu", Ulps(12), sample!(x = real([5, 66]) => x.glu(1))),
    ]
}
