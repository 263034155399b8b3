//! The gradients of softmax and normalisation.

use crate::autograd::{Edge, EdgeList, Edges, saved_or, wide};
use crate::{Keep, Result, RunningStats, Tensor};

pub fn softmax(x: &Tensor, axis: usize, log: bool, y: &Tensor) -> Edges<1> {
    [Edge::with_result(x, y, move |dy, y| {
        let (dy, y) = (wide(dy), wide(y));
        Ok(if log {
            &dy - y.exp() * dy.sum(Keep(axis))?
        } else {
            (&dy - (&dy * &y).sum(Keep(axis))?) * y
        })
    })]
}

/// Layer norm if `centre`, else RMS norm, along the axes from `first` on.
pub fn layer_norm(
    x: &Tensor,
    [weight, bias]: [Option<&Tensor>; 2],
    first: usize,
    centre: bool,
    eps: f64,
) -> EdgeList {
    let (rows, factor) = (x.clone(), weight.cloned());
    Edge::jointly([Some(x), weight, bias], move |dy| {
        let axes: Vec<_> = (first..rows.rank()).collect();
        let mean = |terms: &Tensor| terms.mean(Keep(&axes[..]));
        let centred = |x: Tensor| -> Result<Tensor> { Ok(if centre { &x - mean(&x)? } else { x }) };

        let (dy, deviation) = (wide(dy), centred(wide(&rows))?);
        let gain = (mean(&deviation.square())? + eps).rsqrt();
        let weighted = factor.as_ref().map_or_else(|| dy.clone(), |weight| &dy * weight);
        // With the gain outside, this sum shares a pass over the row with the variance.
        let along = mean(&(&weighted * &deviation))? * &gain;
        let unit = deviation * &gain;
        Ok([(centred(weighted)? - &unit * along) * gain, &dy * unit, dy])
    })
}

/// Batch norm by the `stats` of `x` itself. Both sums that the input's gradient needs are those of
/// the weight and the bias, so it reads the batch twice where the composition would six.
pub fn batch_norm(
    x: &Tensor,
    [weight, bias]: [Option<&Tensor>; 2],
    stats: &RunningStats,
    eps: f64,
) -> EdgeList {
    let (batch, factor, stats) = (x.clone(), weight.cloned(), stats.clone());
    Edge::jointly([Some(x), weight, bias], move |dy| {
        dy.realize()?;
        let stats = saved_or(&stats, || batch.batch_stats())?;
        let by_channel = |vector: &Tensor| vector.laid_along(1, batch.rank());
        let others: Vec<_> = (0..batch.rank()).filter(|&axis| axis != 1).collect();
        let share = batch.shape()[1] as f64 / batch.numel() as f64;

        let (dy, gain) = (wide(dy), (stats.var + eps).rsqrt());
        let unit = (&batch - by_channel(&stats.mean)?) * by_channel(&gain)?;
        let (of_weight, of_bias) = ((&dy * &unit).sum(&others[..])?, dy.sum(others)?);
        let explained = (by_channel(&of_bias)? + unit * by_channel(&of_weight)?) * share;
        let gain = factor.as_ref().map_or_else(|| gain.clone(), |weight| &gain * weight);
        Ok([(dy - explained) * by_channel(&gain)?, of_weight, of_bias])
    })
}
