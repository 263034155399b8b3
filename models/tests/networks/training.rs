//! Loaded models that are trained, saved and loaded again, and the files of earlier releases.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;
use twinsor::io::{TensorFile, save_safetensors};
use twinsor::nn::{self, Init, Layer, Linear, LoadOptions, Module};
use twinsor::optim::{Checkpoint, Optimizer, Sgd};
use twinsor::{DType, Device, Tensor};
use twinsor_models::bert::{self, Bert};
use twinsor_models::gpt2::Gpt2;
use twinsor_models::resnet::ResNet;
use twinsor_models::{Result, Weights};

use crate::{Fixture, Tensors, assert_close, assert_fails, common, counting_device, launches};

/// What the tests need of each network.
trait Network: Module + Sized {
    const TINY: Fixture;

    fn random(init: &Init) -> Result<Self>;
    fn with_weights(weights: &Weights) -> Result<Self>;
    fn run(&self, case: &Tensors) -> Result<Tensor>;

    fn open(path: impl AsRef<Path>, device: &Device) -> Result<Self> {
        Self::with_weights(&Weights::open(path, DType::F32, device)?)
    }

    fn pretrained(device: &Device) -> Result<Self> {
        Self::open(Self::TINY.file("model.safetensors"), device)
    }

    fn optimizer(&self) -> Result<Optimizer> {
        Ok(Optimizer::new(self.parameters(), Sgd::new(0.05).momentum(0.9))?)
    }

    /// One step in the present mode, and then the outputs in eval mode.
    fn step(&self, optimizer: &mut Optimizer, case: &Tensors) -> Result<Tensor> {
        optimizer.step(&self.run(case)?.sin().mean(..)?.backward()?)?;
        self.eval();
        self.run(case)
    }

    fn train_once(&self, case: &Tensors) -> Result<Tensor> {
        self.train();
        self.step(&mut self.optimizer()?, case)
    }
}

/// The test case has token 0 as a word, and release 0.1 trained it as one.
fn bert_config() -> Result<bert::Config> {
    Bert::TINY.config_with("pad_token_id", Value::Null)
}

impl Network for Bert {
    const TINY: Fixture = Fixture("tiny-bert");

    fn random(init: &Init) -> Result<Self> {
        Self::new(&bert_config()?, init)
    }

    fn with_weights(weights: &Weights) -> Result<Self> {
        Self::load(&bert_config()?, weights)
    }

    fn run(&self, case: &Tensors) -> Result<Tensor> {
        self.forward(&case["tokens"], Some(&case["mask"]), Some(&case["segments"]))
    }
}

impl Network for Gpt2 {
    const TINY: Fixture = Fixture("tiny-gpt2");

    fn random(init: &Init) -> Result<Self> {
        Self::new(&Self::TINY.config()?, init)
    }

    fn with_weights(weights: &Weights) -> Result<Self> {
        Self::load(&Self::TINY.config()?, weights)
    }

    fn run(&self, case: &Tensors) -> Result<Tensor> {
        self.forward(&case["tokens"])
    }
}

impl Network for ResNet {
    const TINY: Fixture = Fixture("tiny-resnet18");

    fn random(init: &Init) -> Result<Self> {
        Self::new(&Self::TINY.config()?, init)
    }

    fn with_weights(weights: &Weights) -> Result<Self> {
        Self::load(&Self::TINY.config()?, weights)
    }

    fn run(&self, case: &Tensors) -> Result<Tensor> {
        Ok(self.forward(&case["images"].to_dtype(self.parameters()[0].dtype()))?)
    }
}

fn read(path: impl AsRef<Path>) -> Result<Tensors> {
    Ok(TensorFile::open(path)?.load_all(&Device::cpu())?)
}

fn round_trip<N: Network>(device: &Device) -> Result<()> {
    let (model, case) = (N::pretrained(device)?, N::TINY.answers(device)?);
    let file = tempfile::NamedTempFile::new().unwrap();
    let trained = model.train_once(&case)?;
    model.save(&file)?;
    assert_eq!(TensorFile::open(&file)?.metadata()["format"], "pt");

    let (before, after) = (read(N::TINY.file("model.safetensors"))?, read(&file)?);
    assert_eq!(before.len(), after.len());
    for (name, old) in before {
        let new = &after[name.trim_start_matches("transformer.")];
        assert_eq!(new.shape(), old.shape(), "{name}");
        // A softmax cancels the bias of the keys.
        assert!(name.ends_with("key.bias") || !new.equal(&old)?, "{name} was not trained");
    }
    assert_close(&N::open(&file, device)?.run(&case)?, &trained, 1e-5)?;
    let stale = N::pretrained(device)?;
    stale.load(&TensorFile::open(&file)?, LoadOptions::default())?;
    assert_close(&stale.run(&case)?, &trained, 1e-5)
}

#[test]
fn a_loaded_model_is_trained_and_saved_under_the_names_of_pytorch() -> Result<()> {
    // BERT's parameters are views of one buffer, which each backend has to train.
    common::targets().iter().try_for_each(|target| round_trip::<Bert>(&target.open()))?;
    round_trip::<Gpt2>(&Device::cpu())?;
    round_trip::<ResNet>(&Device::cpu())
}

fn follows_its_parameters<N: Network>() -> Result<()> {
    let device = counting_device()?;
    let (model, case) = (N::pretrained(&device)?, N::TINY.answers(&device)?);
    let usual = launches(&device, || model.run(&case))?;
    for (_, param) in model.named_parameters() {
        param.set(&(param.get() * 1.05))?;
        let fresh = N::random(&Init::new(DType::F32, &device, 0))?;
        fresh.load_state_dict(&model.state_dict()?, LoadOptions::default())?;
        assert_close(&model.run(&case)?, &fresh.run(&case)?, 0.0)?;
    }
    model.train_once(&case)?.realize()?;
    assert_eq!(launches(&device, || model.run(&case))?, usual);
    Ok(())
}

#[test]
fn folded_weights_follow_every_change_and_keep_their_launches() -> Result<()> {
    follows_its_parameters::<Bert>()?;
    follows_its_parameters::<ResNet>()
}

/// `tiny` with `change` made to its checkpoint, in a file.
fn changed(tiny: Fixture, change: impl FnOnce(&mut Tensors)) -> Result<tempfile::NamedTempFile> {
    let (mut tensors, file) =
        (read(tiny.file("model.safetensors"))?, tempfile::NamedTempFile::new().unwrap());
    change(&mut tensors);
    save_safetensors(&file, tensors, &BTreeMap::new())?;
    Ok(file)
}

/// BERT with a pooler, and with the heads of a classifier and of a masked language model.
fn bert_with_heads() -> Result<tempfile::NamedTempFile> {
    let extra = Tensor::new([[1.0f32, 2.0]], &Device::cpu())?;
    changed(Bert::TINY, |tensors| {
        let table = tensors["embeddings.word_embeddings.weight"].clone();
        tensors.insert("pooler.dense.weight".into(), extra.clone());
        *tensors = tensors.iter().map(|(name, x)| (format!("bert.{name}"), x.clone())).collect();
        tensors.insert("classifier.weight".into(), extra);
        tensors.insert("cls.predictions.decoder.weight".into(), table);
    })
}

fn keeps_its_heads<N: Network>(original: &Path, kept: &[&str], tied: [&str; 2]) -> Result<()> {
    let (cpu, file) = (Device::cpu(), tempfile::NamedTempFile::new().unwrap());
    let (model, case) = (N::open(original, &cpu)?, N::TINY.answers(&cpu)?);
    let trained = model.train_once(&case)?;
    model.save(&file)?;
    let fresh = N::random(&Init::new(DType::F32, &cpu, 0))?;
    fresh.load(&TensorFile::open(&file)?, LoadOptions::default())?;
    assert_close(&fresh.run(&case)?, &trained, 0.0)?;
    fresh.save(&file)?;

    let (before, after) = (read(original)?, read(&file)?);
    assert!(before.keys().eq(after.keys()), "{:?}", after.keys());
    for &name in kept {
        assert!(after[name].equal(&before[name])?, "{name}");
    }
    assert!(after[tied[0]].equal(&after[tied[1]])? && !after[tied[0]].equal(&before[tied[0]])?);
    Ok(())
}

#[test]
fn poolers_and_heads_are_saved_again_and_a_tied_one_follows_its_table() -> Result<()> {
    let kept = ["bert.pooler.dense.weight", "classifier.weight"];
    let tied = ["cls.predictions.decoder.weight", "bert.embeddings.word_embeddings.weight"];
    keeps_its_heads::<Bert>(bert_with_heads()?.path(), &kept, tied)?;

    let tied = ["lm_head.weight", "transformer.wte.weight"];
    let gpt2 = changed(Gpt2::TINY, |tensors| {
        tensors.insert(tied[0].into(), tensors[tied[1]].clone());
        tensors.insert("score.weight".into(), tensors["transformer.ln_f.bias"].clone());
    })?;
    keeps_its_heads::<Gpt2>(gpt2.path(), &["score.weight"], tied)
}

#[test]
fn within_a_model_of_the_users_bert_brings_its_pooler_and_no_head() -> Result<()> {
    struct Classifier {
        bert: Bert,
        head: Linear,
    }
    nn::module!(Classifier { bert, head = "classifier" });

    let (cpu, file) = (Device::cpu(), tempfile::NamedTempFile::new().unwrap());
    let (bert, init) = (Bert::open(bert_with_heads()?, &cpu)?, Init::new(DType::F32, &cpu, 0));
    let model = Classifier { bert, head: Linear::new(24, 3, &init)? };
    model.save(&file)?;
    let saved = read(&file)?;
    let others = saved.keys().filter(|name| !name.starts_with("bert.e"));
    assert!(others.eq(["bert.pooler.dense.weight", "classifier.bias", "classifier.weight"]));
    assert_eq!(saved["classifier.weight"].shape(), [3, 24]);
    model.load(&TensorFile::open(&file)?, LoadOptions::default())?;

    // A pooler of the user's own takes precedence.
    let pooler = Linear::new(24, 24, &init)?;
    let both =
        BTreeMap::from([("bert", &model.bert as &dyn Module), ("bert.pooler.dense", &pooler)]);
    let state = both.state_dict()?;
    assert_eq!(state["bert.pooler.dense.weight"].shape(), [24, 24]);
    both.load_state_dict(&state, LoadOptions::default())?;
    Ok(())
}

#[test]
fn a_load_that_fails_changes_no_pooler() -> Result<()> {
    let bert = Bert::pretrained(&Device::cpu())?;
    let mut tensors = read(bert_with_heads()?)?;
    tensors.remove("bert.embeddings.LayerNorm.bias");
    assert!(bert.load_state_dict(&tensors, LoadOptions::default()).is_err());
    assert!(!bert.state_dict()?.contains_key("pooler.dense.weight"));
    Ok(())
}

#[test]
fn stored_layers_that_would_go_unused_are_refused() -> Result<()> {
    let (cpu, x) = (Device::cpu(), Tensor::new([0.5f32], &Device::cpu())?);
    let with = |tiny, name: &str| changed(tiny, |all| drop(all.insert(name.into(), x.clone())));
    let name = "encoder.layer.0.attention.self.distance_embedding.weight";
    assert_fails(Bert::open(with(Bert::TINY, name)?, &cpu), &format!("`{name}` unused"));
    let crossed = with(Gpt2::TINY, "transformer.h.0.crossattention.c_attn.weight")?;
    assert_fails(Gpt2::open(crossed, &cpu), "crossattention.c_attn.weight` unused");
    let untied = with(Gpt2::TINY, "lm_head.weight")?;
    assert_fails(Gpt2::open(untied, &cpu), "`lm_head.weight` differs from `wte.weight`");
    assert_fails(ResNet::open(with(ResNet::TINY, "conv1.bias")?, &cpu), "`conv1.bias`");
    Ok(())
}

#[test]
fn variances_beyond_f16_survive_narrowing_training_and_saving() -> Result<()> {
    let (cpu, file) = (Device::cpu(), tempfile::NamedTempFile::new().unwrap());
    let scaled = changed(ResNet::TINY, |tensors| {
        for (name, factor) in
            [("conv1.weight", 1e3), ("bn1.running_mean", 1e3), ("bn1.running_var", 1e6)]
        {
            tensors.insert(name.into(), tensors[name].to_dtype(DType::F32) * factor);
        }
    })?;
    let (narrowed, case) = (ResNet::open(&scaled, &cpu)?, ResNet::TINY.answers(&cpu)?);
    narrowed.to_dtype(DType::F16)?;
    for resnet in [narrowed, ResNet::with_weights(&Weights::open(&scaled, DType::F16, &cpu)?)?] {
        assert_close(&resnet.run(&case)?, &case["logits"], 1e-2)?;
        let trained = resnet.train_once(&case)?.to_dtype(DType::F32);
        resnet.save(&file)?;
        assert_close(&ResNet::open(&file, &cpu)?.run(&case)?, &trained, 1e-2)?;
    }
    Ok(())
}

/// Release 0.1 (2a42763) wrote the checkpoint after `load` and two of [`Network::step`], with the
/// outputs then and after one more. Its state dict is the checkpoint's `model` section.
fn opens_release_0_1<N: Network>(resume: impl Fn(&N)) -> Result<()> {
    let (cpu, path) = (Device::cpu(), N::TINY.file("release-0.1/checkpoint.safetensors"));
    let (case, outputs) =
        (N::TINY.answers(&cpu)?, read(N::TINY.file("release-0.1/outputs.safetensors"))?);
    let state = read(&path)?.into_iter();
    let state = state.filter_map(|(name, x)| Some((name.strip_prefix("model.")?.to_owned(), x)));
    let file = tempfile::NamedTempFile::new().unwrap();
    save_safetensors(&file, state, &BTreeMap::new())?;
    assert_close(&N::open(&file, &cpu)?.run(&case)?, &outputs["restored"], 1e-5)?;

    for model in [N::pretrained(&cpu)?, N::random(&Init::new(DType::F32, &cpu, 0))?] {
        model.load(&TensorFile::open(&file)?, LoadOptions::default())?;
        assert_close(&model.run(&case)?, &outputs["restored"], 1e-5)?;
        let mut optimizer = model.optimizer()?;
        Checkpoint::new(&model).optimizer(&mut optimizer).restore(&path)?;
        // Once more, through today's names.
        let again = tempfile::NamedTempFile::new().unwrap();
        Checkpoint::new(&model).optimizer(&mut optimizer).save(&again)?;
        Checkpoint::new(&model).optimizer(&mut optimizer).restore(&again)?;
        resume(&model);
        assert_close(&model.step(&mut optimizer, &case)?, &outputs["resumed"], 1e-5)?;
    }
    Ok(())
}

#[test]
fn the_checkpoints_and_state_dicts_of_release_0_1_open_whole() -> Result<()> {
    opens_release_0_1(Bert::train)?;
    opens_release_0_1(Gpt2::train)?;
    // That release trained the folded filters and biases, with no norms.
    opens_release_0_1(|resnet: &ResNet| {
        for (name, param) in resnet.named_parameters() {
            param.set_trainable(param.shape().len() > 1 || name.ends_with(".bias"));
        }
    })
}
