//! The gradient of cross-entropy.

use crate::Tensor;
use crate::autograd::{Edge, Edges};

/// A softmax that is not stored: `exp(logits - largest) / total` along `axis`.
pub struct Softmax {
    pub logits: Tensor,
    pub axis: usize,
    pub largest: Tensor,
    pub total: Tensor,
}

/// The log-softmax of `x` at `index`, where the logit is `picked`. Its gradient is dense, so it
/// compares positions where that of a gather would scatter.
pub fn log_softmax_at(x: &Tensor, softmax: Softmax, index: &Tensor, picked: Tensor) -> Edges<1> {
    let (Softmax { logits, axis, largest, total }, index) = (softmax, index.clone());
    [Edge::to(x, move |dy| {
        let is_target = logits.coordinates(axis)?.eq(index);
        // The same values, but through `picked` they depend on the bounds check of the index.
        let logits = is_target.if_else(picked, logits);
        Ok(is_target.if_else(dy, 0) - (logits - largest).exp() * (dy / total))
    })]
}
