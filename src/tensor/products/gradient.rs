//! The gradients of a matrix product, which are products too, and so run on the same kernels.

use crate::autograd::{Edge, EdgeList, Narrowed};
use crate::{Result, Tensor};

/// Both operands have at least two axes.
pub fn matmul(lhs: &Tensor, rhs: &Tensor) -> EdgeList {
    // A product of f16 is summed into f32 where a bias follows, but its gradient's products are of f16.
    let dtype = lhs.dtype().promote(rhs.dtype());
    let (left, right) = (lhs.clone(), rhs.clone());
    let is_shared = rhs.rank() == 2;
    let is_transposed = rhs.raw().layout().strides[rhs.rank() - 2] == 1;
    let of_lhs = move |dy: &Narrowed| dy.unscaled(dy.operand.matmul_as(&right.t()?, dy.sums())?);
    let of_rhs = move |dy: &Narrowed| -> Result<Tensor> {
        // The sum over a batch that shares the operand is one deeper product.
        let rows = |x: &Tensor| if is_shared { x.flatten(0, -2) } else { Ok(x.clone()) };
        let (left, terms) = (rows(&left)?, rows(&dy.operand)?);
        // A weight's gradient stands in memory as the weight does, for the optimiser's sake.
        match is_transposed {
            true => dy.unscaled(terms.t()?.matmul_as(&left, dy.sums())?)?.t(),
            false => dy.unscaled(left.t()?.matmul_as(&terms, dy.sums())?),
        }
    };
    // Both take the same narrowed gradient. A lone one must not keep the operand that only the other needs.
    if dtype.bits() == 16 && lhs.records() && rhs.records() {
        return Edge::jointly([Some(lhs), Some(rhs)], move |dy| {
            let dy = Narrowed::new(dy, dtype)?;
            Ok([of_lhs(&dy)?, of_rhs(&dy)?])
        });
    }
    vec![
        Edge::to(lhs, move |dy| of_lhs(&Narrowed::new(dy, dtype)?)),
        Edge::to(rhs, move |dy| of_rhs(&Narrowed::new(dy, dtype)?)),
    ]
}
