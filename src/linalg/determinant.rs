//! Determinants, from the pivots of an LU factorisation.

use super::Basis;
use super::batch::{Batch, diagonal, identity};
use super::lu::Lu;
use super::svd::Svd;
use crate::autograd::first_order;
use crate::real::smallest_normal;
use crate::{Result, Tensor};

/// The determinant of each matrix. It is 0 where a pivot is, and 1 for a matrix with no rows. That of a
/// large matrix seldom fits a float, so see [`slogdet`].
///
/// # Errors
/// If the matrices are not square.
#[doc = example!([[1.0f32, 3.0], [2.0, 4.0]], "linalg::det(&x)?", "-2.0")]
#[track_caller]
pub fn det(a: &Tensor) -> Result<Tensor> {
    let _call = a.enter("linalg::det")?;
    let (batch, a) = Batch::of_square(a)?;
    let (matrices, factors) = (a.detach(), Lu::of(&a)?);
    let ([sign, logarithm], product) =
        (signed_logarithm(&factors)?, diagonal(&factors.packed)?.prod(1)?);
    // A part of the product may leave the range of the dtype although the whole does not.
    let is_sound = product.isfinite() & product.abs().ge(smallest_normal(a.dtype()));
    let value = sign * is_sound.if_else(product.abs(), logarithm.exp());

    let names = batch.clone();
    batch.restore(&value.with_rule([&a], move |gradient, value| {
        let is_singular =
            value.eq(0).any(..)?.to_scalar()? && matrices.isfinite().all(..)?.to_scalar()?;
        let cofactors = match is_singular {
            true => {
                let why = "the determinant of a singular matrix has no second derivative here";
                first_order(&cofactors(&names, &matrices)?, why)
            }
            false => inverse_transposed(&factors)? * for_each_matrix(value)?,
        };
        Ok([cofactors * for_each_matrix(gradient)?])
    })?)
}

/// The sign of each determinant, and the natural logarithm of its magnitude. For a singular matrix they
/// are 0 and -∞.
///
/// # Errors
/// If the matrices are not square.
#[doc = example!([[0.0f32, 2.0], [0.5, 4.0]], "linalg::slogdet(&x)?.0", "-1.0")]
#[doc(alias = "logdet")]
#[track_caller]
pub fn slogdet(a: &Tensor) -> Result<(Tensor, Tensor)> {
    let _call = a.enter("linalg::slogdet")?;
    let (batch, a) = Batch::of_square(a)?;
    let factors = Lu::of(&a)?;
    let [sign, logarithm] = signed_logarithm(&factors)?;
    let logarithm = logarithm.with_rule([&a], move |gradient, _| {
        Ok([inverse_transposed(&factors)? * for_each_matrix(gradient)?])
    })?;
    Ok((batch.restore(&sign)?, batch.restore(&logarithm)?))
}

fn signed_logarithm(Lu { packed, order }: &Lu) -> Result<[Tensor; 2]> {
    let pivots = diagonal(packed)?;
    // The sign turns with each negative pivot, and with each pair of rows that is out of order.
    let is_later = packed.coordinates(1)?.gt(packed.coordinates(2)?);
    let crossings =
        (is_later & order.unsqueeze(2)?.lt(order.unsqueeze(1)?)).wrapping_sum([1, 2])?;
    let sign = (1 - 2 * ((crossings + pivots.lt(0).sum(1)?) & 1)).to_dtype(packed.dtype());
    let logarithm = pivots.abs().log().sum(1)?;
    Ok([logarithm.eq(f64::NEG_INFINITY).if_else(0, sign), logarithm])
}

fn inverse_transposed(factors: &Lu) -> Result<Tensor> {
    let size = factors.packed.shape()[1];
    factors.solve_transposed(&identity(size, size, &factors.packed)?)
}

/// The gradient of a determinant, in a form that needs no inverse: the matrix with each singular value
/// replaced by the product of the others.
fn cofactors(batch: &Batch, a: &Tensor) -> Result<Tensor> {
    let Svd { left, values, right } = Svd::of(batch, a, Basis::Reduced)?;
    let is_own = a.coordinates(1)?.eq(a.coordinates(2)?);
    let others = is_own.if_else(1, values.unsqueeze(1)?).prod(2)?;
    let [sign, _] = signed_logarithm(&Lu::of(&left.matmul(&right.transpose(1, 2)?)?)?)?;
    (left * others.unsqueeze(1)? * for_each_matrix(&sign)?).matmul(&right.transpose(1, 2)?)
}

fn for_each_matrix(values: &Tensor) -> Result<Tensor> {
    values.laid_along(0, 3)
}
