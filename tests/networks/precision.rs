//! Mixed precision, small gradients in f16, and steps whose gradients are not finite.

use twinsor::nn::*;
use twinsor::optim::{AdamW, Optimizer, Sgd, clip_grad_norm};
use twinsor::{
    AttentionOptions, ConvOptions, DType, Device, Param, Reduction, Result, Tensor, autocast,
    detect_anomaly, linalg,
};

use crate::common::on_each_device;
use crate::losses::Block;
use crate::{assert_close, assert_fails, cpu, init, noise};

#[test]
fn products_are_narrow_and_norms_and_losses_wide() -> Result<()> {
    let device = cpu();
    let x = noise(&[1, 1, 4, 4], 0, &device)?;
    let half = x.to_dtype(DType::F16);
    let (inverse, lstm) =
        (linalg::inv(&x)?, Lstm::new(4, 4, RecurrentOptions::default(), &init(&device))?);
    autocast(DType::BF16, || -> Result<()> {
        let narrow = [
            x.matmul(&half)?,
            x.linear(&x.flatten(0, 2)?, Some(&x))?,
            x.conv2d(&x, None, ConvOptions::default())?,
            x.scaled_dot_product_attention(&x, &x, AttentionOptions::default())?,
            Tensor::einsum("abij,abjk->abik", &[&x, &x])?,
        ];
        assert_eq!(narrow.map(|it| it.dtype()), [DType::BF16; 5]);
        let wide = [
            half.layer_norm(4, None, None, 1e-5)?,
            half.group_norm(1, None, None, 1e-5)?,
            half.softmax(-1)?,
            half.mse_loss(&half, Reduction::Mean)?,
            half.sum(..)?,
            half.var(.., 1)?,
            autocast(DType::F32, || x.matmul(&x))?,
        ];
        assert_eq!(wide.map(|it| it.dtype()), [DType::F32; 7]);
        assert_eq!(half.exp().dtype(), DType::F16);
        assert_eq!(x.to_dtype(DType::F64).matmul(&x.to_dtype(DType::F64))?.dtype(), DType::F64);
        assert!(linalg::inv(&x)?.equal(&inverse)?);
        assert_eq!(lstm.forward(&x.squeeze(0)?, None)?.0.shape(), [1, 4, 4]);
        Ok(())
    })?;
    assert_eq!(x.matmul(&x)?.dtype(), DType::F32);
    assert_fails(autocast(DType::I8, || x.matmul(&x)), "bf16, f16 or f32, not in i8");
    Ok(())
}

#[test]
fn f16_gradients_neither_vanish_nor_overflow() -> Result<()> {
    let (device, init) = (cpu(), &init(&cpu()));
    let net = Sequential::new()
        .then(Conv1d::new(3, 6, 3, ConvOptions::default().padding(1), init)?)
        .then(Block::new([8, 16], 0.0, init)?);
    net.to_device(&device)?;
    net.train();
    let x = noise(&[2, 3, 8], 0, &device)?;
    let wanted = net.forward(&x)?.square().mean(..)?.backward()?;
    for scale in [1e-12, 1.0, 1e12] {
        let loss = autocast(DType::F16, || net.forward(&x)?.square().mean(..))?;
        let found = (loss * scale).backward()?;
        for ((name, found), wanted) in found.named(&net).into_iter().zip(wanted.named(&net)) {
            let unit = wanted.1.abs().amax(..)?;
            assert_close(&name, &(found / scale / &unit), &(wanted.1 / unit), 5e-3);
        }
    }
    Ok(())
}

#[test]
fn f16_parameters_learn_from_gradients_too_small_for_f16() -> Result<()> {
    let device = cpu();
    let layer = Linear::new(2, 1, &Init::new(DType::F16, &device, 0))?.without_bias();
    layer.weight.set(&layer.weight.get().zeros_like()?)?;
    layer.train();
    let x = Tensor::new([1.0f32, -2.0], &device)?.to_dtype(DType::F16);
    let part = || (layer.forward(&x)?.to_dtype(DType::F32) * 1e-10).backward();
    let mut gradients = part()?;
    gradients.accumulate(part()?)?;
    clip_grad_norm(&mut gradients, &layer.parameters(), 1.0).map(drop)?;
    assert_eq!(gradients.get(&layer.weight).unwrap().dtype(), DType::F16);
    Optimizer::new(layer.parameters(), Sgd::new(1e9))?.step(&gradients)?;
    assert_close("the weight", &layer.weight.get(), &Tensor::new([[-0.2, 0.4]], &device)?, 1e-3);
    Ok(())
}

/// Two parameters on `devices`, and an optimiser of them.
fn run_on(devices: [&Device; 2]) -> Result<(Vec<Param>, Optimizer)> {
    let params =
        vec![Param::new(noise(&[3], 0, devices[0])?)?, Param::new(noise(&[2, 5], 1, devices[1])?)?];
    params.train();
    Ok((params.clone(), Optimizer::new(params, AdamW::new(0.1))?))
}

/// One step, in which one element of the second gradient is multiplied by `factor`.
fn step((params, optimizer): &mut (Vec<Param>, Optimizer), factor: f32) -> Result<()> {
    let mut factors = [[1.0; 5]; 2];
    factors[1][3] = factor;
    let second = (params[1].get().square() * Tensor::new(factors, &params[1].device())?).sum(..)?;
    let loss = params[0].get().square().sum(..)? + second.to_device(&params[0].device())?;
    optimizer.step(&loss.backward()?)
}

#[test]
fn a_step_whose_gradient_is_not_finite_changes_nothing() {
    on_each_device(|device| {
        for devices in [[device; 2], [&Device::cpu(), device]] {
            let (mut clean, mut spoiled) = (run_on(devices)?, run_on(devices)?);
            (0..3).try_for_each(|_| step(&mut clean, 2.0))?;
            let factors = [f32::NAN, 2.0, f32::INFINITY, f32::NEG_INFINITY, 2.0, 2.0, f32::NAN];
            factors.into_iter().try_for_each(|factor| step(&mut spoiled, factor))?;
            assert_eq!((spoiled.1.steps(), spoiled.1.skipped_steps()?), (7, 4));
            for (clean, spoiled) in clean.0.iter().zip(&spoiled.0) {
                assert_eq!(clean.get().to_vec::<f32>()?, spoiled.get().to_vec::<f32>()?);
            }
        }
        Ok(())
    });
}

#[test]
fn a_failed_assertion_is_reported_whatever_it_says() -> Result<()> {
    let (params, mut optimizer) = run_on([&Device::cpu(); 2])?;
    let failing = |_| {
        let weight = params[0].get();
        let checked = weight.assert(&weight.isnan(), "a gradient is not finite")?;
        optimizer.step(&checked.square().sum(..)?.backward()?)
    };
    assert_fails((0..20).try_for_each(failing), "assert: a gradient is not finite");
    Ok(())
}

#[test]
fn only_a_run_of_such_steps_is_an_error() {
    on_each_device(|device| {
        let mut run = run_on([device; 2])?;
        for number in 1..=30 {
            step(&mut run, if number % 10 == 0 { 1.0 } else { f32::NAN })?;
        }
        let before = run.0[1].get().to_vec::<f32>()?;
        let failing = |_| step(&mut run, f32::NAN).and_then(|()| device.synchronize());
        assert_fails((0..20).try_for_each(failing), "steps in a row were skipped");
        assert_eq!(run.0[1].get().to_vec::<f32>()?, before);
        step(&mut run, 1.0)?;
        assert_ne!(run.0[1].get().to_vec::<f32>()?, before);
        Ok(())
    });
}

#[test]
fn the_first_nan_is_traced_to_its_line() {
    on_each_device(|device| {
        let x = Tensor::new([0.0f32, 4.0], device)?.requires_grad();
        let names = |outcome: Result<_>, words: &str, line: u32| {
            let error = outcome.map(drop).unwrap_err().to_string();
            assert!(
                error.contains(words) && error.contains(&format!("precision.rs:{line}")),
                "{error}"
            );
        };
        detect_anomaly(|| {
            let (ratio, line) = (&x / &x, line!());
            names(ratio.exp().sum(..).map(drop), "div: made a NaN", line);
            let (mut sums, line) = (x.detach(), line!() + 1);
            let outcome = sums.try_div_assign(0.0);
            names(outcome, "made a NaN", line);

            let (root, line) = (x.sqrt(), line!());
            let loss = (root * &x).sum(..)?;
            names(loss.backward().map(drop), "the gradient of sqrt made a NaN", line);

            let (data, line) = (Tensor::new([f32::NAN], device)?.abs(), line!());
            names(data.check(), "abs: was given a NaN", line);
            x.softmax(0)?.amax(..)?.backward().map(drop)
        })
    });
}
