//! How llama.cpp names a model's settings and tensors.

use serde_json::{Map, Value, json};
use twinsor::io::{ByteSource, MetadataValue, TensorFile};
use twinsor::{DType, Device};

use super::Config;
use super::config::Biases;
use crate::settings::{Settings, wrong};
use crate::{Error, Result};

/// The tensor that rope's frequencies are divided by.
pub(super) const DIVISORS: &str = "rope_freqs.weight";

/// The keys after the architecture's name, with those of transformers.
const SETTINGS: [(&str, &str); 10] = [
    ("context_length", "max_position_embeddings"),
    ("embedding_length", "hidden_size"),
    ("feed_forward_length", "intermediate_size"),
    ("block_count", "num_hidden_layers"),
    ("attention.head_count", "num_attention_heads"),
    ("attention.head_count_kv", "num_key_value_heads"),
    ("attention.key_length", "head_dim"),
    ("attention.layer_norm_rms_epsilon", "rms_norm_eps"),
    ("attention.causal", "is_causal"),
    ("rope.freq_base", "rope_theta"),
];

/// The same within `rope_scaling`.
const SCALING: [(&str, &str); 6] = [
    ("rope.scaling.type", "rope_type"),
    ("rope.scaling.factor", "factor"),
    ("rope.scale_linear", "factor"),
    ("rope.scaling.original_context_length", "original_max_position_embeddings"),
    ("rope.scaling.yarn_beta_fast", "beta_fast"),
    ("rope.scaling.yarn_beta_slow", "beta_slow"),
];

/// Parts of the names of transformers, with those of llama.cpp.
const NAMES: [(&str, &str); 15] = [
    ("model.embed_tokens", "token_embd"),
    ("model.norm", "output_norm"),
    ("model.layers", "blk"),
    ("lm_head", "output"),
    ("input_layernorm", "attn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("self_attn.q_norm", "attn_q_norm"),
    ("self_attn.k_norm", "attn_k_norm"),
    ("post_attention_layernorm", "ffn_norm"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

/// What a GGUF file calls its kind of model.
pub(super) fn architecture(file: &TensorFile) -> Option<&str> {
    file.metadata().get("general.architecture").map(String::as_str)
}

pub(super) fn tensor_name(name: &str) -> String {
    NAMES.iter().fold(name.into(), |name, (ours, theirs)| name.replace(ours, theirs))
}

/// Whether the two features that rope turns together are neighbours in this tensor's rows.
pub(super) fn is_interleaved(file: &TensorFile, name: &str) -> bool {
    matches!(architecture(file), Some("llama" | "smollm3"))
        && [".attn_q.", ".attn_k."].iter().any(|it| name.contains(it))
}

/// The order of so many interleaved `rows` that puts those features in the two halves of their head.
pub(super) fn half_split_rows(rows: usize, head_dim: usize) -> Vec<u32> {
    let source = |row: usize| {
        row - row % head_dim + row % (head_dim / 2) * 2 + row % head_dim / (head_dim / 2)
    };
    (0..rows).map(|row| source(row) as u32).collect()
}

impl Config {
    /// The settings that a GGUF file holds.
    ///
    /// # Errors
    /// If it is another kind of model, or lacks a setting, or has one that is not implemented.
    pub fn from_gguf(file: &TensorFile) -> Result<Self> {
        let kind = architecture(file)
            .ok_or_else(|| Error::Config("`general.architecture` is missing".into()))?;
        if !["llama", "qwen2", "qwen3", "smollm3"].contains(&kind) {
            let known =
                "only llama (which Mistral is too), qwen2, qwen3 and smollm3 are implemented";
            return Err(wrong("general.architecture", format_args!("`{kind:.80}`"), known));
        }
        let own = file.typed_metadata().iter().filter_map(|(key, value)| {
            Some((key.strip_prefix(kind)?.strip_prefix('.')?.to_owned(), to_json(value)))
        });
        let mut own = Settings(own.collect());
        let mut settings = take(&mut own, &SETTINGS);
        let mut scaling = take(&mut own, &SCALING);
        let is_scaled = scaling.get("factor").is_some_and(|factor| *factor != 0.0);
        if is_scaled && scaling.entry("rope_type").or_insert("linear".into()) != "none" {
            settings.insert("rope_scaling".into(), scaling.into());
        }
        let vocabulary = file.entry("token_embd.weight")?.shape().first().copied();
        settings
            .extend([("model_type".into(), kind.into()), ("vocab_size".into(), vocabulary.into())]);
        settings.insert("tie_word_embeddings".into(), (!file.contains("output.weight")).into());
        settings.entry("rope_theta").or_insert(json!(10_000));
        for key in ["num_key_value_heads", "head_dim"] {
            settings.entry(key).or_insert(Value::Null);
        }
        // An error should name the key as the file does.
        let renamed = |error: Error| {
            let rename = |text: String, (theirs, ours): &(&str, &str)| {
                text.replace(&format!("`{ours}`"), &format!("`{kind}.{theirs}`"))
            };
            Error::Config(SETTINGS.iter().chain(&SCALING).fold(error.to_string(), rename))
        };
        let mut config = Self::try_from(Settings(settings)).map_err(renamed)?;
        config
            .take_rest(&own)
            .map_err(|cause| Error::Config(format!("among the keys of `{kind}`, {cause}")))?;
        config.take_tensors(file)?;
        Ok(config)
    }

    /// The same for a file that was [opened](TensorFile::open_async) from `source`: one setting may be a tensor.
    ///
    /// # Errors
    /// As for [`from_gguf`](Self::from_gguf), or if the source fails.
    pub async fn from_gguf_async(file: &TensorFile, source: &impl ByteSource) -> Result<Self> {
        Self::from_gguf(&file.fetch(source, file.contains(DIVISORS).then_some(DIVISORS)).await?)
    }

    /// Takes the settings that transformers has no like of, and refuses any that would change the model.
    fn take_rest(&mut self, rest: &Settings) -> Result<()> {
        for (key, value) in &rest.0 {
            match &**key {
                "attention.sliding_window" => {
                    self.sliding_window = Some(rest.get(key)?).filter(|&window| window > 0);
                    self.slides = vec![self.sliding_window.is_some(); self.num_hidden_layers];
                }
                "attention.value_length" | "rope.dimension_count" => {
                    rest.require(
                        key,
                        self.head_dim,
                        &format!("a head has {} features", self.head_dim),
                    )?;
                }
                "expert_count" | "expert_used_count" => {
                    rest.require(key, 0, "experts are not implemented")?
                }
                "vocab_size" | "rope.scaling.finetuned" | "tensor_data_layout" => {}
                _ => {
                    return Err(wrong(
                        key,
                        format_args!("{:.80}", value.to_string()),
                        "that is not implemented",
                    ));
                }
            }
        }
        Ok(())
    }

    /// Takes what only the tensors tell.
    fn take_tensors(&mut self, file: &TensorFile) -> Result<()> {
        let [query_key_value, attention_output, feed_forward] = ["attn_q", "attn_output", "ffn_up"]
            .map(|layer| file.contains(&format!("blk.0.{layer}.bias")));
        self.biases = Biases { query_key_value, attention_output, feed_forward };
        if !file.contains(DIVISORS) {
            return Ok(());
        }
        let (shape, pairs) = (file.entry(DIVISORS)?.shape(), self.head_dim / 2);
        if shape != [pairs] {
            return Err(Error::Config(format!(
                "`{DIVISORS}` has the shape {shape:?}, but a head has {pairs} pairs"
            )));
        }
        self.rope.divisors = file.load_as(DIVISORS, DType::F32, &Device::cpu())?.to_vec()?;
        Ok(())
    }
}

/// Moves the settings of those `names` out of `own`, under their second names.
fn take(own: &mut Settings, names: &[(&str, &str)]) -> Map<String, Value> {
    names.iter().filter_map(|&(theirs, ours)| Some((ours.into(), own.0.remove(theirs)?))).collect()
}

fn to_json(value: &MetadataValue) -> Value {
    match value {
        MetadataValue::Bool(truth) => json!(truth),
        MetadataValue::Integer(integer) => {
            i64::try_from(*integer).map_or(json!(*integer as f64), Value::from)
        }
        MetadataValue::Float(float) => json!(float),
        MetadataValue::Text(text) => json!(text),
        MetadataValue::Array(values) => values.iter().map(to_json).collect(),
        _ => Value::Null,
    }
}
