//! The gradient of max pooling.

use crate::autograd::{Edge, Edges};
use crate::{Keep, Tensor};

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
