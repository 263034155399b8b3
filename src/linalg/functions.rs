//! Functions of square matrices.

use super::batch::{Batch, identity};
use super::inv;
use crate::real::download;
use crate::{DType, Result, Tensor};

/// The matrix exponential, by scaling, a Taylor polynomial and squaring. This waits to learn how often to square.
///
/// # Errors
/// If the matrices are not square. A NaN or an infinity spreads.
#[doc = example!([[0.0f32, 2.0], [0.0, 0.0]], "linalg::matrix_exp(&x)?", "[[1. 2.]\n [0. 1.]]")]
#[doc(alias = "expm")]
#[track_caller]
pub fn matrix_exp(a: &Tensor) -> Result<Tensor> {
    let _call = a.enter("linalg::matrix_exp")?;
    let (batch, a) = Batch::of_square(a)?;
    if a.numel() == 0 {
        return batch.restore(&a);
    }
    let norms = a.detach().abs().sum(1)?.amax(1)?.laid_along(0, 3)?;
    let squarings = norms.isfinite().if_else(norms.log2().ceil().clamp_min(0), 0);
    let (scaled, ones) = (&a * (-&squarings).exp2(), identity(a.shape()[1], a.shape()[1], &a)?);

    // Horner's rule in the cube, whose coefficients are quadratics (Paterson and Stockmeyer). At a norm of 1, the first
    // term that is left out is below epsilon.
    let square = scaled.matmul(&scaled)?;
    let (cube, steps) = (square.matmul(&scaled)?, if a.dtype() == DType::F64 { 6 } else { 3 });
    let weight = |power: i32| (1..=power).map(f64::from).product::<f64>().recip();
    let quadratic = |step: i32| {
        &square * weight(3 * step + 2) + &scaled * weight(3 * step + 1) + &ones * weight(3 * step)
    };
    let mut power = quadratic(steps);
    for step in (0..steps).rev() {
        power = power.matmul(&cube)? + quadratic(step);
    }
    for done in 0..download(&squarings.amax(..)?)?[0] as i32 {
        let is_wanted = squarings.gt(done);
        let factor = is_wanted.if_else(&power, 0);
        power = is_wanted.if_else(factor.matmul(&factor)?, &power);
    }
    batch.restore(&power)
}

/// The `n`th power, by squaring. A negative one is that of the inverse.
///
/// # Errors
/// If the matrices are not square, or `n` is negative and one is singular.
#[doc = example!([[1.0f32, 1.0], [1.0, 0.0]], "linalg::matrix_power(&x, 5)?", "[[8. 5.]\n [5. 3.]]")]
#[track_caller]
pub fn matrix_power(a: &Tensor, n: i64) -> Result<Tensor> {
    let _call = a.enter("linalg::matrix_power")?;
    let (batch, matrices) = Batch::of_square(a)?;
    let (base, count) = (if n < 0 { inv(a)? } else { a.clone() }, n.unsigned_abs());
    let Some(highest) = count.checked_ilog2() else {
        return batch.restore(&identity(matrices.shape()[1], matrices.shape()[1], &matrices)?);
    };
    (0..highest).rev().try_fold(base.clone(), |power, bit| {
        let square = power.matmul(&power)?;
        if count >> bit & 1 == 1 { square.matmul(&base) } else { Ok(square) }
    })
}
