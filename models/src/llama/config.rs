//! The `config.json` of Llama and its relatives.

use serde::Deserialize;
use serde_json::Value;
use twinsor::nn::{Init, RmsNorm};

use super::rope::Rope;
use crate::settings::{Settings, check_sizes, wrong};
use crate::transformer::{check_kind, read_eps};
use crate::{Error, Result};

/// A config may ask for any number, and each layer's settings are kept.
const MOST_LAYERS: usize = 1 << 12;

/// The sizes of a model, under the names that they have in its `config.json`. The default is the Llama 3.2 with
/// a billion parameters, without its rope scaling.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Settings")]
#[non_exhaustive]
pub struct Config {
    /// How many tokens there are.
    pub vocab_size: usize,
    /// The most tokens in a sequence.
    pub max_position_embeddings: usize,
    /// The width of a token's state.
    pub hidden_size: usize,
    /// The width inside each feed-forward network.
    pub intermediate_size: usize,
    /// How many blocks there are.
    pub num_hidden_layers: usize,
    /// The heads of queries in each attention.
    pub num_attention_heads: usize,
    /// The heads of keys and values, each of which serves as many of those.
    pub num_key_value_heads: usize,
    /// The width of a head.
    pub head_dim: usize,
    /// Whether the table that embeds tokens is also the output layer.
    pub tie_word_embeddings: bool,
    pub(super) rope: Rope,
    pub(super) biases: Biases,
    /// Whether each head of queries and of keys is normalised.
    pub(super) normalizes_heads: bool,
    /// How many tokens are seen in a layer that `slides`.
    pub(super) sliding_window: Option<usize>,
    /// For each layer; those past the end do not.
    pub(super) slides: Vec<bool>,
    /// For each layer, whether it has rope; those past the end do.
    pub(super) turns: Vec<bool>,
    rms_norm_eps: f64,
}

/// Which layers have a bias.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Biases {
    pub query_key_value: bool,
    pub attention_output: bool,
    pub feed_forward: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Llama,
    Mistral,
    Qwen2,
    Qwen3,
    SmolLm3,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            vocab_size: 128_256,
            max_position_embeddings: 131_072,
            hidden_size: 2048,
            intermediate_size: 8192,
            num_hidden_layers: 16,
            num_attention_heads: 32,
            num_key_value_heads: 8,
            head_dim: 64,
            tie_word_embeddings: true,
            rope: Rope::plain(500_000.0),
            biases: Biases::default(),
            normalizes_heads: false,
            sliding_window: None,
            slides: Vec::new(),
            turns: Vec::new(),
            rms_norm_eps: 1e-5,
        }
    }
}

impl TryFrom<Settings> for Config {
    type Error = Error;

    fn try_from(settings: Settings) -> Result<Self> {
        let kind: String = settings.or("model_type", "llama".into())?;
        // With what transformers takes for the context, rope's base and the heads of keys, if it is not told.
        let (family, context, theta, key_heads) = match &*kind {
            "llama" => (Family::Llama, 2048, 1e4, None),
            "mistral" => (Family::Mistral, 131_072, 1e4, Some(8)),
            "qwen2" => (Family::Qwen2, 32_768, 1e4, Some(32)),
            "qwen3" => (Family::Qwen3, 32_768, 1e4, Some(32)),
            "smollm3" => (Family::SmolLm3, 32_768, 2e6, Some(4)),
            _ => {
                let known = "only llama, mistral, qwen2, qwen3 and smollm3 are implemented";
                return Err(wrong("model_type", format_args!("`{kind:.80}`"), known));
            }
        };
        check_kind(&settings, &kind)?;
        settings.require("hidden_act", "silu", "only silu is implemented")?;
        settings.require("partial_rotary_factor", 1.0, "all of a head's features must turn")?;
        settings.require(
            "rope_interleaved",
            false,
            "only the pairs of transformers are implemented",
        )?;
        settings.require("is_causal", true, "a token must not see later ones")?;

        let (hidden_size, heads): (usize, usize) =
            (settings.get("hidden_size")?, settings.get("num_attention_heads")?);
        let layers = settings.get("num_hidden_layers")?;
        if layers > MOST_LAYERS {
            return Err(wrong("num_hidden_layers", layers, &format!("the most is {MOST_LAYERS}")));
        }
        let context = settings.or("max_position_embeddings", context)?;
        let (sliding_window, slides) = read_windows(&settings, family, layers)?;
        let usual_head = (family == Family::Qwen3).then_some(128);
        let config = Self {
            vocab_size: settings.get("vocab_size")?,
            max_position_embeddings: context,
            hidden_size,
            intermediate_size: settings.get("intermediate_size")?,
            num_hidden_layers: layers,
            num_attention_heads: heads,
            num_key_value_heads: settings.or("num_key_value_heads", key_heads)?.unwrap_or(heads),
            head_dim: settings.or("head_dim", usual_head)?.unwrap_or(hidden_size / heads.max(1)),
            tie_word_embeddings: settings.or("tie_word_embeddings", family == Family::SmolLm3)?,
            rope: Rope::read(&settings, theta, context)?,
            biases: read_biases(&settings, family)?,
            normalizes_heads: family == Family::Qwen3,
            sliding_window,
            slides,
            turns: if family == Family::SmolLm3 {
                read_turns(&settings, layers)?
            } else {
                Vec::new()
            },
            rms_norm_eps: read_eps(&settings, "rms_norm_eps", 1e-6)?,
        };
        config.check()?;
        Ok(config)
    }
}

fn read_biases(settings: &Settings, family: Family) -> Result<Biases> {
    let (attention, feed_forward) =
        (settings.or("attention_bias", false)?, settings.or("mlp_bias", false)?);
    let query_key_value = attention || family == Family::Qwen2;
    Ok(Biases {
        query_key_value,
        attention_output: attention && family != Family::Qwen2,
        feed_forward,
    })
}

/// The window, and which of so many `layers` have it.
fn read_windows(
    settings: &Settings,
    family: Family,
    layers: usize,
) -> Result<(Option<usize>, Vec<bool>)> {
    let first = match family {
        Family::Mistral => 0,
        Family::Qwen2 | Family::Qwen3 if settings.or("use_sliding_window", false)? => {
            settings.or("max_window_layers", 28)?
        }
        Family::Llama => {
            settings.require(
                "sliding_window",
                Value::Null,
                "a llama has none: its `model_type` would be mistral",
            )?;
            layers
        }
        Family::Qwen2 | Family::Qwen3 | Family::SmolLm3 => {
            settings.require("use_sliding_window", false, "that is not implemented")?;
            layers
        }
    };
    let window = settings.or("sliding_window", Some(4096))?;
    check_sizes(&[("sliding_window", window.filter(|_| first < layers).unwrap_or(1))])?;
    let Some(kinds) = per_layer::<String>(settings, "layer_types", layers)? else {
        return Ok((window, (0..layers).map(|layer| layer >= first).collect()));
    };
    let slides = kinds.iter().map(|kind| match &**kind {
        "full_attention" => Ok(false),
        "sliding_attention" if window.is_some_and(|window| window > 0) => Ok(true),
        _ => Err(wrong(
            "layer_types",
            format_args!("`{kind:.80}`"),
            "a layer has full attention, or a `sliding_window`",
        )),
    });
    Ok((window, slides.collect::<Result<_>>()?))
}

/// Which layers of a SmolLM3 have rope. Despite its name, `no_rope_layers` is 1 for those.
fn read_turns(settings: &Settings, layers: usize) -> Result<Vec<bool>> {
    let interval = settings.or("no_rope_layer_interval", 4)?;
    Ok(match per_layer::<u8>(settings, "no_rope_layers", layers)? {
        Some(flags) => flags.into_iter().map(|flag| flag != 0).collect(),
        None => (1..=layers).map(|layer| !layer.is_multiple_of(interval)).collect(),
    })
}

fn per_layer<T: serde::de::DeserializeOwned>(
    settings: &Settings,
    key: &str,
    layers: usize,
) -> Result<Option<Vec<T>>> {
    match settings.or::<Option<Vec<T>>>(key, None)? {
        Some(list) if list.len() != layers => Err(wrong(
            key,
            format_args!("{} long", list.len()),
            &format!("there are {layers} layers"),
        )),
        list => Ok(list),
    }
}

impl Config {
    /// Checks the fields that a program can change.
    pub(super) fn check(&self) -> Result<()> {
        let (heads, key_heads) = (self.num_attention_heads, self.num_key_value_heads);
        check_sizes(&[
            ("vocab_size", self.vocab_size),
            ("max_position_embeddings", self.max_position_embeddings),
            ("hidden_size", self.hidden_size),
            ("intermediate_size", self.intermediate_size),
            ("num_attention_heads", heads),
            ("num_key_value_heads", key_heads),
            ("head_dim", self.head_dim),
        ])?;
        if !heads.is_multiple_of(key_heads) {
            return Err(wrong(
                "num_key_value_heads",
                key_heads,
                &format!("those cannot serve {heads} heads"),
            ));
        } else if !self.head_dim.is_multiple_of(2) {
            return Err(wrong("head_dim", self.head_dim, "rope needs pairs of features"));
        }
        Ok(())
    }

    /// The bytes that a cache takes for each token, if each value takes `bits`.
    pub fn cache_bytes(&self, bits: usize) -> usize {
        [self.num_hidden_layers, self.num_key_value_heads, self.head_dim]
            .into_iter()
            .fold(bits / 4, usize::saturating_mul)
    }

    pub(super) fn rms_norm(&self, width: usize, init: &Init) -> twinsor::Result<RmsNorm> {
        Ok(RmsNorm::new([width], init)?.eps(self.rms_norm_eps))
    }

    pub(super) fn eps(&self) -> f64 {
        self.rms_norm_eps
    }
}
