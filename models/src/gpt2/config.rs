//! GPT-2's `config.json`.

use serde::Deserialize;
use twinsor::nn::{Init, LayerNorm};

use crate::settings::{Settings, check_sizes};
use crate::transformer::{Activation, check_heads, check_kind, read_eps};
use crate::{Error, Result};

/// The sizes of a GPT-2, under the names that they have in its `config.json`. The default is the
/// smallest of the paper's, with 124 million parameters.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Settings")]
#[non_exhaustive]
pub struct Config {
    /// How many tokens there are.
    pub vocab_size: usize,
    /// The most tokens in a sequence.
    pub n_positions: usize,
    /// The width of a token's state.
    pub n_embd: usize,
    /// How many blocks there are.
    pub n_layer: usize,
    /// How many heads share that width in each attention.
    pub n_head: usize,
    /// The width inside each feed-forward network, if it is not four times `n_embd`.
    pub n_inner: Option<usize>,
    /// The token that starts a text.
    pub bos_token_id: Option<u32>,
    /// The token that ends a text.
    pub eos_token_id: Option<u32>,
    pub(super) activation_function: Activation,
    layer_norm_epsilon: f64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            vocab_size: 50257,
            n_positions: 1024,
            n_embd: 768,
            n_layer: 12,
            n_head: 12,
            n_inner: None,
            bos_token_id: Some(50256),
            eos_token_id: Some(50256),
            activation_function: Activation::GeluNew,
            layer_norm_epsilon: 1e-5,
        }
    }
}

impl TryFrom<Settings> for Config {
    type Error = Error;

    fn try_from(settings: Settings) -> Result<Self> {
        check_kind(&settings, "gpt2")?;
        let scaling = "attention must be scaled by the depth of its heads, and by nothing else";
        settings.require("scale_attn_weights", true, scaling)?;
        settings.require("scale_attn_by_inverse_layer_idx", false, scaling)?;
        let tying = "an output layer that is not the table of words is not supported";
        settings.require("tie_word_embeddings", true, tying)?;
        // transformers takes some sizes under BERT's names too, and prefers those.
        let size = |key, synonym, default| settings.or(synonym, settings.or(key, default)?);
        let usual = Self::default();
        let config = Self {
            vocab_size: settings.or("vocab_size", usual.vocab_size)?,
            n_positions: size("n_positions", "max_position_embeddings", usual.n_positions)?,
            n_embd: size("n_embd", "hidden_size", usual.n_embd)?,
            n_layer: size("n_layer", "num_hidden_layers", usual.n_layer)?,
            n_head: size("n_head", "num_attention_heads", usual.n_head)?,
            n_inner: settings.or("n_inner", usual.n_inner)?,
            bos_token_id: settings.or("bos_token_id", usual.bos_token_id)?,
            eos_token_id: settings.or("eos_token_id", usual.eos_token_id)?,
            activation_function: settings.or("activation_function", usual.activation_function)?,
            layer_norm_epsilon: read_eps(
                &settings,
                "layer_norm_epsilon",
                usual.layer_norm_epsilon,
            )?,
        };
        config.check()?;
        Ok(config)
    }
}

impl Config {
    /// Checks the fields that a program can change.
    pub(super) fn check(&self) -> Result<()> {
        check_sizes(&[
            ("vocab_size", self.vocab_size),
            ("n_positions", self.n_positions),
            ("n_embd", self.n_embd),
            ("n_inner", self.n_inner.unwrap_or(self.n_embd)),
        ])?;
        check_heads(self.n_embd, "n_head", self.n_head)
    }

    pub(super) fn layer_norm(&self, init: &Init) -> Result<LayerNorm> {
        Ok(LayerNorm::new([self.n_embd], init)?.eps(self.layer_norm_epsilon))
    }
}
