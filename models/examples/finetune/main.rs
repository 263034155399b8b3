//! Teaches SmolLM2 a small task with LoRA, on the device that `TWINSOR_DEVICE` names or else the best.
//!
//! ```text
//! cargo run --release -p twinsor-models --example finetune
//! twinsor chat HuggingFaceTB/SmolLM2-135M-Instruct --adapter adapter --greedy --prompt "July 4, 1976"
//! ```

#[path = "../common/mod.rs"]
mod common;
mod task;

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use common::{Float, Result};
use task::Exchange;
use twinsor::data::{Loader, LoaderOptions, pad};
use twinsor::nn::{Init, LoraOptions, Module};
use twinsor::optim::{AdamW, Optimizer, Schedule, clip_grad_norm};
use twinsor::{CrossEntropyOptions, DType, Device, Side, Tensor, autocast};
use twinsor_models::decoding::Sampler;
use twinsor_models::llama::Llama;
use twinsor_models::text::{Chat, Message, Role, Tokenizer};
use twinsor_models::{adapter, read_config};

const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const TARGETS: [&str; 4] = ["q_proj", "k_proj", "v_proj", "o_proj"];
/// The label of a token that is not to be predicted.
const IGNORED: i32 = -100;
/// A tenth of the exchanges are held out, but no more than this.
const MOST_HELD_OUT: usize = 10;

/// Fine-tunes a chat model, and saves an adapter that `twinsor chat --adapter` and PEFT load.
#[derive(Parser)]
#[command(name = "finetune")]
struct Arguments {
    /// Lines of {"prompt": TEXT, "reply": TEXT} [default: dates, to be answered in ISO 8601]
    #[arg(long, value_name = "FILE")]
    data: Option<PathBuf>,
    /// The folder to save the adapter in
    #[arg(long, value_name = "DIR", default_value = "adapter")]
    output: PathBuf,
    /// A folder of the Llama family, as transformers saves it [default: download SmolLM2-135M-Instruct]
    #[arg(long, value_name = "DIR")]
    model: Option<PathBuf>,
    /// How many batches to train on
    #[arg(long, value_name = "N", default_value_t = 40, value_parser = clap::value_parser!(u64).range(1..))]
    steps: u64,
    /// The exchanges in a batch
    #[arg(long, value_name = "N", default_value_t = 4)]
    batch: usize,
    /// The rank of each adapter
    #[arg(long, value_name = "R", default_value_t = 8)]
    rank: usize,
    /// The highest learning rate
    #[arg(long, value_name = "X", default_value_t = 2e-3)]
    rate: f64,
    /// The dtype of the frozen weights, and of all products. Adapters are kept in f32
    #[arg(long, default_value = "f32")]
    dtype: Float,
    /// Save memory, by running each layer again in the backward pass
    #[arg(long)]
    checkpointing: bool,
    /// Decides the adapters' first values and the order of the data
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

/// An exchange as the model sees it.
struct Sample {
    tokens: Vec<u32>,
    /// For each token, the next if that is of the reply.
    labels: Vec<i32>,
}

fn main() -> ExitCode {
    common::exit(run(&Arguments::parse(), &mut io::stdout()).map(drop))
}

/// Gives each step's loss.
fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<Vec<f32>> {
    let exchanges = arguments.data.as_deref().map_or_else(|| Ok(task::dates()), task::read)?;
    let (held_out, taught) = exchanges.split_at((exchanges.len() / 10).min(MOST_HELD_OUT));
    let (device, source) = (Device::best()?, common::source(arguments.model.clone(), MODEL)?);
    let (config, tokenizer) =
        (read_config(source.file("config.json")?)?, Tokenizer::from_source(&source)?);
    let mut llama = Llama::load(&config, &common::weights(&source, arguments.dtype, &device)?)?;
    let samples = taught.iter().map(|exchange| Sample::new(exchange, &tokenizer, llama.context()));
    let loader = batches(samples.collect::<Result<_>>()?, arguments, &device)?;
    // A folder that cannot be made should not cost a whole run.
    std::fs::create_dir_all(&arguments.output)
        .map_err(|cause| format!("cannot make {}: {cause}", arguments.output.display()))?;

    let options = LoraOptions::default().rank(arguments.rank).alpha(2.0 * arguments.rank as f64);
    llama.add_lora(&TARGETS, options, &Init::new(DType::F32, &device, arguments.seed))?;
    llama.set_checkpointing(arguments.checkpointing);
    writeln!(out, "{} on {device}", llama.summary().totals())?;
    examine(&llama, &tokenizer, held_out, out)?;
    let losses = train(&llama, loader, arguments, out)?;
    adapter::save(&llama, &arguments.output, &source.to_string())?;
    examine(&llama, &tokenizer, held_out, out)?;
    writeln!(out, "saved the adapter in {}", arguments.output.display())?;
    Ok(losses)
}

impl Sample {
    fn new(exchange: &Exchange, tokenizer: &Tokenizer, context: usize) -> Result<Self> {
        let messages = [Message::new(Role::User, &exchange.prompt)];
        let mut tokens = tokenizer.encode_chat(&messages)?;
        let reply = tokenizer.encode_reply(&messages, &exchange.reply)?;
        let mut labels = vec![IGNORED; tokens.len().saturating_sub(1)];
        labels.extend(reply.iter().map(|&token| token as i32));
        tokens.extend(reply);
        tokens.truncate(labels.len());
        if tokens.len() > context {
            let (prompt, count) = (&exchange.prompt, tokens.len());
            return Err(format!(
                "the exchange \"{prompt:.40}\" has {count} tokens, and the model takes {context}"
            )
            .into());
        }
        Ok(Self { tokens, labels })
    }
}

/// Tokens and labels without end. No token attends to a later one, so padding on the right needs no mask.
fn batches(
    samples: Vec<Sample>,
    arguments: &Arguments,
    device: &Device,
) -> Result<Loader<[Tensor; 2]>> {
    let options = LoaderOptions::default()
        .batch_size(arguments.batch)
        .shuffle(arguments.seed)
        .epochs(u64::MAX);
    let device = device.clone();
    Ok(Loader::new(samples.len(), options, move |indices| {
        let (tokens, labels): (Vec<_>, Vec<_>) =
            indices.iter().map(|&index| (&samples[index].tokens, &samples[index].labels)).unzip();
        Ok([
            pad(&tokens, 0, Side::Right, &device)?.values,
            pad(&labels, IGNORED, Side::Right, &device)?.values,
        ])
    })?)
}

fn train(
    llama: &Llama,
    loader: Loader<[Tensor; 2]>,
    arguments: &Arguments,
    out: &mut dyn Write,
) -> Result<Vec<f32>> {
    let (parameters, steps) = (llama.trainable_parameters(), arguments.steps);
    let mut optimizer = Optimizer::new(parameters.clone(), AdamW::new(arguments.rate))?
        .with_schedule(Schedule::cosine(steps, 0.0).warmup(steps / 10, 0.1))?;
    let (mut losses, start) = (Vec::new(), Instant::now());
    llama.train();
    for (step, batch) in (1..=steps).zip(loader) {
        let [tokens, labels] = batch?;
        let loss = autocast(arguments.dtype.into(), || -> Result<_> {
            let options = CrossEntropyOptions::default().ignore_index(i64::from(IGNORED));
            Ok(llama
                .forward(&tokens)?
                .flatten(0, 1)?
                .cross_entropy(&labels.flatten(0, 1)?, options)?)
        })?;
        let mut gradients = loss.backward()?;
        clip_grad_norm(&mut gradients, &parameters, 1.0).map(drop)?;
        optimizer.step(&gradients)?;
        let loss = loss.to_scalar()?;
        writeln!(out, "step {step:>4}  loss {loss:.4}  {:.1} s", start.elapsed().as_secs_f64())?;
        losses.push(loss);
    }
    llama.eval();
    Ok(losses)
}

/// Shows the model's replies to `exchanges`, which it was not taught.
fn examine(
    llama: &Llama,
    tokenizer: &Tokenizer,
    exchanges: &[Exchange],
    out: &mut dyn Write,
) -> Result<()> {
    let mut right = 0;
    for Exchange { prompt, reply } in exchanges {
        let limit = tokenizer.encode_reply(&[Message::new(Role::User, prompt)], reply)?.len() + 1;
        let mut chat = Chat::new(llama, tokenizer, Sampler::greedy());
        let mut given = String::new();
        chat.reply(prompt, limit, &mut |text| {
            given += text;
            ControlFlow::Continue(())
        })?;
        writeln!(out, "  {prompt:?} -> {given:?}")?;
        right += usize::from(given == *reply);
    }
    Ok(writeln!(out, "{right} of {} held-out replies are right", exchanges.len())?)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const TINY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tiny-llama/chat");

    fn run_on(data: &str, flags: &str) -> Result<Vec<f32>> {
        let folder = tempfile::tempdir()?;
        let [file, output] =
            ["data.jsonl", "out"].map(|name| folder.path().join(name).display().to_string());
        std::fs::write(&file, data)?;
        let words = ["finetune", "--model", TINY, "--data", &file, "--output", &output];
        let losses = run(
            &Arguments::try_parse_from(words.into_iter().chain(flags.split_whitespace()))?,
            &mut Vec::new(),
        )?;
        assert!(folder.path().join("out/adapter_model.safetensors").exists());
        Ok(losses)
    }

    #[test]
    fn the_loss_falls() -> Result<()> {
        let data = "\u{feff}{\"prompt\": \"a\", \"reply\": \"b\"}\r\n\r\n{\"prompt\": \"cc\", \"reply\": \"d\"}";
        let losses = run_on(data, "--steps 30 --rate 0.02 --checkpointing")?;
        assert!(losses[29] < losses[0] * 0.75, "{losses:?}");
        Ok(())
    }

    #[test]
    fn no_date_is_both_taught_and_held_out() {
        let dates = task::dates();
        assert_eq!(BTreeSet::from_iter(dates.iter().map(|date| &date.reply)).len(), dates.len());
    }

    #[test]
    fn bad_data_is_explained() {
        let long = format!("{{\"prompt\": \"{}\", \"reply\": \"b\"}}", "a b ".repeat(9999));
        for (data, cause) in [
            ("", "0 samples make no batch"),
            ("\n{\"prompt\": \"a\"}", "missing field `reply` at line 2"),
            (&long, "tokens, and the model takes"),
        ] {
            let error = run_on(data, "").unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}
