//! Linear algebra of complex matrices, by that of real ones.
//!
//! A system is solved as a real one of twice the order. For a decomposition, Householder reflections take the matrix to
//! a real tridiagonal or bidiagonal one, a column at a time, and that is decomposed.

use twinsor_core::ensure;

use super::batch::{Batch, diagonal, identity, sizes};
use super::{Basis, eigh, solve, svd};
use crate::autograd::{Edge, first_order};
use crate::fft::Complex;
use crate::real::smallest_normal;
use crate::{Keep, Result, Tensor};

/// # Linear algebra
///
/// These are those of [`linalg`](crate::linalg), for batches of matrices in f32 or f64.
impl Complex {
    /// The `x` of `self · x = b`. `b` is a matrix or a vector, as in [`linalg::solve`](solve).
    ///
    /// # Errors
    /// If the matrices are not square, `b` does not fit them, or one is singular or not finite.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor, fft::Complex};
    /// let i = Complex::from_interleaved(&Tensor::new([[[0.0f32, 1.0]]], &Device::cpu())?)?;
    /// let x = i.solve(&Complex::from(&Tensor::new([2.0f32], i.device())?))?;
    /// assert_eq!(x.imag().to_vec::<f32>()?, [-2.0]);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn solve(&self, b: &Self) -> Result<Self> {
        let _call = self.real().enter_with("Complex::solve", [b.real()])?;
        let order = Batch::of_square(self.real())?.1.shape()[1];
        let (matrices, given) = (self.shape(), b.shape());
        let axis =
            if given.len() == 1 || given == &matrices[..matrices.len() - 1] { -1 } else { -2 };
        let fits = !given.is_empty() && b.real().size(axis)? == order;
        ensure!(
            fits,
            Shape,
            "the right-hand side {given:?} does not fit the matrices {matrices:?}"
        );
        let upper = Tensor::cat(&[self.real(), &-self.imag()], -1)?;
        let real = Tensor::cat(&[upper, Tensor::cat(&[self.imag(), self.real()], -1)?], -2)?;
        let mut sides = Tensor::cat(&[b.real(), b.imag()], axis)?;
        if axis == -1 {
            sides = sides.unsqueeze(-1)?;
        }
        // With all of the batch's axes, the sides cannot pass for vectors.
        let sides = sides.reshaped(
            &[&vec![1; real.rank().saturating_sub(sides.rank())], sides.shape()].concat(),
        )?;
        let x = solve(&real, &sides)?;
        let x = if axis == -1 { x.squeeze(-1)? } else { x };
        Self::new(&x.narrow(axis, 0, order)?, &x.narrow(axis, order, order)?)
    }

    /// The real eigenvalues of Hermitian matrices in ascending order, and their vectors as columns. Only the lower
    /// triangle is read. The values have a gradient. The vectors, whose phases are arbitrary, have none.
    ///
    /// # Errors
    /// If the matrices are not square or not finite.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor, fft::Complex};
    /// let pauli = Tensor::new([[[0.0f32, 0.0], [0.0, -1.0]], [[0.0, 1.0], [0.0, 0.0]]], &Device::cpu())?;
    /// assert_eq!(Complex::from_interleaved(&pauli)?.eigh()?.0.round().to_vec::<f32>()?, [-1.0, 1.0]);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn eigh(&self) -> Result<(Tensor, Self)> {
        let _call = self.real().enter("Complex::eigh")?;
        let (batch, _) = Batch::of_square(self.real())?;
        let a = self.map(|part| Ok(Batch::of(part)?.1))?;
        let (below, order) = (a.map(|part| part.detach().tril(-1))?, a.shape()[1]);
        let mut rest = Self::new(&a.real().detach().tril(0)?, below.imag())? + below.adjoint()?;
        let mut basis = Self::from(&identity(order, order, a.real())?);
        for column in 1..order {
            let reflection =
                Reflection::of(&rest.map(|part| part.narrow(2, column - 1, 1))?, column)?;
            (rest, basis) =
                (reflection.after(&reflection.undoing(&rest)?)?, reflection.after(&basis)?);
        }
        let (values, vectors) = eigh(rest.real())?;
        let vectors = basis.map(|part| part.matmul(&vectors))?;
        let values = moving_as(values, &a, || {
            Ok(along_diagonal(&vectors.adjoint()?, &a, &vectors)?.real().clone())
        })?;
        Ok((batch.restore(&values)?, constant_vectors(&vectors, &a, &batch)?))
    }

    /// `(u, s, vh)` of the reduced singular value decomposition. The values have a gradient, and the vectors none.
    ///
    /// # Errors
    /// If a matrix is not finite.
    #[doc = example!([[[3.0f32, 4.0]]], "fft::Complex::from_interleaved(&x)?.svd()?.1.round()", "[5.]")]
    #[track_caller]
    pub fn svd(&self) -> Result<(Self, Tensor, Self)> {
        let _call = self.real().enter("Complex::svd")?;
        let (batch, _) = Batch::of(self.real())?;
        let a = self.map(|part| Ok(Batch::of(part)?.1))?;
        let [_, rows, columns] = sizes(a.real());
        if rows < columns {
            let (left, values, right) = self.adjoint()?.svd()?;
            return Ok((right.adjoint()?, values, left.adjoint()?));
        }
        let (mut rest, mut of_left) = (a.map(|part| Ok(part.detach()))?, Vec::new());
        let mut right = Self::from(&identity(columns, columns, a.real())?);
        for step in 0..columns {
            let reflection = Reflection::of(&rest.map(|part| part.narrow(2, step, 1))?, step)?;
            rest = reflection.undoing(&rest)?;
            of_left.push(reflection);
            if step + 1 < columns {
                let reflection = Reflection::of(
                    &rest.map(|part| part.narrow(1, step, 1))?.adjoint()?,
                    step + 1,
                )?;
                (rest, right) = (reflection.after(&rest)?, reflection.after(&right)?);
            }
        }
        let (inner, values, outer) = svd(rest.real(), Basis::Reduced)?;
        let left = of_left
            .iter()
            .rev()
            .try_fold(Self::from(&inner), |left, it| it.before(&it.weight, &left))?;
        let right = right.map(|part| part.matmul(&outer.t()?))?;
        let values = moving_as(values, &a, || {
            Ok(along_diagonal(&left.adjoint()?, &a, &right)?.real().clone())
        })?;
        let vectors = |vectors: &Self| constant_vectors(vectors, &a, &batch);
        Ok((vectors(&left)?, batch.restore(&values)?, vectors(&right.adjoint()?)?))
    }
}

/// The diagonal of `left · a · right`.
fn along_diagonal(left: &Complex, a: &Complex, right: &Complex) -> Result<Complex> {
    left.matmul(&a.matmul(right)?)?.map(diagonal)
}

/// The `values` of the matrices `a`, with the gradient of an `expression` that equals them to first order.
pub(super) fn moving_as(
    values: Tensor,
    a: &Complex,
    expression: impl FnOnce() -> Result<Tensor>,
) -> Result<Tensor> {
    if !(a.real().records() || a.imag().records()) {
        return Ok(values);
    }
    let (like, why) =
        (expression()?, "the values of a complex decomposition have no second derivative");
    Ok(values
        .recorded([&like], |_| [Edge::to(&like, move |gradient| Ok(first_order(gradient, why)))]))
}

/// The `vectors` of the matrices `a`, with the axes of their `batch`.
pub(super) fn constant_vectors(vectors: &Complex, a: &Complex, batch: &Batch) -> Result<Complex> {
    let why = "complex eigenvectors and singular vectors are not differentiable";
    vectors.map(|part| batch.restore(&part.clone().without_gradient(&[a.real(), a.imag()], why)))
}

/// The unitary `H = I - weight · vector · vectorᴴ`.
struct Reflection {
    /// `[batch, length, 1]`.
    vector: Complex,
    weight: Complex,
}

impl Reflection {
    /// The one whose adjoint takes the elements of a `column` from `first` on to one real number, as LAPACK's does.
    fn of(column: &Complex, first: usize) -> Result<Self> {
        let place = column.real().coordinates(1)?;
        let tail = column.map(|part| Ok(place.ge(first).if_else(part, 0)))?;
        let largest = tail.real().abs().maximum(tail.imag().abs()).amax(Keep(1))?;
        let is_zero = largest.lt(smallest_normal(column.dtype()));
        let tail = tail / is_zero.if_else(1, &largest);
        let head = tail.map(|part| part.narrow(1, first, 1))?;
        let norm =
            is_zero.if_else(1, (tail.real().square() + tail.imag().square()).sum(Keep(1))?.sqrt());
        let image = head.real().lt(0).if_else(&norm, -&norm);
        let vector = (tail - place.eq(first).if_else(&image, 0)) / (&head - &image);
        let weight = (1.0 - head / image).map(|part| Ok(is_zero.if_else(0, part)))?;
        Tensor::realize_all(&[vector.real(), vector.imag(), weight.real(), weight.imag()])?;
        Ok(Self { vector, weight })
    }

    /// `Hᴴ · x`.
    fn undoing(&self, x: &Complex) -> Result<Complex> {
        self.before(&self.weight.conj(), x)
    }

    /// `H · x` for an `H` with that `weight`.
    fn before(&self, weight: &Complex, x: &Complex) -> Result<Complex> {
        stored(x - &self.vector * stored(weight * self.vector.adjoint()?.matmul(x)?)?)
    }

    /// `x · H`.
    fn after(&self, x: &Complex) -> Result<Complex> {
        stored(x - stored(x.matmul(&self.vector)? * &self.weight)? * self.vector.adjoint()?)
    }
}

fn stored(z: Complex) -> Result<Complex> {
    Tensor::realize_all(&[z.real(), z.imag()]).map(|()| z)
}
