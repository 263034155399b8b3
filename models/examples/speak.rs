//! Speaks a text into a WAV file, with one of Piper's voices. Those are ONNX models, and take phonemes, which the
//! program `espeak-ng` makes.
//!
//!     cargo run --release --example speak -- "Hello, world." --out hello.wav

#[expect(dead_code, reason = "a voice has no checkpoint")]
mod common;

use std::collections::HashMap;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Instant;

use clap::Parser;
use serde::Deserialize;
use twinsor::{Device, Tensor};
use twinsor_models::read_config;
use twinsor_onnx::Model;

use self::common::Result;

const VOICES: &str = "rhasspy/piper-voices";
const VOICE: &str = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx";

/// The most words that are spoken in one piece, since a voice's memory grows with the square of their number.
const MOST_WORDS: usize = 60;
/// The most phonemes, for a text without spaces.
const MOST_PHONEMES: usize = 600;
/// The silence after each piece, in seconds.
const PAUSE: f64 = 0.2;

/// Speaks a text into a WAV file.
#[derive(Parser)]
struct Arguments {
    text: String,
    /// The file to write
    #[arg(long, value_name = "FILE", default_value = "speech.wav")]
    out: PathBuf,
    /// A voice's .onnx file, beside its .onnx.json [default: en_US-ljspeech-medium, which is downloaded]
    #[arg(long, value_name = "FILE")]
    voice: Option<PathBuf>,
    /// The number of the speaker, for a voice that has several
    #[arg(long, default_value_t = 0)]
    speaker: i64,
    /// What the voice's random variation starts from
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

/// What is needed of a voice's `.onnx.json`.
#[derive(Deserialize)]
struct Config {
    audio: Audio,
    espeak: Espeak,
    inference: Scales,
    phoneme_id_map: HashMap<String, Vec<i64>>,
}

#[derive(Deserialize)]
struct Audio {
    sample_rate: u32,
}

#[derive(Deserialize)]
struct Espeak {
    voice: String,
}

#[derive(Deserialize)]
struct Scales {
    noise_scale: f32,
    length_scale: f32,
    noise_w: f32,
}

fn main() -> ExitCode {
    common::exit(speak(&Arguments::parse()))
}

fn speak(arguments: &Arguments) -> Result<()> {
    let (path, config): (PathBuf, Config) = match &arguments.voice {
        Some(path) => (path.clone(), read_config(path.with_extension("onnx.json"))?),
        None => {
            let voices = common::source(None, VOICES)?;
            (voices.file(VOICE)?, read_config(voices.file(&format!("{VOICE}.json"))?)?)
        }
    };
    let mut pieces = Vec::new();
    for sentence in sentences(&arguments.text) {
        let clauses = sentence.iter().map(|clause| phonemes(clause, &config.espeak.voice));
        let phonemes =
            Vec::from_iter(clauses.collect::<Result<Vec<_>>>()?.join(" ").trim().chars());
        pieces
            .extend(phonemes.chunks(MOST_PHONEMES).map(|piece| ids(piece, &config.phoneme_id_map)));
    }
    if pieces.is_empty() {
        return Err("the text has nothing to speak".into());
    }

    let (device, host) = (Device::best()?, &Device::cpu());
    eprintln!("running on {device}");
    let model = Model::open(path, &device)?.seed(arguments.seed);
    let (Scales { noise_scale, length_scale, noise_w }, rate) =
        (config.inference, config.audio.sample_rate);
    let (start, mut samples) = (Instant::now(), Vec::new());
    for ids in pieces {
        let mut inputs = vec![
            ("input", Tensor::from_slice(&ids, [1, ids.len()], host)?),
            ("input_lengths", Tensor::new([ids.len() as i64], host)?),
            ("scales", Tensor::new([noise_scale, length_scale, noise_w], host)?),
        ];
        if arguments.speaker != 0 || model.inputs().iter().any(|input| input.name == "sid") {
            inputs.push(("sid", Tensor::new([arguments.speaker], host)?));
        }
        let audio =
            model.run(inputs)?.remove("output").ok_or("the model is no voice of Piper's")?;
        samples.extend(audio.to_vec::<f32>()?);
        samples.resize(samples.len() + (PAUSE * f64::from(rate)) as usize, 0.0);
    }
    let seconds = samples.len() as f64 / f64::from(rate);
    eprintln!("{seconds:.1} s of speech took {:.1} s", start.elapsed().as_secs_f64());
    save(&arguments.out, &samples, rate)
        .map_err(|error| format!("{}: {error}", arguments.out.display()).into())
}

/// The sentences of a text, each as its clauses with their last marks.
fn sentences(text: &str) -> Vec<Vec<String>> {
    let words = Vec::from_iter(text.split_whitespace());
    let ends = |marks: &'static str| {
        move |word: &&str| last_mark(word).is_some_and(|mark| marks.contains(mark))
    };
    let sentences = words.split_inclusive(ends(".!?")).flat_map(|words| words.chunks(MOST_WORDS));
    sentences
        .map(|words| words.split_inclusive(ends(",;:")).map(|words| words.join(" ")).collect())
        .collect()
}

/// The punctuation that a text ends in, within any quotes.
fn last_mark(text: &str) -> Option<char> {
    text.trim_end_matches(['"', '\'', '”', '’', ')'])
        .chars()
        .last()
        .filter(|mark| ".!?,;:".contains(*mark))
}

/// A clause in the phonetic alphabet. The voice knows its last mark too, which `espeak-ng` drops.
fn phonemes(clause: &str, language: &str) -> Result<String> {
    let mut text = tempfile::tempfile()?;
    writeln!(text, "{clause}").and_then(|()| text.rewind())?;
    let output = Command::new("espeak-ng")
        .args(["-q", "--ipa", "--stdin", "-v", language])
        .stdin(text)
        .output();
    let output = output
        .map_err(|error| format!("cannot run espeak-ng, which makes the phonemes: {error}"))?;
    if !output.status.success() {
        return Err(format!(
            "espeak-ng failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        )
        .into());
    }
    let spoken = Vec::from_iter(str::from_utf8(&output.stdout)?.split_whitespace()).join(" ");
    Ok(spoken.chars().chain(last_mark(clause).filter(|_| !spoken.is_empty())).collect())
}

/// The numbers of the phonemes between a start and an end, with a blank after each. One that the voice lacks is named.
fn ids(phonemes: &[char], map: &HashMap<String, Vec<i64>>) -> Vec<i64> {
    let of = |phoneme: char| map.get(&phoneme.to_string());
    let known = phonemes.iter().copied().filter(|&phoneme| {
        if of(phoneme).is_none() {
            eprintln!("the voice has no phoneme {phoneme:?}");
        }
        of(phoneme).is_some()
    });
    let symbols = ['^'].into_iter().chain(known).flat_map(|phoneme| [phoneme, '_']).chain(['$']);
    symbols.filter_map(of).flatten().copied().collect()
}

fn save(path: &Path, samples: &[f32], sample_rate: u32) -> hound::Result<()> {
    let format = hound::WavSpec {
        channels: 1,
        sample_rate,
        bits_per_sample: 16,
        sample_format: hound::SampleFormat::Int,
    };
    let mut file = hound::WavWriter::create(path, format)?;
    samples
        .iter()
        .try_for_each(|sample| file.write_sample((sample * f32::from(i16::MAX)) as i16))?;
    file.finalize()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_cut_at_its_marks_and_not_within_numbers() {
        let found = sentences("Well,\nit is \"3.5 m.\" Is it?  ");
        assert_eq!(found, [vec!["Well,", "it is \"3.5 m.\""], vec!["Is it?"]]);
        assert_eq!(sentences(&"and ".repeat(MOST_WORDS + 1)).len(), 2);
    }

    #[test]
    fn phonemes_stand_between_blanks() {
        let map =
            ["_", "^", "$", "a"].into_iter().zip(0..).map(|(name, id)| (name.into(), vec![id]));
        assert_eq!(ids(&['a', 'ß', 'a'], &map.collect()), [1, 0, 3, 0, 3, 0, 2]);
    }
}
