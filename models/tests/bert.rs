//! A tiny BERT against the answers of transformers. `scripts/make_tiny_bert.py` made both.

#[path = "../../tests/common/mod.rs"]
mod common;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use twinsor::io::{TensorFile, save_safetensors};
use twinsor::{DType, Device, Tensor, s};
use twinsor_models::bert::Bert;
use twinsor_models::{Result, Weights, read_config};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tiny-bert").join(name)
}

fn load(checkpoint: &Path, dtype: DType, device: &Device) -> Result<Bert> {
    Bert::load(&read_config(fixture("config.json"))?, &Weights::open(checkpoint, dtype, device)?)
}

fn answers(device: &Device) -> Result<BTreeMap<String, Tensor>> {
    Ok(TensorFile::open(fixture("answers.safetensors"))?.load_all(device)?)
}

#[track_caller]
fn assert_close(got: &Tensor, expected: &Tensor, tolerance: f32) -> Result<()> {
    assert_eq!(got.shape(), expected.shape());
    let (device, got) = (got.device(), got.to_dtype(DType::F32).to_vec::<f32>()?);
    for (at, (got, expected)) in got.into_iter().zip(expected.to_vec::<f32>()?).enumerate() {
        assert!((got - expected).abs() <= tolerance, "{device} at {at}: {got}, not {expected}");
    }
    Ok(())
}

fn check_states(bert: &Bert, tolerance: f32, device: &Device) -> Result<()> {
    let case = answers(device)?;
    let states = bert.forward(&case["tokens"], Some(&case["mask"]), Some(&case["segments"]))?;
    assert_close(&states, &case["states"], tolerance)
}

#[test]
fn every_device_agrees_with_transformers() -> Result<()> {
    for target in common::targets() {
        let device = target.open();
        let bert = load(&fixture("model.safetensors"), DType::F32, &device)?;
        check_states(&bert, 2e-5, &device)?;
        let case = answers(&device)?;
        assert_close(&bert.embed(&case["tokens"], &case["mask"])?, &case["embeddings"], 1e-5)?;
    }
    Ok(())
}

#[test]
fn a_sequence_without_padding_needs_no_mask() -> Result<()> {
    let bert = load(&fixture("model.safetensors"), DType::F32, &Device::cpu())?;
    let case = answers(&Device::cpu())?;
    let first = |name: &str| case[name].slice(s![..1]);
    let states = bert.forward(&first("tokens")?, None, Some(&first("segments")?))?;
    assert_close(&states, &first("states")?, 2e-5)
}

#[test]
fn it_computes_in_half_precision_when_asked() -> Result<()> {
    let bert = load(&fixture("model.safetensors"), DType::F16, &Device::cpu())?;
    let tokens = Tensor::new([[1, 2]], &Device::cpu())?;
    assert_eq!(bert.forward(&tokens, None, None)?.dtype(), DType::F16);
    check_states(&bert, 2e-2, &Device::cpu())
}

/// The fixture's parameters are exact in every float dtype.
#[test]
fn other_names_and_stored_dtypes_give_the_same_answers() -> Result<()> {
    let (folder, cpu) = (tempfile::tempdir().unwrap(), Device::cpu());
    let parameters = TensorFile::open(fixture("model.safetensors"))?.load_all(&cpu)?;
    for dtype in [DType::BF16, DType::F32, DType::F64] {
        let renamed = parameters.iter().map(|(name, tensor)| {
            let name = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta");
            (format!("bert.{name}"), tensor.to_dtype(dtype))
        });
        let path = folder.path().join(dtype.name());
        save_safetensors(&path, renamed, &BTreeMap::new())?;
        check_states(&load(&path, DType::F32, &cpu)?, 2e-5, &cpu)?;
    }
    Ok(())
}

#[test]
fn a_config_that_does_not_fit_is_explained() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let weights = Weights::open(fixture("model.safetensors"), DType::F32, &Device::cpu())?;
    for (setting, value, cause) in [
        ("model_type", json!("roberta"), "is a `roberta`"),
        ("position_embedding_type", json!("relative_key"), "`relative_key`"),
        ("is_decoder", json!(true), "decoder"),
        ("hidden_act", json!("mish"), "`mish`"),
        ("num_attention_heads", json!(0), "0 heads cannot share"),
        ("num_attention_heads", json!(5), "5 heads cannot share"),
        ("num_hidden_layers", json!(1u64 << 60), "no tensor `encoder.layer.2."),
        ("intermediate_size", json!(41), "intermediate.dense.weight` has the shape [40, 24]"),
    ] {
        let mut config: Value = read_config(fixture("config.json"))?;
        config[setting] = value;
        // With the byte order mark that some editors write.
        let path = folder.path().join("config.json");
        std::fs::write(&path, format!("\u{feff}{config}")).unwrap();
        let error = read_config(path).and_then(|config| Bert::load(&config, &weights)).err();
        assert!(error.as_ref().is_some_and(|e| e.to_string().contains(cause)), "{error:?}");
    }
    Ok(())
}

#[test]
fn an_input_that_does_not_fit_is_explained() -> Result<()> {
    let cpu = Device::cpu();
    let bert = load(&fixture("model.safetensors"), DType::F32, &cpu)?;
    let full = |shape: &[usize], token| Tensor::full(shape, token, DType::I32, &cpu);
    for (tokens, mask, cause) in [
        (full(&[4], 1)?, None, "[batch, length], but one is [4]"),
        (full(&[2, 4], 1)?, Some(full(&[1, 4], 1)?), "but one is [1, 4]"),
        (full(&[1, 17], 1)?, None, "takes 16 tokens, not 17"),
        (full(&[1, 4], 1000)?, None, "an index is outside"),
    ] {
        let outcome = bert.forward(&tokens, mask.as_ref(), None).and_then(|x| Ok(x.check()?));
        let error = outcome.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    Ok(())
}
