//! The gradient of attention.

use super::blocks::Block;
use super::scaled_dot_product::Scoring;
use crate::autograd::{Edge, EdgeList, Narrowed, is_recording, largest_finite, wide};
use crate::{Keep, PadMode, Result, Tensor};

/// The weights are found again. Products take their operands in the dtype of the attention.
pub fn attention(operands: [&Tensor; 3], scoring: &Scoring, y: &Tensor) -> EdgeList {
    let inputs = Vec::from_iter(operands.into_iter().chain(&scoring.mask).map(Some));
    let (operands, scoring) = (operands.map(Tensor::clone), scoring.clone());
    Edge::jointly_with_result(&inputs, y, move |dy, y| {
        let is_empty = operands.iter().any(|operand| operand.numel() == 0);
        let gradients =
            if is_recording() || scoring.learns_mask() || is_empty { by_blocks } else { fused };
        gradients(operands.each_ref(), &scoring, dy, y)
    })
}

/// By the core's op.
fn fused(
    [query, key, value]: [&Tensor; 3],
    scoring: &Scoring,
    dy: &Tensor,
    y: &Tensor,
) -> Result<Vec<Tensor>> {
    // The gradient of a score is at most twice a row of `dy` times a value.
    let growth = || Ok(Some(largest_finite(value)? * (2 * value.shape()[3])));
    let dy = Narrowed::with_headroom(dy, y.dtype(), growth)?;
    let mean = (wide(&dy.operand) * y).sum(Keep(3))?;
    let operands = [key, value, &dy.operand, &mean].map(Tensor::raw);
    let gradients = query.raw().attention_backward(operands, scoring.raw(), dy.sums())?;
    gradients.into_iter().map(|gradient| dy.unscaled(Tensor::from_raw(gradient))).collect()
}

/// In tracked ops, which have derivatives of their own, and with the gradient of a mask that has one.
fn by_blocks(
    operands: [&Tensor; 3],
    scoring: &Scoring,
    dy: &Tensor,
    y: &Tensor,
) -> Result<Vec<Tensor>> {
    let (dtype, keys) = (y.dtype(), operands[1].shape()[2]);
    let mean = (wide(dy) * y).sum(Keep(3))?;
    let dy = Narrowed::new(dy, dtype)?;
    let (mut of_queries, mut of_masks) = (Vec::new(), Vec::new());
    let (mut of_key, mut of_value) = (None, None);
    for block in Block::all(operands, scoring)? {
        let rows = |x: &Tensor| x.narrow(2, block.start, block.query.shape()[2]);
        let (weights, terms) = (block.weights()?, rows(&dy.operand)?);
        let term = block.summed_over_queries(&block.kept(&weights)?.to_dtype(dtype), &terms)?;
        let term = dy.unscaled(term)?;
        add_to_first_keys(&mut of_value, &term, keys)?;

        let of_weights = dy.unscaled(block.times(&terms, &block.value.t()?)?)?;
        let of_scores = (block.kept(&of_weights)? - rows(&mean)?) * weights;
        of_masks.extend(scoring.learns_mask().then(|| of_scores.clone()));
        let narrowed = Narrowed::new(&of_scores, dtype)?;
        drop(of_scores);
        narrowed.operand.realize()?;

        let term = block.summed_over_queries(&narrowed.operand, &block.query)?;
        add_to_first_keys(&mut of_key, &(narrowed.unscaled(term)? * scoring.scale), keys)?;
        let of_query =
            narrowed.unscaled(block.times(&narrowed.operand, &block.key)?)? * scoring.scale;
        of_query.realize()?;
        of_queries.push(of_query);
    }
    let of_mask = (!of_masks.is_empty()).then(|| Tensor::cat(&of_masks, 2)).transpose()?;
    let all = [Some(Tensor::cat(&of_queries, 2)?), of_key, of_value, of_mask];
    Ok(Vec::from_iter(all.into_iter().flatten()))
}

/// Adds a `term` for the first of so many `keys`. The sum is computed now, so that the block's weights can go.
fn add_to_first_keys(sum: &mut Option<Tensor>, term: &Tensor, keys: usize) -> Result<()> {
    let term = match keys - term.shape()[2] {
        0 => term.clone(),
        unseen => term.pad([0, 0, 0, unseen], PadMode::Constant(0.0))?,
    };
    let total = sum.take().map_or_else(|| term.clone(), |sum| sum + &term);
    sum.insert(total).realize()
}
