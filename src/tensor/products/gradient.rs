//! The gradients of a matrix product, which are products too, and so run on the same kernels.

use crate::Tensor;
use crate::autograd::{Edge, Edges};

/// Both operands have at least two axes.
pub fn matmul(lhs: &Tensor, rhs: &Tensor) -> Edges<2> {
    // A product of f16 is summed into f32 where a bias follows, but its gradient is still of f16.
    let dtype = lhs.dtype().promote(rhs.dtype());
    let (left, right) = (lhs.detach(), rhs.detach());
    let is_shared = rhs.rank() == 2;
    let is_transposed = rhs.raw().layout().strides[rhs.rank() - 2] == 1;
    [
        Edge::to(lhs, move |dy| dy.to_dtype(dtype).matmul(&right.t()?)),
        Edge::to(rhs, move |dy| {
            // The sum over a batch that shares the operand is one deeper product.
            let rows = |x: Tensor| if is_shared { x.flatten(0, -2) } else { Ok(x) };
            let (left, dy) = (rows(left)?, rows(dy.to_dtype(dtype))?);
            // A weight's gradient stands in memory as the weight does, for the optimiser's sake.
            if is_transposed { dy.t()?.matmul(&left)?.t() } else { left.t()?.matmul(&dy) }
        }),
    ]
}
