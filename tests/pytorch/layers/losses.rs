//! Losses.

use serde_json::Value;
use twinsor::{CrossEntropyOptions, KlDivOptions, Reduction, Tensor};

use super::Given;
use crate::args::{Args, FromArg, Outcome};

pub fn run(op: &str, args: &Args<'_>) -> Outcome<Vec<Tensor>> {
    let (input, target) = (|| args.tensor("input"), || args.tensor("target"));
    let weight = |name| args.optional::<Tensor>(name);
    let reduction = || args.or("reduction", Reduction::default());
    let result = match op {
        "F.cross_entropy" | "F.nll_loss" => {
            let weight = weight("weight")?;
            let options = CrossEntropyOptions::default()
                .weight(weight.as_ref())
                .given(args.optional("ignore_index")?, CrossEntropyOptions::ignore_index)
                .given(args.optional("label_smoothing")?, CrossEntropyOptions::label_smoothing)
                .given(args.optional("reduction")?, CrossEntropyOptions::reduction);
            let loss = if op == "F.nll_loss" { Tensor::nll_loss } else { Tensor::cross_entropy };
            loss(&input()?, &target()?, options)
        }
        "F.mse_loss" => input()?.mse_loss(&target()?, reduction()?),
        "F.l1_loss" => input()?.l1_loss(&target()?, reduction()?),
        "F.smooth_l1_loss" => {
            input()?.smooth_l1_loss(&target()?, args.or("beta", 1.0)?, reduction()?)
        }
        "F.huber_loss" => input()?.huber_loss(&target()?, args.or("delta", 1.0)?, reduction()?),
        "F.binary_cross_entropy" => {
            input()?.binary_cross_entropy(&target()?, weight("weight")?.as_ref(), reduction()?)
        }
        "F.binary_cross_entropy_with_logits" => {
            let (all, positive) = (weight("weight")?, weight("pos_weight")?);
            input()?.binary_cross_entropy_with_logits(
                &target()?,
                all.as_ref(),
                positive.as_ref(),
                reduction()?,
            )
        }
        "F.kl_div" => {
            let options = KlDivOptions::default().log_target(args.or("log_target", false)?);
            input()?.kl_div(&target()?, options.reduction(reduction()?))
        }
        _ => return super::quantized::run(op, args),
    };
    Ok(vec![result?])
}

impl FromArg for Reduction {
    fn from_arg(value: &Value, _: &[Tensor]) -> Option<Self> {
        Some(match value.as_str()? {
            "mean" => Self::Mean,
            "sum" => Self::Sum,
            "batchmean" => Self::BatchMean,
            "none" => Self::None,
            _ => return None,
        })
    }
}
