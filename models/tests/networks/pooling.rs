//! Sentence embeddings, against those of sentence-transformers.

use std::fs;

use serde_json::{Value, json};
use twinsor::io::TensorFile;
use twinsor::{DType, Device};
use twinsor_models::bert::Bert;
use twinsor_models::{Pooling, Result};

use crate::{Fixture, assert_close, assert_fails};

const TINY: Fixture = Fixture("tiny-bert");

/// The pooling of a folder that has these files.
fn read(files: &[(&str, Value)]) -> Result<Pooling> {
    let folder = tempfile::tempdir().unwrap();
    for (name, json) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, json.to_string()).unwrap();
    }
    Pooling::read(folder)
}

fn modules(kinds: &[&str]) -> (&'static str, Value) {
    let entry =
        |kind| json!({ "type": format!("sentence_transformers.models.{kind}"), "path": kind });
    ("modules.json", kinds.iter().map(entry).collect())
}

/// Each answer is named after the flags that were set, with `+` between them.
#[test]
fn every_mode_agrees_with_sentence_transformers() -> Result<()> {
    let answers = TensorFile::open(TINY.file("pooled.safetensors"))?.load_all(&Device::cpu())?;
    assert_eq!(answers.len(), 7);
    let bert = Bert::load(&TINY.config()?, &TINY.weights(DType::F32, &Device::cpu())?)?;
    let case = TINY.answers(&Device::cpu())?;
    let embed = |pooling| bert.embed_with(&case["tokens"], &case["mask"], &pooling);
    for (flags, expected) in &answers {
        let config: Value = flags.split('+').map(|flag| (flag, true)).collect();
        let plain = [modules(&["Transformer", "Pooling"]), ("Pooling/config.json", config.clone())];
        assert_close(&embed(read(&plain)?)?, expected, 2e-5)?;
        let unit = expected.normalize(2, -1, 1e-12)?;
        assert_close(&embed(read(&[("1_Pooling/config.json", config)])?)?, &unit, 1e-5)?;
    }
    Ok(())
}

#[test]
fn a_pooling_may_be_named_and_is_otherwise_the_normalised_mean() -> Result<()> {
    assert_eq!(read(&[])?, Pooling::default());
    let named = ("Pooling/config.json", json!({ "pooling_mode": "mean" }));
    assert_eq!(
        read(&[modules(&["Transformer", "Pooling", "Normalize"]), named])?,
        Pooling::default()
    );
    Ok(())
}

#[test]
fn what_is_not_implemented_is_refused() {
    let pooling = |json| ("1_Pooling/config.json", json);
    let usage = |json| ("config_sentence_transformers.json", json);
    for (file, cause) in [
        (modules(&["Transformer", "Pooling", "Dense"]), "\"Dense\"]"),
        (modules(&["Transformer", "Pooling"]), "config.json"),
        (pooling(json!({ "pooling_mode_median": true })), "`pooling_mode_median` is `true`"),
        (pooling(json!({ "pooling_mode": ["cls", "median"] })), "`pooling_mode` is \"median\""),
        (pooling(json!({ "pooling_mode_cls_token": "yes" })), "`pooling_mode_cls_token`: invalid"),
        (pooling(json!({ "pooling_mode_mean_tokens": false })), "no `pooling_mode` is turned on"),
        (usage(json!({ "model_type": "CrossEncoder" })), "`model_type` is `CrossEncoder`"),
        (
            usage(json!({ "default_prompt_name": "q", "prompts": { "q": "query: " } })),
            "prompts are",
        ),
        (usage(json!({ "truncate_dim": 8 })), "`truncate_dim` is `8`"),
    ] {
        assert_fails(read(&[file]), cause);
    }
}

#[test]
fn a_cross_encoder_gives_no_embeddings() -> Result<()> {
    let config = TINY.config_with("architectures", json!(["BertForSequenceClassification"]))?;
    let bert = Bert::load(&config, &TINY.weights(DType::F32, &Device::cpu())?)?;
    let case = TINY.answers(&Device::cpu())?;
    assert_fails(bert.embed(&case["tokens"], &case["mask"]), "is a cross-encoder");
    Ok(())
}
