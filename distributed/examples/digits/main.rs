//! Trains the network of Twinsor's example `train` on all ranks, and tests it on digits that it has not seen. Given a
//! path, it saves a checkpoint there after each epoch, and goes on from one that it finds.
//!
//! ```text
//! cargo build --release -p twinsor-distributed --example digits
//! mpirun -n 4 --bind-to none target/release/examples/digits [CHECKPOINT]
//! ```

use std::env;
use std::path::{Path, PathBuf};

use twinsor::data::{Loader, LoaderOptions};
use twinsor::nn::{BatchNorm, Conv2d, Dropout, Init, Layer, Linear, Module, Sequential};
use twinsor::optim::{AdamW, Checkpoint, Optimizer, Schedule};
use twinsor::{ConvOptions, CrossEntropyOptions, DType, Device, MaxPoolOptions, Tensor};
use twinsor_distributed::{DataParallel, World};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const EPOCHS: u64 = 8;
/// Of all ranks together.
const BATCH: usize = 64;
/// One image in so many is held out for the test.
const TEST_EVERY: usize = 5;

fn network(init: &Init) -> Result<Sequential> {
    let mut layers = Sequential::new();
    for (inputs, outputs) in [(1, 16), (16, 32)] {
        let conv = Conv2d::new(inputs, outputs, 3, ConvOptions::default().padding(1), init)?;
        layers = layers
            .then(conv.without_bias())
            .then(BatchNorm::new(outputs, init)?)
            .try_map(|x| x.relu().max_pool2d(2, MaxPoolOptions::default()));
    }
    let features = layers.try_map(|x| x.flatten(1, -1));
    Ok(features.then(Dropout::new(0.1, init)?).then(Linear::new(32 * 2 * 2, 10, init)?))
}

#[derive(Clone)]
struct Digit {
    /// 8 × 8, with ink from 0 to 1.
    pixels: Vec<f32>,
    label: i32,
}

/// The digits of the lines whose number `keep` accepts. `README.md` describes the file.
fn load(keep: impl Fn(usize) -> bool) -> Result<Vec<Digit>> {
    let digit = |(_, line): (usize, &str)| {
        let (label, ink) = line.split_once(' ').ok_or("a line of digits.txt has no image")?;
        let pixels = ink.chars().filter_map(|ink| ink.to_digit(17)).map(|ink| ink as f32 / 16.0);
        Ok(Digit { pixels: pixels.collect(), label: label.parse()? })
    };
    include_str!("digits.txt").lines().enumerate().filter(|line| keep(line.0)).map(digit).collect()
}

/// The images as `[count, 1, 8, 8]`, and their labels.
fn upload(digits: &[Digit], device: &Device) -> twinsor::Result<[Tensor; 2]> {
    let pixels = Vec::from_iter(digits.iter().flat_map(|digit| digit.pixels.iter().copied()));
    let labels = Vec::from_iter(digits.iter().map(|digit| digit.label));
    Ok([
        Tensor::from_slice(&pixels, [digits.len(), 1, 8, 8], device)?,
        Tensor::from_slice(&labels, digits.len(), device)?,
    ])
}

fn train(world: &World, net: &Sequential, digits: Vec<Digit>, path: Option<&Path>) -> Result<()> {
    let (shard, device) = (world.shard(), world.device().clone());
    let options = LoaderOptions::default().batch_size(BATCH).shuffle(1).epochs(EPOCHS);
    // Every rank shuffles alike, and prepares only its own part of each batch.
    let mut loader = Loader::new(digits.len(), options, move |indices| {
        upload(&Vec::from_iter(shard.of(indices).iter().map(|&at| digits[at].clone())), &device)
    })?;
    let batches = loader.batches_per_epoch();
    let mut parallel = DataParallel::new(world, net)?;
    let mut optimizer = Optimizer::new(net.parameters(), AdamW::new(0.01))?
        .with_schedule(Schedule::cosine(EPOCHS * batches, 0.0))?;
    if let Some(path) = path {
        let run = Checkpoint::new(net).optimizer(&mut optimizer);
        world.resume(&mut run.counter(loader.position_mut()), path)?;
    }

    net.train();
    let mut total = 0.0;
    while let Some([images, labels]) = loader.next().transpose()? {
        let step = parallel.backward(labels.numel(), || {
            Ok(net.forward(&images)?.cross_entropy(&labels, CrossEntropyOptions::default())?)
        })?;
        optimizer.step(&step.gradients)?;
        total += step.loss()?;
        if optimizer.steps() % batches == 0 {
            if world.rank() == 0 {
                println!("epoch {}: loss {:.4}", loader.epoch(), total / batches as f32);
            }
            total = 0.0;
            if let Some(path) = path {
                let run = Checkpoint::new(net).optimizer(&mut optimizer);
                world.save(&run.counter(loader.position_mut()), path)?;
            }
        }
    }
    Ok(())
}

fn accuracy(world: &World, net: &Sequential, digits: &[Digit]) -> Result<f32> {
    net.eval();
    let [images, labels] = upload(world.shard().of(digits), world.device())?;
    let is_right = world.all_gather(&net.forward(&images)?.argmax(-1)?.eq(&labels))?;
    Ok(is_right.to_dtype(DType::F32).mean(..)?.to_scalar()?)
}

fn main() -> Result<()> {
    let world = World::init()?;
    println!("{world}");
    let path = env::args_os().nth(1).map(PathBuf::from);
    let net = network(&Init::new(DType::F32, world.device(), 0))?;
    train(&world, &net, load(|line| line % TEST_EVERY != 0)?, path.as_deref())?;
    let accuracy = accuracy(&world, &net, &load(|line| line % TEST_EVERY == 0)?)?;
    if world.rank() == 0 {
        println!("test accuracy {accuracy:.4}");
    }
    Ok(())
}
