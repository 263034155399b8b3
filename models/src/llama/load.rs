//! Filling a model from the files of transformers or of llama.cpp, a tensor at a time.

use std::collections::BTreeSet;

use twinsor::io::ByteSource;
use twinsor::nn::{Init, Module};
use twinsor::{Device, Param};

use super::{Config, Llama, gguf};
use crate::settings::wrong;
use crate::weights::Uploaded;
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

impl Stored {
    fn upload(&self, weights: &Weights) -> Result<Uploaded> {
        let order = |head_dim| gguf::half_split_rows(self.param.shape()[0], head_dim);
        weights.upload(&self.name, self.interleaved.map(order).as_deref())
    }
}

impl Llama {
    /// Loads a model from safetensors or from GGUF. Weights that are quantized stay so.
    ///
    /// # Errors
    /// If a parameter is missing or does not fit the config, the config leaves a stored tensor unused, or the
    /// device lacks the memory.
    pub fn load(config: &Config, weights: &Weights) -> Result<Self> {
        let model = Self::unfilled(config, weights)?;
        for stored in model.find(weights)? {
            model.fill(&stored.param, stored.upload(weights)?)?;
        }
        weights.device().release_idle_memory();
        Ok(model)
    }

    /// The same for a checkpoint that was [opened](twinsor::io::TensorFile::open_async) from `source`. The host holds
    /// one tensor at a time, and nothing blocks, but the thread that polls does any quantizing.
    ///
    /// # Errors
    /// As for [`load`](Self::load), or if the source fails.
    pub async fn load_async(
        config: &Config,
        weights: &Weights,
        source: &impl ByteSource,
    ) -> Result<Self> {
        let model = Self::unfilled(config, weights)?;
        let compared: &[_] = if model.has_two_tables(weights) { &[TABLE, HEAD] } else { &[] };
        let all = model.find(&weights.fetch(source, compared).await?)?;
        for stored in all {
            let uploaded = stored.upload(&weights.fetch(source, &[&stored.name]).await?)?;
            // This also keeps uploads from piling up, and ends the load once the device has no memory left.
            weights.device().synchronize_async().await?;
            model.fill(&stored.param, uploaded)?;
        }
        weights.device().release_idle_memory();
        weights.device().synchronize_async().await?;
        Ok(model)
    }

    /// Its parameters are never computed, and so need not fit the device as floats.
    fn unfilled(config: &Config, weights: &Weights) -> Result<Self> {
        Self::new(config, &Init::new(weights.dtype(), &Device::cpu(), 0))
    }

    /// A layer is folded as soon as it is whole, so the next can reuse the memory that this frees.
    fn fill(&self, param: &Param, value: Uploaded) -> Result<()> {
        value.fill(param)?;
        let whole = self.blocks.iter().find(|block| block.parameters().last() == Some(param));
        Ok(whole.map_or(Ok(()), |block| block.projections.fold())?)
    }

    /// Whether both of two tied tensors are stored, and so have to be equal.
    fn has_two_tables(&self, weights: &Weights) -> bool {
        self.config.tie_word_embeddings
            && [TABLE, HEAD].iter().all(|it| weights.file().contains(it))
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
        if self.has_two_tables(weights) && unused.remove(HEAD) {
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
