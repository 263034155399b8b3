//! The gradient of attention.

use super::scaled_dot_product::Scoring;
use crate::autograd::{Edge, EdgeList, wide};
use crate::{Keep, Result, Tensor};

/// The weights are found again, so they take memory only while this step runs.
pub fn attention([query, key, value]: [&Tensor; 3], scoring: &Scoring, y: &Tensor) -> EdgeList {
    let inputs = [Some(query), Some(key), Some(value), scoring.mask.as_ref()];
    let [query, key, value, y] = [query, key, value, y].map(Tensor::detach);
    let scoring = scoring.clone();
    Edge::jointly(inputs, move |dy| {
        let (heads, key_heads) = (query.shape()[1], key.shape()[1]);
        // The heads that share a key and a value add to its gradient as more queries would.
        let grouped = |x: &Tensor| -> Result<Tensor> {
            let [batch, _, queries, last] = std::array::from_fn(|axis| x.shape()[axis]);
            x.reshaped(&[batch, key_heads, heads / key_heads.max(1) * queries, last])
        };
        let (dy, weights) = (wide(dy), query.attention_weights(&key, &scoring)?);
        let mean = (&dy * y).sum(Keep(3))?;
        let of_value = grouped(&weights)?.t()?.matmul(&grouped(&dy)?)?;
        let of_scores = (dy.matmul(&value.for_heads(heads)?.t()?)? - mean) * weights;
        let of_query = of_scores.matmul(&key.for_heads(heads)?)? * scoring.scale;
        let of_key = grouped(&of_scores)?.t()?.matmul(&grouped(&query)?)? * scoring.scale;
        Ok([of_query, of_key, of_value, of_scores])
    })
}
