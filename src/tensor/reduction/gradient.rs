//! The gradients of reductions and scans. A reduction's result still has the reduced axes, with size 1.

use twinsor_core::op::Fold;

use crate::autograd::{Edge, Edges, wide};
use crate::{Keep, Result, Tensor};

pub fn fold(fold: Fold, x: &Tensor, axes: &[usize], y: &Tensor) -> Edges<1> {
    if fold == Fold::Sum {
        let shape = x.shape().to_vec();
        return [Edge::to(x, move |dy| dy.broadcast_to(shape))];
    }
    let (terms, axes, y) = (x.detach(), axes.to_vec(), y.clone());
    [Edge::to(x, move |dy| {
        let axes = Keep(&axes[..]);
        if fold == Fold::Prod {
            let zeros = terms.eq(0);
            let rest = zeros.if_else(1, wide(&terms)).prod(axes)?;
            return Ok(wide(dy) * of_others(&terms, &rest, &zeros.sum(axes)?));
        }
        let winners = terms.eq(y);
        Ok(wide(dy) / winners.sum(axes)? * winners)
    })]
}

/// The product of all factors but `x`, from the product of those that are not 0, and the number of
/// those that are.
pub fn of_others(x: &Tensor, product: &Tensor, zeros: &Tensor) -> Tensor {
    let is_zero = x.eq(0);
    zeros.gt(&is_zero).if_else(0, product / is_zero.if_else(1, x))
}

pub fn mean(x: &Tensor, y: &Tensor) -> Edges<1> {
    let (shape, count) = (x.shape().to_vec(), x.numel() / y.numel().max(1));
    [Edge::to(x, move |dy| (dy / count).broadcast_to(shape))]
}

/// Running extremes have no rule: `cummax` and `cummin` gather their values.
pub fn scan(fold: Fold, x: &Tensor, axis: usize, y: &Tensor) -> Edges<1> {
    let from_end =
        move |terms: Tensor| -> Result<Tensor> { terms.flip(axis)?.cumsum(axis)?.flip(axis) };
    match fold {
        Fold::Sum => [Edge::to(x, move |dy| from_end(dy.clone()))],
        Fold::Prod => {
            let (factors, y) = (x.detach(), y.clone());
            [Edge::to(x, move |dy| {
                // Nothing after a lane's first 0 matters, and that 0 itself cannot be divided out.
                let (dy, x, is_zero) = (wide(dy), wide(&factors), factors.eq(0));
                let zeros = is_zero.cumsum(axis)?;
                let is_first = zeros.eq(1) & is_zero;
                let at_first = from_end(&dy * is_first.if_else(1, &x).cumprod(axis)?)?;
                let before = from_end(&dy * y)? / x;
                Ok(zeros.eq(0).if_else(before, is_first.if_else(at_first, 0)))
            })]
        }
        Fold::Max | Fold::Min => [None],
    }
}
