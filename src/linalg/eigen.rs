//! The symmetric eigenvalue problem. The device reflects a matrix to tridiagonal form, whose
//! [`Spectrum`] is reflected back.

use super::band::Kind;
use super::batch::{Batch, sizes, transposed, zeros};
use super::reflections::Reflections;
use super::rotations::{Spectrum, leading_signs};
use super::triangular::mirrored;
use crate::autograd::saved_or;
use crate::{Keep, Result, Tensor, s};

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
        _ => spectrum(&batch, &a.detach(), false)?.0.values,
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
    let (Spectrum { values, mut vectors }, reflections) = spectrum(batch, a, true)?;
    let vectors = reflections.times(vectors.remove(0))?;
    Ok([values, &vectors * leading_signs(&vectors)?])
}

/// The spectrum of the tridiagonal form of `a`, and the reflections that lead from it back to `a`.
fn spectrum(batch: &Batch, a: &Tensor, vectors: bool) -> Result<(Spectrum, Reflections)> {
    let [count, size, _] = sizes(a);
    let (mut rest, units) = batch.normalise(&mirrored(a)?)?;
    let (mut diagonal, mut reflections) =
        (zeros([count, size], a)?, Reflections::new(size - 1, size - 1, a)?);
    for line in 0..size {
        diagonal.assign(s![.., line], rest.slice(s![.., 0, 0])?)?;
        if line + 1 < size {
            let [vector, scale] =
                reflections.clear(line, &rest.slice(s![.., 1.., ..1])?)?.explicit()?;
            rest = reflected(&rest.slice(s![.., 1.., 1..])?, &vector, &scale)?;
        }
    }
    let spectrum =
        Spectrum::of(Kind::Tridiagonal, [&diagonal, &reflections.heads()?], &units, vectors)?;
    Ok((spectrum, reflections))
}

/// The symmetric `a`, reflected from both sides by one update of rank two that keeps it symmetric.
fn reflected(a: &Tensor, vector: &Tensor, scale: &Tensor) -> Result<Tensor> {
    let image = a.matmul(vector)? * scale;
    image.realize()?;
    let partner = &image - vector * ((&image * vector).sum(Keep(1))? * scale * 0.5);
    partner.realize()?;
    let result = a - (vector * transposed(&partner)? + &partner * transposed(vector)?);
    result.realize()?;
    Ok(result)
}
