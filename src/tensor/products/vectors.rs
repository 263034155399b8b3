//! Products and differences of vectors.

use twinsor_core::dtype::widened;
use twinsor_core::ensure;

use crate::{Axis, DType, Result, Tensor, s};

/// # Vectors
///
/// These promote their operands' dtypes.
impl Tensor {
    /// The sum of the products of two vectors' elements, with the dtype of a
    /// [`matmul`](Self::matmul).
    ///
    /// # Errors
    /// If they are not vectors of one length.
    #[doc = example!([1, 2, 3], "x.dot(&x)?", "14")]
    #[doc(alias = "inner", alias = "vdot")]
    #[track_caller]
    pub fn dot(&self, other: &Self) -> Result<Self> {
        let _call = self.enter_with("dot", [other])?;
        let (left, right) = (self.shape(), other.shape());
        ensure!(
            left.len() == 1 && left == right,
            Shape,
            "needs vectors of one length, not {left:?} and {right:?}"
        );
        Self::checked_contraction([self, other], self.numel(), None, &|dtype| {
            let [x, y] = [self, other].map(|operand| operand.to_dtype(widened(dtype)));
            (x * y).wrapping_sum(0)?.to_dtype(dtype).checked()
        })
    }

    /// The matrix of the products `x[i] * other[j]`.
    ///
    /// # Errors
    /// If either is no vector.
    #[doc = example!([1, 2], "x.outer(&x)?", "[[1 2]\n [2 4]]")]
    #[track_caller]
    pub fn outer(&self, other: &Self) -> Result<Self> {
        let _call = self.enter_with("outer", [other])?;
        let (left, right) = (self.shape(), other.shape());
        ensure!(
            left.len() == 1 && right.len() == 1,
            Shape,
            "needs vectors, not {left:?} and {right:?}"
        );
        (self.unsqueeze(1)? * other).checked()
    }

    /// The cross products of the vectors along `axis`, with the other axes broadcast.
    ///
    /// # Errors
    /// If the ranks differ, the axis is not 3 long in both, or they hold bools.
    #[doc = example!([1, 0, 0], "x.cross(&x.roll(1, 0)?, 0)?", "[0 0 1]")]
    #[track_caller]
    pub fn cross(&self, other: &Self, axis: impl Axis) -> Result<Self> {
        let _call = self.enter_with("cross", [other])?;
        let (left, right, axis) = (self.shape(), other.shape(), self.axis(axis)?);
        ensure!(
            left.len() == right.len() && left[axis] == 3 && right[axis] == 3,
            Shape,
            "axis {axis} of {left:?} and {right:?} does not hold vectors of 3"
        );
        let dtype = self.dtype().promote(other.dtype());
        ensure!(dtype != DType::Bool, DType, "needs numbers, not bool and bool");
        let (x, y) = self.widened_with(other)?;
        let (x, y) = (x.split(1, axis)?, y.split(1, axis)?);
        let minor = |(i, j): (usize, usize)| (&x[i] * &y[j] - &x[j] * &y[i]).to_dtype(dtype);
        Self::cat(&[(1, 2), (2, 0), (0, 1)].map(minor), axis)
    }

    /// Each element less the one before it along `axis`, which gets shorter by one. Bools give
    /// whether the two differ.
    ///
    /// # Errors
    /// If `axis` is out of range.
    #[doc = example!([1, 4, 9], "x.diff(0)?", "[3 5]")]
    #[track_caller]
    pub fn diff(&self, axis: impl Axis) -> Result<Self> {
        let _call = self.enter("diff")?;
        let rows = self.transpose(self.axis(axis)?, 0)?;
        let [earlier, later] = [s![..-1], s![1..]].map(|part| rows.slice(part)?.transpose(axis, 0));
        if self.dtype() == DType::Bool { later? ^ earlier? } else { later? - earlier? }.checked()
    }
}
