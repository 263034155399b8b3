//! BERT, the bidirectional transformer encoder of Devlin et al. (2018).
//!
//! ```no_run
//! use twinsor::{DType, Device, Tensor};
//! use twinsor_models::{Weights, bert::Bert, read_config};
//!
//! let device = Device::best()?;
//! let weights = Weights::open("bert/model.safetensors", DType::F32, &device)?;
//! let bert = Bert::load(&read_config("bert/config.json")?, &weights)?;
//! let states = bert.forward(&Tensor::new([[101, 7592, 102]], &device)?, None, None)?;
//! # Ok::<(), twinsor_models::Error>(())
//! ```

use serde::Deserialize;
use twinsor::{AttentionOptions, DType, Keep, NewAxis, Tensor, s};

use crate::layers::{Activation, LayerNorm, Linear};
use crate::{Error, Result, Weights};

/// The sizes of a BERT, under the names that they have in its `config.json`.
#[derive(Clone, Debug, Deserialize)]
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
    hidden_act: Activation,
    layer_norm_eps: Option<f64>,
    model_type: Option<String>,
    position_embedding_type: Option<String>,
    is_decoder: Option<bool>,
}

impl Config {
    /// Refuses BERT's relatives, whose parameters would load and then give wrong answers.
    fn check(&self) -> Result<()> {
        let (width, heads) = (self.hidden_size, self.num_attention_heads);
        let other_than = |usual, given: &Option<String>| given.clone().filter(|x| x != usual);
        let fault = if let Some(model) = other_than("bert", &self.model_type) {
            format!("the model is a `{model}`, not a `bert`")
        } else if let Some(kind) = other_than("absolute", &self.position_embedding_type) {
            format!("`{kind}` position embeddings are not supported")
        } else if self.is_decoder == Some(true) {
            "BERT as a decoder is not supported".into()
        } else if width.checked_rem(heads) != Some(0) {
            format!("{heads} heads cannot share a hidden size of {width}")
        } else {
            return Ok(());
        };
        Err(Error::Config(fault))
    }

    fn layer_norm(&self, weights: &Weights) -> Result<LayerNorm> {
        let eps = self.layer_norm_eps.unwrap_or(1e-12);
        LayerNorm::load(&weights.at("LayerNorm"), self.hidden_size, eps)
    }
}

/// The encoder, without a head for any task.
pub struct Bert {
    embeddings: Embeddings,
    layers: Vec<Layer>,
}

impl Bert {
    /// Loads the encoder, also from the checkpoint of a model that has a head.
    ///
    /// # Errors
    /// If the config is not a plain BERT's, or a parameter is missing or does not fit it.
    pub fn load(config: &Config, weights: &Weights) -> Result<Self> {
        config.check()?;
        let nested = weights.contains("bert.embeddings.word_embeddings.weight");
        let weights = if nested { &weights.at("bert") } else { weights };
        let layer = |number| Layer::load(config, &weights.at("encoder.layer").at(number));
        Ok(Self {
            embeddings: Embeddings::load(config, &weights.at("embeddings"))?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?,
        })
    }

    /// The last layer's state of each token: `[batch, length, hidden_size]`.
    ///
    /// The inputs are `[batch, length]`. `mask` is false or 0 at padding, which no token attends
    /// to; without it there is none. `segments` are all 0 unless they are given.
    ///
    /// # Errors
    /// If the shapes differ or are too long for the model. A token that is not in the vocabulary
    /// fails the result when that is read.
    pub fn forward(
        &self,
        tokens: &Tensor,
        mask: Option<&Tensor>,
        segments: Option<&Tensor>,
    ) -> Result<Tensor> {
        let shape = tokens.shape();
        for given in [Some(tokens), mask, segments].into_iter().flatten().map(Tensor::shape) {
            if given.len() != 2 || given != shape {
                let fault = format!("the inputs must all be [batch, length], but one is {given:?}");
                return Err(Error::Input(fault));
            }
        }
        // The same keys are hidden from every head and every query.
        let keys = mask.map(|mask| mask.to_dtype(DType::Bool).slice(s![.., NewAxis, NewAxis]));
        let keys = keys.transpose()?;
        let embedded = self.embeddings.forward(tokens, segments)?;
        self.layers.iter().try_fold(embedded, |x, layer| layer.forward(&x, keys.as_ref()))
    }

    /// A unit vector for each sequence, `[batch, hidden_size]` in f32: the mean state of its tokens
    /// without the padding, normalised, as in Sentence-BERT (Reimers and Gurevych, 2019).
    ///
    /// # Errors
    /// As for [`forward`](Self::forward).
    pub fn embed(&self, tokens: &Tensor, mask: &Tensor) -> Result<Tensor> {
        let states = self.forward(tokens, Some(mask), None)?.to_dtype(DType::F32);
        // Dividing by the number of tokens would not change the direction.
        let total = mask.to_dtype(DType::Bool).unsqueeze(-1)?.if_else(states, 0.0).sum(1)?;
        let length = (&total * &total).sum(Keep(-1))?.sqrt();
        Ok(total / length.clamp_min(1e-12))
    }
}

/// A token's first state: the sum of what is learned for its word, its segment and its position.
struct Embeddings {
    words: Tensor,
    segments: Tensor,
    positions: Tensor,
    norm: LayerNorm,
}

impl Embeddings {
    fn load(config: &Config, weights: &Weights) -> Result<Self> {
        let table = |name, rows| weights.at(name).get("weight", &[rows, config.hidden_size]);
        Ok(Self {
            words: table("word_embeddings", config.vocab_size)?,
            segments: table("token_type_embeddings", config.type_vocab_size)?,
            positions: table("position_embeddings", config.max_position_embeddings)?,
            norm: config.layer_norm(weights)?,
        })
    }

    fn forward(&self, tokens: &Tensor, segments: Option<&Tensor>) -> Result<Tensor> {
        let (length, most) = (tokens.size(1)?, self.positions.size(0)?);
        if length > most {
            return Err(Error::Input(format!("the model takes {most} tokens, not {length}")));
        }
        let segments = match segments {
            Some(segments) => self.segments.index_select(0, segments)?,
            None => self.segments.select(0, 0)?,
        };
        let words = self.words.index_select(0, tokens)?;
        self.norm.forward(&(words + segments + self.positions.narrow(0, 0, length)?))
    }
}

/// Self-attention and then a feed-forward network, each added to its input and normalised.
struct Layer {
    attention: SelfAttention,
    attention_norm: LayerNorm,
    expand: Linear,
    activation: Activation,
    contract: Linear,
    output_norm: LayerNorm,
}

impl Layer {
    fn load(config: &Config, weights: &Weights) -> Result<Self> {
        let (width, inner) = (config.hidden_size, config.intermediate_size);
        Ok(Self {
            attention: SelfAttention::load(config, &weights.at("attention"))?,
            attention_norm: config.layer_norm(&weights.at("attention.output"))?,
            expand: Linear::load(&weights.at("intermediate.dense"), width, inner)?,
            activation: config.hidden_act,
            contract: Linear::load(&weights.at("output.dense"), inner, width)?,
            output_norm: config.layer_norm(&weights.at("output"))?,
        })
    }

    fn forward(&self, x: &Tensor, mask: Option<&Tensor>) -> Result<Tensor> {
        let x = self.attention_norm.forward(&(self.attention.forward(x, mask)? + x))?;
        let inner = self.activation.forward(&self.expand.forward(&x)?);
        self.output_norm.forward(&(self.contract.forward(&inner)? + x))
    }
}

struct SelfAttention {
    query_key_value: Linear,
    output: Linear,
    heads: usize,
}

impl SelfAttention {
    fn load(config: &Config, weights: &Weights) -> Result<Self> {
        let linear = |name| Linear::load(&weights.at(name), config.hidden_size, config.hidden_size);
        let parts = [linear("self.query")?, linear("self.key")?, linear("self.value")?];
        Ok(Self {
            query_key_value: Linear::joined(&parts)?,
            output: linear("output.dense")?,
            heads: config.num_attention_heads,
        })
    }

    fn forward(&self, x: &Tensor, mask: Option<&Tensor>) -> Result<Tensor> {
        let (batch, length, depth) = (x.size(0)?, x.size(1)?, x.size(2)? / self.heads);
        let projected = self.query_key_value.forward(x)?;
        let parts = projected.reshape([batch, length, 3, self.heads, depth])?;
        // Query, key and value are views of the one product: [batch, heads, length, depth].
        let part = |number| parts.select(2, number)?.transpose(1, 2);
        let options = AttentionOptions::default().mask(mask);
        let attended = part(0)?.scaled_dot_product_attention(&part(1)?, &part(2)?, options)?;
        self.output.forward(&attended.transpose(1, 2)?.reshape(x.shape())?)
    }
}
