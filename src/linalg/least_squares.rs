//! What follows from the singular values that stand clear of 0: the rank, the pseudoinverse and least
//! squares.

use twinsor_core::ensure;

use super::batch::{Batch, Sides, sizes, transposed};
use super::eigen::recomposed;
use super::svd::Svd;
use super::{Basis, svdvals};
use crate::real::epsilon;
use crate::{Result, Tensor, s};

/// What [`lstsq`] finds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LeastSquares {
    /// `[.., n, k]`, or `[.., n]` for vectors.
    pub solution: Tensor,
    /// The sum of the squares of each column of `a · solution - b`: `[.., k]`, or `[..]` for vectors.
    /// Unlike PyTorch's, they are there whatever the shape and the rank.
    pub residuals: Tensor,
    /// The [`matrix_rank`] of each matrix.
    pub rank: Tensor,
    /// The [`svdvals`] of each matrix.
    pub singular_values: Tensor,
}

/// The shortest `x` among those that bring `a · x` nearest to `b`. `a` may be tall, wide and of any rank.
///
/// `b` is as for [`solve`](super::solve), and `rcond` as the `rtol` of [`matrix_rank`]. The results are
/// those of PyTorch's `driver="gelsd"`.
///
/// # Errors
/// If the shapes do not fit, a matrix is not finite, or `rcond` is negative or not finite.
///
/// ```
/// # use twinsor::{Device, Tensor, linalg};
/// // The line through (0, 1), (1, 3) and (2, 5).
/// let a = Tensor::new([[1.0f32, 0.0], [1.0, 1.0], [1.0, 2.0]], &Device::cpu())?;
/// let fit = linalg::lstsq(&a, &Tensor::new([1.0f32, 3.0, 5.0], a.device())?, None)?;
/// assert_eq!(fit.solution.round().to_vec::<f32>()?, [1.0, 2.0]);
/// assert_eq!(fit.rank.to_scalar::<i32>()?, 2);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[track_caller]
pub fn lstsq(a: &Tensor, b: &Tensor, rcond: Option<f64>) -> Result<LeastSquares> {
    let _call = a.enter_with("linalg::lstsq", [b])?;
    let (batch, a) = Batch::of(a)?;
    let sides = Sides::or_vectors(&batch, &a, b)?;
    let (share, a) = (least_share(&a, rcond)?, sides.promote(&a));
    let Svd { left, values, right } = Svd::of(&batch, &a, Basis::Reduced)?;
    let counts = counted(&values, share)?;
    let spread = |x: &Tensor| sides.spread(&x.detach());
    let (left, right, divisors) =
        (spread(&left)?, spread(&right)?, spread(&divisors(&values, &counts))?);

    // Multiplying by the pseudoinverse itself would magnify its rounding.
    let (a, b) = (sides.spread(&a)?, &sides.columns);
    let (matrices, columns) = (a.clone(), b.clone());
    let solution =
        right.matmul(&(transposed(&left)?.matmul(&b.detach())? / divisors.unsqueeze(2)?))?;
    let solution = solution.with_rule([&a, b], move |gradient, _| {
        let inverse = as_inverse(&recomposed(&right, &divisors.reciprocal(), &left)?, &matrices)?;
        let of_inverse = gradient.matmul(&transposed(&columns)?)?;
        Ok([
            through_inverse(&matrices, &inverse, &of_inverse)?,
            transposed(&inverse)?.matmul(gradient)?,
        ])
    })?;
    Ok(LeastSquares {
        residuals: sides.restore(&(a.matmul(&solution)? - b).square().sum(1)?)?,
        solution: sides.restore(&solution)?,
        rank: batch.restore(&counts.sum(1)?)?,
        singular_values: batch.restore(&values)?,
    })
}

/// The Moore–Penrose pseudoinverse: `[.., n, m]` for `a` of `[.., m, n]`. Singular values that
/// [`matrix_rank`] would not count are taken as 0.
///
/// # Errors
/// If a matrix is not finite, or `rtol` is negative or not finite.
#[doc = example!([[0.0f32, 4.0]], "linalg::pinv(&x, None)?.select(0, 1)?", "[0.25]")]
#[track_caller]
pub fn pinv(a: &Tensor, rtol: Option<f64>) -> Result<Tensor> {
    let _call = a.enter("linalg::pinv")?;
    let (batch, a) = Batch::of(a)?;
    let (share, matrices) = (least_share(&a, rtol)?, a.detach());
    let Svd { left, values, right } = Svd::of(&batch, &matrices, Basis::Reduced)?;
    let inverse =
        recomposed(&right, &divisors(&values, &counted(&values, share)?).reciprocal(), &left)?;
    batch.restore(&as_inverse(&inverse, &a)?)
}

/// `inverse`, recorded as the pseudoinverse of `a`.
fn as_inverse(inverse: &Tensor, a: &Tensor) -> Result<Tensor> {
    let matrices = a.clone();
    inverse.with_rule([a], move |gradient, inverse| {
        Ok([through_inverse(&matrices, inverse, gradient)?])
    })
}

/// How many singular values of each matrix are larger than `rtol` times its largest, as i32. By default
/// `rtol` is the dtype's epsilon, times the longer side of the matrix.
///
/// # Errors
/// If a matrix is not finite, or `rtol` is negative or not finite.
#[doc = example!([[1.0f32, 2.0], [2.0, 4.0]], "linalg::matrix_rank(&x, None)?", "1")]
#[track_caller]
pub fn matrix_rank(a: &Tensor, rtol: Option<f64>) -> Result<Tensor> {
    let _call = a.enter("linalg::matrix_rank")?;
    let share = least_share(&Batch::of(a)?.1, rtol)?;
    counted(&svdvals(&a.detach())?, share)?.sum(-1)
}

/// The share of the largest singular value that another has to exceed.
fn least_share(a: &Tensor, given: Option<f64>) -> Result<f64> {
    let [_, rows, columns] = sizes(a);
    let share = given.unwrap_or(epsilon(a.dtype()) * rows.max(columns) as f64);
    ensure!(
        share.is_finite() && share >= 0.0,
        Argument,
        "the tolerance {share} is negative or not finite"
    );
    Ok(share)
}

fn counted(values: &Tensor, share: f64) -> Result<Tensor> {
    values.gt(values.slice(s![..., ..1])? * share).checked()
}

/// The singular values, with ∞ for those that do not count: dividing by it leaves 0.
fn divisors(values: &Tensor, counts: &Tensor) -> Tensor {
    counts.if_else(values, f64::INFINITY)
}

/// The gradient of `a`, from that of its pseudoinverse, while the rank stays as it is. No product here
/// is as large as the square of the longer side.
fn through_inverse(a: &Tensor, inverse: &Tensor, gradient: &Tensor) -> Result<Tensor> {
    if a.shape()[1] < a.shape()[2] {
        return transposed(&through_inverse(
            &transposed(a)?,
            &transposed(inverse)?,
            &transposed(gradient)?,
        )?);
    }
    let (back, of_back) = (transposed(inverse)?, transposed(gradient)?);
    let overlaps = inverse.matmul(&of_back)?;
    let direct = back.matmul(&transposed(&overlaps)?)?;
    // What lies outside the range of `a`, and what lies in its null space.
    let outside = (of_back - a.matmul(&overlaps)?).matmul(&inverse.matmul(&back)?)?;
    let unseen = back.matmul(&(&overlaps - overlaps.matmul(&inverse.matmul(a)?)?))?;
    (outside + unseen - direct).checked()
}
