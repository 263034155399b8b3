//! Freezing is no mode, and no parameter is left out of a step unnoticed.

use twinsor::nn::{BatchNorm, Conv1d, Layer, Linear, LoadOptions, Module};
use twinsor::optim::{Optimizer, Sgd};
use twinsor::{ConvOptions, DType, Device, Gradients, Result};

use crate::{assert_fails, cpu, init, noise};

type Net = (Linear, BatchNorm, Linear);

fn net(device: &Device) -> Result<Net> {
    let init = &init(device);
    Ok((Linear::new(2, 3, init)?, BatchNorm::new(3, init)?, Linear::new(3, 1, init)?))
}

fn gradients(net: &Net) -> Result<Gradients> {
    let weight = net.0.weight.get();
    let x = noise(&[4, 2], 0, weight.device())?.to_dtype(weight.dtype());
    net.2.forward(&net.1.forward(&net.0.forward(&x)?.tanh())?)?.square().sum(..)?.backward()
}

/// The names of the parameters that a step changes.
fn stepped(net: &Net) -> Result<String> {
    let before = net.state_dict()?;
    Optimizer::new(net.parameters(), Sgd::new(0.1))?.step(&gradients(net)?)?;
    let mut changed = net.named_parameters();
    changed.retain(|(name, param)| !param.get().equal(&before[name]).unwrap());
    Ok(changed.into_iter().map(|(name, _)| name).collect::<Vec<_>>().join(" "))
}

#[test]
fn what_is_frozen_stays_frozen_until_it_is_thawed() -> Result<()> {
    let net = net(&cpu())?;
    net.set_trainable(false);
    net.2.set_trainable(true);
    for _ in 0..2 {
        net.eval();
        assert!(net.0.weight.is_frozen() && !net.2.weight.is_frozen());
        assert_fails(gradients(&net), "not tracked");
        net.load_state_dict(&net.state_dict()?, LoadOptions::default())?;
        net.to_device(&cpu())?;
        net.train();
        assert_eq!(stepped(&net)?, "2.weight 2.bias");
    }
    net.0.weight.set_trainable(true);
    assert_eq!(stepped(&net)?, "0.weight 2.weight 2.bias");
    Ok(())
}

#[test]
fn a_folded_layer_is_frozen_if_its_convolution_was() -> Result<()> {
    let init = &init(&cpu());
    let conv = Conv1d::new(1, 2, 3, ConvOptions::default(), init)?;
    conv.set_trainable(false);
    let folded = conv.fold(&BatchNorm::new(2, init)?)?;
    folded.train();
    assert!(folded.parameters().iter().all(|param| param.is_frozen()));
    Ok(())
}

#[test]
fn a_step_names_a_parameter_that_is_neither_frozen_nor_recording() -> Result<()> {
    let device = cpu();
    let mut net = net(&device)?;
    net.train();
    net.2 = Linear::new(3, 2, &init(&device))?;
    let before = net.0.weight.get();
    assert_fails(stepped(&net), "Param(`2.weight`: f32 [2, 3] on cpu");
    assert_fails(stepped(&net), "and 1 more are neither frozen nor recording");
    assert!(net.0.weight.get().equal(&before)?);

    net.train();
    net.1.eval();
    assert_fails(stepped(&net), "`1.weight`");
    assert_fails(stepped(&net), "`set_trainable(false)`");
    net.1.set_trainable(false);
    assert_eq!(stepped(&net)?, "0.weight 0.bias 2.weight 2.bias");
    net.1.set_trainable(true);
    assert_eq!(stepped(&net)?, "0.weight 0.bias 1.weight 1.bias 2.weight 2.bias");
    Ok(())
}

#[test]
fn a_step_names_a_parameter_that_was_replaced_after_its_gradient_was_found() -> Result<()> {
    let net = net(&cpu())?;
    net.train();
    let gradients = gradients(&net)?;
    net.2.load_state_dict(&net.2.state_dict()?, LoadOptions::default())?;
    assert_fails(Optimizer::new(net.parameters(), Sgd::new(0.1))?.step(&gradients), "`2.weight`");
    Ok(())
}

#[test]
fn gradients_keep_their_order_and_are_listed_by_name() -> Result<()> {
    let net = net(&cpu())?;
    net.train();
    net.1.bias.set_trainable(false);
    for _ in 0..4 {
        net.to_device(&cpu())?;
        net.0.to_dtype(DType::F32)?;
        let gradients = gradients(&net)?;
        let (names, named): (Vec<_>, Vec<_>) = gradients.named(&net).into_iter().unzip();
        assert_eq!(names, ["0.weight", "0.bias", "1.weight", "2.weight", "2.bias"]);
        assert!(gradients.values().zip(named).all(|(a, b)| std::ptr::eq(a, b)));
    }
    Ok(())
}
