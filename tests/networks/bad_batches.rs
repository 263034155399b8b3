//! An index out of range costs its own batch, and nothing that was good before.

use std::collections::BTreeMap;

use twinsor::io::TensorFile;
use twinsor::nn::{BatchNorm, Embedding, Init, KvCache, Layer, Linear, Module, MultiheadAttention};
use twinsor::optim::{Adam, AdamW, Checkpoint, Optimizer, Rule, Sgd, clip_grad_norm};
use twinsor::{DType, Device, Error, Result, Tensor, s};

use crate::common::on_each_device;
use crate::{assert_close, assert_fails, counted, cpu, init, noise};

const BAD: i32 = 9;

struct Run {
    net: (Embedding, BatchNorm, Linear),
    optimizer: Optimizer,
}

impl Run {
    fn new(rule: Rule, dtype: DType, device: &Device) -> Result<Self> {
        let init = &Init::new(dtype, device, 1);
        let net = (Embedding::new(5, 4, init)?, BatchNorm::new(4, init)?, Linear::new(4, 3, init)?);
        net.train();
        Ok(Self { optimizer: Optimizer::new(net.parameters(), rule)?, net })
    }

    /// Trains on a batch that has `token`, and gives the loss unread.
    fn step(&mut self, token: i32) -> Result<Tensor> {
        let device = self.net.0.weight.device();
        let hidden = self.net.0.forward(&Tensor::new([0, token, 4], &device)?)?;
        let logits = self.net.2.forward(&self.net.1.forward(&hidden)?)?;
        let loss = logits.cross_entropy(&Tensor::new([2, 0, 1], &device)?, Default::default())?;
        let mut gradients = loss.backward()?;
        clip_grad_norm(&mut gradients, &self.net.2.parameters(), 0.5).map(drop)?;
        self.optimizer.step(&gradients).map(|()| loss)
    }

    /// Every element of a checkpoint, but for the number of steps.
    fn state(&mut self) -> Result<BTreeMap<String, Vec<f64>>> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("run.safetensors");
        Checkpoint::new(&self.net).optimizer(&mut self.optimizer).save(&path)?;
        let tensors = TensorFile::open(&path)?.load_all(&Device::cpu())?.into_iter();
        let kept = tensors.filter(|(name, _)| name != "optimizers.0.steps");
        kept.map(|(name, x)| Ok((name, x.to_dtype(DType::F64).to_vec()?))).collect()
    }
}

/// A run with bad batches ends with the very bits of one without, whenever its losses are read.
fn goes_on_as_without_them(rule: Rule, dtype: DType, device: &Device) -> Result<()> {
    let tokens = [BAD, 1, 2, BAD, BAD, 3, 1, BAD, 2];
    let mut clean = Run::new(rule, dtype, device)?;
    for token in tokens.into_iter().filter(|&token| token != BAD) {
        clean.step(token)?.check()?;
    }
    let wanted = clean.state()?;
    for reads_every in [1, 3, tokens.len()] {
        let mut run = Run::new(rule, dtype, device)?;
        for tokens in tokens.chunks(reads_every) {
            let losses = tokens.iter().map(|&token| run.step(token)).collect::<Result<Vec<_>>>()?;
            for (loss, &token) in losses.iter().zip(tokens) {
                assert_eq!(matches!(loss.check(), Err(Error::Index(_))), token == BAD);
            }
        }
        assert_eq!((run.optimizer.steps(), run.optimizer.skipped_steps()?), (9, 4));
        assert_eq!(run.state()?, wanted, "{rule:?} in {dtype}, read every {reads_every}");
    }
    Ok(())
}

#[test]
fn training_goes_on_as_if_the_bad_batches_had_not_been() {
    on_each_device(|device| goes_on_as_without_them(AdamW::new(0.05).into(), DType::F32, device));
}

#[test]
fn it_does_so_for_every_rule_and_dtype() -> Result<()> {
    let sgd = Sgd::new(0.1);
    for rule in
        [sgd.into(), sgd.momentum(0.9).dampening(0.5).into(), Adam::new(0.05).amsgrad(true).into()]
    {
        for dtype in [DType::BF16, DType::F32, DType::F64] {
            goes_on_as_without_them(rule, dtype, &cpu())?;
        }
    }
    Ok(())
}

#[test]
fn a_long_run_that_reads_nothing_counts_its_steps_right() -> Result<()> {
    let new = || Run::new(AdamW::new(0.01).into(), DType::F32, &cpu());
    let (mut clean, mut run) = (new()?, new()?);
    for turn in 0..150 {
        clean.step(turn % 5)?.check()?;
        if turn % 40 == 7 {
            // A round of checks may end within the batch, which then fails at once.
            drop(run.step(BAD));
        }
        run.step(turn % 5).map(drop)?;
    }
    assert_eq!(run.state()?, clean.state()?);
    Ok(())
}

#[test]
fn a_step_fails_once_many_have_been_skipped_unnoticed() -> Result<()> {
    let mut run = Run::new(Sgd::new(0.1).into(), DType::F32, &cpu())?;
    for _ in 0..20 {
        assert!(run.step(BAD)?.check().is_err());
        run.step(1)?.check()?;
    }
    for _ in 0..10 {
        run.step(BAD).map(drop)?;
        run.step(1)?.check()?;
    }
    assert_fails(run.step(1), "embedding: an index is outside 0..5");
    run.step(1)?.check()?;
    assert_eq!((run.optimizer.steps(), run.optimizer.skipped_steps()?), (62, 30));
    Ok(())
}

#[test]
fn guarded_updates_still_share_a_launch() {
    on_each_device(|device| {
        let launches = |tables: usize| {
            let net: Vec<_> =
                (0..tables).map(|_| Embedding::new(5, 4, &init(device))).collect::<Result<_>>()?;
            net.train();
            let (index, mut optimizer) =
                (Tensor::new([0, 1], device)?, Optimizer::new(net.parameters(), AdamW::new(0.1))?);
            let mut step = || {
                let rows =
                    net.iter().map(|table| table.forward(&index)).collect::<Result<Vec<_>>>()?;
                let gradients = Tensor::cat(&rows, 0)?.sum(..)?.backward()?;
                Ok::<_, Error>(counted(
                    device,
                    |stats| stats.launches,
                    || optimizer.step(&gradients),
                ))
            };
            step().and_then(|_| step())
        };
        // A device with few bindings has room for only one such update.
        let more = launches(2)? - launches(1)?;
        assert!(more <= u64::from(device.info().backend == "wgpu"), "{more} more launches");
        Ok(())
    });
}

#[test]
fn a_cache_is_as_good_as_before_once_bad_tokens_are_truncated() {
    on_each_device(|device| {
        let table = noise(&[5, 8], 0, device)?;
        let layer = MultiheadAttention::new(8, 2, 0.0, &init(device))?;
        let feed = |cache: &mut KvCache, tokens: &[i32]| {
            let x = Tensor::from_slice(tokens, [1, tokens.len()], device)?.embedding(&table)?;
            layer.forward_cached(&x.repeat([2, 1, 1])?, cache, None)
        };
        // The bad tokens fit the memory, or make it grow, or the later ones do.
        for (prompt, is_read) in [(3, true), (3, false), (15, true), (15, false), (13, false)] {
            let (mut clean, mut cache) = (KvCache::new(), KvCache::new());
            for cache in [&mut clean, &mut cache] {
                feed(cache, &vec![1; prompt]).map(drop)?;
            }
            let spoilt = feed(&mut cache, &[2, BAD, 2]);
            if is_read {
                assert!(spoilt.clone().and_then(|y| y.check()).is_err());
                let next = feed(&mut cache.clone(), &[1]).and_then(|y| y.check());
                assert_eq!(next.is_err(), cache.len() > prompt);
            }
            cache.truncate(prompt);
            let mut last = Vec::new();
            for cache in [&mut clean, &mut cache] {
                let first = feed(cache, &[3])?;
                cache.reorder(&Tensor::new([1, 0], device)?)?;
                last.push(Tensor::cat(&[first, feed(cache, &[4, 0, 2, 1])?], 1)?);
            }
            assert_close("the outputs", &last[1], &last[0], 1e-6);
            assert_fails(spoilt.and_then(|y| y.check()), "outside 0..5");
        }
        Ok(())
    });
}

#[test]
fn a_cache_outlives_a_bad_reordering() -> Result<()> {
    let (device, mut cache) = (cpu(), KvCache::new());
    let x = noise(&[2, 2, 1, 4], 0, &device)?;
    cache.append(&x, &x).map(drop)?;
    assert_fails(cache.reorder(&Tensor::new([0, 2], &device)?), "outside 0..2");
    assert_fails(cache.reorder(&Tensor::new(1, &device)?), "are no vector");
    assert_fails(cache.reorder(&Tensor::new([[1]], &device)?), "are no vector");
    assert!(cache.append(&x, &x)?.0.slice(s![.., .., ..1])?.equal(&x)?);
    Ok(())
}
