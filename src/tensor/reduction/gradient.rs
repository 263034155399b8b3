//! The gradients of reductions and scans. A reduction's result still has the reduced axes, with size 1.

use twinsor_core::op::Fold;

use crate::autograd::{Edge, Edges, is_recording, wide};
use crate::{Keep, Result, Tensor};

pub fn fold(fold: Fold, x: &Tensor, axes: &[usize], y: &Tensor) -> Edges<1> {
    if fold == Fold::Sum {
        let shape = x.shape().to_vec();
        return [Edge::to(x, move |dy| dy.broadcast_to(&shape[..]))];
    }
    let (terms, axes, y) = (x.clone(), axes.to_vec(), y.clone());
    [Edge::to(x, move |dy| {
        if fold == Fold::Prod && is_recording() {
            return Ok(wide(dy) * products_of_others(&wide(&terms), &axes)?);
        }
        let axes = Keep(&axes[..]);
        if fold == Fold::Prod {
            let zeros = terms.eq(0);
            let rest = zeros.if_else(1, wide(&terms)).prod(axes)?;
            return Ok(wide(dy) * of_others(&terms, &rest, &zeros.sum(axes)?));
        }
        let winners = terms.eq(&y);
        Ok(wide(dy) / winners.sum(axes)? * winners)
    })]
}

/// The product of all factors but `x`, from the product of those that are not 0, and the number of
/// those that are.
pub fn of_others(x: &Tensor, product: &Tensor, zeros: &Tensor) -> Tensor {
    let is_zero = x.eq(0);
    zeros.gt(&is_zero).if_else(0, product / is_zero.if_else(1, x))
}

/// For each factor, the product of the others along `axes`. With no division and no choice in it, its derivatives
/// are right where a factor is 0.
fn products_of_others(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let (mut others, mut rest) = (x.ones_like()?, x.clone());
    for &axis in axes {
        let before = |x: &Tensor| delayed(&x.cumprod(axis)?, axis, 1, 1);
        others = others * before(&rest)? * before(&rest.flip(axis)?)?.flip(axis)?;
        rest = rest.prod(Keep(axis))?;
    }
    Ok(others)
}

/// The gradient of the running product `y` of `x`, in the same way. It solves `s[i] = dy[i] + x[i + 1] * s[i + 1]`
/// by recursive doubling.
fn running_product_gradient(dy: &Tensor, x: &Tensor, y: &Tensor, axis: usize) -> Result<Tensor> {
    let (mut sums, mut factors) = (dy.flip(axis)?, delayed(&x.flip(axis)?, axis, 1, 1)?);
    for distance in (0..).map(|round| 1 << round).take_while(|&it| it < x.shape()[axis]) {
        sums = &sums + &factors * delayed(&sums, axis, distance, 0)?;
        factors = &factors * delayed(&factors, axis, distance, 1)?;
    }
    Ok(sums.flip(axis)? * delayed(y, axis, 1, 1)?)
}

/// `x` moved `distance` places on along `axis`, with `fill` in the places that this leaves.
fn delayed(x: &Tensor, axis: usize, distance: usize, fill: i32) -> Result<Tensor> {
    Ok(x.coordinates(axis)?.lt(distance).if_else(fill, x.roll(distance as isize, axis)?))
}

pub fn mean(x: &Tensor, y: &Tensor) -> Edges<1> {
    let (shape, count) = (x.shape().to_vec(), x.numel() / y.numel().max(1));
    [Edge::to(x, move |dy| (dy / count).broadcast_to(&shape[..]))]
}

/// Running extremes have no rule: `cummax` and `cummin` gather their values.
pub fn scan(fold: Fold, x: &Tensor, axis: usize, y: &Tensor) -> Edges<1> {
    let from_end =
        move |terms: Tensor| -> Result<Tensor> { terms.flip(axis)?.cumsum(axis)?.flip(axis) };
    match fold {
        Fold::Sum => [Edge::to(x, move |dy| from_end(dy.clone()))],
        Fold::Prod => {
            let factors = x.clone();
            [Edge::with_result(x, y, move |dy, y| {
                if is_recording() {
                    return running_product_gradient(&wide(dy), &wide(&factors), y, axis);
                }
                // Nothing after a row's first 0 matters, and that 0 itself cannot be divided out.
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
