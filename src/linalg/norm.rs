//! Norms of vectors and of matrices.

use twinsor_core::ensure;

use super::batch::{Batch, zeros};
use super::svdvals;
use crate::real::{require_real, smallest_normal};
use crate::{Axes, Keep, Result, Tensor};

/// A norm of a matrix, by PyTorch's `ord`. The negative ones are no true norms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MatrixNorm {
    /// The root of the sum of the squares of the elements.
    Frobenius,
    /// The sum of the singular values.
    Nuclear,
    /// The largest sum of the magnitudes in a column.
    One,
    /// The largest singular value.
    Two,
    /// The largest sum of the magnitudes in a row.
    Infinity,
    /// The smallest sum of the magnitudes in a column.
    MinusOne,
    /// The smallest singular value.
    MinusTwo,
    /// The smallest sum of the magnitudes in a row.
    MinusInfinity,
}

/// [`Tensor::norm`] for elements of any size. One more pass finds a unit to measure them in, so no
/// power overflows or underflows unless the result does.
///
/// # Errors
/// If `p` is NaN, or is infinite and one of `axes` has length 0.
#[doc = example!([3e30f32, -4e30], "(linalg::vector_norm(&x, 2, ..)? / 1e30).round()", "5.0")]
#[doc(alias = "nrm2")]
#[track_caller]
pub fn vector_norm(x: &Tensor, p: impl Into<f64>, axes: impl Axes) -> Result<Tensor> {
    let (_call, p, axes) = (x.enter("linalg::vector_norm")?, p.into(), axes.list());
    require_real(x.dtype())?;
    if x.numel() == 0 || !p.is_normal() || p == 1.0 {
        return x.norm(p, axes);
    }
    // The element that weighs most.
    let unit = x.detach().norm(f64::INFINITY.copysign(p), Keep(axes.clone()))?;
    let unit = (unit.isfinite() & unit.ge(smallest_normal(x.dtype()))).if_else(&unit, 1);
    let scaled = (x / &unit).norm(p, axes)?;
    (&scaled * unit.reshape(scaled.shape())?).checked()
}

/// A norm of each matrix. That of one with no elements is 0.
///
/// # Errors
/// If the norm needs the singular values of a matrix that is not finite, or is the smallest of nothing.
#[doc = example!([[1.0f32, -2.0], [3.0, 4.0]], "linalg::matrix_norm(&x, linalg::MatrixNorm::One)?", "6.0")]
#[track_caller]
pub fn matrix_norm(a: &Tensor, norm: MatrixNorm) -> Result<Tensor> {
    use MatrixNorm::*;
    let _call = a.enter("linalg::matrix_norm")?;
    let (batch, matrices) = Batch::of(a)?;
    let candidates = match norm {
        Frobenius => return vector_norm(a, 2, [-2, -1]),
        Nuclear => return svdvals(a)?.sum(-1),
        One | MinusOne => a.abs().sum(-2)?,
        Two | MinusTwo => svdvals(a)?,
        Infinity | MinusInfinity => a.abs().sum(-1)?,
    };
    let is_largest = matches!(norm, One | Two | Infinity);
    if candidates.size(-1)? == 0 {
        ensure!(is_largest, Shape, "there is nothing to choose from in {:?}", a.shape());
        return batch.restore(&zeros([matrices.shape()[0]], a)?);
    }
    if is_largest { candidates.amax(-1) } else { candidates.amin(-1) }
}
