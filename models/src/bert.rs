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
use twinsor::nn::{self, Embedding, Init, Layer, LayerNorm, Linear, LoadOptions, Module, Visitor};
use twinsor::{AttentionOptions, DType, NewAxis, Param, Tensor, s};

use crate::transformer::{Activation, check_heads, join_heads, split_heads};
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
            layer_norm_eps: None,
            model_type: None,
            position_embedding_type: None,
            is_decoder: None,
        }
    }

    /// Refuses BERT's relatives, whose parameters would load and then give wrong answers.
    fn check(&self) -> Result<()> {
        let other_than = |usual, given: &Option<String>| given.clone().filter(|x| x != usual);
        let fault = if let Some(model) = other_than("bert", &self.model_type) {
            format!("the model is a `{model}`, not a `bert`")
        } else if let Some(kind) = other_than("absolute", &self.position_embedding_type) {
            format!("`{kind}` position embeddings are not supported")
        } else if self.is_decoder == Some(true) {
            "BERT as a decoder is not supported".into()
        } else {
            return check_heads(self.hidden_size, self.num_attention_heads);
        };
        Err(Error::Config(fault))
    }

    fn layer_norm(&self, init: &Init) -> Result<LayerNorm> {
        Ok(LayerNorm::new([self.hidden_size], init)?.eps(self.layer_norm_eps.unwrap_or(1e-12)))
    }
}

/// The encoder, without a head for any task.
#[derive(Clone, Debug)]
pub struct Bert {
    embeddings: Embeddings,
    blocks: Vec<Block>,
}

nn::module!(Bert { embeddings, blocks = "encoder.layer" });

impl Bert {
    /// An encoder with random parameters under the names of transformers. It has no dropout.
    ///
    /// # Errors
    /// If the config is not a plain BERT's, or the parameters do not fit the device.
    pub fn new(config: &Config, init: &Init) -> Result<Self> {
        config.check()?;
        let blocks = (0..config.num_hidden_layers).map(|_| Block::new(config, init));
        Ok(Self {
            embeddings: Embeddings::new(config, init)?,
            blocks: blocks.collect::<Result<_>>()?,
        })
    }

    /// Loads the encoder for inference, also from the checkpoint of a model that has a head. It is
    /// [folded](Self::fold).
    ///
    /// # Errors
    /// If the config is not a plain BERT's, or a parameter is missing or does not fit it.
    pub fn load(config: &Config, weights: &Weights) -> Result<Self> {
        config.check()?;
        let nested = weights.contains("bert.embeddings.word_embeddings.weight");
        let prefix = if nested { "bert." } else { "" };
        let output = |layer| format!("{prefix}encoder.layer.{layer}.output.dense.weight");
        weights.require_layers(config.num_hidden_layers, output)?;

        // Checkpoints that began in TensorFlow keep its names.
        let stored_name = |name: &str| {
            let old = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta");
            let old = format!("{prefix}{old}");
            if weights.contains(&old) { old } else { format!("{prefix}{name}") }
        };
        let bert = Self::new(config, &weights.init())?;
        weights.fill(&bert, LoadOptions::default().rename(&stored_name).allow_unexpected(true))?;
        bert.fold()
    }

    /// The same encoder, with one product in each layer for query, key and value instead of three.
    /// Their parameters become those of `attention.self.query_key_value`.
    ///
    /// # Errors
    /// If the device is out of memory.
    pub fn fold(mut self) -> Result<Self> {
        self.blocks.iter_mut().try_for_each(|block| block.projections.join())?;
        Ok(self)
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
        self.blocks.iter().try_fold(embedded, |x, block| block.forward(&x, keys.as_ref()))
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
        Ok(total.normalize(2, -1, 1e-12)?)
    }
}

/// A token's first state: the sum of what is learned for its word, its segment and its position.
#[derive(Clone, Debug)]
struct Embeddings {
    words: Embedding,
    segments: Embedding,
    positions: Embedding,
    norm: LayerNorm,
}

nn::module!(Embeddings {
    words = "word_embeddings",
    segments = "token_type_embeddings",
    positions = "position_embeddings",
    norm = "LayerNorm",
});

impl Embeddings {
    fn new(config: &Config, init: &Init) -> Result<Self> {
        let table = |rows| Embedding::new(rows, config.hidden_size, init);
        Ok(Self {
            words: table(config.vocab_size)?,
            segments: table(config.type_vocab_size)?,
            positions: table(config.max_position_embeddings)?,
            norm: config.layer_norm(init)?,
        })
    }

    fn forward(&self, tokens: &Tensor, segments: Option<&Tensor>) -> Result<Tensor> {
        let positions = self.positions.weight.get();
        let (length, most) = (tokens.size(1)?, positions.size(0)?);
        if length > most {
            return Err(Error::Input(format!("the model takes {most} tokens, not {length}")));
        }
        let segments = match segments {
            Some(segments) => self.segments.forward(segments)?,
            None => self.segments.weight.get().select(0, 0)?,
        };
        let sum = self.words.forward(tokens)? + segments + positions.narrow(0, 0, length)?;
        Ok(self.norm.forward(&sum)?)
    }
}

/// Self-attention and then a feed-forward network, each added to its input and normalised.
#[derive(Clone, Debug)]
struct Block {
    projections: Projections,
    heads: usize,
    attention_output: Linear,
    attention_norm: LayerNorm,
    expand: Linear,
    activation: Activation,
    contract: Linear,
    output_norm: LayerNorm,
}

nn::module!(Block {
    projections = "attention.self",
    attention_output = "attention.output.dense",
    attention_norm = "attention.output.LayerNorm",
    expand = "intermediate.dense",
    contract = "output.dense",
    output_norm = "output.LayerNorm";
    heads,
    activation,
});

impl Block {
    fn new(config: &Config, init: &Init) -> Result<Self> {
        let (width, inner) = (config.hidden_size, config.intermediate_size);
        let square = || Linear::new(width, width, init);
        Ok(Self {
            projections: Projections::Apart([square()?, square()?, square()?]),
            heads: config.num_attention_heads,
            attention_output: square()?,
            attention_norm: config.layer_norm(init)?,
            expand: Linear::new(width, inner, init)?,
            activation: config.hidden_act,
            contract: Linear::new(inner, width, init)?,
            output_norm: config.layer_norm(init)?,
        })
    }

    fn forward(&self, x: &Tensor, mask: Option<&Tensor>) -> Result<Tensor> {
        let x = self.attention_norm.forward(&(self.attend(x, mask)? + x))?;
        let inner = self.activation.forward(&self.expand.forward(&x)?);
        Ok(self.output_norm.forward(&(self.contract.forward(&inner)? + x))?)
    }

    fn attend(&self, x: &Tensor, mask: Option<&Tensor>) -> Result<Tensor> {
        let parts = split_heads(&self.projections.forward(x)?, self.heads)?;
        let (query, key, value) = (parts.select(0, 0)?, parts.select(0, 1)?, parts.select(0, 2)?);
        let options = AttentionOptions::default().mask(mask);
        let attended = query.scaled_dot_product_attention(&key, &value, options)?;
        Ok(self.attention_output.forward(&join_heads(&attended)?)?)
    }
}

/// The layers that make query, key and value, side by side.
#[derive(Clone, Debug)]
enum Projections {
    Apart([Linear; 3]),
    Joined(Linear),
}

impl Projections {
    fn join(&mut self) -> Result<()> {
        let Self::Apart(parts) = self else { return Ok(()) };
        let weights: Vec<_> = parts.iter().map(|part| part.weight.get().detach()).collect();
        let biases = parts.iter().flat_map(|part| &part.bias).map(|bias| bias.get().detach());
        let mut joined = parts[0].clone();
        joined.weight = Param::new(Tensor::cat(&weights, 0)?)?;
        joined.bias = Some(Param::new(Tensor::cat(&biases.collect::<Vec<_>>(), 0)?)?);
        *self = Self::Joined(joined);
        Ok(())
    }

    fn forward(&self, x: &Tensor) -> twinsor::Result<Tensor> {
        match self {
            Self::Apart([query, key, value]) => {
                Tensor::cat(&[query.forward(x)?, key.forward(x)?, value.forward(x)?], -1)
            }
            Self::Joined(joined) => joined.forward(x),
        }
    }
}

impl Module for Projections {
    fn visit(&self, visitor: &mut Visitor) {
        match self {
            Self::Apart(parts) => {
                for (name, part) in ["query", "key", "value"].into_iter().zip(parts) {
                    visitor.part(name, part);
                }
            }
            Self::Joined(joined) => {
                visitor.part("query_key_value", joined);
            }
        }
    }
}
