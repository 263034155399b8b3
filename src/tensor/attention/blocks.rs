//! Attention a block of queries at a time, for the passes that need its weights. Their memory then grows with the
//! number of keys, and not with its square.

use twinsor_core::dtype::widened;

use super::scaled_dot_product::Scoring;
use crate::{DType, Keep, Result, Tensor};

/// A block has this many queries, or as many more as keep it within [`FEW_SCORES`].
const BLOCK_QUERIES: usize = 256;
const FEW_SCORES: usize = 1 << 22;

/// Neighbouring queries, with the keys and values that any of them sees.
#[derive(Clone)]
pub(super) struct Block {
    /// The position of the first query.
    pub start: usize,
    pub query: Tensor,
    pub key: Tensor,
    pub value: Tensor,
    scoring: Scoring,
}

impl Block {
    /// The blocks of an attention, of which there is at least one.
    pub fn all([query, key, value]: [&Tensor; 3], scoring: &Scoring) -> Result<Vec<Self>> {
        let [batch, heads, queries] = std::array::from_fn(|axis| query.shape()[axis]);
        let keys = key.shape()[2];
        let step = (FEW_SCORES / (batch * heads).saturating_mul(keys).max(1)).max(BLOCK_QUERIES);
        // The gradient of a mask has a column for every key.
        let diagonal = scoring.diagonal.filter(|_| !scoring.learns_mask());
        let block = |start: usize| {
            let count = step.min(queries - start);
            let seen = diagonal
                .map_or(keys, |it| (start + count).saturating_add_signed(it).max(1).min(keys));
            let mask =
                scoring.mask.as_ref().map(|it| it.narrow(2, start, count)?.narrow(3, 0, seen));
            Ok(Self {
                start,
                query: query.narrow(2, start, count)?,
                key: key.narrow(2, 0, seen)?,
                value: value.narrow(2, 0, seen)?,
                scoring: Scoring {
                    mask: mask.transpose()?,
                    diagonal: scoring.diagonal.map(|diagonal| diagonal + start as isize),
                    seeds: scoring
                        .seeds
                        .as_ref()
                        .map(|it| it.narrow(2, start, count))
                        .transpose()?,
                    ..scoring.clone()
                },
            })
        };
        (0..queries.max(1)).step_by(step).map(block).collect()
    }

    /// The weights by which the values are mixed, in f32 or better.
    pub fn weights(&self) -> Result<Tensor> {
        let Scoring { mask, diagonal, scale, .. } = &self.scoring;
        let scores = self.times(&self.query, &self.key.t()?)? * *scale;
        let mut scores = match mask {
            Some(mask) if mask.dtype() == DType::Bool => mask.if_else(scores, f64::NEG_INFINITY),
            Some(mask) => scores + mask,
            None => scores,
        };
        if let Some(diagonal) = *diagonal {
            let visible = scores.coordinates(3)?.le(scores.coordinates(2)? + diagonal);
            scores = visible.if_else(scores, f64::NEG_INFINITY);
        }
        let blind = scores.ne(f64::NEG_INFINITY).sum(Keep(3))?.eq(0);
        blind.if_else(0, blind.if_else(0, scores).softmax(3)?).checked()
    }

    /// `values`, which are shaped as the weights, with zeros where those are dropped.
    pub fn kept(&self, values: &Tensor) -> Result<Tensor> {
        let Some(seeds) = &self.scoring.seeds else { return Ok(values.clone()) };
        let keeps = seeds.raw().keeps(values.shape()[3], self.scoring.threshold)?;
        Tensor::from_raw(keeps).if_else(values, 0).checked()
    }

    /// The product of `rows`, which has a matrix for each head, with `shared`, which has one for each key head. It is
    /// f32 or better.
    pub fn times(&self, rows: &Tensor, shared: &Tensor) -> Result<Tensor> {
        let product = self.grouped(rows)?.matmul_as(shared, widened(rows.dtype()))?;
        product.reshaped(&[&rows.shape()[..3], &shared.shape()[3..]].concat())
    }

    /// `leftᵀ · right` for each key head, summed over the heads that share it. It is f32 or better.
    pub fn summed_over_queries(&self, left: &Tensor, right: &Tensor) -> Result<Tensor> {
        self.grouped(left)?.t()?.matmul_as(&self.grouped(right)?, widened(left.dtype()))
    }

    /// The heads that share a key and a value, as more queries of one head.
    fn grouped(&self, x: &Tensor) -> Result<Tensor> {
        let ([batch, heads, queries, last], key_heads) =
            (std::array::from_fn(|axis| x.shape()[axis]), self.key.shape()[1]);
        x.reshaped(&[batch, key_heads, heads / key_heads.max(1) * queries, last])
    }
}
