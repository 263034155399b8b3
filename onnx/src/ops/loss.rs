//! Losses over classes.

use twinsor::{CrossEntropyOptions, Reduction, Tensor};

use super::{Op, many, one};
use crate::Result;
use crate::call::Call;

pub const OPS: &[Op] = &[
    one("NegativeLogLikelihoodLoss", |call| loss(call, &call.input(0)?)),
    many("SoftmaxCrossEntropyLoss", |call| {
        let log_probabilities = call.input(0)?.log_softmax(1)?;
        Ok(vec![loss(call, &log_probabilities)?, log_probabilities])
    }),
];

fn loss(call: &Call<'_>, log_probabilities: &Tensor) -> Result<Tensor> {
    let (weight, reductions) = (
        call.optional(2)?,
        [("mean", Reduction::Mean), ("sum", Reduction::Sum), ("none", Reduction::None)],
    );
    let options = CrossEntropyOptions::default()
        .weight(weight.as_ref())
        .ignore_index(call.int("ignore_index")?.unwrap_or(i64::MIN))
        .reduction(call.choice("reduction", &reductions)?);
    Ok(log_probabilities.nll_loss(&call.input(1)?, options)?)
}
