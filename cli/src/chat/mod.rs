//! `twinsor chat`: one reply, or a conversation.

mod fit;
mod model;

use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, IsTerminal, Write};
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};

use twinsor::nn::Init;
use twinsor::{BlockFormat, DType};
use twinsor_models::adapter;
use twinsor_models::decoding::Sampler;
use twinsor_models::llama::Llama;
use twinsor_models::text::{Chat, End, Message, Reply, Role};

use self::fit::Budget;
use self::model::{Model, find_adapter};
use crate::{Result, message, open};

/// The status of a program that Ctrl-C has ended.
const INTERRUPTED: i32 = 130;

/// Whether a reply is being written that has not been asked to stop.
static IS_REPLYING: AtomicBool = AtomicBool::new(false);

/// Talks with a model of the Llama family: Llama 2 and 3, Mistral, Qwen 2 and 3, or SmolLM. Each line of stdin is a
/// message. Ctrl-C stops a reply, and Ctrl-D ends the conversation.
#[derive(clap::Args)]
pub struct Options {
    /// A .gguf file, a folder that transformers saved, or a model's name on the Hugging Face hub
    model: String,
    /// The .gguf file within that folder or that model on the hub
    file: Option<String>,
    /// Reply to this alone, and print nothing else on stdout
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// The system prompt [default: the model's own]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// The most tokens in a reply [default: until the model ends it]
    #[arg(long, value_name = "N")]
    tokens: Option<usize>,
    /// What the model computes in [default: f32 on a CPU; on a GPU, bf16 if the weights are stored so, and else f16]
    #[arg(long, value_name = "T")]
    dtype: Option<Float>,
    /// Quantize the weights as they are loaded
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    quantize: Option<Format>,
    /// A LoRA adapter that PEFT or the demo `finetune` saved: a folder, or its name on the hub
    #[arg(long, value_name = "ADAPTER")]
    adapter: Option<String>,
    /// The device, such as `opencl:1` [default: the best]
    #[arg(long, value_name = "SPEC")]
    device: Option<String>,
    #[command(flatten)]
    sampling: Sampling,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sampling")]
struct Sampling {
    /// Always take the likeliest token, as a temperature of 0 does
    #[arg(long)]
    greedy: bool,
    /// Above 1 makes the draws more even, and below 1 less
    #[arg(long, value_name = "T", default_value_t = 0.8)]
    temperature: f64,
    /// Draw among this many of the likeliest tokens, or with 0 among all
    #[arg(long, value_name = "K", default_value_t = 40)]
    top_k: usize,
    /// Draw among the fewest tokens whose probabilities add up to this
    #[arg(long, value_name = "P", default_value_t = 0.95)]
    top_p: f64,
    /// Draw among the tokens that are at least this many times as likely as the likeliest
    #[arg(long, value_name = "P", default_value_t = 0.05)]
    min_p: f64,
    /// Above 1 makes tokens that are already in the conversation less likely
    #[arg(long, value_name = "X", default_value_t = 1.0)]
    repeat_penalty: f64,
    /// Repeat the draws of an earlier run [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Float {
    F32,
    F16,
    Bf16,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    #[value(name = "q8_0")]
    Q8,
    #[value(name = "q4_0")]
    Q4,
}

pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let (sampler, device) = (options.sampling.sampler()?, open(options.device.as_deref())?);
    let model = Model::find(&options.model, options.file.as_deref())?;
    let adapter = options.adapter.as_deref().map(find_adapter).transpose()?;
    let dtype = match options.dtype {
        None => model.usual_dtype(&device),
        Some(Float::F32) => DType::F32,
        Some(Float::F16) => DType::F16,
        Some(Float::Bf16) => DType::BF16,
    };
    let format = options.quantize.map(|format| match format {
        Format::Q8 => BlockFormat::Q8_0,
        Format::Q4 => BlockFormat::Q4_0,
    });
    let budget = Budget::new(&model, dtype, format, &device)?;
    note(format_args!("{} of weights on {device}, computing in {dtype}", budget.weights_size()));
    budget.check()?;
    let llama =
        Llama::load(&model.config, budget.weights()).map_err(|error| budget.explain(error))?;
    if let Some(source) = &adapter {
        adapter::load(&llama, source, &Init::new(dtype, &device, 0))?;
    }
    if !model.tokenizer.has_chat_template() {
        note("the model has no chat template, so it continues the text");
    }

    let mut chat = Chat::new(&llama, &model.tokenizer, sampler);
    if let Some(system) = &options.system {
        chat.push(Message::new(Role::System, system));
    }
    let mut answer = |prompt: &str| -> Result<()> {
        let mut written = Ok(());
        IS_REPLYING.store(true, Ordering::Relaxed);
        let reply = chat.reply(prompt, options.tokens.unwrap_or(usize::MAX), &mut |text| {
            written = out.write_all(text.as_bytes()).and_then(|()| out.flush());
            let goes_on = written.is_ok() && IS_REPLYING.load(Ordering::Relaxed);
            if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        IS_REPLYING.store(false, Ordering::Relaxed);
        let reply = reply.map_err(|error| budget.explain(error))?;
        written.and_then(|()| writeln!(out))?;
        report(&reply);
        Ok(())
    };
    options.prompt.as_deref().map_or(Ok(()), &mut answer)?;
    if options.prompt.is_some() { Ok(()) } else { converse(&mut answer) }
}

/// Has each line of stdin answered. At a terminal, the conversation outlives a turn that fails.
fn converse(answer: &mut dyn FnMut(&str) -> Result<()>) -> Result<()> {
    ctrlc::set_handler(|| {
        if !IS_REPLYING.swap(false, Ordering::Relaxed) {
            std::process::exit(INTERRUPTED);
        }
    })?;
    let (is_terminal, mut lines) = (io::stdin().is_terminal(), io::stdin().lock().lines());
    loop {
        if is_terminal {
            write!(io::stderr(), "\n> ")?;
        }
        let Some(line) = lines.next() else { return Ok(()) };
        let line = line.map_err(|cause| format!("cannot read stdin: {cause}"))?;
        match line.trim_start_matches('\u{feff}').trim() {
            "" => {}
            prompt => match answer(prompt) {
                Err(error) if is_terminal && !error.is::<io::Error>() => {
                    note(format_args!("error: {}", message(&*error)))
                }
                outcome => outcome?,
            },
        }
    }
}

impl Sampling {
    fn sampler(&self) -> Result<Sampler> {
        let sampler = if self.greedy || self.temperature == 0.0 {
            Sampler::greedy()
        } else {
            let seed = self.seed.unwrap_or_else(|| RandomState::new().hash_one(0));
            note(format_args!("drawing with --seed {seed}"));
            Sampler::top_k(
                if self.top_k == 0 { usize::MAX } else { self.top_k },
                self.temperature,
                seed,
            )?
        };
        Ok(sampler.top_p(self.top_p)?.min_p(self.min_p)?.repeat_penalty(self.repeat_penalty)?)
    }
}

fn report(reply: &Reply) {
    let &Reply { forgotten, cached_tokens, prompt_tokens, tokens, .. } = reply;
    if forgotten > 0 {
        note(format_args!(
            "the context was nearly full, so its oldest exchanges were dropped: {forgotten}"
        ));
    }
    let seconds = reply.prompt_time.as_secs_f64();
    let rate = (tokens > 1)
        .then(|| format!(" at {:.1} tokens/s", (tokens - 1) as f64 / reply.time.as_secs_f64()));
    let end = match reply.end {
        End::Limit => "; cut short by --tokens",
        End::ContextIsFull => "; the context is full",
        End::Stopped => "; stopped",
        _ => "",
    };
    note(format_args!(
        "[{prompt_tokens} tokens of prompt in {seconds:.2} s, after {cached_tokens} in the cache; {tokens} of reply{}{end}]",
        rate.unwrap_or_default()
    ));
}

/// The reply is still wanted if nobody reads this.
fn note(text: impl std::fmt::Display) {
    drop(writeln!(io::stderr(), "{text}"));
}
