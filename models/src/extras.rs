//! What a file of transformers holds beside the network that we run: a prefix, a pooler, heads.
//!
//! They stay on the host as they were loaded, and are saved again. Otherwise transformers would
//! give a model that was trained here random ones.

use std::collections::BTreeMap;

use twinsor::nn::{LoadOptions, Module, Shared, StateHook, StoredState};
use twinsor::{Device, Tensor};

use crate::settings::wrong;
use crate::{Error, Result, Weights};

/// How transformers names the tensors of one kind of model.
#[derive(Debug)]
pub(crate) struct Naming {
    /// What stands before the network's names if it has a head.
    pub prefix: &'static str,
    /// The table of words.
    pub table: &'static str,
    /// The output layer that may be tied to the table.
    pub output: &'static str,
    /// Whether the network computes that layer, so that it has to be tied.
    pub computes_output: bool,
    /// What the names of the network's own tensors begin with.
    pub sections: &'static [&'static str],
    /// The ends of the names of constants, such as masks, that old versions stored.
    pub constants: &'static [&'static str],
    /// The config's key for the number of layers.
    pub layers_key: &'static str,
    /// The name of some tensor of each layer.
    pub layer: fn(usize) -> String,
}

/// The hook that keeps a network's extras. It must run before any that looks for unprefixed names.
#[derive(Clone, Debug)]
pub(crate) struct Extras {
    naming: &'static Naming,
    kept: Shared<Kept>,
}

#[derive(Clone, Debug, Default)]
struct Kept {
    /// What belongs to transformers' base model, such as BERT's pooler.
    base: BTreeMap<String, Tensor>,
    /// What stands outside the prefix.
    heads: BTreeMap<String, Tensor>,
    /// Whether the table of words was stored again as the output layer.
    is_tied: bool,
}

impl Naming {
    /// Refuses a config with more or fewer layers than the checkpoint, before any is built.
    pub fn check_layers(&self, count: usize, weights: &Weights) -> Result<()> {
        let is_prefixed = weights.file().contains(&format!("{}{}", self.prefix, self.table));
        let prefix = if is_prefixed { self.prefix } else { "" };
        let name = |layer| format!("{prefix}{}", (self.layer)(layer));
        let fault = match (0..count).try_for_each(|n| weights.file().entry(&name(n)).map(drop)) {
            Err(missing) => missing.details().message().into(),
            Ok(()) if weights.file().contains(&name(count)) => {
                format!("the checkpoint has more layers: `{}` would be unused", name(count))
            }
            Ok(()) => return Ok(()),
        };
        Err(wrong(self.layers_key, count, &fault))
    }
}

impl Extras {
    pub fn new(naming: &'static Naming) -> Self {
        Self { naming, kept: Shared::default() }
    }

    /// Fills `model`, whose hook this is, and keeps all else that the checkpoint holds.
    pub fn fill(&self, model: &impl Module, weights: &Weights) -> Result<()> {
        let Naming { prefix, table, output, sections, .. } = self.naming;
        let (file, options) = (weights.file(), LoadOptions::default().allow_unexpected(true));
        for name in model.load(file, options)?.unexpected {
            if name == *output {
                let fault = format!("`{output}` differs from `{table}`");
                return Err(wrong("tie_word_embeddings", true, &fault));
            } else if sections.iter().any(|section| name.starts_with(section)) {
                return Err(Error::Config(format!("the config leaves the stored `{name}` unused")));
            }
            let stored =
                if file.contains(&name) { name.clone() } else { format!("{prefix}{name}") };
            let tensor = file.load(&stored, &Device::cpu())?;
            self.kept.with(|kept| kept.base.insert(name, tensor));
        }
        Ok(())
    }

    pub fn has_head(&self, name: &str) -> bool {
        self.kept.with(|kept| kept.heads.contains_key(name))
    }

    /// Takes the heads out of a whole model's tensors, and the prefix off the others.
    fn take_heads(&self, stored: &mut StoredState<'_, '_>, kept: &mut Kept) -> twinsor::Result<()> {
        let &Naming { prefix, table, output, computes_output, .. } = self.naming;
        let mut heads = Vec::new();
        if !stored.contains(table) && stored.contains(&format!("{prefix}{table}")) {
            (kept.heads, kept.is_tied) = Default::default();
            for name in stored.unexpected() {
                match name.strip_prefix(prefix) {
                    Some(bare) => stored.rename(&name, bare),
                    None if name == output => {}
                    None => heads.push(name),
                }
            }
        }
        if let Some(layer) = stored.get(output)?
            && let Some(words) = stored.get(table)?
        {
            kept.is_tied = layer.equal(&words.to_dtype(layer.dtype()))?;
            if kept.is_tied {
                stored.remove(output);
            } else if !computes_output {
                heads.push(output.into());
            }
        }
        heads.into_iter().try_for_each(|name| keep(stored, name, &mut kept.heads))
    }

    fn kept(&self) -> Kept {
        self.kept.with(|kept| kept.clone())
    }
}

fn keep(
    stored: &mut StoredState<'_, '_>,
    name: String,
    kept: &mut BTreeMap<String, Tensor>,
) -> twinsor::Result<()> {
    if let Some(tensor) = stored.get(&name)? {
        stored.remove(&name);
        kept.insert(name, tensor);
    }
    Ok(())
}

impl StateHook for Extras {
    fn before_load(&self, stored: &mut StoredState<'_, '_>) -> twinsor::Result<()> {
        let mut kept = self.kept();
        // As a part of another module, the network has that module for its head.
        if stored.is_root() {
            self.take_heads(stored, &mut kept)?;
        }
        for name in stored.unexpected() {
            // Checkpoints that began in TensorFlow keep its names.
            let new = name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias");
            if name.starts_with("pooler.") || kept.base.contains_key(&name) {
                keep(stored, name, &mut kept.base)?;
            } else if self.naming.constants.iter().any(|end| name.ends_with(end)) {
                stored.remove(&name);
            } else if self.naming.sections.iter().any(|section| name.starts_with(section)) {
                stored.rename(&name, &new);
            }
        }
        let extras = self.clone();
        stored.on_success(move || extras.kept.with(|own| *own = kept));
        Ok(())
    }

    fn extra_state(&self) -> BTreeMap<String, Tensor> {
        self.kept().base
    }

    fn before_save(&self, state: &mut BTreeMap<String, Tensor>) {
        let (&Naming { prefix, table, output, .. }, kept) = (self.naming, self.kept());
        let tied = state.get(table).filter(|_| kept.is_tied).map(|x| (output.into(), x.clone()));
        if tied.is_some() || !kept.heads.is_empty() {
            let base = std::mem::take(state).into_iter();
            let base = base.map(|(name, tensor)| (format!("{prefix}{name}"), tensor));
            *state = base.chain(kept.heads).chain(tied).collect();
        }
    }
}
