use std::{env, fs};

use serde_json::json;
use twinsor::io::TensorFile;
use twinsor::nn::Module;
use twinsor::optim::{Optimizer, Sgd};
use twinsor::{BlockFormat, DType, Device, Tensor, s};
use twinsor_models::decoding::{BatchGeneration, LanguageModel, Sampler};
use twinsor_models::gpt2::Gpt2;
use twinsor_models::llama::{Config, Llama};
use twinsor_models::{Result, Weights};

use super::common::targets;
use super::{Fixture, assert_close, assert_fails, counting_device, launches};

const LLAMA: Fixture = Fixture("tiny-llama/llama");
const MISTRAL: Fixture = Fixture("tiny-llama/mistral");
const QWEN3: Fixture = Fixture("tiny-llama/qwen3");
const ALL: [Fixture; 7] = [
    LLAMA,
    Fixture("tiny-llama/llama-biased"),
    MISTRAL,
    Fixture("tiny-llama/qwen2"),
    Fixture("tiny-llama/qwen2-sliding"),
    QWEN3,
    Fixture("tiny-llama/smollm3"),
];

fn load(fixture: Fixture, dtype: DType, device: &Device) -> Result<Llama> {
    Llama::load(&fixture.config()?, &fixture.weights(dtype, device)?)
}

fn load_gguf(path: &std::path::Path, dtype: DType, device: &Device) -> Result<Llama> {
    let weights = Weights::open(path, dtype, device)?;
    Llama::load(&Config::from_gguf(weights.file())?, &weights)
}

/// All at once, and then through a cache: in chunks, and a token at a time.
fn assert_logits(model: &Llama, fixture: Fixture, device: &Device, tolerance: f32) -> Result<()> {
    let answers = fixture.answers(device)?;
    let (tokens, logits) = (&answers["tokens"], &answers["logits"]);
    assert_close(&model.forward(tokens)?, logits, tolerance)?;
    let mut cache = model.cache(0);
    for end in [3, 10, 11, 12] {
        let next = model.next_logits(&tokens.slice(s![.., cache.len()..end])?, &mut cache)?;
        assert_close(&next, &logits.select(1, end - 1)?, tolerance)?;
    }
    Ok(())
}

#[test]
fn each_architecture_has_the_logits_of_transformers() -> Result<()> {
    let device = Device::cpu();
    for fixture in ALL {
        println!("{}", fixture.0);
        assert_logits(&load(fixture, DType::F32, &device)?, fixture, &device, 1e-4)?;
        // The matrices are exact in Q8_0.
        let quantized = fixture.weights(DType::F32, &device)?.quantized(BlockFormat::Q8_0);
        let model = Llama::load(&fixture.config()?, &quantized)?;
        assert!(
            model.parameters().iter().all(|it| it.quantized().is_some() == (it.shape().len() == 2))
        );
        assert_logits(&model, fixture, &device, 1e-4)?;
        if !["mistral", "sliding"].iter().any(|it| fixture.0.ends_with(it)) {
            assert_logits(
                &load_gguf(&fixture.file("model.gguf"), DType::F32, &device)?,
                fixture,
                &device,
                1e-4,
            )?;
        }
    }
    Ok(())
}

#[test]
fn every_device_has_those_logits() -> Result<()> {
    for device in targets().iter().map(|target| target.open()) {
        assert_logits(&load(MISTRAL, DType::F32, &device)?, MISTRAL, &device, 1e-4)?;
        assert_logits(
            &load_gguf(&QWEN3.file("model.gguf"), DType::F16, &device)?,
            QWEN3,
            &device,
            0.05,
        )?;
    }
    Ok(())
}

/// `scripts/compare_chat.py` makes the folder that `TWINSOR_REAL_MODELS` names, and runs this.
#[test]
#[ignore = "it needs real models"]
fn real_gguf_files_have_the_logits_of_transformers() -> Result<()> {
    let files = fs::read_dir(env::var("TWINSOR_REAL_MODELS").unwrap())
        .unwrap()
        .map(|file| file.unwrap().path());
    let answers: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|end| end == "safetensors")).collect();
    assert!(!answers.is_empty());
    for (path, target) in answers.iter().flat_map(|path| targets().iter().map(move |it| (path, it)))
    {
        let device = target.open();
        let (model, answers) = (
            load_gguf(&path.with_extension("gguf"), DType::F32, &device)?,
            TensorFile::open(path)?.load_all(&device)?,
        );
        let (tokens, logits, mut cache) = (&answers["tokens"], &answers["logits"], model.cache(0));
        let (length, mut worst) = (tokens.size(1)?, 0f32);
        for end in [length - 6, length - 1, length] {
            let next = model.next_logits(&tokens.slice(s![.., cache.len()..end])?, &mut cache)?;
            assert_close(&next, &logits.select(1, end - 1)?, 1e-3)?;
            worst = worst.max((next - logits.select(1, end - 1)?).abs().amax(..)?.to_scalar()?);
        }
        println!("{} on {target}: within {worst:.1e}", path.file_stem().unwrap().display());
    }
    Ok(())
}

#[test]
fn a_ragged_batch_writes_what_each_prompt_does_alone() -> Result<()> {
    let (device, gpt2) = (Device::cpu(), Fixture("tiny-gpt2"));
    let gpt2 = Gpt2::load(&gpt2.config()?, &gpt2.weights(DType::F32, &device)?)?;
    let models: [&dyn LanguageModel; 3] =
        [&load(LLAMA, DType::F32, &device)?, &load(MISTRAL, DType::F32, &device)?, &gpt2];
    let prompts: [&[u32]; 3] = [&[5], &[1, 2, 3, 4, 5, 6, 7, 8], &[30, 9, 9]];
    for model in models {
        let write = |prompts: &[&[u32]]| -> Result<Vec<_>> {
            BatchGeneration::new(model, prompts, 9, Sampler::greedy().repeat_penalty(1.5)?)?
                .collect()
        };
        let together = write(&prompts)?;
        for (row, prompt) in prompts.into_iter().enumerate() {
            assert_eq!(
                Vec::from_iter(together.iter().map(|step| step[row])),
                write(&[prompt])?.concat()
            );
        }
    }
    Ok(())
}

/// So many prompts make each chunk shorter than one of them.
#[test]
fn long_prompts_run_in_chunks() -> Result<()> {
    let model = load(LLAMA, DType::F32, &Device::cpu())?;
    let prompt: Vec<u32> = (0..25).map(|place| place * 7 % 40).collect();
    let alone = model.generate(&prompt, 2, Sampler::greedy())?.collect::<Result<Vec<_>>>()?;
    let batch = BatchGeneration::new(&model, &vec![prompt; 200], 2, Sampler::greedy())?
        .collect::<Result<Vec<_>>>()?;
    assert_eq!(batch, [vec![alone[0]; 200], vec![alone[1]; 200]]);
    Ok(())
}

#[test]
fn a_penalty_keeps_a_text_from_repeating_itself() -> Result<()> {
    let model = load(LLAMA, DType::F32, &Device::cpu())?;
    let distinct = |penalty| -> Result<_> {
        let text = model.generate(&[3, 4], 10, Sampler::greedy().repeat_penalty(penalty)?)?;
        Ok(text.chain([Ok(3), Ok(4)]).collect::<Result<std::collections::BTreeSet<_>>>()?.len())
    };
    assert!(distinct(1.0)? < 12);
    assert_eq!(distinct(1e6)?, 12);
    Ok(())
}

#[test]
fn values_that_overflow_f16_are_an_error() -> Result<()> {
    let model = load(LLAMA, DType::F16, &Device::cpu())?;
    let (_, weight) =
        model.named_parameters().into_iter().find(|(name, _)| name.contains("down_proj")).unwrap();
    weight.set(&(weight.get() * 60_000))?;
    for sampler in [Sampler::greedy(), Sampler::top_k(5, 1.0, 0)?] {
        assert_fails(model.generate(&[3, 4], 5, sampler)?.next().unwrap(), "overflowed f16");
    }
    Ok(())
}

#[test]
fn a_step_takes_ten_launches_a_layer() -> Result<()> {
    let device = counting_device()?;
    for model in [
        load(LLAMA, DType::F16, &device)?,
        load_gguf(&LLAMA.file("model.gguf"), DType::F16, &device)?,
    ] {
        let (token, mut cache) = (Tensor::new([[1]], &device)?, model.cache(8));
        model.next_logits(&token, &mut cache)?.realize()?;
        let count = launches(&device, || model.next_logits(&token, &mut cache))?;
        assert!(count <= 2 * 10 + 5, "{count}");
    }
    Ok(())
}

#[test]
fn what_was_loaded_from_gguf_trains_and_saves_under_the_names_of_transformers() -> Result<()> {
    let (device, folder) = (Device::cpu(), tempfile::tempdir().unwrap());
    let (model, path) = (
        load_gguf(&LLAMA.file("model.gguf"), DType::F32, &device)?,
        folder.path().join("model.safetensors"),
    );
    let (state, stored) = (model.state_dict()?, LLAMA.checkpoint()?);
    for (name, _) in stored.entries() {
        assert!(state[name].equal(&stored.load_as(name, DType::F32, &device)?)?, "{name}");
    }

    let tokens = &LLAMA.answers(&device)?["tokens"];
    let loss = |model: &Llama| -> Result<_> {
        Ok(model
            .forward(tokens)?
            .flatten(0, 1)?
            .cross_entropy(&tokens.flatten(0, 1)?, Default::default())?)
    };
    model.train();
    let before = loss(&model)?;
    Optimizer::new(model.parameters(), Sgd::new(0.05))?.step(&before.backward()?)?;
    model.save(&path)?;
    let after = loss(&Llama::load(&LLAMA.config()?, &Weights::open(&path, DType::F32, &device)?)?)?;
    assert_close(&after, &loss(&model)?, 1e-5)?;
    assert!(after.to_scalar::<f32>()? < before.to_scalar::<f32>()?);
    Ok(())
}

#[test]
fn a_setting_that_is_not_obeyed_is_an_error() {
    for (setting, value, cause) in [
        ("model_type", json!("gemma"), "`model_type` is `gemma`"),
        ("hidden_act", json!("gelu"), "`hidden_act`"),
        ("partial_rotary_factor", json!(0.5), "`partial_rotary_factor`"),
        ("sliding_window", json!(4), "`sliding_window`"),
        ("layer_types", json!(["full_attention", "linear_attention"]), "`linear_attention`"),
        ("quantization_config", json!({"bits": 4}), "`quantization_config`"),
        ("rope_scaling", json!({"rope_type": "longrope"}), "`rope_type` is `longrope`"),
        ("rope_scaling", json!({"rope_type": "yarn", "factor": 2, "mscale": 1}), "`mscale`"),
        ("rope_scaling", json!({"rope_type": "linear", "factor": 0}), "`factor` is 0"),
        ("num_key_value_heads", json!(3), "cannot serve 4 heads"),
        ("num_attention_heads", json!(0), "at least 1"),
        ("num_hidden_layers", json!(1), "leaves the stored `model.layers.1."),
        ("num_hidden_layers", json!(3), "no tensor `model.layers.2."),
        ("num_hidden_layers", json!(1u64 << 40), "the most is"),
        ("intermediate_size", json!(96), "but the config needs [96, 32]"),
        ("tie_word_embeddings", json!(false), "no tensor `lm_head.weight`"),
    ] {
        let weights = LLAMA.weights(DType::F32, &Device::cpu()).unwrap();
        assert_fails(
            LLAMA.config_with(setting, value).and_then(|config| Llama::load(&config, &weights)),
            cause,
        );
    }
    let (tied, weights) = (
        MISTRAL.config_with("tie_word_embeddings", json!(true)),
        MISTRAL.weights(DType::F32, &Device::cpu()),
    );
    assert_fails(Llama::load(&tied.unwrap(), &weights.unwrap()), "`lm_head.weight` differs");
}

#[test]
fn so_is_one_of_a_gguf_file() {
    let (whole, file) =
        (fs::read(LLAMA.file("model.gguf")).unwrap(), tempfile::NamedTempFile::new().unwrap());
    for (old, new, cause) in [
        ("\0llama", "\0gemma", "`general.architecture` is `gemma`"),
        ("llama.vocab_size", "llama.logit_gain", "`logit_gain` is 40, but that is not implemented"),
        ("llama.block_count", "other.block_count", "`llama.block_count` is missing"),
    ] {
        let (at, mut changed) =
            (whole.windows(old.len()).position(|it| it == old.as_bytes()).unwrap(), whole.clone());
        changed[at..][..old.len()].copy_from_slice(new.as_bytes());
        fs::write(&file, changed).unwrap();
        assert_fails(load_gguf(file.path(), DType::F32, &Device::cpu()), cause);
    }
}
