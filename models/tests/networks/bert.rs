use std::collections::BTreeMap;

use serde_json::json;
use twinsor::io::save_safetensors;
use twinsor::nn::{Init, LoadOptions, Module};
use twinsor::{DType, Device, Tensor, s};
use twinsor_models::bert::{Bert, Config};
use twinsor_models::{Result, Weights};

use crate::{Fixture, assert_close, assert_fails, common, counting_device, launches};

const TINY: Fixture = Fixture("tiny-bert");

fn load(dtype: DType, device: &Device) -> Result<Bert> {
    Bert::load(&TINY.config()?, &TINY.weights(dtype, device)?)
}

fn check_states(bert: &Bert, tolerance: f32, device: &Device) -> Result<()> {
    let case = TINY.answers(device)?;
    let states = bert.forward(&case["tokens"], Some(&case["mask"]), Some(&case["segments"]))?;
    assert_close(&states, &case["states"], tolerance)
}

#[test]
fn every_device_agrees_with_transformers() -> Result<()> {
    for target in common::targets() {
        let device = target.open();
        let bert = load(DType::F32, &device)?;
        check_states(&bert, 2e-5, &device)?;
        let case = TINY.answers(&device)?;
        assert_close(&bert.embed(&case["tokens"], &case["mask"])?, &case["embeddings"], 1e-5)?;
    }
    Ok(())
}

#[test]
fn a_sequence_without_padding_needs_no_mask() -> Result<()> {
    let bert = load(DType::F32, &Device::cpu())?;
    let case = TINY.answers(&Device::cpu())?;
    let first = |name: &str| case[name].slice(s![..1]);
    let states = bert.forward(&first("tokens")?, None, Some(&first("segments")?))?;
    assert_close(&states, &first("states")?, 2e-5)
}

#[test]
fn it_computes_in_half_precision_when_asked() -> Result<()> {
    let bert = load(DType::F16, &Device::cpu())?;
    let tokens = Tensor::new([[1, 2]], &Device::cpu())?;
    assert_eq!(bert.forward(&tokens, None, None)?.dtype(), DType::F16);
    check_states(&bert, 2e-2, &Device::cpu())
}

/// The fixture's parameters are exact in every float dtype.
#[test]
fn other_names_and_stored_dtypes_give_the_same_answers() -> Result<()> {
    let (folder, cpu) = (tempfile::tempdir().unwrap(), Device::cpu());
    let parameters = TINY.checkpoint()?.load_all(&cpu)?;
    for dtype in [DType::BF16, DType::F32, DType::F64] {
        let renamed = parameters.iter().map(|(name, tensor)| {
            let name = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta");
            (format!("bert.{name}"), tensor.to_dtype(dtype))
        });
        let path = folder.path().join(dtype.name());
        save_safetensors(&path, renamed, &BTreeMap::new())?;
        let weights = Weights::open(path, DType::F32, &cpu)?;
        check_states(&Bert::load(&TINY.config()?, &weights)?, 2e-5, &cpu)?;
    }
    Ok(())
}

#[test]
fn a_config_that_does_not_fit_is_explained() -> Result<()> {
    let weights = TINY.weights(DType::F32, &Device::cpu())?;
    for (setting, value, cause) in [
        ("model_type", json!("roberta"), "is a `roberta`"),
        ("position_embedding_type", json!("relative_key"), "`relative_key`"),
        ("is_decoder", json!(true), "decoder"),
        ("hidden_act", json!("mish"), "`mish`"),
        ("num_attention_heads", json!(0), "0 heads cannot share"),
        ("num_attention_heads", json!(5), "5 heads cannot share"),
        ("num_hidden_layers", json!(1u64 << 60), "no tensor `encoder.layer.2."),
        ("num_hidden_layers", json!(1), "`num_hidden_layers` is 1, but the checkpoint has more"),
        ("layer_norm_eps", json!(-1e-3), "`layer_norm_eps` is -0.001, but"),
        ("layer_norm_eps", json!(1e300), "`layer_norm_eps` is 1e300, but"),
        ("layer_norm_eps", json!(null), "`layer_norm_eps`: invalid type"),
        ("hidden_size", json!("24"), "`hidden_size`: invalid type"),
        ("type_vocab_size", json!(0), "`type_vocab_size` is 0"),
        ("add_cross_attention", json!(true), "`add_cross_attention` is `true`"),
        ("pruned_heads", json!({"0": [1]}), "`pruned_heads`"),
        ("quantization_config", json!({"bits": 4}), "`quantization_config`"),
        ("auto_map", json!({"AutoModel": "modeling.Alibi"}), "`auto_map`"),
        ("intermediate_size", json!(41), "intermediate.dense.weight` has the shape [40, 24]"),
    ] {
        let config = TINY.config_with(setting, value);
        assert_fails(config.and_then(|config| Bert::load(&config, &weights)), cause);
    }
    Ok(())
}

#[test]
fn the_config_of_another_model_is_told_by_its_type_and_not_by_a_missing_key() {
    assert_fails(Fixture("tiny-gpt2").config::<Config>(), "`model_type`, the model is a `gpt2`");
}

#[test]
fn the_padding_token_gets_no_gradient() -> Result<()> {
    let bert = load(DType::F32, &Device::cpu())?;
    bert.train();
    let states = bert.forward(&Tensor::new([[0, 1]], &Device::cpu())?, None, None)?;
    let gradients = states.sin().sum(..)?.backward()?;
    let rows = gradients.get(&bert.parameters()[0]).unwrap().abs().sum(1)?.to_vec::<f32>()?;
    assert!(rows[0] == 0.0 && rows[1] > 0.0, "{rows:?}");
    Ok(())
}

#[test]
fn an_input_that_does_not_fit_is_explained() -> Result<()> {
    let cpu = Device::cpu();
    let bert = load(DType::F32, &cpu)?;
    let full = |shape: &[usize], token| Tensor::full(shape, token, DType::I32, &cpu);
    for (tokens, mask, cause) in [
        (full(&[4], 1)?, None, "[batch, length], but one is [4]"),
        (full(&[2, 4], 1)?, Some(full(&[1, 4], 1)?), "but one is [1, 4]"),
        (full(&[1, 17], 1)?, None, "takes 16 tokens, not 17"),
        (full(&[1, 4], 1000)?, None, "an index is outside"),
    ] {
        assert_fails(
            bert.forward(&tokens, mask.as_ref(), None).and_then(|x| Ok(x.check()?)),
            cause,
        );
    }
    Ok(())
}

#[test]
fn a_new_encoder_has_exactly_the_parameters_of_transformers() -> Result<()> {
    let bert = Bert::new(&TINY.config()?, &Init::new(DType::F32, &Device::cpu(), 0))?;
    bert.load(&TINY.checkpoint()?, LoadOptions::default())?;
    check_states(&bert, 2e-5, &Device::cpu())
}

/// The embeddings take a gather, a sum and a norm. A layer takes four products, an attention and two
/// norms.
#[test]
fn a_layer_is_seven_launches() -> Result<()> {
    let device = counting_device()?;
    let (bert, case) = (load(DType::F32, &device)?, TINY.answers(&device)?);
    assert_eq!(launches(&device, || bert.forward(&case["tokens"], None, None))?, 3 + 2 * 7);
    Ok(())
}
