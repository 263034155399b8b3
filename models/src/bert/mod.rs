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

mod config;
mod projections;

use twinsor::nn::{self, Embedding, Init, KvCache, Layer, LayerNorm, Linear, Module, Visitor};
use twinsor::{AttentionOptions, DType, NewAxis, Tensor, s};

pub use self::config::Config;
use self::projections::QueryKeyValue;
use crate::extras::{Extras, Naming};
use crate::stack::{Stack, TransformerBlock};
use crate::transformer::{Activation, join_heads, split_heads};
use crate::{Error, Pooling, Result, Weights};

pub(crate) const NAMING: Naming = Naming {
    prefix: "bert.",
    table: "embeddings.word_embeddings.weight",
    output: "cls.predictions.decoder.weight",
    computes_output: false,
    sections: &["embeddings.", "encoder."],
    constants: &["embeddings.position_ids", "embeddings.token_type_ids"],
    layers_key: "num_hidden_layers",
    layer: |number| format!("encoder.layer.{number}.output.dense.weight"),
};

/// The encoder. It runs no pooler and no head, but keeps those that it loads, untrained: the pooler
/// is in its state dict, and [`Module::save`] writes the heads too.
#[derive(Clone, Debug)]
pub struct Bert {
    embeddings: Embeddings,
    blocks: Stack<Block>,
    extras: Extras,
    architectures: Vec<String>,
}

impl Module for Bert {
    fn visit(&self, visitor: &mut Visitor) {
        let Self { embeddings, blocks, extras, architectures: _ } = self;
        visitor.hook(extras.clone()).part("embeddings", embeddings).part("encoder.layer", blocks);
    }
}

impl Bert {
    /// An encoder with random parameters under the names of transformers. It has no dropout.
    ///
    /// # Errors
    /// If the config is not a plain BERT's, or the parameters do not fit the device.
    pub fn new(config: &Config, init: &Init) -> Result<Self> {
        config.check()?;
        Ok(Self {
            embeddings: Embeddings::new(config, init)?,
            blocks: Stack::new(config.num_hidden_layers, || Block::new(config, init))?,
            extras: Extras::new(&NAMING),
            architectures: config.architectures.clone(),
        })
    }

    /// Loads the encoder, also from the checkpoint of a model that has a head. It is
    /// [folded](Self::fold), and records nothing until it is set to [train](Module::train).
    ///
    /// # Errors
    /// If the config is not a plain BERT's, or leaves a stored layer unused, or a parameter is
    /// missing or does not fit it.
    pub fn load(config: &Config, weights: &Weights) -> Result<Self> {
        config.check()?;
        NAMING.check_layers(config.num_hidden_layers, weights)?;
        let bert = Self::new(config, &weights.init()?)?;
        bert.extras.fill(&bert, weights)?;
        bert.fold()
    }

    /// Joins each layer's weights for query, key and value, which run as one product. The first
    /// pass would do that too, but in memory of its own. The parameters keep their names.
    ///
    /// # Errors
    /// If the device is out of memory.
    pub fn fold(self) -> Result<Self> {
        self.blocks.iter().try_for_each(|block| block.projections.0.fold())?;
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
        self.states(tokens, mask, segments, &mut |_| ())
    }

    /// The input of each layer, and then what [`forward`](Self::forward) gives.
    ///
    /// # Errors
    /// As for [`forward`](Self::forward).
    pub fn hidden_states(
        &self,
        tokens: &Tensor,
        mask: Option<&Tensor>,
        segments: Option<&Tensor>,
    ) -> Result<Vec<Tensor>> {
        let mut all = Vec::new();
        let last = self.states(tokens, mask, segments, &mut |input| all.push(input.clone()))?;
        all.push(last);
        Ok(all)
    }

    /// Whether training keeps only each layer's input, and runs the layer again in the backward pass.
    #[doc(alias = "gradient_checkpointing_enable")]
    pub fn set_checkpointing(&mut self, checkpoints: bool) {
        self.blocks.checkpoints = checkpoints;
    }

    /// `watch` sees each layer's input.
    fn states(
        &self,
        tokens: &Tensor,
        mask: Option<&Tensor>,
        segments: Option<&Tensor>,
        watch: &mut dyn FnMut(&Tensor),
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
        Ok(self.blocks.forward(embedded, |_| keys.clone(), &mut [], watch)?)
    }

    /// A unit vector for each sequence, `[batch, hidden_size]` in f32: the mean state of its tokens
    /// without the padding, normalised, as in Sentence-BERT (Reimers and Gurevych, 2019).
    ///
    /// # Errors
    /// As for [`embed_with`](Self::embed_with), which takes a model's own pooling.
    pub fn embed(&self, tokens: &Tensor, mask: &Tensor) -> Result<Tensor> {
        self.embed_with(tokens, mask, &Pooling::default())
    }

    /// A vector in f32 for each sequence, as `pooling` makes it of the states of its tokens.
    ///
    /// # Errors
    /// As for [`forward`](Self::forward), or if the model is a cross-encoder.
    pub fn embed_with(&self, tokens: &Tensor, mask: &Tensor, pooling: &Pooling) -> Result<Tensor> {
        let is_classifier = |class: &&String| class.ends_with("ForSequenceClassification");
        let sign = match self.architectures.iter().find(is_classifier) {
            Some(class) => format!("`architectures` has `{class}`"),
            None if self.architectures.is_empty() && self.extras.has_head("classifier.weight") => {
                "the checkpoint has a `classifier`".into()
            }
            None => return pooling.forward(&self.forward(tokens, Some(mask), None)?, mask),
        };
        Err(Error::Config(format!(
            "{sign}, so the model is a cross-encoder or a classifier: it scores texts, and its \
             states are no sentence embeddings"
        )))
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
            words: match config.pad_token_id.filter(|&row| row < config.vocab_size) {
                Some(row) => {
                    Embedding::with_padding(config.vocab_size, config.hidden_size, row, init)?
                }
                None => table(config.vocab_size)?,
            },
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
    projections: QueryKeyValue,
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
        Ok(Self {
            projections: QueryKeyValue::new(width, init)?,
            heads: config.num_attention_heads,
            attention_output: Linear::new(width, width, init)?,
            attention_norm: config.layer_norm(init)?,
            expand: Linear::new(width, inner, init)?,
            activation: config.hidden_act,
            contract: Linear::new(inner, width, init)?,
            output_norm: config.layer_norm(init)?,
        })
    }

    fn attend(&self, x: &Tensor, mask: Option<&Tensor>) -> twinsor::Result<Tensor> {
        let parts = split_heads(&self.projections.0.forward(x)?, self.heads)?;
        let (query, key, value) = (parts.select(0, 0)?, parts.select(0, 1)?, parts.select(0, 2)?);
        let options = AttentionOptions::default().mask(mask);
        let attended = query.scaled_dot_product_attention(&key, &value, options)?;
        self.attention_output.forward(&join_heads(&attended)?)
    }
}

impl TransformerBlock for Block {
    /// Which keys are no padding.
    type Context = Option<Tensor>;

    fn forward(
        &self,
        x: &Tensor,
        mask: &Option<Tensor>,
        _: Option<&mut KvCache>,
    ) -> twinsor::Result<Tensor> {
        let x = self.attention_norm.forward(&(self.attend(x, mask.as_ref())? + x))?;
        let inner = self.activation.forward(&self.expand.forward(&x)?);
        self.output_norm.forward(&(self.contract.forward(&inner)? + x))
    }
}
