//! Text from GPT-2, on the device that `TWINSOR_DEVICE` names or else the best.
//!
//! ```text
//! cargo run --release -p twinsor-models --example generate -- --tokens 40 "Once upon a time"
//! ```

mod common;

use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use common::{Float, Result};
use tokenizers::Tokenizer;
use twinsor::Device;
use twinsor_models::gpt2::{Config, Gpt2, Sampler};
use twinsor_models::read_config;

const MODEL: &str = "openai-community/gpt2";

/// Continues a text. The prompt and what follows go to stdout, and the figures to stderr.
#[derive(Parser)]
#[command(name = "generate")]
struct Arguments {
    /// The most tokens to add
    #[arg(long, value_name = "N", default_value_t = 50)]
    tokens: usize,
    /// Always take the likeliest token, instead of drawing one
    #[arg(long)]
    greedy: bool,
    /// Repeat the draws of an earlier run [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Draw among this many of the likeliest tokens
    #[arg(long, value_name = "K", default_value_t = 50)]
    top_k: usize,
    /// Above 1 makes the draws more even, and below 1 less
    #[arg(long, value_name = "T", default_value_t = 1.0)]
    temperature: f64,
    /// Print the tokens' numbers, one on each line, instead of their text
    #[arg(long)]
    ids: bool,
    /// A GPT-2's folder, with config.json, tokenizer.json and model.safetensors
    /// [default: download openai-community/gpt2]
    #[arg(long, value_name = "DIR")]
    model: Option<PathBuf>,
    /// What the model computes in
    #[arg(long, default_value = "f32")]
    dtype: Float,
    /// The text to continue. If it is empty, the model starts one
    prompt: String,
}

/// Why a text ends where it does.
#[derive(Debug, PartialEq)]
enum End {
    AsAsked,
    ByTheModel,
    ContextIsFull,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let run = |device: Device| generate(&arguments, &device, &mut io::stdout().lock()).map(drop);
    common::exit(Device::best().map_err(Into::into).and_then(run))
}

fn generate(arguments: &Arguments, device: &Device, out: &mut dyn Write) -> Result<End> {
    eprintln!("running on {device}");
    let sampler = sampler(arguments)?;
    let source = common::source(arguments.model.clone(), MODEL)?;
    let config: Config = read_config(source.file("config.json")?)?;
    let mut tokenizer: Tokenizer = read_config(source.file("tokenizer.json")?)?;
    tokenizer.with_padding(None).with_truncation(None)?;
    let mut prompt = tokenizer.encode(arguments.prompt.as_str(), false)?.get_ids().to_vec();
    if prompt.is_empty() {
        prompt.push(config.bos_token_id.ok_or("this model needs a prompt that is not empty")?);
    }
    let model = Gpt2::load(&config, &common::weights(&source, arguments.dtype, device)?)?;
    let tokens = model.generate(&prompt, arguments.tokens, sampler)?;

    let mut speller = Speller { tokenizer: &tokenizer, held: Vec::new() };
    let mut show = |text: &str| out.write_all(text.as_bytes()).and_then(|()| out.flush());
    match arguments.ids {
        true => prompt.iter().try_for_each(|token| show(&format!("{token}\n")))?,
        false => show(&arguments.prompt)?,
    }
    let (start, mut arrivals, mut end) = (Instant::now(), Vec::new(), End::AsAsked);
    for token in tokens {
        let token = token?;
        arrivals.push(start.elapsed().as_secs_f64());
        if Some(token) == config.eos_token_id {
            end = End::ByTheModel;
            break;
        }
        show(&if arguments.ids { format!("{token}\n") } else { speller.push(token)? })?;
    }
    if !arguments.ids {
        show(&(speller.text()? + "\n"))?;
    }

    if end == End::ByTheModel {
        eprintln!("the model ended the text");
    } else if arrivals.len() < arguments.tokens {
        end = End::ContextIsFull;
        eprintln!("stopped at the model's limit of {} tokens", model.context());
    }
    if let [first, ..] = arrivals[..] {
        eprintln!("{} tokens of prompt; the first new one took {first:.3} s", prompt.len());
    }
    if let [first, .., last] = arrivals[..] {
        let count = arrivals.len() - 1;
        eprintln!("{count} more at {:.1} tokens/s", count as f64 / (last - first));
    }
    Ok(end)
}

fn sampler(arguments: &Arguments) -> Result<Sampler> {
    if arguments.greedy {
        return Ok(Sampler::greedy());
    }
    let seed = arguments.seed.unwrap_or_else(|| RandomState::new().hash_one(0));
    eprintln!("drawing with --seed {seed}");
    Ok(Sampler::top_k(arguments.top_k, arguments.temperature, seed)?)
}

/// Turns tokens into text. They stand for bytes, so one character may take several.
struct Speller<'a> {
    tokenizer: &'a Tokenizer,
    /// The tokens since the last that ended on a whole character.
    held: Vec<u32>,
}

impl Speller<'_> {
    /// The text that `token` completes, which may be none.
    fn push(&mut self, token: u32) -> Result<String> {
        self.held.push(token);
        let text = self.text()?;
        if text.ends_with(char::REPLACEMENT_CHARACTER) {
            return Ok(String::new());
        }
        self.held.clear();
        Ok(text)
    }

    /// What is held, with U+FFFD for bytes that make no character.
    fn text(&self) -> Result<String> {
        self.tokenizer.decode(&self.held, false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TINY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tiny-gpt2");

    fn run_into(out: &mut dyn Write, flags: &str, prompt: &str) -> Result<End> {
        let words = ["generate", "--model", TINY, prompt].into_iter().chain(flags.split(' '));
        generate(&Arguments::try_parse_from(words)?, &Device::cpu(), out)
    }

    fn run(flags: &str, prompt: &str) -> Result<(String, End)> {
        let mut out = Vec::new();
        let end = run_into(&mut out, flags, prompt)?;
        Ok((String::from_utf8(out)?, end))
    }

    /// The prompts include an empty one, and one after which the model ends the text.
    #[test]
    fn greedy_text_is_that_of_transformers() -> Result<()> {
        let cases: Vec<(String, String, bool)> = read_config(format!("{TINY}/texts.json"))?;
        for (prompt, text, is_ended) in cases {
            let end = if is_ended { End::ByTheModel } else { End::ContextIsFull };
            assert_eq!(run("--greedy --tokens 99", &prompt)?, (text + "\n", end));
        }
        Ok(())
    }

    #[test]
    fn a_seed_repeats_its_text() -> Result<()> {
        let text = |seed| run(&format!("--ids --tokens 6 --seed {seed}"), "a");
        assert_eq!(text(1)?, text(1)?);
        assert_ne!(text(1)?, text(2)?);
        assert_eq!(run("--tokens 0", "é")?, ("é\n".into(), End::AsAsked));
        Ok(())
    }

    #[test]
    fn a_character_waits_for_its_last_byte() -> Result<()> {
        let tokenizer: Tokenizer = read_config(format!("{TINY}/tokenizer.json"))?;
        let mut speller = Speller { tokenizer: &tokenizer, held: Vec::new() };
        let tokens = tokenizer.encode("aé🙂", false)?;
        let pieces = tokens.get_ids().iter().map(|&token| speller.push(token));
        assert_eq!(pieces.collect::<Result<Vec<_>>>()?, ["a", "", "é", "", "", "", "🙂"]);
        Ok(())
    }

    #[test]
    fn what_cannot_be_done_is_explained() {
        let long = "x".repeat(24);
        for (flags, prompt, cause) in [
            ("--greedy", &long[..], "has 24 tokens, and the model takes 1 to 23"),
            ("--temperature 0", "a", "finite and above 0"),
            ("--top-k 0", "a", "finite and above 0"),
        ] {
            let error = run(flags, prompt).unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }

    #[test]
    fn a_closed_pipe_is_no_failure() -> Result<()> {
        let (_, mut writer) = io::pipe()?;
        let outcome = run_into(&mut writer, "--greedy", "a").map(drop);
        assert!(outcome.is_err());
        assert_eq!(common::exit(outcome), ExitCode::SUCCESS);
        Ok(())
    }
}
