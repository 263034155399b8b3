//! Cholesky factorisation.

use twinsor_core::bail;

use super::Triangle::Lower;
use super::batch::{Batch, Sides, transposed};
use super::triangular::mirrored;
use crate::{Result, Tensor};

/// The lower triangle `l`, with a positive diagonal, for which `l · lᵀ = a`. Only the lower triangle of
/// `a` is read. The gradient is symmetric, as in PyTorch.
///
/// # Errors
/// If the matrices are not square, or one is not positive definite or not finite.
#[doc = example!([[4.0f32, 2.0], [2.0, 10.0]], "linalg::cholesky(&x)?", "[[2. 0.]\n [1. 3.]]")]
#[track_caller]
pub fn cholesky(a: &Tensor) -> Result<Tensor> {
    let _call = a.enter("linalg::cholesky")?;
    let (batch, a) = Batch::of_square(a)?;
    let factor = Tensor::from_raw(a.raw().cholesky()?);
    if let Some((name, pivot, _)) = batch.first_bad_pivot(&factor)? {
        bail!(Numerical, "{name} is not positive definite: pivot {pivot} is not a positive number");
    }
    let lower = factor.tril(0)?;
    batch.restore(&lower.with_rule([&a], |gradient, lower| {
        let inner = mirrored(&transposed(lower)?.matmul(&gradient.tril(0)?)?)? * 0.5;
        let half = Lower.solve_transposed(lower, &inner)?;
        Ok([Lower.solve_transposed(lower, &transposed(&half)?)?])
    })?)
}

/// The `x` for which `a · x = b`, from the [`cholesky`] `factor` of `a`. The arguments stand in
/// PyTorch's order, and `b` is as for [`solve_triangular`](super::solve_triangular).
///
/// # Errors
/// If the shapes do not fit, or the factor's diagonal holds 0 or a value that is not finite.
#[doc = example!(
    [[4.0f32, 2.0], [2.0, 10.0]],
    "linalg::cholesky_solve(&x.sum(1)?, &linalg::cholesky(&x)?)?",
    "[1. 1.]"
)]
#[track_caller]
pub fn cholesky_solve(b: &Tensor, factor: &Tensor) -> Result<Tensor> {
    let _call = b.enter_with("linalg::cholesky_solve", [factor])?;
    let (batch, lower) = Batch::of_square(factor)?;
    let sides = Sides::new(&batch, &lower, b)?;
    batch.require_regular(&lower)?;
    let lower = sides.spread(&sides.promote(&lower))?;
    sides.restore(&Lower.solve_transposed(&lower, &Lower.solve(&lower, &sides.columns)?)?)
}
