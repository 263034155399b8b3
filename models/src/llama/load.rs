//! Filling a model from the files of transformers or of llama.cpp, a tensor at a time.

use std::collections::BTreeSet;

use twinsor::nn::{Init, Module};
use twinsor::{Device, Param};

use super::{Config, Llama, gguf};
use crate::settings::wrong;
use crate::{Error, Result, Weights};

const TABLE: &str = "model.embed_tokens.weight";
const HEAD: &str = "lm_head.weight";

/// One parameter, and how it is stored.
struct Stored {
    param: Param,
    name: String,
    /// The width of a head, if its rows stand in the order for interleaved rope.
    interleaved: Option<usize>,
}

impl Llama {
    /// Loads a model from safetensors or from GGUF. Weights that are quantized stay so.
    ///
    /// # Errors
    /// If a parameter is missing or does not fit the config, the config leaves a stored tensor unused, or the
    /// device lacks the memory.
    pub fn load(config: &Config, weights: &Weights) -> Result<Self> {
        // Its parameters are never computed, and so need not fit the device as floats.
        let model = Self::new(config, &Init::new(weights.dtype(), &Device::cpu(), 0))?;
        let stored = model.find(weights)?;
        let mut blocks = model.blocks.iter().peekable();
        for Stored { param, name, interleaved } in &stored {
            let order =
                interleaved.map(|head_dim| gguf::half_split_rows(param.shape()[0], head_dim));
            weights.fill(param, name, order.as_deref())?;
            // A layer is folded as soon as it is whole, so the next can reuse the memory that this frees.
            if let Some(block) = blocks.next_if(|block| block.parameters().last() == Some(param)) {
                block.projections.fold()?;
            }
        }
        weights.device().release_idle_memory();
        Ok(model)
    }

    /// Each parameter in order, once all are known to be there in their shapes, and nothing else is.
    fn find(&self, weights: &Weights) -> Result<Vec<Stored>> {
        let (file, is_gguf) = (weights.file(), gguf::architecture(weights.file()).is_some());
        let mut unused: BTreeSet<_> = file.entries().map(|(name, _)| name).collect();
        unused.retain(|name| !name.ends_with("rotary_emb.inv_freq") && *name != gguf::DIVISORS);
        let is_tied = self.config.tie_word_embeddings;
        let mut stored = Vec::new();
        for (own, param) in self.named_parameters() {
            let name = match own {
                _ if is_gguf => gguf::tensor_name(&own),
                // Of two tied tensors, a file may have kept either.
                _ if is_tied && own == TABLE && !file.contains(TABLE) && file.contains(HEAD) => {
                    HEAD.into()
                }
                _ => own,
            };
            let (found, shape) = (weights.shape_of(&name)?, param.shape());
            if found != shape {
                return Err(Error::Config(format!(
                    "`{name}` has the shape {found:?}, but the config needs {shape:?}"
                )));
            }
            unused.remove(&*name);
            let interleaved =
                (is_gguf && gguf::is_interleaved(file, &name)).then_some(self.config.head_dim);
            stored.push(Stored { param, name, interleaved });
        }
        if is_tied && unused.remove(HEAD) {
            let [table, head] = [TABLE, HEAD].map(|name| file.load(name, &Device::cpu()));
            if !table?.equal(&head?)? {
                return Err(wrong(
                    "tie_word_embeddings",
                    true,
                    &format!("`{HEAD}` differs from `{TABLE}`"),
                ));
            }
        }
        match unused.first() {
            Some(name) => {
                Err(Error::Config(format!("the config leaves the stored `{name:.80}` unused")))
            }
            None => Ok(stored),
        }
    }
}
