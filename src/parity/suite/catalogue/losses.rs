//! Losses.

use super::prelude::*;
use crate::{CrossEntropyOptions, KlDivOptions, Reduction};

/// The record of a loss between two tensors of probabilities.
fn loss(name: &'static str, loss: fn(&Tensor, &Tensor) -> Result<Tensor>) -> Record {
    let probabilities = || between(0, 1, [5, 67]);
    composed(name, Near(32), sample!(x = probabilities(), y = probabilities() => loss(&x, &y)))
}

/// The record of a loss against class indices.
fn classes(
    name: &'static str,
    loss: fn(&Tensor, &Tensor, CrossEntropyOptions<'_>) -> Result<Tensor>,
) -> Record {
    let against = |classes: usize| {
        sample!(x = real([67, 9]), target = indices(classes, [67]), weight = between(1, 2, [9]) => {
            loss(&x, &target, CrossEntropyOptions::default().weight(&weight).ignore_index(3))
        })
    };
    op(name, &[F32], Near(32), [against(9), against(10).refused("outside")])
}

pub fn records() -> Vec<Record> {
    vec![
        loss("mse_loss", |x, y| x.mse_loss(y, Reduction::Mean)),
        loss("l1_loss", |x, y| x.l1_loss(y, Reduction::Sum)),
        loss("smooth_l1_loss", |x, y| x.smooth_l1_loss(y, 0.5, Reduction::None)),
        loss("huber_loss", |x, y| x.huber_loss(y, 0.5, Reduction::None)),
        loss("binary_cross_entropy", |x, y| x.binary_cross_entropy(y, None, Reduction::None)),
        loss("binary_cross_entropy_with_logits", |x, y| {
            x.binary_cross_entropy_with_logits(y, None, None, Reduction::None)
        }),
        loss("kl_div", |x, y| x.kl_div(y, KlDivOptions::default().reduction(Reduction::None))),
        classes("cross_entropy", Tensor::cross_entropy),
        classes("nll_loss", Tensor::nll_loss),
    ]
}
