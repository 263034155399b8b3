//! Times an all-reduce, and how much of a GPT-2 step's communication the backward pass hides.
//!
//! ```text
//! cargo build --release -p twinsor-distributed --example bench
//! mpirun -n 2 --bind-to none target/release/examples/bench
//! ```
//!
//! A time runs from a barrier until the slowest rank's device is idle, and is the median of several runs.

use std::time::Instant;

use clap::{Parser, value_parser};
use twinsor::nn::{Init, Module};
use twinsor::optim::{AdamW, Optimizer};
use twinsor::{DType, Device, Generator, Tensor, autocast};
use twinsor_distributed::{DataParallel, ReduceOp, World};
use twinsor_models::gpt2::{Config, Gpt2};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Runs that are not timed, in which kernels compile and pools fill.
const WARM_UP: u32 = 2;

#[derive(Parser)]
#[command(about = "Times an all-reduce, and a training step of GPT-2 on all ranks")]
struct Arguments {
    /// The sizes of the all-reduce, in MiB of f32.
    #[arg(long, value_delimiter = ',', default_value = "1,16,256")]
    mib: Vec<u16>,
    /// The sequences in each rank's batch.
    #[arg(long, default_value_t = 8)]
    batch: usize,
    /// The tokens in a sequence.
    #[arg(long, default_value_t = 1024)]
    tokens: usize,
    /// Takes a toy in place of the GPT-2 of 124 million parameters.
    #[arg(long)]
    tiny: bool,
    /// The size of a bucket of gradients, in MiB.
    #[arg(long, default_value_t = 16)]
    bucket_mib: u16,
    /// How many runs are timed.
    #[arg(long, default_value_t = 7, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
}

/// The median time of `work`, in milliseconds.
fn time(world: &World, runs: u32, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut times = Vec::new();
    for run in 0..WARM_UP.saturating_add(runs) {
        world.device().synchronize()?;
        world.barrier()?;
        let began = Instant::now();
        work()?;
        world.device().synchronize()?;
        times.extend((run >= WARM_UP).then(|| began.elapsed().as_secs_f64() * 1e3));
    }
    let own = Tensor::from_slice(&times, times.len(), &Device::cpu())?;
    let mut slowest = world.all_reduce(&own, ReduceOp::Max)?.to_vec::<f64>()?;
    slowest.sort_by(f64::total_cmp);
    Ok(slowest[slowest.len() / 2])
}

fn all_reduce(world: &World, mib: u16, runs: u32) -> Result<String> {
    let bytes = usize::from(mib) << 20;
    let own =
        Tensor::from_slice(&vec![world.rank() as f32 + 1.0; bytes / 4], bytes / 4, world.device())?;
    let mut sum = own.clone();
    let ms = time(world, runs, || {
        sum = world.all_reduce(&own, ReduceOp::Sum)?;
        Ok(sum.realize()?)
    })?;
    let expected = (world.size() * (world.size() + 1) / 2) as f64;
    if !sum.eq(expected).all(..)?.to_scalar::<bool>()? {
        return Err("the all-reduce gave a wrong sum".into());
    }
    Ok(format!("all-reduce of {mib} MiB: {ms:.2} ms, {:.2} GB/s", bytes as f64 / ms / 1e6))
}

fn gpt2(world: &World, arguments: &Arguments) -> Result<String> {
    let Arguments { batch, tokens, tiny, bucket_mib, runs, .. } = *arguments;
    let (device, mut config) = (world.device(), Config::default());
    if tiny {
        (config.vocab_size, config.n_embd, config.n_layer, config.n_head) = (512, 64, 2, 2);
    }
    let model = Gpt2::new(&config, &Init::new(DType::F32, device, 0))?;
    model.train();
    let seeded = Generator::new(world.rank() as u64);
    let inputs =
        Tensor::randint(0..config.vocab_size as i64, [batch, tokens], DType::I32, device, &seeded)?;
    let labels = inputs.roll(-1, 1)?.flatten(0, -1)?;
    Tensor::realize_all(&[&inputs, &labels])?;
    let loss = || {
        autocast(DType::BF16, || -> Result<_> {
            Ok(model.forward(&inputs)?.flatten(0, 1)?.cross_entropy(&labels, Default::default())?)
        })
    };
    let mut optimizer = Optimizer::new(model.parameters(), AdamW::new(1e-4))?;

    let mut together = |overlaps| {
        let parallel =
            DataParallel::new(world, &model)?.bucket_bytes(usize::from(bucket_mib) << 20);
        let mut parallel = parallel.overlap(overlaps);
        time(world, runs, || {
            Ok(optimizer.step(&parallel.backward(batch * tokens, loss)?.gradients)?)
        })
    };
    let (after, overlapped) = (together(false)?, together(true)?);
    let sums = model
        .parameters()
        .iter()
        .map(|it| it.get().detach().sum(..))
        .collect::<twinsor::Result<Vec<_>>>()?;
    let sums = Tensor::stack(&sums, 0)?;
    if !world.broadcast(&sums, 0)?.equal(&sums)? {
        return Err("the replicas have drifted apart".into());
    }
    let alone = time(world, runs, || Ok(optimizer.step(&loss()?.backward()?)?))?;
    if optimizer.skipped_steps()? > 0 {
        return Err("a step was skipped".into());
    }
    Ok(format!(
        "GPT-2 step in bf16, {batch} x {tokens} tokens a rank, {:.1} MB of gradients\n  \
         without communication:       {alone:.1} ms\n  \
         after the backward pass:     {after:.1} ms\n  \
         during the backward pass:    {overlapped:.1} ms\n  \
         communication that is hidden: {:.0}% of {:.1} ms",
        model.summary().trainable as f64 * 4e-6,
        100.0 * (after - overlapped) / (after - alone),
        after - alone,
    ))
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let world = World::init()?;
    if world.size() < 2 {
        return Err("one rank has no communication to time: use `mpirun -n 2`".into());
    }
    let report = |text: String| {
        if world.rank() == 0 {
            println!("{text}");
        }
    };
    report(format!("{} ranks, the first on {}", world.size(), world.device()));
    for &mib in &arguments.mib {
        report(all_reduce(&world, mib, arguments.runs)?);
    }
    report(gpt2(&world, &arguments)?);
    Ok(())
}
