use std::collections::BTreeMap;

use serde_json::json;
use twinsor::io::save_safetensors;
use twinsor::{DType, Device, Tensor, s};
use twinsor_models::gpt2::{Gpt2, Sampler};
use twinsor_models::{Result, Weights};

use crate::{Fixture, assert_close, assert_fails, common, counting_device, launches};

const TINY: Fixture = Fixture("tiny-gpt2");
const CONTEXT: usize = 24;

fn load(dtype: DType, device: &Device) -> Result<Gpt2> {
    Gpt2::load(&TINY.config()?, &TINY.weights(dtype, device)?)
}

fn check_logits(gpt2: &Gpt2, tolerance: f32, device: &Device) -> Result<()> {
    let case = TINY.answers(device)?;
    assert_close(&gpt2.forward(&case["tokens"])?, &case["logits"], tolerance)
}

#[test]
fn every_device_writes_the_text_of_transformers() -> Result<()> {
    let expected = TINY.answers(&Device::cpu())?["greedy"].to_dtype(DType::U32).to_vec::<u32>()?;
    let (prompt, rest) = expected.split_at(7);
    for target in common::targets() {
        let device = target.open();
        let gpt2 = load(DType::F32, &device)?;
        let write = |count| gpt2.generate(prompt, count, Sampler::greedy())?.collect();
        let (start, compiles): (Result<Vec<_>>, _) = (write(3), device.stats().compiles);
        assert_eq!(start?, rest[..3], "on {target}");
        assert_eq!(write(usize::MAX)?, rest, "on {target}");
        assert_eq!(device.stats().compiles, compiles, "a longer text compiled more on {target}");
    }
    Ok(())
}

#[test]
fn logits_are_the_same_at_once_and_through_a_growing_cache() -> Result<()> {
    let cpu = Device::cpu();
    let (gpt2, case) = (load(DType::F32, &cpu)?, TINY.answers(&cpu)?);
    check_logits(&gpt2, 2e-5, &cpu)?;
    check_logits(&load(DType::F16, &cpu)?, 3e-2, &cpu)?;
    let mut cache = gpt2.cache(3);
    for (start, end) in [(0, 3), (3, 4), (4, 7)] {
        let logits = gpt2.next_logits(&case["tokens"].slice(s![.., start..end])?, &mut cache)?;
        assert_close(&logits, &case["logits"].select(1, end - 1)?, 2e-5)?;
    }
    Ok(())
}

#[test]
fn the_original_checkpoint_has_no_prefix_and_holds_masks() -> Result<()> {
    let (folder, cpu) = (tempfile::tempdir().unwrap(), Device::cpu());
    let parameters = TINY.checkpoint()?.load_all(&cpu)?.into_iter();
    let renamed = parameters.map(|(name, tensor)| (name.replace("transformer.", ""), tensor));
    let mask = Tensor::ones([1, 1, CONTEXT, CONTEXT], DType::F32, &cpu)?;
    let path = folder.path().join("model.safetensors");
    save_safetensors(&path, renamed.chain([("h.0.attn.bias".into(), mask)]), &BTreeMap::new())?;
    check_logits(&Gpt2::load(&TINY.config()?, &Weights::open(path, DType::F32, &cpu)?)?, 2e-5, &cpu)
}

#[test]
fn draws_follow_the_softmax_of_the_likeliest_tokens() -> Result<()> {
    let (cpu, draws, temperature) = (Device::cpu(), 300, 0.5);
    let gpt2 = load(DType::F32, &cpu)?;
    let (best, tokens) = gpt2.forward(&Tensor::new([[97]], &cpu)?)?.topk(3, -1)?;
    let (tokens, mut counts) = (tokens.to_dtype(DType::U32).to_vec::<u32>()?, [0.0f32; 3]);
    for seed in 0..draws {
        let drawn =
            gpt2.generate(&[97], 1, Sampler::top_k(3, temperature, seed)?)?.next().unwrap()?;
        counts[tokens.iter().position(|&token| token == drawn).unwrap()] += 1.0;
    }
    // Three standard deviations at most.
    let probabilities = (best / temperature).softmax(-1)?;
    assert_close(&(Tensor::new([[counts]], &cpu)? / draws as f64), &probabilities, 0.09)
}

/// A step takes a gather and a sum, and at its end a norm and a product. A block takes four products,
/// a write to the cache, an attention and two norms.
#[test]
fn a_block_is_eight_launches_and_nothing_grows_with_the_text() -> Result<()> {
    let device = counting_device()?;
    let (gpt2, token) = (load(DType::F32, &device)?, Tensor::new([[97]], &device)?);
    let mut cache = gpt2.cache(CONTEXT);
    gpt2.next_logits(&token, &mut cache)?.realize()?;
    let before = device.stats();
    for _ in 1..CONTEXT {
        assert_eq!(launches(&device, || gpt2.next_logits(&token, &mut cache))?, 4 + 2 * 8);
    }
    let after = device.stats();
    assert_eq!((after.copies, after.bytes_in_use), (before.copies, before.bytes_in_use));
    assert_eq!((after.uploads, after.downloads), (before.uploads, before.downloads));
    assert_fails(gpt2.next_logits(&token, &mut cache), "takes 24 tokens, not 25");

    assert_eq!(gpt2.generate(&[97], 10, Sampler::greedy())?.count(), 10);
    assert_eq!(device.stats().uploads, after.uploads + 1, "only the prompt is uploaded");
    Ok(())
}

#[test]
fn what_does_not_fit_is_explained() -> Result<()> {
    let cpu = Device::cpu();
    let weights = TINY.weights(DType::F32, &cpu)?;
    for (setting, value, cause) in [
        ("model_type", json!("gpt_neo"), "is a `gpt_neo`"),
        ("tie_word_embeddings", json!(false), "not the table of words"),
        ("scale_attn_by_inverse_layer_idx", json!(true), "must be scaled"),
        ("n_head", json!(0), "0 heads cannot share"),
        ("n_layer", json!(1u64 << 60), "no tensor `transformer.h.2."),
        ("n_layer", json!(1), "`n_layer` is 1, but the checkpoint has more layers"),
        ("num_attention_heads", json!(5), "5 heads cannot share"),
        ("layer_norm_epsilon", json!(-1), "`layer_norm_epsilon` is -1.0"),
        ("activation_function", json!("swish"), "`activation_function`: unknown variant `swish`"),
        ("add_cross_attention", json!(true), "`add_cross_attention`"),
        ("n_inner", json!(null), "c_fc.weight` has the shape [24, 40]"),
    ] {
        let config = TINY.config_with(setting, value);
        assert_fails(config.and_then(|config| Gpt2::load(&config, &weights)), cause);
    }

    let gpt2 = load(DType::F32, &cpu)?;
    assert_fails(gpt2.forward(&Tensor::new([1, 2], &cpu)?), "[batch, length]");
    assert_fails(gpt2.generate(&[], 1, Sampler::greedy()), "has 0 tokens");
    let mut tokens = gpt2.generate(&[1000], 5, Sampler::greedy())?;
    assert_fails(tokens.next().unwrap(), "an index is outside");
    assert!(tokens.next().is_none());
    Ok(())
}

#[test]
fn a_token_outside_the_vocabulary_costs_a_cache_only_that_token() -> Result<()> {
    let cpu = Device::cpu();
    let (gpt2, case) = (load(DType::F32, &cpu)?, TINY.answers(&cpu)?);
    let tokens = |start: usize, end: usize| case["tokens"].slice(s![.., start..end]);
    for capacity in [3, CONTEXT] {
        let mut cache = gpt2.cache(capacity);
        gpt2.next_logits(&tokens(0, 3)?, &mut cache)?.realize()?;
        let spoilt = gpt2.next_logits(&(tokens(3, 5)? + 100_000), &mut cache);
        assert_fails(spoilt.and_then(|logits| Ok(logits.check()?)), "an index is outside");
        cache.truncate(3);
        let logits = gpt2.next_logits(&tokens(3, 4)?, &mut cache)?;
        assert_close(&logits, &case["logits"].slice(s![.., 3])?, 2e-5)?;
        assert_eq!(cache.len(), 4);
    }
    Ok(())
}
