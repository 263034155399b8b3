//! The gradient of max pooling.

use twinsor_core::op::Fold;
use twinsor_core::raw::Indices;

use crate::autograd::{Edge, Edges, is_recording};
use crate::{DType, Keep, Tensor};

/// Maxima that stood at `positions` of the last `axes` axes of `x`. Unless their windows `overlap`, no two stood at one.
pub fn max_pool(x: &Tensor, axes: usize, positions: &Tensor, overlap: bool) -> Option<Edge> {
    let (shape, axis, positions) = (x.shape().to_vec(), x.rank() - axes, positions.clone());
    Edge::to(x, move |dy| {
        let planes = [&shape[..axis], &[shape[axis..].iter().product()]].concat();
        let zeros = Tensor::zeros(&planes[..], dy.dtype(), dy.device())?;
        let (index, terms) = (positions.flatten(axis, -1)?, dy.flatten(axis, -1)?);
        let sums = if overlap || is_recording() {
            zeros.scattered(axis, &index, &terms, Some(Fold::Sum), Indices::Trusted)?
        } else {
            let all = Tensor::ones([], DType::Bool, dy.device())?;
            Tensor::from_raw(zeros.into_raw().place(
                axis,
                index.raw(),
                terms.raw(),
                all.raw(),
                Indices::Trusted,
            )?)
        };
        sums.reshaped(&shape)
    })
}

/// The largest element along the last `axes` axes, which `y` lacks. A tie goes to the first.
pub fn first_maximum(x: &Tensor, axes: usize) -> Edges<1> {
    let taps = x.detach();
    [Edge::to(x, move |dy| {
        let first = taps.rank() - axes;
        let winner = taps.argmax(Keep((first..taps.rank()).collect::<Vec<_>>()))?;
        let numbers = Tensor::positions(&taps.shape()[first..], taps.device())?;
        Ok(numbers.eq(&winner).if_else(dy.reshaped(winner.shape())?, 0))
    })]
}
