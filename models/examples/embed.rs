//! Sentence embeddings from BERT, on the device that `TWINSOR_DEVICE` names or else the best.
//!
//! ```text
//! cargo run --release -p twinsor-models --example embed -- "A cat sleeps." "A kitten naps."
//! ```

mod common;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use common::{Float, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokenizers::{PaddingParams, Tokenizer, TruncationParams};
use twinsor::{Device, Tensor};
use twinsor_models::Source;
use twinsor_models::bert::{Bert, Config};
use twinsor_models::{Pooling, read_config};

const MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
const USAGE: &str = "config_sentence_transformers.json";

/// The most sentences in one padded batch, which bounds the memory that is needed.
const BATCH: usize = 32;

/// Prints how alike sentences are in meaning.
#[derive(Parser)]
#[command(name = "embed")]
struct Arguments {
    /// Print only the array of embeddings
    #[arg(long)]
    json: bool,
    /// A BERT's folder, with config.json, tokenizer.json and model.safetensors
    /// [default: download sentence-transformers/all-MiniLM-L6-v2]
    #[arg(long, value_name = "DIR")]
    model: Option<PathBuf>,
    /// What the model computes in
    #[arg(long, default_value = "f32")]
    dtype: Float,
    /// The texts to compare
    #[arg(required = true, value_name = "SENTENCE")]
    sentences: Vec<String>,
}

/// How the model wants its text, from `sentence_bert_config.json`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct TextConfig {
    max_seq_length: Option<usize>,
    do_lower_case: bool,
}

/// From `tokenizer_config.json`. A model without a limit has 1e30 there.
#[derive(Deserialize)]
struct TokenizerConfig {
    model_max_length: Option<f64>,
}

/// From `config_sentence_transformers.json`.
#[derive(Deserialize)]
struct Usage {
    similarity_fn_name: Option<Similarity>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Similarity {
    Cosine,
    Dot,
}

fn main() -> ExitCode {
    common::exit(run(Arguments::parse()))
}

fn run(Arguments { json, model, dtype, sentences }: Arguments) -> Result<()> {
    let device = Device::best()?;
    eprintln!("running on {device}");
    let source = common::source(model, MODEL)?;
    let embeddings = embed(&source, &sentences, dtype, &device)?;
    let out = &mut io::stdout().lock();
    if json {
        writeln!(out, "{}", serde_json::to_string(&rows(&embeddings)?)?)?;
    } else {
        write_table(out, &sentences, &rows(&similarities(&source, embeddings)?)?)?;
    }
    Ok(())
}

/// The model's embedding of each sentence.
fn embed(source: &Source, sentences: &[String], dtype: Float, device: &Device) -> Result<Tensor> {
    let settings = source.file("config.json")?;
    let config: Config = read_config(&settings)?;
    for name in ["modules.json", "1_Pooling/config.json", USAGE] {
        source.optional_file(name)?;
    }
    let pooling = Pooling::read(settings.with_file_name(""))?;
    let text_config: TextConfig =
        optional(source, "sentence_bert_config.json")?.unwrap_or_default();
    let limit = match text_config.max_seq_length {
        Some(limit) => limit,
        None => optional::<TokenizerConfig>(source, "tokenizer_config.json")?
            .and_then(|config| config.model_max_length)
            .map_or(usize::MAX, |limit| limit as usize),
    };
    let limit = limit.min(config.max_position_embeddings);
    let tokenizer = load_tokenizer(source, limit)?;
    let bert = Bert::load(&config, &common::weights(source, dtype, device)?)?;

    let (mut embeddings, mut cut) = (Vec::new(), 0);
    for batch in sentences.chunks(BATCH) {
        let texts = batch.iter().map(|sentence| sentence.trim());
        let texts = texts
            .map(|text| if text_config.do_lower_case { text.to_lowercase() } else { text.into() });
        let encodings = tokenizer.encode_batch(texts.collect(), true)?;
        let (mut tokens, mut mask) = (Vec::new(), Vec::new());
        for encoding in &encodings {
            tokens.extend(encoding.get_ids());
            mask.extend(encoding.get_attention_mask().iter().map(|&seen| seen != 0));
            cut += usize::from(!encoding.get_overflowing().is_empty());
        }
        let tokens = Tensor::from_slice::<u32>(&tokens, (batch.len(), ..), device)?;
        let mask = Tensor::from_slice(&mask, tokens.shape(), device)?;
        embeddings.push(bert.embed_with(&tokens, &mask, &pooling)?);
    }
    if cut > 0 {
        eprintln!("cut {cut} of the sentences to the model's limit of {limit} tokens");
    }
    Ok(Tensor::cat(&embeddings, 0)?)
}

/// How alike each two embeddings are, by the model's own measure.
fn similarities(source: &Source, embeddings: Tensor) -> Result<Tensor> {
    let vectors = match optional::<Usage>(source, USAGE)?.and_then(|x| x.similarity_fn_name) {
        None | Some(Similarity::Cosine) => embeddings.normalize(2, -1, 1e-12)?,
        Some(Similarity::Dot) => embeddings,
    };
    Ok(vectors.matmul(&vectors.transpose(0, 1)?)?)
}

fn optional<T: DeserializeOwned>(source: &Source, name: &str) -> Result<Option<T>> {
    Ok(source.optional_file(name)?.map(read_config).transpose()?)
}

/// The model's tokenizer, set to cut at `limit` tokens and to pad to the longest of a batch. The
/// lengths in its own file are left over from training.
fn load_tokenizer(source: &Source, limit: usize) -> Result<Tokenizer> {
    let mut tokenizer: Tokenizer = read_config(source.file("tokenizer.json")?)?;
    if limit <= 2 {
        return Err(format!("a limit of {limit} tokens leaves none between [CLS] and [SEP]").into());
    }
    tokenizer.with_padding(Some(PaddingParams::default()));
    tokenizer
        .with_truncation(Some(TruncationParams { max_length: limit, ..Default::default() }))?;
    Ok(tokenizer)
}

fn rows(matrix: &Tensor) -> Result<Vec<Vec<f32>>> {
    Ok(matrix.to_vec()?.chunks(matrix.size(1)?.max(1)).map(<[f32]>::to_vec).collect())
}

fn write_table(out: &mut dyn Write, sentences: &[String], table: &[Vec<f32>]) -> io::Result<()> {
    let numbers: String = (1..=sentences.len()).map(|number| format!("{number:>7}")).collect();
    writeln!(out, "{:3}{numbers}", "")?;
    for (index, (sentence, row)) in sentences.iter().zip(table).enumerate() {
        let cells: String = row.iter().map(|similarity| format!("{similarity:>7.3}")).collect();
        let label = sentence.replace(char::is_control, " ");
        let more = if label.chars().count() > 60 { "..." } else { "" };
        writeln!(out, "{:>3}{cells}  {label:.60}{more}", index + 1)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TINY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tiny-bert");

    /// The sentences are of many lengths, and include empty, overlong and non-ASCII ones.
    #[test]
    fn sentences_get_the_embeddings_of_transformers_in_any_batch() -> Result<()> {
        let cases: Vec<(String, Vec<f32>)> = read_config(format!("{TINY}/sentences.json"))?;
        let (sentences, expected): (Vec<_>, Vec<_>) =
            cases.into_iter().cycle().take(BATCH + 3).unzip();
        let got =
            rows(&embed(&Source::Folder(TINY.into()), &sentences, Float::F32, &Device::cpu())?)?;
        assert_eq!(got.concat().len(), expected.concat().len());
        for ((sentence, got), expected) in sentences.iter().zip(got).zip(expected) {
            let close = got.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-5);
            assert!(close, "{sentence}: {got:?}, not {expected:?}");
        }
        Ok(())
    }

    #[test]
    fn the_folder_says_how_to_pool_and_how_to_compare() -> Result<()> {
        let (folder, sentences) = (tempfile::tempdir()?, ["a cat".into(), "dogs bark".into()]);
        for name in ["config.json", "model.safetensors", "tokenizer.json"] {
            std::fs::copy(format!("{TINY}/{name}"), folder.path().join(name))?;
        }
        let source = Source::Folder(folder.path().into());
        let write = |name, text: &str| std::fs::write(folder.path().join(name), text);
        let stage = |kind| format!(r#"{{"type": "sentence_transformers.{kind}", "path": "p"}}"#);
        write("modules.json", &format!("[{}, {}]", stage("Transformer"), stage("Pooling")))?;
        std::fs::create_dir(folder.path().join("p"))?;
        write("p/config.json", r#"{"pooling_mode": ["cls", "max"]}"#)?;
        let embeddings = embed(&source, &sentences, Float::F32, &Device::cpu())?;
        assert_eq!(embeddings.shape(), [2, 48]);

        let square: f32 = rows(&embeddings)?[0].iter().map(|x| x * x).sum();
        let first =
            || -> Result<f32> { Ok(rows(&similarities(&source, embeddings.clone())?)?[0][0]) };
        assert!(square > 2.0 && (first()? - 1.0).abs() < 1e-5);
        write(USAGE, r#"{"similarity_fn_name": "dot"}"#)?;
        assert!((first()? / square - 1.0).abs() < 1e-5);
        write(USAGE, r#"{"similarity_fn_name": "manhattan"}"#)?;
        assert!(first().unwrap_err().to_string().contains("`similarity_fn_name`"));
        Ok(())
    }

    #[test]
    fn a_folder_without_a_model_is_named() {
        for (folder, cause) in [("tests", "has no config.json"), ("Cargo.toml", "is not a folder")]
        {
            let error =
                embed(&Source::Folder(folder.into()), &[], Float::F32, &Device::cpu()).unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}
