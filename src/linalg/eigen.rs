//! The symmetric eigenvalue problem. The device reflects a matrix to tridiagonal form, whose
//! [`Spectrum`] is reflected back. Many small matrices go to [`jacobi`] instead.

use super::batch::{Batch, transposed};
use super::jacobi;
use super::reflections::Reflections;
use super::spectrum::{Kind, Spectrum, leading_signs};
use super::triangular::mirrored;
use crate::autograd::saved_or;
use crate::{Result, Tensor};

/// The eigenvalues of each symmetric matrix in rising order, and orthonormal eigenvectors in its
/// columns: `a = vectors · diag(values) · vectorsᵀ`. Only the lower triangle of `a` is read.
///
/// The largest element of each vector is positive. The gradient is symmetric, as in PyTorch; that of
/// the vectors is not finite where eigenvalues repeat.
///
/// # Errors
/// If the matrices are not square, or one is not finite.
#[doc = example!([[5.0f32, 0.0], [0.0, 2.0]], "linalg::eigh(&x)?.1", "[[0. 1.]\n [1. 0.]]")]
#[track_caller]
pub fn eigh(a: &Tensor) -> Result<(Tensor, Tensor)> {
    let _call = a.enter("linalg::eigh")?;
    let (batch, a) = Batch::of_square(a)?;
    let [values, vectors] = recorded(&batch, &a)?;
    Ok((batch.restore(&values)?, batch.restore(&vectors)?))
}

/// The values and the vectors, with their gradient rules.
fn recorded(batch: &Batch, a: &Tensor) -> Result<[Tensor; 2]> {
    let pair = decompose(batch, &a.detach())?;
    let (saved, names, matrices) = (pair.clone(), batch.clone(), a.clone());
    let for_values = move || saved_or(&saved, || recorded(&names, &matrices));
    let for_vectors = for_values.clone();
    let values = pair[0].with_rule([a], move |gradient, _| {
        let [_, vectors] = for_values()?;
        Ok([recomposed(&vectors, gradient, &vectors)?])
    })?;
    let vectors = pair[1].with_rule([a], move |gradient, _| {
        let [values, vectors] = for_vectors()?;
        let turning = turning(&vectors, gradient, &values)? * 0.5;
        Ok([vectors.matmul(&turning)?.matmul(&transposed(&vectors)?)?])
    })?;
    Ok([values, vectors])
}

/// The eigenvalues of [`eigh`], without the work for the vectors.
///
/// # Errors
/// If the matrices are not square, or one is not finite.
#[doc = example!([[2.0f32, 1.0], [1.0, 2.0]], "linalg::eigvalsh(&x)?", "[1. 3.]")]
#[track_caller]
pub fn eigvalsh(a: &Tensor) -> Result<Tensor> {
    let _call = a.enter("linalg::eigvalsh")?;
    let (batch, a) = Batch::of_square(a)?;
    let (names, matrices) = (batch.clone(), a.clone());
    let values = match a.numel() {
        0 => a.sum(2)?,
        _ => spectrum(&batch, &a.detach(), false)?.values,
    };
    batch.restore(&values.with_rule([&a], move |gradient, _| {
        let [_, vectors] = recorded(&names, &matrices)?;
        Ok([recomposed(&vectors, gradient, &vectors)?])
    })?)
}

/// `left · diag(values) · rightᵀ`.
pub fn recomposed(left: &Tensor, values: &Tensor, right: &Tensor) -> Result<Tensor> {
    (left * values.unsqueeze(1)?).matmul(&transposed(right)?)
}

/// The share of `gradient` that turns orthonormal `vectors` into one another, over the gaps between
/// their `values`: the closer two are, the less it takes to turn them.
pub fn turning(vectors: &Tensor, gradient: &Tensor, values: &Tensor) -> Result<Tensor> {
    let overlaps = transposed(vectors)?.matmul(gradient)?;
    let is_own = overlaps.coordinates(1)?.eq(overlaps.coordinates(2)?);
    let gaps = is_own.if_else(1, values.unsqueeze(1)? - values.unsqueeze(2)?);
    ((&overlaps - transposed(&overlaps)?) / gaps).checked()
}

fn decompose(batch: &Batch, a: &Tensor) -> Result<[Tensor; 2]> {
    if a.numel() == 0 {
        return Ok([a.sum(2)?, a.clone()]);
    }
    let Spectrum { values, vectors } = spectrum(batch, a, true)?;
    Ok([values, &vectors[0] * leading_signs(&vectors[0])?])
}

/// Of matrices that are not empty, with `vectors` or perhaps without.
fn spectrum(batch: &Batch, a: &Tensor, vectors: bool) -> Result<Spectrum> {
    let [a, units] = batch.normalise(&mirrored(a)?)?;
    let found = if jacobi::suits(&a) { jacobi::eigen(&a)? } else { by_reflections(&a, vectors)? };
    Ok(Spectrum { values: found.values * units, ..found })
}

fn by_reflections(a: &Tensor, vectors: bool) -> Result<Spectrum> {
    let (diagonal, reflections) = Reflections::to_tridiagonal(a)?;
    let band = Spectrum::of(Kind::Tridiagonal, [&diagonal, &reflections.heads()?], vectors)?;
    let vectors = band.vectors.into_iter().map(|vectors| reflections.times(vectors));
    Ok(Spectrum { values: band.values, vectors: vectors.collect::<Result<_>>()? })
}
