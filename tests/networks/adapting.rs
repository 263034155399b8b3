//! What fine-tuning does to a module: partial loads, deep copies and LoRA.

use std::collections::BTreeMap;
use std::sync::Arc;

use twinsor::nn::*;
use twinsor::optim::{AdamW, Optimizer};
use twinsor::{BlockFormat, DType, Device, QuantizedMatrix, Reduction, Result, Tensor};

use crate::losses::Block;
use crate::{assert_close, assert_fails, cpu, init, noise};

fn classifier(classes: usize, seed: u64) -> Result<BTreeMap<&'static str, Linear>> {
    let init = Init::new(DType::F32, &Device::cpu(), seed);
    Ok([("fc", Linear::new(4, classes, &init)?), ("fc2", Linear::new(4, 4, &init)?)].into())
}

#[test]
fn a_load_skips_what_is_named_or_misshapen() -> Result<()> {
    let mut stored = classifier(9, 0)?.state_dict()?;
    let all = LoadOptions::default();
    for options in
        [all.skip(&["fc"]), all.skip(&["fc.weight", "fc.bias"]), all.skip_misshapen(true)]
    {
        let net = classifier(2, 1)?;
        assert_eq!(net.load_state_dict(&stored, options)?.skipped, ["fc.bias", "fc.weight"]);
        assert!(net["fc2"].weight.get().equal(&stored["fc2.weight"])?);
        assert!(net["fc"].weight.get().equal(&classifier(2, 1)?["fc"].weight.get())?);
    }
    assert_fails(
        classifier(9, 1)?.load_state_dict(&stored, all.skip(&["f"])),
        "nothing has that name",
    );

    let bias = stored.remove("fc.bias").unwrap();
    stored.insert("pooler.bias".into(), bias);
    let skipped =
        classifier(9, 1)?.load_state_dict(&stored, all.skip(&["pooler", "fc.bias"]))?.skipped;
    assert_eq!(skipped, ["fc.bias", "pooler.bias"]);
    assert_fails(
        classifier(9, 1)?.load_state_dict(&stored, all.skip_misshapen(true)),
        "it lacks `fc.bias`",
    );
    Ok(())
}

#[test]
fn a_deep_copy_acts_alike_and_shares_nothing() -> Result<()> {
    let (device, init) = (Device::cpu(), &init(&Device::cpu()));
    let tied = Linear::new(4, 4, init)?;
    let net = Sequential::new()
        .then(tied.clone())
        .then(BatchNorm::new(3, init)?)
        .then(Block::new([4, 8], 0.5, init)?)
        .map(Tensor::tanh)
        .then(tied.clone());
    tied.set_lora(Some(Lora::new(&tied, LoraOptions::default(), init)?));
    tied.weight.set_trainable(false);
    net.train();
    let (copy, x) = (net.deep_copy()?, noise(&[2, 3, 4], 0, &device)?);
    assert_eq!(copy.summary().to_string(), net.summary().to_string());

    let (before, y) = (copy.state_dict()?, net.forward(&x)?);
    let gradients = y.square().sum(..)?.backward()?;
    assert!(gradients.named(&copy).is_empty());
    Optimizer::new(net.parameters(), AdamW::new(0.1))?.step(&gradients)?;
    net.eval();
    tied.set_lora(None);
    let after = copy.state_dict()?;
    assert!(after.keys().eq(before.keys()));
    assert!(after.values().zip(before.values()).all(|(a, b)| a.equal(b).unwrap()));
    assert!(copy.forward(&x)?.equal(&y)?);

    assert_fails(vec![Arc::new(tied)].deep_copy(), "`0.weight` would stay shared");
    Ok(())
}

#[test]
fn a_submodule_is_frozen_and_saved_by_itself() -> Result<()> {
    let net = classifier(2, 0)?;
    let head = net.submodule("fc")?;
    head.set_trainable(false);
    assert!(head.state_dict()?.keys().eq(["bias", "weight"]));
    assert_eq!(net.trainable_parameters(), net["fc2"].parameters());
    assert_eq!((net.summary().trainable, net.summary().total), (20, 30));
    assert_fails(net.submodule("f"), "no part is named `f`");
    Ok(())
}

#[test]
fn lora_trains_alone_on_plain_narrow_and_quantized_weights() -> Result<()> {
    let device = cpu();
    for (dtype, is_quantized) in [(DType::F32, false), (DType::BF16, false), (DType::F32, true)] {
        let base = Init::new(dtype, &device, 0);
        let layers = [Linear::new(32, 32, &base)?, Linear::new(32, 3, &base)?];
        for Linear { weight, .. } in layers.iter().filter(|_| is_quantized) {
            weight.replace_quantized(
                &QuantizedMatrix::quantize(&weight.get(), BlockFormat::Q4_0, &device)?,
                dtype,
            )?;
        }
        let net =
            Sequential::new().then(layers[0].clone()).map(Tensor::tanh).then(layers[1].clone());
        let (x, target) =
            (noise(&[4, 32], 0, &device)?.to_dtype(dtype), noise(&[4, 3], 1, &device)?);
        let (plain, weights) = (net.forward(&x)?, net.state_dict()?);

        net.add_lora(&["0"], LoraOptions::default().rank(4), &init(&device))?;
        net.train();
        assert!(net.forward(&x)?.equal(&plain)?);
        let mut optimizer = Optimizer::new(net.parameters(), AdamW::new(0.02))?;
        let loss = || net.forward(&x)?.mse_loss(&target, Reduction::Mean);
        let first: f32 = loss()?.to_scalar()?;
        (0..40).try_for_each(|_| optimizer.step(&loss()?.backward()?))?;
        assert!(loss()?.to_scalar::<f32>()? < first / 10.0);
        let mut state = net.state_dict()?;
        state.retain(|name, now| !weights.get(name).is_some_and(|then| then.equal(now).unwrap()));
        assert!(state.keys().eq(["0.lora_A.weight", "0.lora_B.weight"]));

        let adapted = net.forward(&x)?;
        layers[0].merge_lora()?;
        assert!(net.state_dict()?.keys().eq(weights.keys()));
        assert_close(
            "merged",
            &net.forward(&x)?,
            &adapted,
            if dtype == DType::F32 { 1e-5 } else { 3e-2 },
        );
    }
    Ok(())
}

#[test]
fn lora_that_cannot_be_added_changes_nothing() -> Result<()> {
    let (net, init, options) = (classifier(2, 0)?, init(&Device::cpu()), LoraOptions::default());
    assert_fails(
        net.add_lora(&["fc", "c"], options, &init),
        r#"no `Linear` is named `c`: their names end in ["fc", "fc2"]"#,
    );
    assert_fails(net.add_lora(&["fc"], options.rank(0), &init), "1 or more");
    assert_eq!(net.summary().trainable, 30);
    net.add_lora(&["fc"], options.rank(1), &init)?;
    assert_fails(net.add_lora(&["fc2", "fc"], options, &init), "`fc` has an adapter already");
    net.add_lora(&["fc2"], options.rank(1), &init)?;
    assert_eq!(net.summary().trainable, 6 + 8);
    Ok(())
}
