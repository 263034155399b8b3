//! Normalizations.

use twinsor::{Keep, PadMode, RunningStats, Tensor};

use super::shape::padded;
use super::{Op, many, one};
use crate::Result;
use crate::call::{Call, resolve_all, rounded_once, widened};

pub const OPS: &[Op] = &[
    many("BatchNormalization", batch_norm),
    one("InstanceNormalization", |call| group_norm(call, call.input(0)?.size(1)?)),
    one("GroupNormalization", |call| group_norm(call, call.count("num_groups", None)?)),
    many("LayerNormalization", |call| trailing(call, Centre::Mean)),
    many("RMSNormalization", |call| trailing(call, Centre::Zero)),
    many("SimplifiedLayerNormalization", |call| trailing(call, Centre::Zero)),
    many("com.microsoft.SkipLayerNormalization", |call| skip(call, Centre::Mean)),
    many("com.microsoft.SkipSimplifiedLayerNormalization", |call| skip(call, Centre::Zero)),
    one("LpNormalization", lp_norm),
    one("LRN", local_response),
    one("MeanVarianceNormalization", mean_variance),
];

/// What a norm measures from: a layer norm, or an RMS norm.
#[derive(Clone, Copy, PartialEq)]
pub enum Centre {
    Mean,
    Zero,
}

fn epsilon(call: &Call<'_>) -> Result<f64> {
    Ok(call.float("epsilon")?.unwrap_or(1e-5))
}

fn batch_norm(call: &Call<'_>) -> Result<Vec<Tensor>> {
    let (x, scale, bias, eps) = (call.input(0)?, call.input(1)?, call.input(2)?, epsilon(call)?);
    let running = RunningStats { mean: call.input(3)?, var: call.input(4)? };
    // Opset 7 may have statistics for each place too, and a vector is one channel.
    let rows = x.size(0)?;
    let channels = x.reshape([rows, scale.numel(), x.numel() / (rows * scale.numel()).max(1)])?;
    let flat = |x: &Tensor| x.flatten(0, -1);
    let mut used = RunningStats { mean: flat(&running.mean)?, var: flat(&running.var)? };
    let mut results = Vec::new();
    if call.flag("training_mode")? || call.opset < 14 && call.writes().count() > 1 {
        let (wide, momentum) = (widened(&channels), call.float("momentum")?.unwrap_or(0.9));
        used = RunningStats { mean: wide.mean([0, 2])?, var: wide.var([0, 2], 0)? };
        for (old, new) in [(&running.mean, &used.mean), (&running.var, &used.var)] {
            results.push(
                (old * momentum + new.reshape(old.shape())? * (1.0 - momentum))
                    .to_dtype(old.dtype()),
            );
        }
    }
    let y = channels.batch_norm(Some(&used), Some(&flat(&scale)?), Some(&flat(&bias)?), eps)?;
    results.insert(0, y.to_dtype(x.dtype()).reshape(x.shape())?);
    Ok(results)
}

fn group_norm(call: &Call<'_>, groups: usize) -> Result<Tensor> {
    let x = call.input(0)?;
    // Opset 18 has a scale and a bias for each group, and 21 for each channel.
    let each = x.size(1)? / call.input(1)?.numel().max(1);
    let by_channel = |index| {
        let given = call.input(index)?;
        Result::<_>::Ok(if each > 1 { given.repeat_interleave(each, 0)? } else { given })
    };
    Ok(x.group_norm(groups, Some(&by_channel(1)?), Some(&by_channel(2)?), epsilon(call)?)?)
}

/// The norm over the axes from `first` on. The scale and the bias broadcast to `x`.
pub fn normalized(
    x: &Tensor,
    first: usize,
    centre: Centre,
    [scale, bias]: [Option<Tensor>; 2],
    eps: f64,
) -> Result<Tensor> {
    let shape = &x.shape()[first..];
    let fits = |it: &&Tensor| it.shape() == shape;
    let inner_scale = scale.as_ref().filter(fits);
    let inner_bias = bias
        .as_ref()
        .filter(fits)
        .filter(|_| centre == Centre::Mean && inner_scale.is_some() == scale.is_some());
    let mut y = match centre {
        Centre::Mean => x.layer_norm(shape, inner_scale, inner_bias, eps)?,
        Centre::Zero => x.rms_norm(shape, inner_scale, eps)?,
    };
    if let (Some(scale), None) = (&scale, inner_scale) {
        y = &y * scale;
    }
    if let (Some(bias), None) = (&bias, inner_bias) {
        y = &y + bias;
    }
    Ok(y)
}

/// The mean of a layer norm, and the inverse of the deviation that it divides by.
fn statistics(x: &Tensor, first: usize, centre: Centre, eps: f64) -> Result<[Tensor; 2]> {
    let (x, axes) = (widened(x), Keep(Vec::from_iter(first..x.rank())));
    let mean = x.mean(axes.clone())?;
    let centred = if centre == Centre::Mean { x - &mean } else { x };
    Ok([mean, (centred.square().mean(axes)? + eps).rsqrt()])
}

fn trailing(call: &Call<'_>, centre: Centre) -> Result<Vec<Tensor>> {
    let (x, eps) = (call.input(0)?, epsilon(call)?);
    let first = call.axis(-1, x.rank())?;
    let mut results =
        vec![normalized(&x, first, centre, [call.optional(1)?, call.optional(2)?], eps)?];
    if call.wants(1) || call.wants(2) {
        results.extend(
            statistics(&x, first, centre, eps)?
                .into_iter()
                .skip(usize::from(centre == Centre::Zero)),
        );
    }
    Ok(results)
}

/// The norm of the input plus a residual and a bias. Its last result is that sum.
fn skip(call: &Call<'_>, centre: Centre) -> Result<Vec<Tensor>> {
    let (shift, bias) = match centre {
        Centre::Mean => (call.optional(3)?, call.optional(4)?),
        Centre::Zero => (None, call.optional(3)?),
    };
    let x = bias.into_iter().fold(call.input(0)? + call.input(1)?, |x, bias| x + bias);
    let (last, eps) = (x.rank().saturating_sub(1), call.float("epsilon")?.unwrap_or(1e-12));
    let mut results = vec![normalized(&x, last, centre, [call.optional(2)?, shift], eps)?];
    if (1..4).any(|index| call.wants(index)) {
        results.extend(statistics(&x, last, centre, eps)?.into_iter().chain([x]));
    }
    Ok(results)
}

/// A vector of zeros stays as it is.
fn lp_norm(call: &Call<'_>) -> Result<Tensor> {
    let x = call.input(0)?;
    let (p, axis) = (call.count("p", 2)? as f64, call.axis(-1, x.rank())?);
    rounded_once(&x, |x| Ok(x.norm(p, Keep(axis)).map(|norm| norm.eq(0).if_else(0, x / &norm))?))
}

fn local_response(call: &Call<'_>) -> Result<Tensor> {
    let size = call.count("size", None)?;
    let (alpha, beta) = (call.float("alpha")?.unwrap_or(1e-4), call.float("beta")?.unwrap_or(0.75));
    let bias = call.float("bias")?.unwrap_or(1.0);
    rounded_once(&call.input(0)?, |x| {
        // A window need reach no further than the last channel.
        let channels = x.size(1)?;
        let [before, after] = [(size - 1) / 2, size / 2].map(|reach| reach.min(channels));
        let squares =
            padded(&x.square(), [(1, [before as i64, after as i64])], PadMode::Constant(0.0))?;
        let sums = squares.unfold(1, before + 1 + after, 1)?.sum(-1)?;
        Ok(x / (sums * (alpha / size as f64) + bias).pow(beta))
    })
}

fn mean_variance(call: &Call<'_>) -> Result<Tensor> {
    rounded_once(&call.input(0)?, |x| {
        let axes = resolve_all(call.ints("axes")?.unwrap_or(&[0, 2, 3]), x.rank())?;
        Ok((x - x.mean(Keep(&axes))?) / (x.std(Keep(&axes), 0)? + 1e-9))
    })
}
