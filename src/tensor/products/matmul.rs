//! Matrix products.

use twinsor_core::layout::broadcast_shapes;
use twinsor_core::{bail, ensure};

use super::gradient;
use crate::autocast::Autocast;
use crate::{DType, Result, Tensor};

/// # Products
impl Tensor {
    /// The matrix product over the last two axes, with the others broadcast. A vector counts as a
    /// row on the left and as a column on the right, and the result has no axis for it.
    ///
    /// Transposed and other views are read where they stand. Terms are summed in f32 or better;
    /// bools and 8- or 16-bit integers are summed in i32 and give i32. Elementwise ops on the result run
    /// inside the product's kernel, if nothing else holds the product when they are needed.
    ///
    /// # Errors
    /// If the inner sizes differ, the batch axes do not broadcast, or an operand has rank 0. A sum
    /// of bools or 8- or 16-bit integers that overflows fails the result, as in [`sum`](Self::sum).
    #[doc = example!([[1, 2], [3, 4]], "x.matmul(&x.transpose(0, 1)?)?", "[[ 5 11]\n [11 25]]")]
    #[doc(alias = "mm", alias = "bmm", alias = "gemm")]
    #[track_caller]
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        let call = self.enter_with("matmul", [other])?;
        let cast = Autocast::of(&call);
        cast.narrow(self).multiplied(&cast.narrow(other), None)
    }

    /// `x · weightᵀ + bias`, where `weight` is `[out, in]`, as PyTorch stores it. The bias is
    /// added before the sum is rounded.
    ///
    /// # Errors
    /// If the last axis is not `in` long, or `bias` does not broadcast to the result.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor};
    /// let x = Tensor::new([1.0f32, 2.0], &Device::cpu())?;
    /// let weight = Tensor::new([[1.0f32, 0.0], [0.0, 1.0], [1.0, 1.0]], x.device())?;
    /// let bias = Tensor::new([10.0f32, 20.0, 30.0], x.device())?;
    /// assert_eq!(x.linear(&weight, Some(&bias))?.to_string(), "[11. 22. 33.]");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn linear(&self, weight: &Self, bias: Option<&Self>) -> Result<Self> {
        let call = self.enter_with("linear", bias.into_iter().chain([weight]))?;
        let (input, weights) = (self.shape(), weight.shape());
        ensure!(
            matches!(weights, [_, width] | [width] if input.last() == Some(width)),
            Shape,
            "the weight {weights:?} is not [out, in] for the input {input:?}"
        );
        let cast = Autocast::of(&call);
        let bias = bias.map(|bias| cast.narrow(bias));
        cast.narrow(self).multiplied(&cast.narrow(weight).transpose(0, -1)?, bias.as_deref())
    }

    /// The product of operands with two axes or more, whose sums are rounded to `dtype`.
    pub(crate) fn matmul_as(&self, other: &Self, dtype: DType) -> Result<Self> {
        let product = Self::from_raw(self.raw.matmul_as(&other.raw, dtype)?);
        Ok(product.recorded([self, other], |_| gradient::matmul(self, other)))
    }

    /// `matmul`, plus `bias`.
    fn multiplied(&self, other: &Self, bias: Option<&Self>) -> Result<Self> {
        let (left, right) = (self.shape(), other.shape());
        let (Some(k), [.., inner, _] | [inner]) = (left.last(), right) else {
            bail!(Shape, "needs vectors or matrices, not {left:?} x {right:?}");
        };
        ensure!(k == inner, Shape, "inner sizes differ: {left:?} x {right:?}");
        let batch = |shape: &'_ [usize]| shape.len().saturating_sub(2);
        let batches = broadcast_shapes(&left[..batch(left)], &right[..batch(right)]);
        ensure!(batches.is_ok(), Shape, "batch sizes differ: {left:?} x {right:?}");

        let lhs = if self.rank() == 1 { self.unsqueeze(0)? } else { self.clone() };
        let rhs = if other.rank() == 1 { other.unsqueeze(1)? } else { other.clone() };
        Self::checked_contraction([self, other], *k, bias, &|dtype| {
            let mut product = lhs.matmul_as(&rhs, dtype)?;
            if self.rank() == 1 {
                product = product.squeeze(-2)?;
            }
            if other.rank() == 1 { product.squeeze(-1) } else { Ok(product) }
        })
    }
}
