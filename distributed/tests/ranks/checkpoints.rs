//! A checkpoint is written once, and resumes at any number of ranks.

use std::fs;
use std::path::Path;

use twinsor::nn::{Dropout, Init, Layer, Module};
use twinsor::optim::Checkpoint;
use twinsor::{DType, Device};
use twinsor_distributed::{DataParallel, World};

use crate::job::{Job, Result, assert_close, assert_same_on_all, assert_says};
use crate::network::{Net, batch, reference, weights};

pub const FILE: &str = "run.safetensors";

/// Goes on from the checkpoint at `path`, if there is one, and saves after each step. `before` is told each step's
/// number.
pub fn train(
    world: &World,
    path: &Path,
    steps: u64,
    dropout: f64,
    mut before: impl FnMut(u64) -> Result,
) -> Result<Vec<f32>> {
    let model = model(world.device(), dropout)?;
    let (net, dropout) = &model;
    let (mut parallel, mut optimizer) = (DataParallel::new(world, &model)?, net.optimizer()?);
    let existed = path.exists();
    assert_eq!(
        world.resume(&mut Checkpoint::new(&model).optimizer(&mut optimizer), path)?,
        existed
    );
    for number in optimizer.steps()..steps {
        before(number)?;
        let batch = batch(number);
        let own = world.shard().of(&batch);
        let step = parallel.backward(own.len(), || net.loss_with(own, |x| dropout.forward(x)))?;
        optimizer.step(&step.gradients)?;
        world.save(&Checkpoint::new(&model).optimizer(&mut optimizer), path)?;
    }
    weights(net)
}

fn model(device: &Device, dropout: f64) -> Result<(Net, Dropout)> {
    let model = (Net::new(device, 0)?, Dropout::new(dropout, &Init::new(DType::F32, device, 0))?);
    model.train();
    Ok(model)
}

/// How many steps the checkpoint at `path` has taken. It must open in a plain program, and follow one.
pub fn check(path: &Path) -> Result<u64> {
    let model = model(&Device::cpu(), 0.0)?;
    let mut optimizer = model.0.optimizer()?;
    Checkpoint::new(&model).optimizer(&mut optimizer).restore(path)?;
    assert_close(&weights(&model.0)?, &reference(&Device::cpu(), optimizer.steps())?[0], 1e-5);
    Ok(optimizer.steps())
}

#[test]
fn a_run_resumes_at_another_number_of_ranks() -> Result {
    let job = Job::new(|world, task| {
        let weights = train(world, &task.folder.join(FILE), task.case.parse()?, 0.0, |_| Ok(()))?;
        assert_same_on_all(world, &weights)
    });
    for (ranks, steps) in [(2, 3), (4, 7), (0, 9), (3, 12)] {
        job.passes(ranks, "cpu", &steps.to_string());
        assert_eq!(check(&job.folder().join(FILE))?, steps);
    }
    assert_eq!(fs::read_dir(job.folder())?.count(), 1);
    Ok(())
}

#[test]
fn a_run_with_dropout_resumes_bit_for_bit() {
    let job = Job::new(|world, task| {
        let run = |file, steps| train(world, &task.folder.join(file), steps, 0.3, |_| Ok(()));
        // Some ranks have had no samples in two of these steps, and so have drawn nothing.
        run("halted", 6)?;
        assert_eq!(run("halted", 9)?, run("straight", 9)?);
        Ok(())
    });
    job.passes(4, "cpu", "");
}

#[test]
fn only_rank_0_writes_and_all_must_read_the_same_file() {
    let job = Job::new(|world, task| {
        let net = Net::new(world.device(), world.rank() as u64)?;
        let (mut checkpoint, own) =
            (Checkpoint::new(&net), task.folder.join(world.rank().to_string()));
        world.save(&checkpoint, &own)?;
        assert_eq!(own.exists(), world.rank() == 0);
        assert_says(world.resume(&mut checkpoint, &own), "on rank 0, but absent on rank 1");
        checkpoint.save(&own)?;
        assert_says(world.resume(&mut checkpoint, &own), "on rank 0, but a file with the hash");
        assert_says(world.save(&checkpoint, task.folder.join("0/below a file")), "below a file");
        Ok(())
    });
    job.passes(2, "cpu", "");
}
