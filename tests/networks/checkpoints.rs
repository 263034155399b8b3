//! Saving a run, and going on from it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use twinsor::io::{TensorFile, save_safetensors};
use twinsor::nn::{BatchNorm, Dropout, Init, Layer, Linear, LoadOptions, Module, Sequential};
use twinsor::optim::{AdamW, Checkpoint, Optimizer, Schedule, Sgd};
use twinsor::{DType, Device, Generator, Result, Tensor};

use crate::common::on_each_device;
use crate::{assert_close, assert_fails, cpu};

/// A run of seed 1 after three steps, as the first release with checkpoints saved it. Never replace
/// it.
const VERSION_1: &str = "tests/networks/checkpoint-1.safetensors";

/// A run with every kind of state: a head in f16, and a layer that never gets a gradient.
struct Run {
    model: (Sequential, Linear, Linear),
    optimizer: Optimizer,
    data: Generator,
    samples: u64,
    device: Device,
}

impl Run {
    fn new(seed: u64, device: &Device) -> Result<Self> {
        let init = &Init::new(DType::F32, device, seed);
        let body = Sequential::new()
            .then(Linear::new(3, 6, init)?.without_bias())
            .then(BatchNorm::new(6, init)?)
            .map(Tensor::tanh)
            .then(Dropout::new(0.3, init)?);
        let (head, idle) = (Linear::new(6, 1, init)?, Linear::new(1, 1, init)?);
        head.to_dtype(DType::F16)?;
        let optimizer = Optimizer::new((&head, &idle).parameters(), AdamW::new(0.01))?
            .with_group(body.parameters(), Sgd::new(0.05).momentum(0.9).dampening(0.1))?
            .with_schedule(Schedule::cosine(10, 0.0).warmup(2, 0.5))?;
        let model = (body, head, idle);
        model.train();
        Ok(Self {
            model,
            optimizer,
            data: Generator::new(seed + 100),
            samples: 0,
            device: device.clone(),
        })
    }

    /// The losses of so many more steps.
    fn go(&mut self, steps: usize) -> Result<Vec<f32>> {
        let step = |_| {
            let x = Tensor::rand([8, 3], DType::F32, &self.device, &self.data)?;
            let guess = self.model.1.forward(&self.model.0.forward(&x)?)?;
            let loss = (guess.squeeze(1)? - x.sum(1)?).square().mean(..)?;
            self.optimizer.step(&loss.backward()?)?;
            self.samples += 8;
            if self.samples == 16 {
                self.optimizer.set_learning_rate(1, 0.02)?;
            }
            loss.to_scalar()
        };
        (0..steps).map(step).collect()
    }

    fn checkpoint(&mut self) -> Checkpoint<'_> {
        Checkpoint::new(&self.model)
            .optimizer(&mut self.optimizer)
            .generator(&mut self.data)
            .counter(&mut self.samples)
    }

    /// The bytes of a checkpoint that is saved at `path`.
    fn saved(&mut self, path: &Path) -> Result<Vec<u8>> {
        self.checkpoint().save(path)?;
        Ok(fs::read(path).unwrap())
    }
}

fn resumes_bit_for_bit(device: &Device) -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (path, scratch) = (&folder.path().join("run"), &folder.path().join("scratch"));
    for stop in [0, 3] {
        let mut straight = Run::new(1, device)?;
        straight.go(stop)?;
        straight.saved(path)?;
        // Another seed, and a past of its own: nothing of either may be left.
        let mut resumed = Run::new(2, device)?;
        resumed.go(1)?;
        resumed.checkpoint().restore(path)?;
        assert_eq!(resumed.go(4)?, straight.go(4)?);
        assert!(resumed.saved(scratch)? == straight.saved(scratch)?);
    }
    Ok(())
}

#[test]
fn a_resumed_run_continues_bit_for_bit() -> Result<()> {
    resumes_bit_for_bit(&cpu())
}

#[test]
#[ignore = "compiles dozens of kernels"]
fn a_resumed_run_continues_bit_for_bit_on_every_device() {
    on_each_device(resumes_bit_for_bit);
}

#[test]
fn a_checkpoint_of_version_1_opens_whole() -> Result<()> {
    let device = cpu();
    let (mut straight, mut resumed) = (Run::new(1, &device)?, Run::new(2, &device)?);
    straight.go(3)?;
    resumed.checkpoint().restore(VERSION_1)?;
    assert_eq!((resumed.optimizer.steps(), resumed.samples), (3, 24));
    let [found, wanted] =
        [resumed.go(5)?, straight.go(5)?].map(|x| Tensor::from_slice(&x, 5, &device));
    assert_close("the losses", &found?, &wanted?, 1e-4);

    // The weights alone load from it too.
    let options = LoadOptions::default().prefix("model.");
    resumed.model.load(&TensorFile::open(VERSION_1)?, options).map(drop)
}

#[test]
fn a_file_that_does_not_fit_is_named_and_changes_nothing() -> Result<()> {
    let (folder, mut run) = (tempfile::tempdir().unwrap(), Run::new(2, &cpu())?);
    let (path, scratch) = (&folder.path().join("run"), &folder.path().join("scratch"));
    run.go(1)?;
    let before = run.saved(scratch)?;
    let file = TensorFile::open(VERSION_1)?;
    let tensors = file.load_all(&Device::cpu())?;
    for name in tensors.keys() {
        let others = tensors.iter().filter(|&(other, _)| other != name);
        save_safetensors(path, others, file.metadata())?;
        // Without its count of steps, the rest of a parameter's state is what does not fit.
        assert_fails(run.checkpoint().restore(path), name.strip_suffix(".step").unwrap_or(name));
    }
    let later = BTreeMap::from([("twinsor.checkpoint".into(), "2".into())]);
    save_safetensors(path, &tensors, &later)?;
    assert_fails(run.checkpoint().restore(path), "of version 2, and this release reads version 1");
    run.model.save(path)?;
    assert_fails(run.checkpoint().restore(path), "`Module::load` takes plain weights");
    fs::write(path, &before[..before.len() - 1]).unwrap();
    assert_fails(run.checkpoint().restore(path), "truncated");
    assert_fails(Checkpoint::new(&run.model).restore(VERSION_1), "unexpected keys `counters.0`");
    assert!(run.saved(scratch)? == before);
    Ok(())
}

#[test]
fn a_failed_save_leaves_the_old_file() -> Result<()> {
    let (folder, mut run) = (tempfile::tempdir().unwrap(), Run::new(1, &cpu())?);
    let path = &folder.path().join("run");
    let before = run.saved(path)?;
    let partial = Checkpoint::new(&run.model.0).optimizer(&mut run.optimizer);
    assert_fails(partial.save(path), "which is not the model's");

    // This fault shows only when the weight is computed.
    let small = Device::builder("cpu").memory_limit(4096).build()?;
    let _ballast = Tensor::from_slice(&[0u8; 4096], 4096, &small)?;
    run.model.2.weight.replace(&Tensor::ones([1, 1], DType::F32, &small)?)?;
    assert_fails(run.checkpoint().save(path), "limit");
    assert!(fs::read(path).unwrap() == before);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    Ok(())
}
