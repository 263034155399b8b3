//! Softmax and normalisation along a lane.

use super::prelude::*;
use crate::{LocalResponseOptions, RunningStats};

fn softmax(
    name: &'static str,
    dtypes: &'static [DType],
    tolerance: Tolerance,
    softmax: fn(&Tensor, i32) -> Result<Tensor>,
) -> Record {
    let sample = |x: Input, axis: i32| sample!(x = x => softmax(&x, axis); axis);
    let samples = [
        sample(real([5, 67]), 1),
        sample(real([5, 67]), 0).edge(),
        sample(spiked([40, 9]), 1).briefly(),
        sample(spiked([9, 40]), 0).edge(),
        sample(spiked([9, 5003]), 1).edge(),
        sample(any([5, 1]), 1).edge(),
        sample(between(1000, 1004, [5, 67]), 1).edge(),
        sample(between(-1004, -1000, [5, 67]), 1).edge(),
        // Whole stretches are masked, so that parts of a lane hold nothing but -∞.
        sample!(x = real([3, 5003]), rising = sorted([5003]) => {
            softmax(&rising.gt(1.5).if_else(x, f64::NEG_INFINITY), 1)
        })
        .once(),
        sample(real([5]), 1).refused("out of range"),
    ];
    op(name, dtypes, tolerance, samples)
        .and(lanes().map(|(shape, axis)| sample(real(shape), axis).edge()))
}

/// The norms of `[batch, channels, ..]`.
fn over_channels() -> [Record; 6] {
    let (image, channels) = (|| real([3, 6, 5, 7]), || real([6]));
    let running = |mean, var| RunningStats { mean, var };
    let batch = sample!(x = image(), mean = channels(), var = between(1, 2, [6]), w = channels() => {
        x.batch_norm(Some(&running(mean, var)), Some(&w), Some(&w), 1e-5)
    });
    let training = sample!(x = image(), mean = channels(), var = between(1, 2, [6]) => {
        let (result, stats) = x.batch_norm_training(&running(mean, var), None, None, 0.1, 1e-5)?;
        [result, stats.mean, stats.var]
    });
    let group = sample!(x = image(), w = channels() => x.group_norm(2, Some(&w), Some(&w), 1e-5));
    let local = LocalResponseOptions::default().alpha(0.5);
    [
        composed("batch_norm", Near(32), batch),
        composed("batch_norm_training", Near(32), training),
        composed("group_norm", Near(32), group),
        composed(
            "instance_norm",
            Near(32),
            sample!(x = image() => x.instance_norm(None, None, 1e-5)),
        ),
        composed(
            "local_response_norm",
            Ulps(32),
            sample!(x = image() => x.local_response_norm(3, local)),
        ),
        composed("normalize", Ulps(32), sample!(x = real([5, 67]) => x.normalize(2.0, 1, 1e-12))),
    ]
}

pub fn records() -> Vec<Record> {
    let layer = |x: Input| {
        let row = [x.shape[1]];
        sample!(x = x, weight = real(row), bias = real(row) => {
            x.layer_norm(row, Some(&weight), Some(&bias), 1e-5)
        })
    };
    let rms = |x: Input| {
        let row = [x.shape[1]];
        sample!(x = x, weight = real(row) => x.rms_norm(row, Some(&weight), 1e-5))
    };
    let rows = || {
        let shapes = LENGTHS.into_iter().filter(|&length| length > 4).map(|length| [3, length]);
        shapes.chain([[1031, 9], [67, 384], [2, 70_001]]).map(real)
    };
    let along_lanes = [
        softmax("softmax", FLOATS, Ulps(32), |x, axis| x.softmax(axis)),
        softmax("log_softmax", &[F32, F16], Near(16), |x, axis| x.log_softmax(axis)),
        op(
            "layer_norm",
            FLOATS,
            Near(32),
            [layer(real([5, 67])), layer(spiked([20, 17])).briefly()],
        )
        .and(rows().map(|x| layer(x).edge()))
        .and([
            layer(grid([3, 1])).edge(),
            layer(grid([3, 2])).edge(),
            sample!(x = real([2, 5, 13]) => x.layer_norm([5, 13], None, None, 0.1)).edge(),
            // The mean is 1000 give or take an ulp, where squaring first would cost a million.
            layer(between(998, 1002, [5, 67])).edge().within(Near(8192)),
            sample!(x = real([2, 5]) => x.layer_norm([2], None, None, 0.1)).refused("end with"),
        ]),
        op(
            "rms_norm",
            &[F32, BF16],
            Ulps(32),
            [rms(real([5, 67])), rms(spiked([20, 17])).briefly()],
        )
        .and(rows().map(|x| rms(x).edge())),
    ];
    along_lanes.into_iter().chain(over_channels()).collect()
}
