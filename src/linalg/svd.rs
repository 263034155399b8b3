//! The singular value decomposition. A wide matrix is transposed, and a tall one replaced by its `R`.
//! The device reflects that square to bidiagonal form, whose [`Spectrum`] is reflected back.

use twinsor_core::ensure;

use super::Basis;
use super::band::Kind;
use super::batch::{Batch, identity, sizes, transposed, zeros};
use super::eigen::{recomposed, turning};
use super::reflections::Reflections;
use super::rotations::{Spectrum, leading_signs};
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
        _ => Reduction::of(&batch, &tall, false)?.spectrum.values,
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
        let Reduction { spectrum, outer, sides } = Reduction::of(batch, a, true)?;
        let side = |side: usize| sides[side].times(spectrum.vectors[side].clone());
        let (inner, right) = (side(0)?, side(1)?);
        let signs = leading_signs(&right)?;
        left.assign(s![.., ..columns, ..columns], inner * &signs)?;
        if let Some(outer) = outer {
            left = outer.times(left)?;
        }
        Ok(Self { left, values: spectrum.values, right: right * signs })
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

/// The way from matrices that are tall or square to their bidiagonal form.
struct Reduction {
    spectrum: Spectrum,
    /// What made a tall matrix square.
    outer: Option<Reflections>,
    /// What then made it bidiagonal, from the left and from the right.
    sides: [Reflections; 2],
}

impl Reduction {
    fn of(batch: &Batch, a: &Tensor, vectors: bool) -> Result<Self> {
        let [_, rows, size] = sizes(a);
        let ((mut rest, units), mut outer) = (batch.normalise(a)?, None);
        if rows > size {
            let (reflections, upper) = Reflections::factor(&rest)?;
            (outer, rest) = (Some(reflections), upper);
        }
        // Clearing a row is clearing a column of the transpose, so the two sides take turns.
        let mut sides =
            [Reflections::new(size, size, a)?, Reflections::new(size - 1, size - 1, a)?];
        for turn in 0..2 * size - 1 {
            let [vector, scale] =
                sides[turn % 2].clear(turn / 2, &rest.narrow(2, 0, 1)?)?.explicit()?;
            let later = transposed(&rest.slice(s![.., .., 1..])?)?;
            let weights = later.matmul(&vector)? * scale;
            weights.realize()?;
            rest = later - weights * transposed(&vector)?;
            rest.realize()?;
        }
        let band = [&sides[0].heads()?, &sides[1].heads()?];
        Ok(Self { spectrum: Spectrum::of(Kind::Bidiagonal, band, &units, vectors)?, outer, sides })
    }
}
