//! LU factorisation with partial pivoting, and the systems that it solves.

use super::Triangle::{UnitLower, Upper};
use super::batch::{Batch, Sides, identity, reordered, sizes, transposed};
use crate::{Order, Result, Tensor, no_grad, s};

/// What [`lu_factor`] makes of a batch of matrices, and [`lu_solve`] takes.
#[derive(Clone, Debug)]
pub struct LuFactors {
    packed: Tensor,
    order: Tensor,
}

impl LuFactors {
    /// `[.., m, n]`: `L` below the diagonal, without its own diagonal of ones, and `U` on and above it.
    pub fn packed(&self) -> &Tensor {
        &self.packed
    }

    /// `[.., m]` in i32: row `i` of `L · U` is row `order[i]` of the matrix. This is the outcome of the
    /// swaps that LAPACK and PyTorch list as pivots.
    pub fn order(&self) -> &Tensor {
        &self.order
    }
}

/// `(p, l, u)` with `a = p · l · u`: a permutation matrix, a lower triangle with ones on its diagonal
/// and no larger element, and an upper triangle. `a` may be of any shape, and singular.
///
/// For `a` of `[.., m, n]` they are `[.., m, m]`, `[.., m, k]` and `[.., k, n]`, where `k = min(m, n)`.
#[doc = example!([[1.0f32, 3.0], [2.0, 4.0]], "linalg::lu(&x)?.2", "[[2. 4.]\n [0. 1.]]")]
#[track_caller]
pub fn lu(a: &Tensor) -> Result<(Tensor, Tensor, Tensor)> {
    let _call = a.enter("linalg::lu")?;
    let (batch, a) = Batch::of(a)?;
    let factors = Lu::of(&a)?;
    let permutation = a.coordinates(1)?.eq(factors.order.unsqueeze(1)?).to_dtype(a.dtype());
    let [lower, upper] = factors.triangles()?;
    Ok((batch.restore(&permutation)?, batch.restore(&lower)?, batch.restore(&upper)?))
}

/// The factors of [`lu`] in compact form, to solve with again and again.
///
/// # Errors
/// If a pivot is 0 or not finite.
///
/// ```
/// # use twinsor::{Device, Tensor, linalg};
/// let a = Tensor::new([[1.0f32, 3.0], [2.0, 4.0]], &Device::cpu())?;
/// let factors = linalg::lu_factor(&a)?;
/// assert_eq!(factors.order().to_vec::<i32>()?, [1, 0]);
/// assert_eq!(linalg::lu_solve(&factors, &a.sum(1)?)?.to_vec::<f32>()?, [1.0, 1.0]);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[track_caller]
pub fn lu_factor(a: &Tensor) -> Result<LuFactors> {
    let _call = a.enter("linalg::lu_factor")?;
    let (batch, a) = Batch::of(a)?;
    let Lu { packed, order } = Lu::of(&a)?;
    batch.require_regular(&packed)?;
    Ok(LuFactors { packed: batch.restore(&packed)?, order: batch.restore(&order)? })
}

/// [`solve`] for matrices that have been factored. It does not wait for the device.
///
/// # Errors
/// If the matrices were not square, or `b` does not fit them.
#[track_caller]
pub fn lu_solve(factors: &LuFactors, b: &Tensor) -> Result<Tensor> {
    let _call = factors.packed.enter_with("linalg::lu_solve", [b])?;
    let (batch, packed) = Batch::of_square(&factors.packed)?;
    let sides = Sides::or_vectors(&batch, &packed, b)?;
    let order = factors.order.reshape(&packed.shape()[..2])?;
    sides.restore(
        &Lu { packed: sides.promote(&packed), order }.spread(&sides)?.solve(&sides.columns)?,
    )
}

/// The `x` for which `a · x = b`, by [`lu`].
///
/// `b` is one vector, one vector for each matrix, or `[.., n, k]` with a batch that broadcasts against
/// that of `a`. As in PyTorch, a shape that could be either of the last two is taken as vectors.
///
/// # Errors
/// If the shapes do not fit, or a pivot is 0 or not finite. A matrix that rounding leaves just short of
/// singular is no error, and gives a huge `x`; [`lstsq`](super::lstsq) finds the rank.
#[doc = example!([[1.0f32, 3.0], [2.0, 4.0]], "linalg::solve(&x, &x.sum(1)?)?", "[1. 1.]")]
#[track_caller]
pub fn solve(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let _call = a.enter_with("linalg::solve", [b])?;
    let (batch, a) = Batch::of_square(a)?;
    solve_for(&batch, &a, &Sides::or_vectors(&batch, &a, b)?)
}

/// The inverse of each matrix. To multiply by it, [`solve`] is faster and more accurate.
///
/// # Errors
/// If the matrices are not square, or a pivot is 0 or not finite.
#[doc = example!([[1.0f32, 1.0], [1.0, 2.0]], "linalg::inv(&x)?", "[[ 2. -1.]\n [-1.  1.]]")]
#[doc(alias = "inverse")]
#[track_caller]
pub fn inv(a: &Tensor) -> Result<Tensor> {
    let _call = a.enter("linalg::inv")?;
    let (batch, a) = Batch::of_square(a)?;
    let size = a.shape()[1];
    let ones = Tensor::eye(size, size, a.dtype(), a.device())?;
    solve_for(&batch, &a, &Sides::new(&batch, &a, &ones)?)
}

fn solve_for(batch: &Batch, a: &Tensor, sides: &Sides) -> Result<Tensor> {
    let a = sides.promote(a);
    let factors = Lu::of(&a)?;
    let spread = factors.spread(sides)?;
    let solution = no_grad(|| spread.solve(&sides.columns))?;
    batch.require_regular(&factors.packed)?;
    let recorded =
        solution.with_rule([&sides.spread(&a)?, &sides.columns], move |gradient, solution| {
            let of_sides = spread.solve_transposed(gradient)?;
            Ok([-of_sides.matmul(&transposed(solution)?)?, of_sides])
        })?;
    sides.restore(&recorded)
}

/// [`LuFactors`] with one batch axis, and perhaps of singular matrices.
#[derive(Clone)]
pub struct Lu {
    pub packed: Tensor,
    pub order: Tensor,
}

impl Lu {
    pub fn of(a: &Tensor) -> Result<Self> {
        let (packed, order) = a.raw().lu()?;
        let (order, rows) = (Tensor::from_raw(order.clone()), Tensor::from_raw(order));
        let packed = Tensor::from_raw(packed).with_rule([a], move |gradient, packed| {
            Ok([Self { packed: packed.clone(), order: rows.clone() }.backward(gradient)?])
        })?;
        Ok(Self { packed, order })
    }

    pub fn solve_transposed(&self, b: &Tensor) -> Result<Tensor> {
        let half = Upper.solve_transposed(&self.packed, b)?;
        self.unordered(&UnitLower.solve_transposed(&self.packed, &half)?)
    }

    fn solve(&self, b: &Tensor) -> Result<Tensor> {
        Upper.solve(&self.packed, &UnitLower.solve(&self.packed, &reordered(b, &self.order)?)?)
    }

    fn spread(&self, sides: &Sides) -> Result<Self> {
        Ok(Self { packed: sides.spread(&self.packed)?, order: sides.spread(&self.order)? })
    }

    /// `x`, whose rows are in the factors' order, with them in the matrix's.
    fn unordered(&self, x: &Tensor) -> Result<Tensor> {
        reordered(x, &self.order.argsort(1, Order::Ascending)?)
    }

    fn triangles(&self) -> Result<[Tensor; 2]> {
        let [_, rows, columns] = sizes(&self.packed);
        let inner = rows.min(columns);
        let lower =
            self.packed.narrow(2, 0, inner)?.tril(-1)? + identity(rows, inner, &self.packed)?;
        Ok([lower, self.packed.narrow(1, 0, inner)?.triu(0)?])
    }

    /// The matrix's gradient, from that of the packed factors.
    fn backward(&self, gradient: &Tensor) -> Result<Tensor> {
        let ([lower, upper], [_, rows, columns]) = (self.triangles()?, sizes(gradient));
        let k = rows.min(columns);
        let [corner, own] = [&self.packed, gradient].map(|x| x.slice(s![.., ..k, ..k]));
        let (corner, own) = (corner?, own?);
        let of_lower = transposed(&lower.slice(s![.., ..k])?)?.matmul(&own.tril(-1)?)?;
        let of_upper = own.triu(0)?.matmul(&transposed(&upper.slice(s![.., .., ..k])?)?)?;

        // What lies beside the square corner, or below it, was solved for with the corner's factors.
        let (beside, below) =
            (gradient.slice(s![.., ..k, k..])?, gradient.slice(s![.., k.., ..k])?);
        let from_beside = beside.matmul(&transposed(&upper.slice(s![.., .., k..])?)?)?;
        let from_below = transposed(&lower.slice(s![.., k..])?)?.matmul(&below)?;
        let inner = (of_lower - from_beside).tril(-1)? + (of_upper - from_below).triu(0)?;

        let top = Tensor::cat(&[Upper.solve_rows(&corner, &inner)?, beside], 2)?;
        let top = UnitLower.solve_transposed(&corner, &top)?;
        match rows > k {
            true => self.unordered(&Tensor::cat(&[top, Upper.solve_rows(&corner, &below)?], 1)?),
            false => self.unordered(&top),
        }
    }
}
