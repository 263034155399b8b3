//! The product of a sparse matrix with a dense one, and its gradients.

use twinsor_core::raw::Indices;
use twinsor_core::{bail, ensure};

use super::Csr;
use super::pattern::Pattern;
use crate::autograd::Edge;
use crate::{Result, Tensor};

/// The most elements that the gradient of the values gathers at a time, unless one column has more.
const MOST_GATHERED: usize = 1 << 25;

impl Csr {
    /// The product with a vector, `[columns]`, or with a dense matrix, `[columns, width]`. The two
    /// dtypes are promoted.
    ///
    /// The work is shared out by entries, however the rows differ in length, and the result has the
    /// same bits every time. It is differentiable in `dense` and in the matrix's values. An element
    /// that is not stored is no factor, so a NaN in `dense` reaches only the rows that use it.
    ///
    /// # Errors
    /// If `dense` is no vector or matrix, or the inner sizes differ.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor, sparse::Csr};
    /// let a = Csr::from_triplets([(0, 1, 2.0f32), (1, 0, 3.0)], [2, 2], &Device::cpu())?;
    /// let x = Tensor::new([1.0f32, 10.0], a.device())?;
    /// assert_eq!(a.matmul(&x)?.to_vec::<f32>()?, [20.0, 3.0]);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "spmv", alias = "spmm", alias = "mv")]
    #[track_caller]
    pub fn matmul(&self, dense: &Tensor) -> Result<Tensor> {
        let _call = self.values.enter_with("Csr::matmul", [dense])?;
        let (left, right) = (self.shape(), dense.shape());
        let (&[inner] | &[inner, _]) = right else {
            bail!(Shape, "needs a vector or a matrix, not {left:?} x {right:?}");
        };
        ensure!(inner == left[1], Shape, "inner sizes differ: {left:?} x {right:?}");
        let dtype = self.dtype().promote(dense.dtype());
        let matrix = self.with_values(&self.values.to_dtype(dtype))?;
        match dense.to_dtype(dtype) {
            vector if right.len() == 1 => matrix.with_gradients(&vector.unsqueeze(1)?)?.squeeze(1),
            dense => matrix.with_gradients(&dense),
        }
    }

    /// The product with a matrix of the same dtype, and the rules of its gradients.
    fn with_gradients(&self, dense: &Tensor) -> Result<Tensor> {
        let product = self.pattern.product(&self.values, dense)?;
        let matrix = self.clone();
        let (pattern, factor) = (self.pattern.clone(), dense.clone());
        let of_values = move |gradient: &Tensor| pattern.sampled_product(gradient, &factor);
        let of_dense = move |gradient: &Tensor| matrix.transpose()?.matmul(gradient);
        Ok(product.recorded([&self.values, dense], |_| {
            [Edge::to(&self.values, of_values), Edge::to(dense, of_dense)]
        }))
    }
}

impl Pattern {
    fn product(&self, values: &Tensor, dense: &Tensor) -> Result<Tensor> {
        let of_pieces = Tensor::from_raw(self.pieces(values).product(dense.raw())?);
        let Some(joints) = &self.joints else { return Ok(of_pieces) };
        let one = Tensor::ones([], values.dtype(), values.device())?;
        joints.product(&one.broadcast_to(joints.indices.shape())?, &of_pieces)
    }

    /// The elements of `left · rightᵀ` at the pattern's entries.
    fn sampled_product(&self, left: &Tensor, right: &Tensor) -> Result<Tensor> {
        let step = (MOST_GATHERED / self.indices.numel().max(1)).max(1);
        let mut sums = Tensor::zeros(self.indices.shape(), left.dtype(), left.device())?;
        for (left, right) in left.split(step, 1)?.iter().zip(right.split(step, 1)?) {
            let left = left.selected(0, self.entry_rows()?, Indices::Trusted)?;
            sums += (left * right.selected(0, &self.indices, Indices::Trusted)?).sum(1)?;
        }
        sums.checked()
    }
}
