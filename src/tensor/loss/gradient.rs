//! The gradient of cross-entropy.

use crate::autograd::{Edge, Edges, saved_or};
use crate::{Keep, Tensor};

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
    let input = x.clone();
    [Edge::to(x, move |dy| {
        let is_target = logits.coordinates(axis)?.eq(&index);
        // Through `picked`, the gradient depends on the bounds check of the index.
        let terms = (is_target.if_else(&picked, &logits) - &largest).exp();
        let (terms, total) = saved_or(&(terms, total.clone()), || {
            let terms = (input.to_dtype(logits.dtype()) - picked.maximum(&largest)).exp();
            Ok((terms.clone(), terms.sum(Keep(axis))?))
        })?;
        Ok(is_target.if_else(dy, 0) - terms * (dy / total))
    })]
}
