//! The singular value decomposition. A wide matrix is transposed, and a tall one replaced by its `R`.
//! The device reflects that square to bidiagonal form, whose [`Spectrum`] is reflected back. Many small
//! squares go to [`jacobi`] instead.

use twinsor_core::ensure;

use super::batch::{Batch, identity, sizes, transposed, zeros};
use super::eigen::{recomposed, turning};
use super::reflections::Reflections;
use super::spectrum::{Kind, Spectrum, leading_signs};
use super::{Basis, jacobi};
use crate::autograd::saved_or;
use crate::{Result, Tensor, s};

/// `(u, s, vh)` with `a = u · diag(s) · vh`: orthonormal columns, the singular values in falling order,
/// and orthonormal rows.
///
/// For `a` of `[.., m, n]` they are `[.., m, k]`, `[.., k]` and `[.., k, n]`, where `k = min(m, n)`. A
/// complete basis makes `u` and `vh` square, with further vectors. The gradient of the vectors is not
/// finite where singular values repeat.
///
/// # Errors
/// If a matrix is not finite. In `backward`, if the result depends on those further vectors, which are
/// not unique.
///
/// ```
/// # use twinsor::{Device, Tensor, linalg::{self, Basis}};
/// let a = Tensor::new([[3.0f32, 2.0, 2.0], [2.0, 3.0, -2.0]], &Device::cpu())?;
/// let (u, s, vh) = linalg::svd(&a, Basis::Reduced)?;
/// assert_eq!(s.round().to_vec::<f32>()?, [5.0, 3.0]);
/// assert!((u * s).matmul(&vh)?.round().equal(&a)?);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[track_caller]
pub fn svd(a: &Tensor, basis: Basis) -> Result<(Tensor, Tensor, Tensor)> {
    let _call = a.enter("linalg::svd")?;
    let (batch, a) = Batch::of(a)?;
    let Svd { left, values, right } = Svd::of(&batch, &a, basis)?;
    Ok((batch.restore(&left)?, batch.restore(&values)?, batch.restore(&transposed(&right)?)?))
}

/// The singular values of [`svd`], without the work for the vectors.
///
/// # Errors
/// If a matrix is not finite.
#[doc = example!([[0.0f32, -3.0], [4.0, 0.0]], "linalg::svdvals(&x)?", "[4. 3.]")]
#[track_caller]
pub fn svdvals(a: &Tensor) -> Result<Tensor> {
    let _call = a.enter("linalg::svdvals")?;
    let (batch, a) = Batch::of(a)?;
    let (names, matrices, [count, rows, columns]) = (batch.clone(), a.detach(), sizes(&a));
    let tall = if rows < columns { transposed(&matrices)? } else { matrices.clone() };
    let values = match a.numel() {
        0 => zeros([count, rows.min(columns)], &a)?,
        _ => spectrum(&batch, &tall, false)?.0.values,
    };
    let tracked = a.clone();
    batch.restore(&values.with_rule([&a], move |gradient, _| {
        let Svd { left, right, .. } = Svd::of(&names, &tracked, Basis::Reduced)?;
        Ok([recomposed(&left, gradient, &right)?])
    })?)
}

/// The matrices `left · diag(values) · rightᵀ`.
#[derive(Clone)]
pub struct Svd {
    pub left: Tensor,
    pub values: Tensor,
    pub right: Tensor,
}

impl Svd {
    pub fn of(batch: &Batch, a: &Tensor, basis: Basis) -> Result<Self> {
        let [_, rows, columns] = sizes(a);
        if rows < columns {
            return Ok(Self::of(batch, &transposed(a)?, basis)?.transposed());
        }
        let whole = Self::of_tall(
            batch,
            &a.detach(),
            if basis == Basis::Complete { rows } else { columns },
        )?;
        let reduced = Self { left: whole.left.narrow(2, 0, columns)?, ..whole.clone() };
        let (names, matrices) = (batch.clone(), a.clone());
        let reduced = move || saved_or(&reduced, || Self::of(&names, &matrices, Basis::Reduced));
        let (for_left, for_values) = (reduced.clone(), reduced.clone());
        Ok(Self {
            left: whole.left.with_rule([a], move |gradient, _| {
                let further = gradient.slice(s![.., .., columns..])?;
                ensure!(
                    further.numel() == 0 || !further.any(..)?.to_scalar::<bool>()?,
                    Argument,
                    "the singular vectors past the first {columns} are not unique, and have no \
                     gradient: use `Basis::Reduced`, or `detach` them"
                );
                Ok([for_left()?.through_left(&gradient.narrow(2, 0, columns)?)?])
            })?,
            values: whole.values.with_rule([a], move |gradient, _| {
                let Self { left, right, .. } = for_values()?;
                Ok([recomposed(&left, gradient, &right)?])
            })?,
            right: whole.right.with_rule([a], move |gradient, _| {
                Ok([transposed(&reduced()?.transposed().through_left(gradient)?)?])
            })?,
        })
    }

    /// With so many `vectors` on the left.
    fn of_tall(batch: &Batch, a: &Tensor, vectors: usize) -> Result<Self> {
        let [count, rows, columns] = sizes(a);
        let mut left = identity(rows, vectors, a)?;
        if a.numel() == 0 {
            let (values, right) = (zeros([count, columns], a)?, identity(columns, columns, a)?);
            return Ok(Self { left, values, right });
        }
        let (spectrum, outer) = spectrum(batch, a, true)?;
        let (inner, right) = (&spectrum.vectors[0], &spectrum.vectors[1]);
        let signs = leading_signs(right)?;
        left.assign(s![.., ..columns, ..columns], inner * &signs)?;
        if let Some(outer) = outer {
            left = outer.times(left)?;
        }
        Ok(Self { left, right: right * signs, values: spectrum.values })
    }

    fn transposed(self) -> Self {
        Self { left: self.right, values: self.values, right: self.left }
    }

    /// The matrix's gradient, from that of the left vectors.
    fn through_left(&self, gradient: &Tensor) -> Result<Tensor> {
        let (across, down) = (self.values.unsqueeze(1)?, self.values.unsqueeze(2)?);
        let sums = &across + down;
        let turning =
            turning(&self.left, gradient, &self.values)? * (&across / sums.eq(0).if_else(1, &sums));
        let mut moved = self.left.matmul(&turning)?;
        if self.left.shape()[1] > self.left.shape()[2] {
            // The vectors can also leave the space that they span.
            let within = self.left.matmul(&transposed(&self.left)?.matmul(gradient)?)?;
            moved += (gradient - within) / across;
        }
        moved.matmul(&transposed(&self.right)?)
    }
}

/// The spectrum of the squares that matrices are, or become if they are tall; and what made those square.
fn spectrum(batch: &Batch, a: &Tensor, vectors: bool) -> Result<(Spectrum, Option<Reflections>)> {
    let [_, rows, size] = sizes(a);
    let ([mut square, units], mut outer) = (batch.normalise(a)?, None);
    if rows > size {
        let (reflections, upper) = Reflections::factor(&square)?;
        (outer, square) = (Some(reflections), upper);
    }
    let found = match jacobi::suits(&square) {
        true => jacobi::singular(&square, vectors)?,
        false => by_reflections(&square, vectors)?,
    };
    Ok((Spectrum { values: found.values * units, ..found }, outer))
}

fn by_reflections(square: &Tensor, vectors: bool) -> Result<Spectrum> {
    let sides = Reflections::to_bidiagonal(square)?;
    let band = Spectrum::of(Kind::Bidiagonal, [&sides[0].heads()?, &sides[1].heads()?], vectors)?;
    let vectors = sides.iter().zip(band.vectors).map(|(side, vectors)| side.times(vectors));
    Ok(Spectrum { values: band.values, vectors: vectors.collect::<Result<_>>()? })
}
