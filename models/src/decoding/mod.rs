//! Writing a text a token at a time, with any language model.

mod cache;
mod generation;
mod sampler;

use std::fmt::Debug;

use twinsor::{Device, Tensor};

pub use self::cache::Cache;
pub(crate) use self::cache::{Mask, Span};
pub use self::generation::{BatchGeneration, Generation};
pub use self::sampler::Sampler;
use crate::Result;

/// A decoder that predicts the next token. Each has these methods as its own too.
pub trait LanguageModel: Debug + Sync {
    /// The most tokens in a sequence.
    fn context(&self) -> usize;

    /// The device that it takes tokens on.
    fn device(&self) -> Device;

    /// An empty cache, with room for `tokens` before it has to grow.
    fn cache(&self, tokens: usize) -> Cache;

    /// The logits of the next token, `[batch, vocabulary]`, after those in `cache` and then `tokens`, which are
    /// `[batch, length]` and join them there.
    ///
    /// # Errors
    /// If there are no tokens or more than the context holds, or the cache is of another model or batch size.
    /// Then it has the tokens that it had.
    fn next_logits(&self, tokens: &Tensor, cache: &mut Cache) -> Result<Tensor>;
}

/// Gives `$model` the methods of a decoder, and implements [`LanguageModel`] by them. It has the fields `words`,
/// `blocks` and `norm`, and the methods `context`, `states` and `logits`.
macro_rules! language_model {
    ($model:ty) => {
        impl $crate::decoding::LanguageModel for $model {
            fn context(&self) -> usize {
                self.context()
            }

            fn device(&self) -> twinsor::Device {
                self.words.weight.device()
            }

            fn cache(&self, tokens: usize) -> Cache {
                self.cache(tokens)
            }

            fn next_logits(&self, tokens: &Tensor, cache: &mut Cache) -> Result<Tensor> {
                self.next_logits(tokens, cache)
            }
        }

        impl $model {
            /// An empty cache, with room for `tokens` before it has to grow.
            pub fn cache(&self, tokens: usize) -> Cache {
                Cache::new(self.blocks.len(), tokens.min(self.context()))
            }

            /// The logits of what follows each of `tokens`, which are `[batch, length]`:
            /// `[batch, length, vocab_size]`.
            ///
            /// # Errors
            /// If there are no tokens, or more than the context holds. A token that is not in the
            /// vocabulary fails the result when that is read.
            pub fn forward(&self, tokens: &Tensor) -> Result<Tensor> {
                self.logits(&self.last_states(tokens, &mut |_| ())?)
            }

            /// What the output layer is given for each of `tokens`, `[batch, length, width]`: the input for a head
            /// of your own.
            ///
            /// # Errors
            /// As for [`forward`](Self::forward).
            #[doc(alias = "last_hidden_state")]
            pub fn features(&self, tokens: &Tensor) -> Result<Tensor> {
                Ok(self.norm.forward(&self.last_states(tokens, &mut |_| ())?)?)
            }

            /// The input of each layer, and then the [`features`](Self::features), as transformers gives them.
            ///
            /// # Errors
            /// As for [`forward`](Self::forward).
            pub fn hidden_states(&self, tokens: &Tensor) -> Result<Vec<Tensor>> {
                let mut all = Vec::new();
                let last = self.last_states(tokens, &mut |input| all.push(input.clone()))?;
                all.push(self.norm.forward(&last)?);
                Ok(all)
            }

            /// Whether training keeps only each layer's input, and runs the layer again in the backward pass.
            #[doc(alias = "gradient_checkpointing_enable")]
            pub fn set_checkpointing(&mut self, checkpoints: bool) {
                self.blocks.checkpoints = checkpoints;
            }

            fn last_states(
                &self,
                tokens: &Tensor,
                watch: &mut dyn FnMut(&Tensor),
            ) -> Result<Tensor> {
                self.states(tokens, &Span::new(tokens, 0, self.context())?, &mut [], watch)
            }

            /// The logits of the next token, `[batch, vocab_size]`, after those in `cache` and then
            /// `tokens`, which join them there.
            ///
            /// # Errors
            /// As for [`forward`](Self::forward), or if the cache is of another model or batch size.
            /// Then it has the tokens that it had.
            pub fn next_logits(&self, tokens: &Tensor, cache: &mut Cache) -> Result<Tensor> {
                let sizes = [self.blocks.len(), self.context()];
                let states = cache.extend(tokens, sizes, |span, layers| {
                    self.states(tokens, span, layers, &mut |_| ())
                })?;
                self.logits(&states.select(1, -1)?)
            }

            /// Up to `count` tokens that follow `prompt`: see [`Generation::new`].
            ///
            /// # Errors
            /// If the prompt is empty, or leaves no room in the context.
            pub fn generate(
                &self,
                prompt: &[u32],
                count: usize,
                sampler: Sampler,
            ) -> Result<Generation<'_>> {
                Generation::new(self, prompt, count, sampler)
            }
        }
    };
}
pub(crate) use language_model;
