//! QR factorisation.

use twinsor_core::ensure;

use super::Triangle::Upper;
use super::batch::{Batch, identity, sizes, transposed};
use super::reflections::Reflections;
use super::triangular::mirrored;
use crate::autograd::saved_or;
use crate::{PadMode, Result, Tensor, s};

/// How many orthonormal vectors a factorisation of `m` by `n` gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Basis {
    /// The `min(m, n)` that the matrix needs: PyTorch's `mode="reduced"` and `full_matrices=False`.
    Reduced,
    /// Enough to fill a square: PyTorch's `mode="complete"` and `full_matrices=True`.
    Complete,
}

/// `(q, r)` with `a = q · r`: orthonormal columns and an upper triangle. The diagonal of `r` has
/// LAPACK's signs, which may be negative.
///
/// For `a` of `[.., m, n]` they are `[.., m, k]` and `[.., k, n]`, where `k` is `min(m, n)`, or `m` for
/// a complete basis.
///
/// # Errors
/// In `backward`, for a complete basis of a tall matrix, whose last vectors are not unique.
#[doc = example!([[3.0f32], [4.0]], "linalg::qr(&x, linalg::Basis::Reduced)?.1", "[[-5.]]")]
#[track_caller]
pub fn qr(a: &Tensor, basis: Basis) -> Result<(Tensor, Tensor)> {
    let _call = a.enter("linalg::qr")?;
    let (batch, a) = Batch::of(a)?;
    let [vectors, upper] = factored(&a, basis)?;
    Ok((batch.restore(&vectors)?, batch.restore(&upper)?))
}

fn factored(a: &Tensor, basis: Basis) -> Result<[Tensor; 2]> {
    let [_, rows, columns] = sizes(a);
    let inner = if basis == Basis::Complete { rows } else { rows.min(columns) };
    let (reflections, mut upper) = Reflections::factor(&a.detach())?;
    let vectors = reflections.times(identity(rows, inner, a)?)?;
    if inner > columns {
        upper = upper.pad([0, 0, 0, inner - columns], PadMode::Constant(0.0))?;
    }

    let factors = [vectors, upper];
    let recorded = |place: usize| {
        let (saved, matrices) = (factors.clone(), a.clone());
        factors[place].with_rule([a], move |gradient, _| {
            ensure!(inner <= columns, Argument, "a complete QR of a tall matrix has no gradient");
            let saved = saved_or(&saved, || factored(&matrices, basis))?;
            let mut gradients = [saved[0].zeros_like()?, saved[1].zeros_like()?];
            gradients[place] = gradient.clone();
            Ok([backward(saved, gradients)?])
        })
    };
    Ok([recorded(0)?, recorded(1)?])
}

fn backward([q, r]: [Tensor; 2], [of_q, of_r]: [Tensor; 2]) -> Result<Tensor> {
    let (k, of_r) = (r.shape()[1], of_r.triu(0)?);
    // Columns past the square corner were multiplied by the `Q` of that corner.
    let (corner, of_beside) = (r.slice(s![.., .., ..k])?, of_r.slice(s![.., .., k..])?);
    let of_q = of_q + q.matmul(&r.slice(s![.., .., k..])?.matmul(&transposed(&of_beside)?)?)?;
    let inner = corner.matmul(&transposed(&of_r.slice(s![.., .., ..k])?)?)?
        - transposed(&of_q)?.matmul(&q)?;
    let of_corner = Upper.solve_rows(&corner, &(of_q + q.matmul(&mirrored(&inner)?)?))?;
    Tensor::cat(&[of_corner, q.matmul(&of_beside)?], 2)
}
