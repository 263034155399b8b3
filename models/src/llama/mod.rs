//! The decoder of Llama 2 and 3, Mistral, Qwen 2 and 3, and SmolLM, with the names of transformers.
//!
//! ```no_run
//! use twinsor::{DType, Device};
//! use twinsor_models::Weights;
//! use twinsor_models::decoding::Sampler;
//! use twinsor_models::llama::{Config, Llama};
//!
//! let weights = Weights::open("model.gguf", DType::F16, &Device::best()?)?;
//! let llama = Llama::load(&Config::from_gguf(weights.file())?, &weights)?;
//! for token in llama.generate(&[1, 15043], 20, Sampler::greedy())? {
//!     println!("{}", token?);
//! }
//! # Ok::<(), twinsor_models::Error>(())
//! ```

mod block;
mod config;
mod gguf;
mod load;
mod rope;

use twinsor::Tensor;
use twinsor::nn::{self, Embedding, Init, Initializer, KvCache, Layer, Linear, RmsNorm};

use self::block::Block;
pub use self::config::Config;
use crate::Result;
use crate::decoding::{Cache, Generation, Sampler, Span, language_model};
use crate::folded::Folded;
use crate::stack::Stack;

/// The language model.
#[derive(Clone, Debug)]
pub struct Llama {
    /// The table of tokens.
    pub words: Embedding,
    blocks: Stack<Block>,
    /// The norm after the last layer.
    pub norm: RmsNorm,
    /// The output layer, which may be tied to the table.
    pub head: Linear,
    config: Config,
    /// Those of rope, on the device of the table.
    frequencies: Folded<Tensor>,
}

nn::module!(Llama {
    words = "model.embed_tokens",
    blocks = "model.layers",
    norm = "model.norm",
    head = "lm_head";
    config,
    frequencies,
});

language_model!(Llama);

impl Llama {
    /// A model with random parameters. It has no dropout.
    ///
    /// # Errors
    /// If the config's sizes do not go together, or the parameters do not fit the device.
    pub fn new(config: &Config, init: &Init) -> Result<Self> {
        config.check()?;
        let words = Embedding::new(config.vocab_size, config.hidden_size, init)?;
        init.reset(&words.weight, Initializer::Normal { mean: 0.0, std: 0.02 })?;
        let mut head = Linear::new(config.hidden_size, config.vocab_size, init)?.without_bias();
        if config.tie_word_embeddings {
            head.weight = words.weight.clone();
        }
        Ok(Self {
            words,
            blocks: Stack::new(config.num_hidden_layers, || Block::new(config, init))?,
            norm: config.rms_norm(config.hidden_size, init)?,
            head,
            config: config.clone(),
            frequencies: Folded::new(),
        })
    }

    /// Fuses each layer's query, key and value now, in no more memory than they took. [`load`](Self::load) does
    /// this. Otherwise the first pass does, and keeps a copy.
    ///
    /// # Errors
    /// If the device lacks the memory for one layer's.
    pub fn fold(self) -> Result<Self> {
        self.blocks.iter().try_for_each(|block| block.projections.fold())?;
        Ok(self)
    }

    /// The most tokens in a sequence.
    pub fn context(&self) -> usize {
        self.config.max_position_embeddings
    }

    /// The last states of `tokens`, which join the caches of the `layers` if there are any. `watch` sees each layer's
    /// input.
    fn states(
        &self,
        tokens: &Tensor,
        span: &Span,
        layers: &mut [KvCache],
        watch: &mut dyn FnMut(&Tensor),
    ) -> Result<Tensor> {
        let Config { rope, head_dim, sliding_window, slides, turns, .. } = &self.config;
        let x = self.words.forward(tokens)?;
        let upload =
            || Tensor::from_slice(&rope.frequencies(*head_dim), [head_dim / 2], x.device());
        let frequencies = self.frequencies.get(std::iter::once(&self.words.weight), upload)?;
        let rotation = rope.at(&span.positions()?, &frequencies)?;
        let full = span.mask(None)?;
        let windowed = slides.contains(&true).then(|| span.mask(*sliding_window)).transpose()?;

        let context = |number: usize| {
            let rotation = (turns.get(number) != Some(&false)).then(|| rotation.clone());
            let mask = windowed.as_ref().filter(|_| slides.get(number) == Some(&true));
            (rotation, mask.unwrap_or(&full).clone())
        };
        Ok(self.blocks.forward(x, context, layers, watch)?)
    }

    fn logits(&self, states: &Tensor) -> Result<Tensor> {
        Ok(self.head.forward(&self.norm.forward(states)?)?)
    }
}
