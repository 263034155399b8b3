//! The distributions that parameters start from.

use std::f64::consts::SQRT_2;

use twinsor::nn::Initializer::*;
use twinsor::nn::{Conv2d, ConvTranspose2d, Embedding, Fan, Init, Linear, Module};
use twinsor::{ConvOptions, ConvTransposeOptions, DType, Param, Result};

use crate::{assert_fails, cpu, init};

/// The mean and the standard deviation are within 2% of the latter, and the largest size is `reach`
/// standard deviations from the mean, or at least 3.5 for `None`.
#[track_caller]
fn assert_spread(param: &Param, mean: f64, std: f64, reach: Option<f64>) {
    let x = (param.get().to_dtype(DType::F64) - mean) / std;
    let [mean, std, largest] = [x.mean(..), x.std(.., 1), x.abs().amax(..)]
        .map(|figure| figure.unwrap().to_scalar::<f64>().unwrap());
    assert!(mean.abs() < 0.02 && (std - 1.0).abs() < 0.02, "mean {mean}, deviation {std}");
    assert!(reach.map_or(largest > 3.5, |reach| (largest - reach).abs() < 0.01), "{largest}");
}

#[test]
fn initializers_have_their_spread() -> Result<()> {
    let (init, flat) = (init(&cpu()), Some(3f64.sqrt()));
    let (fan_in, fan_out) = (50.0 * 4.0f64, 200.0 * 4.0f64);
    let glorot = (2.0 / (fan_in + fan_out)).sqrt();
    // A standard normal that is cut at 2 has this deviation left.
    let cut = 0.879_625_7;
    for (initializer, mean, std, reach) in [
        (Uniform { low: 1.0, high: 4.0 }, 2.5, 0.75f64.sqrt(), flat),
        (Normal { mean: -1.0, std: 0.02 }, -1.0, 0.02, None),
        (
            TruncatedNormal { mean: 1.0, std: 3.0, low: -5.0, high: 7.0 },
            1.0,
            3.0 * cut,
            Some(2.0 / cut),
        ),
        (TruncatedNormal { mean: 0.0, std: 0.02, low: -2.0, high: 2.0 }, 0.0, 0.02, None),
        (XavierUniform { gain: 2.0 }, 0.0, 2.0 * glorot, flat),
        (XavierNormal { gain: 1.0 }, 0.0, glorot, None),
        (KaimingUniform { fan: Fan::In, gain: SQRT_2 }, 0.0, (2.0 / fan_in).sqrt(), flat),
        (KaimingNormal { fan: Fan::Out, gain: SQRT_2 }, 0.0, (2.0 / fan_out).sqrt(), None),
    ] {
        let param = init.param([200, 50, 4], initializer)?;
        assert_eq!(init.device().stats().bytes_in_use, 0, "{initializer:?} was computed at once");
        assert_spread(&param, mean, std, reach);
    }
    Ok(())
}

/// The means and deviations are integrals of the density, by the midpoint rule.
#[test]
fn a_truncated_normal_is_right_in_any_tail() {
    crate::common::on_each_device(|device| {
        for (near, far, excess, deviation) in [
            (2.9, f64::INFINITY, 2.9032e-01, 2.7167e-01),
            (3.0, f64::INFINITY, 2.8310e-01, 2.6563e-01),
            (3.0, 3.5, 1.8559e-01, 1.3501e-01),
            (6.0, 10.0, 1.5848e-01, 1.5488e-01),
            (6.0, 6.001, 4.9950e-04, 2.8867e-04),
            (30.0, f64::INFINITY, 3.3260e-02, 3.3223e-02),
            (1e20, f64::INFINITY, 1e-20, 1e-20),
        ] {
            for (side, dtype) in [(1.0, DType::F32), (-1.0, DType::F32), (1.0, DType::F64)] {
                if !device.supports(dtype) {
                    continue;
                }
                // The interval starts at 0, where the dtype resolves the thinnest tail.
                let (mean, end) = (-2.0 * near * side, 2.0 * (far - near) * side);
                let (low, high) = (end.min(0.0), end.max(0.0));
                let tail = TruncatedNormal { mean, std: 2.0, low, high };
                let x =
                    Init::new(dtype, device, 3).param([40_000], tail)?.get().to_device(&cpu())?;
                let x = (x.to_dtype(DType::F64) * side / 2.0 - excess) / deviation;
                let (mean, std) =
                    (x.mean(..)?.to_scalar::<f64>()?, x.std(.., 1)?.to_scalar::<f64>()?);
                assert!(mean.abs() < 0.02 && (std - 1.0).abs() < 0.02, "{tail:?}: {mean}, {std}");
            }
        }
        Ok(())
    });
}

#[test]
fn layers_start_as_pytorchs_do() -> Result<()> {
    let (init, flat) = (&init(&cpu()), Some(3f64.sqrt()));
    let std = |fan: f64| (3.0 * fan).sqrt().recip();
    assert_spread(&Linear::new(100, 300, init)?.weight, 0.0, std(100.0), flat);
    assert_spread(&Linear::new(4, 30_000, init)?.bias.unwrap(), 0.0, std(4.0), flat);
    let conv = Conv2d::new(60, 120, 3, ConvOptions::default().groups(2), init)?;
    assert_spread(&conv.weight, 0.0, std(30.0 * 9.0), flat);
    let back = ConvTranspose2d::new(40, 90, 3, ConvTransposeOptions::default(), init)?;
    assert_spread(&back.weight, 0.0, std(90.0 * 9.0), flat);
    assert_spread(&Embedding::new(300, 100, init)?.weight, 0.0, 1.0, None);
    let rows = Embedding::with_padding(3, 4, 1, init)?.weight.get().count_nonzero(1)?;
    assert_eq!(rows.to_vec::<i32>()?, [4, 0, 4]);
    Ok(())
}

#[test]
fn a_seed_decides_the_parameters_in_any_dtype() -> Result<()> {
    let device = cpu();
    let weight = |dtype, seed| {
        let state = Linear::new(5, 5, &Init::new(dtype, &device, seed))?.state_dict()?;
        Ok::<_, twinsor::Error>(state["weight"].clone())
    };
    assert!(weight(DType::F32, 1)?.to_dtype(DType::F16).equal(&weight(DType::F16, 1)?)?);
    assert!(!weight(DType::F32, 1)?.equal(&weight(DType::F32, 2)?)?);
    Ok(())
}

#[test]
fn distributions_that_do_not_exist_are_refused() {
    let init = init(&cpu());
    assert_fails(init.param([3], XavierNormal { gain: 1.0 }), "two axes or more, not [3]");
    for initializer in [
        Uniform { low: 1.0, high: 0.0 },
        Normal { mean: 0.0, std: -1.0 },
        TruncatedNormal { mean: 0.0, std: 1.0, low: 1.0, high: 1.0 },
        KaimingUniform { fan: Fan::In, gain: f64::NAN },
    ] {
        assert_fails(init.param([3, 3], initializer), "is out of range");
    }
}
