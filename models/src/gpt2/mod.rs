//! GPT-2, the transformer language model of Radford et al. (2019), with the names of transformers.
//!
//! ```no_run
//! use twinsor::{DType, Device};
//! use twinsor_models::gpt2::{Gpt2, Sampler};
//! use twinsor_models::{Weights, read_config};
//!
//! let weights = Weights::open("gpt2/model.safetensors", DType::F32, &Device::best()?)?;
//! let gpt2 = Gpt2::load(&read_config("gpt2/config.json")?, &weights)?;
//! for token in gpt2.generate(&[15496, 11], 20, Sampler::greedy())? {
//!     println!("{}", token?);
//! }
//! # Ok::<(), twinsor_models::Error>(())
//! ```

mod config;

use twinsor::Tensor;
use twinsor::nn::{
    self, Embedding, Init, Initializer, KvCache, Layer, LayerNorm, Linear, Module, Visitor,
};

pub use self::config::Config;
pub use crate::decoding::{Cache, Generation, Sampler};
use crate::decoding::{Mask, Span, language_model};
use crate::extras::{Extras, Naming};
use crate::stack::{Stack, TransformerBlock};
use crate::transformer::{Activation, join_heads, split_heads};
use crate::{Result, Weights};

const WEIGHTS: Initializer = Initializer::Normal { mean: 0.0, std: 0.02 };

pub(crate) const NAMING: Naming = Naming {
    prefix: "transformer.",
    table: "wte.weight",
    output: "lm_head.weight",
    computes_output: true,
    sections: &["wte.", "wpe.", "h.", "ln_f."],
    constants: &[".attn.bias", ".attn.masked_bias"],
    layers_key: "n_layer",
    layer: |number| format!("h.{number}.attn.c_attn.weight"),
};

/// The language model. The table that embeds tokens also turns the last states into logits. Any other
/// head that it loads is kept untrained, and [`Module::save`] writes it again.
#[derive(Clone, Debug)]
pub struct Gpt2 {
    /// The table of tokens, which is the output layer too.
    pub words: Embedding,
    /// The table of positions.
    pub positions: Embedding,
    blocks: Stack<Block>,
    /// The norm after the last layer.
    pub norm: LayerNorm,
    extras: Extras,
}

impl Module for Gpt2 {
    fn visit(&self, visitor: &mut Visitor) {
        let Self { words, positions, blocks, norm, extras } = self;
        visitor.hook(extras.clone());
        visitor.part("wte", words).part("wpe", positions).part("h", blocks).part("ln_f", norm);
    }
}

language_model!(Gpt2);

impl Gpt2 {
    /// A model with random parameters. It has no dropout.
    ///
    /// # Errors
    /// If the config is not a plain GPT-2's, or the parameters do not fit the device.
    pub fn new(config: &Config, init: &Init) -> Result<Self> {
        config.check()?;
        let table = |rows| -> Result<_> {
            let table = Embedding::new(rows, config.n_embd, init)?;
            init.reset(&table.weight, WEIGHTS)?;
            Ok(table)
        };
        Ok(Self {
            words: table(config.vocab_size)?,
            positions: table(config.n_positions)?,
            blocks: Stack::new(config.n_layer, || Block::new(config, init))?,
            norm: config.layer_norm(init)?,
            extras: Extras::new(&NAMING),
        })
    }

    /// Loads a model, with or without the prefix `transformer.`.
    ///
    /// # Errors
    /// If the config is not a plain GPT-2's, or leaves a stored layer unused, or a parameter is
    /// missing or does not fit it.
    pub fn load(config: &Config, weights: &Weights) -> Result<Self> {
        config.check()?;
        NAMING.check_layers(config.n_layer, weights)?;
        let model = Self::new(config, &weights.init()?)?;
        model.extras.fill(&model, weights)?;
        Ok(model)
    }

    /// The most tokens in a sequence.
    pub fn context(&self) -> usize {
        self.positions.weight.shape()[0]
    }

    /// The last states of `tokens`, which join the caches of the `layers` if there are any.
    fn states(
        &self,
        tokens: &Tensor,
        span: &Span,
        layers: &mut [KvCache],
        watch: &mut dyn FnMut(&Tensor),
    ) -> Result<Tensor> {
        let positions = match span.is_padded() {
            true => self.positions.forward(&span.positions()?)?,
            false => self.positions.weight.get().narrow(0, span.past, span.length)?,
        };
        let (embedded, mask) = (self.words.forward(tokens)? + positions, span.mask(None)?);
        Ok(self.blocks.forward(embedded, |_| mask.clone(), layers, watch)?)
    }

    fn logits(&self, states: &Tensor) -> Result<Tensor> {
        Ok(self.norm.forward(states)?.linear(&self.words.weight.get(), None)?)
    }
}

/// Causal self-attention and then a feed-forward network. Each sees its input normalised, and adds
/// to it.
#[derive(Clone, Debug)]
struct Block {
    attention_norm: LayerNorm,
    query_key_value: Linear,
    heads: usize,
    attention_output: Linear,
    feed_norm: LayerNorm,
    expand: Linear,
    activation: Activation,
    contract: Linear,
}

nn::module!(Block {
    attention_norm = "ln_1",
    query_key_value = "attn.c_attn",
    attention_output = "attn.c_proj",
    feed_norm = "ln_2",
    expand = "mlp.c_fc",
    contract = "mlp.c_proj";
    heads,
    activation,
});

impl Block {
    fn new(config: &Config, init: &Init) -> Result<Self> {
        let width = config.n_embd;
        let inner = config.n_inner.unwrap_or(width.saturating_mul(4));
        Ok(Self {
            attention_norm: config.layer_norm(init)?,
            query_key_value: conv1d(width, width.saturating_mul(3), init)?,
            heads: config.n_head,
            attention_output: conv1d(width, width, init)?,
            feed_norm: config.layer_norm(init)?,
            expand: conv1d(width, inner, init)?,
            activation: config.activation_function,
            contract: conv1d(inner, width, init)?,
        })
    }

    fn attend(
        &self,
        x: &Tensor,
        mask: &Mask,
        cache: Option<&mut KvCache>,
    ) -> twinsor::Result<Tensor> {
        let parts = split_heads(&self.query_key_value.forward(x)?, self.heads)?;
        let attended = mask.attend(&parts.select(0, 0)?, &parts.narrow(0, 1, 2)?, cache)?;
        self.attention_output.forward(&join_heads(&attended)?)
    }
}

impl TransformerBlock for Block {
    type Context = Mask;

    fn forward(
        &self,
        x: &Tensor,
        mask: &Mask,
        cache: Option<&mut KvCache>,
    ) -> twinsor::Result<Tensor> {
        let x = self.attend(&self.attention_norm.forward(x)?, mask, cache)? + x;
        let inner = self.activation.forward(&self.expand.forward(&self.feed_norm.forward(&x)?)?);
        Ok(self.contract.forward(&inner)? + x)
    }
}

/// What transformers calls `Conv1D`: a linear layer whose weight is `[inputs, outputs]`.
fn conv1d(inputs: usize, outputs: usize, init: &Init) -> Result<Linear> {
    let weight = init.param([inputs, outputs], WEIGHTS)?;
    Ok(Linear::from_transposed(weight, Some(init.param([outputs], Initializer::Constant(0.0))?)))
}
