//! BERT's `config.json`.

use serde::Deserialize;
use twinsor::nn::{Init, LayerNorm};

use crate::settings::{Settings, check_sizes};
use crate::transformer::{Activation, check_heads, check_kind, read_eps};
use crate::{Error, Result};

const EPS: f64 = 1e-12;

/// The sizes of a BERT, under the names that they have in its `config.json`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Settings")]
#[non_exhaustive]
pub struct Config {
    /// How many tokens there are.
    pub vocab_size: usize,
    /// The width of a token's state.
    pub hidden_size: usize,
    /// How many transformer layers there are.
    pub num_hidden_layers: usize,
    /// How many heads share that width in each attention.
    pub num_attention_heads: usize,
    /// The width inside each feed-forward network.
    pub intermediate_size: usize,
    /// The most tokens in a sequence.
    pub max_position_embeddings: usize,
    /// How many segments a sequence can have.
    pub type_vocab_size: usize,
    pub(super) hidden_act: Activation,
    layer_norm_eps: f64,
    /// The token whose embedding gets no gradient.
    pub(super) pad_token_id: Option<usize>,
    /// The classes of transformers that the checkpoint was saved from.
    pub(super) architectures: Vec<String>,
}

impl TryFrom<Settings> for Config {
    type Error = Error;

    fn try_from(settings: Settings) -> Result<Self> {
        check_kind(&settings, "bert")?;
        let only_absolute = "only `absolute` position embeddings are supported";
        settings.require("position_embedding_type", "absolute", only_absolute)?;
        for key in ["is_decoder", "is_causal"] {
            settings.require(key, false, "BERT as a decoder is not supported")?;
        }
        let config = Self {
            vocab_size: settings.get("vocab_size")?,
            hidden_size: settings.get("hidden_size")?,
            num_hidden_layers: settings.get("num_hidden_layers")?,
            num_attention_heads: settings.get("num_attention_heads")?,
            intermediate_size: settings.get("intermediate_size")?,
            max_position_embeddings: settings.get("max_position_embeddings")?,
            type_vocab_size: settings.get("type_vocab_size")?,
            hidden_act: settings.get("hidden_act")?,
            layer_norm_eps: read_eps(&settings, "layer_norm_eps", EPS)?,
            pad_token_id: settings.or("pad_token_id", Some(0))?,
            architectures: settings.or::<Option<_>>("architectures", None)?.unwrap_or_default(),
        };
        config.check()?;
        Ok(config)
    }
}

impl Config {
    /// The sizes of MiniLM-L6-H384 (Wang et al., 2020), which `all-MiniLM-L6-v2` has.
    pub fn minilm() -> Self {
        Self {
            vocab_size: 30522,
            hidden_size: 384,
            num_hidden_layers: 6,
            num_attention_heads: 12,
            intermediate_size: 1536,
            max_position_embeddings: 512,
            type_vocab_size: 2,
            hidden_act: Activation::Gelu,
            layer_norm_eps: EPS,
            pad_token_id: Some(0),
            architectures: Vec::new(),
        }
    }

    /// Checks the fields that a program can change.
    pub(super) fn check(&self) -> Result<()> {
        check_sizes(&[
            ("vocab_size", self.vocab_size),
            ("hidden_size", self.hidden_size),
            ("intermediate_size", self.intermediate_size),
            ("max_position_embeddings", self.max_position_embeddings),
            ("type_vocab_size", self.type_vocab_size),
        ])?;
        check_heads(self.hidden_size, "num_attention_heads", self.num_attention_heads)
    }

    pub(super) fn layer_norm(&self, init: &Init) -> Result<LayerNorm> {
        Ok(LayerNorm::new([self.hidden_size], init)?.eps(self.layer_norm_eps))
    }
}
