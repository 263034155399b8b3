//! The tokenizer that a GGUF file describes, built to give the tokens that llama.cpp does.

use std::cmp::Reverse;

use serde_json::{Value, json};
use tokenizers::models::bpe::{BPE, Merges, Vocab};
use tokenizers::{AddedToken, DecoderWrapper, NormalizerWrapper, PreTokenizerWrapper};
use twinsor::io::{MetadataValue, TensorFile};

use super::Tokenizer;
use super::template::Template;
use super::tokenizer::invalid;
use crate::settings::wrong;
use crate::{Error, Result};

/// The kinds of token that are looked for before a text is split.
const UNKNOWN: u8 = 2;
const CONTROL: u8 = 3;
const USER_DEFINED: u8 = 4;

/// Files name one token that ends a text, and often not the one that ends a turn.
const ENDS: [&str; 6] =
    ["<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|im_end|>", "<|end|>", "<|endoftext|>"];

/// How each family splits a text into words.
const GPT2: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)";
const LLAMA3: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const QWEN2: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
/// llama.cpp tells only the cases of ASCII's letters apart.
const TEKKEN: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{L}&&[^a-z]]*[\p{L}&&[^A-Z]]+",
    r"|[^\r\n\p{L}\p{N}]?[\p{L}&&[^a-z]]+[\p{L}&&[^A-Z]]*",
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);

/// The metadata under `tokenizer.ggml`.
struct Keys<'a>(&'a TensorFile);

impl<'a> Keys<'a> {
    fn optional<T>(
        &self,
        key: &str,
        read: impl Fn(&'a MetadataValue) -> Option<T>,
    ) -> Result<Option<T>> {
        let misfit = || Error::Config(format!("`tokenizer.ggml.{key}` has the wrong type"));
        let value = self.0.typed_metadata().get(&format!("tokenizer.ggml.{key}"));
        value.map(|value| read(value).ok_or_else(misfit)).transpose()
    }

    fn get<T>(&self, key: &str, read: impl Fn(&'a MetadataValue) -> Option<T>) -> Result<T> {
        self.optional(key, read)?
            .ok_or_else(|| Error::Config(format!("`tokenizer.ggml.{key}` is missing")))
    }
}

fn list<'a, T>(
    read: fn(&'a MetadataValue) -> Option<T>,
) -> impl Fn(&'a MetadataValue) -> Option<Vec<T>> {
    move |value| value.as_array()?.iter().map(read).collect()
}

/// A tokenizer with what its kind does unless the file says otherwise.
struct Built {
    inner: tokenizers::Tokenizer,
    adds_bos: bool,
}

impl Tokenizer {
    /// Reads the tokenizer and the chat template of a GGUF file: byte-level BPE, or SentencePiece.
    ///
    /// # Errors
    /// If the file has none, or one of another kind.
    pub fn from_gguf(file: &TensorFile) -> Result<Self> {
        let keys = Keys(file);
        let build = match keys.get("model", MetadataValue::as_text)? {
            "gpt2" => byte_level,
            "llama" => sentencepiece,
            other => {
                let known = "only gpt2 (byte-level BPE) and llama (SentencePiece) are implemented";
                return Err(wrong("tokenizer.ggml.model", format_args!("`{other:.80}`"), known));
            }
        };
        let tokens = keys.get("tokens", list(MetadataValue::as_text))?;
        let Built { mut inner, adds_bos } = build(&keys, &tokens)?;
        let kinds =
            keys.optional("token_type", list(MetadataValue::as_integer::<u8>))?.unwrap_or_default();
        let added = tokens.iter().zip(kinds).filter_map(|(&token, kind)| {
            let is_control = matches!(kind, UNKNOWN | CONTROL) || ENDS.contains(&token);
            (is_control || kind == USER_DEFINED)
                .then(|| AddedToken::from(token, is_control).normalized(false))
        });
        inner.add_tokens(&added.collect::<Vec<_>>());

        let mut tokenizer = Self::new(inner)?;
        let id = |name: &str| {
            keys.optional(&format!("{name}_token_id"), MetadataValue::as_integer::<u32>)
        };
        let [bos, eos] = [
            id("bos")?.or(tokenizer.token_named("<s>")),
            id("eos")?.or(tokenizer.token_named("</s>")),
        ];
        let adds_bos = keys.optional("add_bos_token", MetadataValue::as_bool)?.unwrap_or(adds_bos);
        tokenizer.first = bos.filter(|_| adds_bos);
        let named = ENDS.map(|name| tokenizer.token_named(name));
        tokenizer.ends = [eos, id("eot")?, id("eom")?].into_iter().chain(named).flatten().collect();
        let names = [("bos_token", bos), ("eos_token", eos)].into_iter();
        let names =
            names.filter_map(|(key, token)| Some((key, (*tokens.get(token? as usize)?).into())));
        let template = file.metadata().get("tokenizer.chat_template");
        tokenizer.template = template.map(|source| Template::new(source, names)).transpose()?;
        Ok(tokenizer)
    }
}

fn vocabulary(tokens: &[&str]) -> Vocab {
    tokens.iter().map(|&token| token.into()).zip(0..).collect()
}

fn part<T: serde::de::DeserializeOwned>(description: Value) -> Result<Option<T>> {
    serde_json::from_value(description).map(Some).map_err(invalid)
}

fn byte_level(keys: &Keys<'_>, tokens: &[&str]) -> Result<Built> {
    // The last says whether a word that is a token stays whole, and a text begins with a token of its own.
    let (patterns, is_tiktoken): (&[&str], _) = match keys.get("pre", MetadataValue::as_text)? {
        "llama-bpe" | "llama3" | "llama-v3" | "falcon3" => (&[LLAMA3], true),
        "smaug-bpe" => (&[LLAMA3], false),
        "tekken" => (&[TEKKEN], true),
        "qwen2" | "deepseek-r1-qwen" => (&[QWEN2], false),
        "smollm" => (&[r"\p{N}", GPT2], false),
        "gpt-2" => (&[GPT2], false),
        other => {
            return Err(wrong(
                "tokenizer.ggml.pre",
                format_args!("`{other:.80}`"),
                "that is not implemented",
            ));
        }
    };
    let vocabulary = vocabulary(tokens);
    let merges = keys
        .optional("merges", list(MetadataValue::as_text))?
        .unwrap_or_default()
        .into_iter()
        .filter_map(|merge| merge.split_once(' '));
    let is_known = |(a, b): &(&str, &str)| {
        [*a, *b, &format!("{a}{b}")].iter().all(|&it| vocabulary.contains_key(it))
    };
    let merges: Merges = merges.filter(is_known).map(|(a, b)| (a.into(), b.into())).collect();
    let model = BPE::builder().vocab_and_merges(vocabulary, merges).ignore_merges(is_tiktoken);

    let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false});
    let split = |pattern| json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false});
    let steps: Vec<_> = patterns.iter().map(split).chain([bytes.clone()]).collect();
    let mut inner = tokenizers::Tokenizer::new(model.build().map_err(invalid)?);
    inner.with_pre_tokenizer(part::<PreTokenizerWrapper>(
        json!({"type": "Sequence", "pretokenizers": steps}),
    )?);
    inner.with_decoder(part::<DecoderWrapper>(bytes)?);
    Ok(Built { inner, adds_bos: is_tiktoken })
}

fn sentencepiece(keys: &Keys<'_>, tokens: &[&str]) -> Result<Built> {
    let (vocabulary, scores) =
        (vocabulary(tokens), keys.get("scores", list(MetadataValue::as_float))?);
    let merges = merges_by_score(tokens, &scores, &vocabulary);
    let mut model = BPE::builder().byte_fallback(true).fuse_unk(true);
    if vocabulary.contains_key("<unk>") {
        model = model.unk_token("<unk>".into());
    }
    let mut inner = tokenizers::Tokenizer::new(
        model.vocab_and_merges(vocabulary, merges).build().map_err(invalid)?,
    );

    let replace = |from, to| json!({"type": "Replace", "pattern": {"String": from}, "content": to});
    let mut steps = vec![replace(" ", "▁")];
    let mut undoing =
        vec![replace("▁", " "), json!({"type": "ByteFallback"}), json!({"type": "Fuse"})];
    if keys.optional("add_space_prefix", MetadataValue::as_bool)?.unwrap_or(true) {
        steps.push(json!({"type": "Prepend", "prepend": "▁"}));
        undoing.push(json!({"type": "Strip", "content": " ", "start": 1, "stop": 0}));
    }
    inner.with_normalizer(part::<NormalizerWrapper>(
        json!({"type": "Sequence", "normalizers": steps}),
    )?);
    inner.with_decoder(part::<DecoderWrapper>(json!({"type": "Sequence", "decoders": undoing}))?);
    Ok(Built { inner, adds_bos: true })
}

/// SentencePiece merges the two neighbours that make the token with the best score, and of equals the leftmost. So
/// each way to cut a token in two is a merge. Among equals, as runs of spaces are, a longer left part comes first: it is
/// the one that has been growing from the left.
fn merges_by_score(tokens: &[&str], scores: &[f64], vocabulary: &Vocab) -> Merges {
    let cuts = tokens.iter().zip(scores).flat_map(|(token, &score)| {
        token.char_indices().skip(1).map(move |(at, _)| (score, token.split_at(at)))
    });
    let mut cuts: Vec<_> = cuts
        .filter(|(_, (a, b))| vocabulary.contains_key(*a) && vocabulary.contains_key(*b))
        .collect();
    cuts.sort_by_key(|(_, (left, _))| Reverse(left.len()));
    cuts.sort_by(|a, b| b.0.total_cmp(&a.0));
    cuts.into_iter().map(|(_, (a, b))| (a.into(), b.into())).collect()
}
