//! Calls the layer ops by PyTorch's names. Ops that PyTorch lacks go by Twinsor's.

mod losses;
mod quantized;
mod resampling;
mod windows;

use serde_json::Value;
use twinsor::{
    AttentionOptions, Causal, LocalResponseOptions, Padding, PerAxis, RotaryPairs, RunningStats,
    Tensor,
};

use crate::args::{Args, FromArg, Outcome, unknown};

/// The results of `op`. This is the last family that is asked, and each of its own parts hands an op
/// that it does not know to the next.
pub fn run(op: &str, args: &Args<'_>) -> Outcome<Vec<Tensor>> {
    let input = || args.tensor("input");
    let (weight, bias) = (|| args.optional::<Tensor>("weight"), || args.optional::<Tensor>("bias"));
    let eps = || args.or("eps", 1e-5);
    let result = match op {
        "F.batch_norm" | "batch_norm_training" => return batch_norm(op, args),
        "F.group_norm" => input()?.group_norm(
            args.get("num_groups")?,
            weight()?.as_ref(),
            bias()?.as_ref(),
            eps()?,
        ),
        "F.instance_norm" => input()?.instance_norm(weight()?.as_ref(), bias()?.as_ref(), eps()?),
        "F.local_response_norm" => {
            let options = LocalResponseOptions::default()
                .given(args.optional("alpha")?, LocalResponseOptions::alpha)
                .given(args.optional("beta")?, LocalResponseOptions::beta)
                .given(args.optional("k")?, LocalResponseOptions::k);
            input()?.local_response_norm(args.get("size")?, options)
        }
        "F.normalize" => input()?.normalize(
            args.or("p", 2.0)?,
            args.or("dim", vec![1isize])?,
            args.or("eps", 1e-12)?,
        ),
        "F.embedding" => input()?.embedding(&args.tensor("weight")?),
        "F.scaled_dot_product_attention" => return attention(args),
        "rotary_embedding" => {
            let (cos, sin) = args
                .tensor("positions")?
                .rotary_tables(args.get("features")?, args.get("base")?)?;
            let pairs = if args.get("interleaved")? {
                RotaryPairs::Interleaved
            } else {
                RotaryPairs::HalfSplit
            };
            input()?.rotary_embedding(&cos, &sin, pairs)
        }
        "F.pixel_shuffle" => input()?.pixel_shuffle(args.get("upscale_factor")?),
        "F.pixel_unshuffle" => input()?.pixel_unshuffle(args.get("downscale_factor")?),
        "F.channel_shuffle" => input()?.channel_shuffle(args.get("groups")?),
        "space_to_batch" => {
            input()?.space_to_batch(args.get::<PerAxis>("block")?, args.get::<Padding>("padding")?)
        }
        "batch_to_space" => {
            input()?.batch_to_space(args.get::<PerAxis>("block")?, args.get::<Padding>("crop")?)
        }
        _ => return windows::run(op, args),
    };
    Ok(vec![result?])
}

/// `batch_norm_training` also gives the statistics that PyTorch writes over its arguments.
fn batch_norm(op: &str, args: &Args<'_>) -> Outcome<Vec<Tensor>> {
    let (x, eps, momentum) =
        (args.tensor("input")?, args.or("eps", 1e-5)?, args.or("momentum", 0.1)?);
    let (weight, bias) = (args.optional("weight")?, args.optional("bias")?);
    let (weight, bias) = (weight.as_ref(), bias.as_ref());
    let running = args.optional("running_mean")?.zip(args.optional("running_var")?);
    let running = running.map(|(mean, var)| RunningStats { mean, var });
    match (args.or("training", op != "F.batch_norm")?, running) {
        (true, Some(running)) => {
            let (y, RunningStats { mean, var }) =
                x.batch_norm_training(&running, weight, bias, momentum, eps)?;
            Ok(if op == "F.batch_norm" { vec![y] } else { vec![y, mean, var] })
        }
        (_, running) => Ok(vec![x.batch_norm(running.as_ref(), weight, bias, eps)?]),
    }
}

fn attention(args: &Args<'_>) -> Outcome<Vec<Tensor>> {
    if args.or("dropout_p", 0.0)? != 0.0 {
        return unknown("random numbers for", "dropout");
    }
    // Heads may always be grouped.
    args.optional::<bool>("enable_gqa")?;
    let alignment =
        if args.or("bottom_right", false)? { Causal::BottomRight } else { Causal::TopLeft };
    let mask = args.optional("attn_mask")?;
    let options = AttentionOptions::default()
        .mask(mask.as_ref())
        .causal(args.or("is_causal", false)?.then_some(alignment))
        .given(args.optional("scale")?, AttentionOptions::scale);
    let (key, value) = (args.tensor("key")?, args.tensor("value")?);
    Ok(vec![args.tensor("query")?.scaled_dot_product_attention(&key, &value, options)?])
}

/// Sets only the options that a case gives, so that the library's own defaults are tested too.
trait Given: Sized {
    fn given<T>(self, value: Option<T>, set: fn(Self, T) -> Self) -> Self {
        match value {
            Some(value) => set(self, value),
            None => self,
        }
    }
}

impl<T: Default> Given for T {}

impl FromArg for PerAxis {
    fn from_arg(value: &Value, tensors: &[Tensor]) -> Option<Self> {
        Vec::<usize>::from_arg(value, tensors).map(Self::from)
    }
}

/// PyTorch's forms, or a list of those before and a list of those after.
impl FromArg for Padding {
    fn from_arg(value: &Value, tensors: &[Tensor]) -> Option<Self> {
        match value.as_str() {
            Some("same") => Some(Self::Same),
            Some("valid") => Some(Self::Valid),
            _ => PerAxis::from_arg(value, tensors).map(Self::from).or_else(|| {
                <[PerAxis; 2]>::from_arg(value, tensors)
                    .map(|[before, after]| Self::sides(before, after))
            }),
        }
    }
}
