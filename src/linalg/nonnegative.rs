//! Non-negative matrix factorisation.

use twinsor_core::ensure;

use super::batch::{Batch, sizes, transposed};
use crate::real::smallest_normal;
use crate::{Generator, Keep, Result, Tensor};

/// Factors `(w, h)` of `[.., m, rank]` and `[.., rank, n]` with no negative element, whose product nears `a` in the
/// Frobenius norm. They start at random, and take so many `iterations` of Lee and Seung's multiplicative updates, none
/// of which makes the error larger. They are not differentiable.
///
/// # Errors
/// If an element is negative or not finite, which this waits to learn, or `rank` is 0.
#[doc = example!(
    [[1.0f32, 2.0], [3.0, 6.0]],
    "linalg::nmf(&x, 1, 10, &Generator::new(0)).and_then(|(w, h)| w.matmul(&h))?.round()",
    "[[1. 2.]\n [3. 6.]]"
)]
#[track_caller]
pub fn nmf(
    a: &Tensor,
    rank: usize,
    iterations: usize,
    generator: &Generator,
) -> Result<(Tensor, Tensor)> {
    let _call = a.enter("linalg::nmf")?;
    let (batch, matrices) = Batch::of(&a.detach())?;
    ensure!(rank > 0, Argument, "the rank must be 1 or more");
    let is_fit = (matrices.ge(0) & matrices.isfinite()).all(..)?.to_scalar()?;
    ensure!(is_fit, Numerical, "an element is negative or not finite");

    let ([count, rows, columns], tiny) = (sizes(&matrices), smallest_normal(a.dtype()));
    let unit = matrices.mean(Keep([1, 2]))?.clamp_min(tiny);
    let matrices = matrices / &unit;
    let draw = |shape| {
        Ok::<_, crate::Error>(Tensor::rand(shape, a.dtype(), a.device(), generator)? + 0.01)
    };
    let (mut w, mut h) = (draw([count, rows, rank])?, draw([count, rank, columns])?);
    let updated = |own: &Tensor, other: &Tensor, target: &Tensor| {
        let back = transposed(other)?;
        (own * back.matmul(target)? / back.matmul(other)?.matmul(own)?.clamp_min(tiny)).checked()
    };
    for _ in 0..iterations {
        h = updated(&h, &w, &matrices)?;
        w = transposed(&updated(&transposed(&w)?, &transposed(&h)?, &transposed(&matrices)?)?)?;
    }
    let root = unit.isnan().if_else(1, unit.sqrt());
    let done = |factor: Tensor| {
        batch.restore(&(factor * &root).without_gradient(&[a], "`nmf` is not differentiable"))
    };
    Ok((done(w)?, done(h)?))
}
