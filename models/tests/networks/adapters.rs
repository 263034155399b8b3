//! Fine-tuning the shipped models: PEFT's adapters, features, copies and checkpointing.

use std::fs;

use serde_json::{Value, json};
use twinsor::io::TensorFile;
use twinsor::nn::{Init, Layer, Linear, LoraOptions, Module};
use twinsor::{BlockFormat, DType, Device, Tensor};
use twinsor_models::bert::Bert;
use twinsor_models::gpt2::Gpt2;
use twinsor_models::llama::Llama;
use twinsor_models::resnet::ResNet;
use twinsor_models::{Result, Source, adapter, read_config};

use super::{Fixture, assert_close, assert_fails};

const LLAMA: Fixture = Fixture("tiny-llama/llama");
/// `scripts/make_tiny_adapter.py` wrote it with PEFT.
const ADAPTER: Fixture = Fixture("tiny-llama/adapter");

fn init() -> Init {
    Init::new(DType::F32, &Device::cpu(), 0)
}

fn llama(format: Option<BlockFormat>) -> Result<Llama> {
    Llama::load(&LLAMA.config()?, &LLAMA.weights(DType::F32, &Device::cpu())?.quantized(format))
}

#[test]
fn an_adapter_of_peft_gives_its_logits_and_is_saved_as_it_was() -> Result<()> {
    let (answers, folder) = (ADAPTER.answers(&Device::cpu())?, tempfile::tempdir().unwrap());
    let mut source = Source::Folder(ADAPTER.file(""));
    for format in [None, Some(BlockFormat::Q8_0)] {
        let model = llama(format)?;
        adapter::load(&model, &source, &init())?;
        assert_close(&model.forward(&answers["tokens"])?, &answers["logits"], 1e-4)?;
        adapter::save(&model, folder.path(), "tiny")?;
        source = Source::Folder(folder.path().into());
        model.named_linears().iter().try_for_each(|(_, layer)| layer.merge_lora())?;
        assert_close(&model.forward(&answers["tokens"])?, &answers["logits"], 1e-4)?;
        assert_fails(adapter::save(&model, folder.path(), "tiny"), "no adapter");
    }
    Ok(())
}

#[test]
fn so_does_one_for_the_transposed_layers_of_gpt2() -> Result<()> {
    let (base, peft, device) = (Fixture("tiny-gpt2"), Fixture("tiny-gpt2/adapter"), Device::cpu());
    let model = Gpt2::load(&base.config()?, &base.weights(DType::F32, &device)?)?;
    let (answers, folder) = (peft.answers(&device)?, tempfile::tempdir().unwrap());
    adapter::load(&model, &Source::Folder(peft.file("")), &init())?;
    assert_close(&model.forward(&answers["tokens"])?, &answers["logits"], 1e-4)?;

    adapter::save(&model, folder.path(), "tiny")?;
    let name = "adapter_model.safetensors";
    let (saved, theirs) =
        (TensorFile::open(folder.path().join(name))?, TensorFile::open(peft.file(name))?);
    assert!(saved.load_all(&device)?.keys().eq(theirs.load_all(&device)?.keys()));

    model.named_linears().iter().try_for_each(|(_, layer)| layer.merge_lora())?;
    assert_close(&model.forward(&answers["tokens"])?, &answers["logits"], 1e-4)
}

#[test]
fn an_adapter_that_does_not_fit_changes_nothing() -> Result<()> {
    let (model, folder) = (llama(None)?, tempfile::tempdir().unwrap());
    let (source, weights) = (Source::Folder(folder.path().into()), "adapter_model.safetensors");
    fs::copy(ADAPTER.file(weights), folder.path().join(weights)).unwrap();
    assert_fails(adapter::load(&model, &source, &init()), "has no adapter_config.json");
    for (key, value, cause) in [
        ("use_dora", json!(true), "`use_dora`"),
        ("peft_type", json!("IA3"), "`peft_type`"),
        ("init_lora_weights", json!("pissa"), "changed base weights"),
        ("r", json!(3), "lora_A.weight` has the shape"),
    ] {
        let mut config: Value = read_config(ADAPTER.file("adapter_config.json"))?;
        config[key] = value;
        fs::write(folder.path().join("adapter_config.json"), config.to_string()).unwrap();
        assert_fails(adapter::load(&model, &source, &init()), cause);
    }
    assert!(model.named_linears().iter().all(|(_, layer)| layer.lora().is_none()));
    let other = Linear::new(2, 2, &init())?;
    assert_fails(
        adapter::load(&other, &Source::Folder(ADAPTER.file("")), &init()),
        "unexpected keys",
    );
    Ok(())
}

#[test]
fn the_hidden_states_are_those_of_transformers() -> Result<()> {
    let (answers, model) = (ADAPTER.answers(&Device::cpu())?, llama(None)?);
    adapter::load(&model, &Source::Folder(ADAPTER.file("")), &init())?;
    assert_close(
        &Tensor::stack(&model.hidden_states(&answers["tokens"])?, 0)?,
        &answers["states"],
        1e-4,
    )?;
    assert_close(
        &model.head.forward(&model.features(&answers["tokens"])?)?,
        &answers["logits"],
        1e-4,
    )
}

#[test]
fn checkpointing_changes_no_gradient() -> Result<()> {
    fn compare<M: Module + Clone>(
        model: M,
        set: fn(&mut M, bool),
        run: impl Fn(&M) -> Result<Tensor>,
    ) -> Result<()> {
        model.train();
        let mut saving = model.clone();
        set(&mut saving, true);
        let [wanted, found] = [&model, &saving]
            .map(|it| Ok::<_, twinsor_models::Error>(run(it)?.square().mean(..)?.backward()?));
        let (wanted, found) = (wanted?, found?);
        assert_eq!(found.values().len(), model.trainable_parameters().len());
        found
            .values()
            .zip(wanted.values())
            .try_for_each(|(found, wanted)| assert_close(found, wanted, 1e-6))
    }

    let device = Device::cpu();
    let (tokens, gpt2, bert) =
        (Tensor::new([[1, 5, 2, 7]], &device)?, Fixture("tiny-gpt2"), Fixture("tiny-bert"));
    let adapted = llama(Some(BlockFormat::Q8_0))?;
    adapted.add_lora(&["q_proj", "down_proj"], LoraOptions::default(), &init())?;
    for model in [llama(None)?, adapted] {
        compare(model, Llama::set_checkpointing, |model| model.forward(&tokens))?;
    }
    let gpt2 = Gpt2::load(&gpt2.config()?, &gpt2.weights(DType::F32, &device)?)?;
    compare(gpt2, Gpt2::set_checkpointing, |model| model.forward(&tokens))?;
    let bert = Bert::load(&bert.config()?, &bert.weights(DType::F32, &device)?)?;
    compare(bert, Bert::set_checkpointing, |model| model.forward(&tokens, None, None))
}

#[test]
fn a_copy_of_a_resnet_gets_a_new_head_and_folds_its_own_weights() -> Result<()> {
    let (device, fixture) = (Device::cpu(), Fixture("tiny-resnet18"));
    let original = ResNet::load(&fixture.config()?, &fixture.weights(DType::F32, &device)?)?;
    let images = Tensor::ones([1, 3, 32, 32], DType::F32, &device)?;
    let (features, mut copy) = (original.features(&images)?, original.deep_copy()?);
    assert!(copy.feature_maps(&images)?.iter().map(|map| map.shape()[2]).eq([8, 4, 2, 1]));

    copy.fc = Linear::new(features.size(1)?, 2, &init())?;
    assert_close(&copy.forward(&images)?, &copy.fc.forward(&features)?, 0.0)?;
    for (model, factor) in [(&copy, 2.0), (&original, 1.0)] {
        let weight = &model.submodule("conv1")?.parameters()[0];
        weight.set(&(weight.get() * factor))?;
    }
    assert!(!copy.features(&images)?.equal(&features)?);
    assert_close(&original.features(&images)?, &features, 0.0)
}
