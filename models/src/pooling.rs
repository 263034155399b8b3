//! From the states of a sentence's tokens to its embedding, as sentence-transformers does it.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use twinsor::{DType, Keep, Tensor};

use crate::files::Folder;
use crate::settings::{Settings, wrong};
use crate::{Error, Files, Result, parse_config};

/// Each mode's flag and name in a config, in the order in which the flags' results are joined.
const MODES: [(Mode, &str, &str); 6] = [
    (Mode::Cls, "pooling_mode_cls_token", "cls"),
    (Mode::Max, "pooling_mode_max_tokens", "max"),
    (Mode::Mean, "pooling_mode_mean_tokens", "mean"),
    (Mode::MeanSqrtLen, "pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens"),
    (Mode::WeightedMean, "pooling_mode_weightedmean_tokens", "weightedmean"),
    (Mode::LastToken, "pooling_mode_lasttoken", "lasttoken"),
];

/// How a model makes one vector of a sentence, for [`Bert::embed_with`](crate::bert::Bert::embed_with).
/// The default is the mean of the tokens' states, normalised.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pooling {
    modes: Vec<Mode>,
    normalize: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    Cls,
    Max,
    Mean,
    MeanSqrtLen,
    WeightedMean,
    LastToken,
}

impl Default for Pooling {
    fn default() -> Self {
        Self { modes: vec![Mode::Mean], normalize: true }
    }
}

/// An entry of `modules.json`.
#[derive(Deserialize)]
struct Stage {
    #[serde(rename = "type")]
    class: String,
    path: String,
}

impl Stage {
    /// The name of the class, if it is one of sentence-transformers' own.
    fn kind(&self) -> Option<&str> {
        self.class.strip_prefix("sentence_transformers.")?.rsplit('.').next()
    }
}

impl Pooling {
    /// What the model in `folder` was trained with, by its `modules.json` and the pooling's
    /// `config.json`. What the folder does not say is as in the default.
    ///
    /// # Errors
    /// If a file cannot be read, or the model needs what is not implemented, such as a dense layer
    /// after the pooling, or a prompt before each sentence.
    pub fn read(folder: impl AsRef<Path>) -> Result<Self> {
        Self::from_folder(Folder::Path(folder.as_ref()))
    }

    /// The same for the contents of those files.
    ///
    /// # Errors
    /// As for [`read`](Self::read).
    pub fn from_files(files: &Files) -> Result<Self> {
        Self::from_folder(Folder::Memory(files))
    }

    fn from_folder(folder: Folder<'_>) -> Result<Self> {
        folder.optional::<Usage>("config_sentence_transformers.json")?;
        let Some(list) = folder.file("modules.json")? else {
            let (modes, usual) = (folder.optional("1_Pooling/config.json")?, Self::default());
            return Ok(Self { modes: modes.map_or(usual.modes, |Modes(modes)| modes), ..usual });
        };
        let stages: Vec<Stage> = parse_config(&list.name, &list.bytes)?;
        let kinds: Vec<_> =
            stages.iter().map(|stage| stage.kind().unwrap_or(&stage.class)).collect();
        let normalize = match kinds[..] {
            ["Transformer", "Pooling"] => false,
            ["Transformer", "Pooling", "Normalize"] => true,
            _ => {
                return Err(Error::Config(format!(
                    "{} lists the types {kinds:?}, but only Transformer, Pooling and perhaps \
                     Normalize are supported",
                    list.name
                )));
            }
        };
        let Modes(modes) = folder.required(
            &Path::new(&stages[1].path).join("config.json").to_string_lossy().replace('\\', "/"),
        )?;
        Ok(Self { modes, normalize })
    }

    /// `states` are `[batch, length, width]`, and `mask` is `[batch, length]`, false at padding.
    pub(crate) fn forward(&self, states: &Tensor, mask: &Tensor) -> Result<Tensor> {
        let (states, mask) =
            (states.to_dtype(DType::F32), mask.to_dtype(DType::Bool).unsqueeze(-1)?);
        let sum = |terms: &Tensor| mask.if_else(terms, 0.0).sum(1);
        let count = || mask.to_dtype(DType::F32).sum(1).map(|count| count.clamp_min(1.0));
        // Counted from 1.
        let positions = || mask.ones_like()?.to_dtype(DType::F32).cumsum(1);
        let pool = |mode: &Mode| match mode {
            Mode::Cls => states.select(1, 0),
            Mode::Max => mask.if_else(&states, -1e9).amax(1),
            // Dividing by the number of tokens would not change the direction.
            Mode::Mean if self.normalize && self.modes.len() == 1 => sum(&states),
            Mode::Mean => Ok(sum(&states)? / count()?),
            Mode::MeanSqrtLen => Ok(sum(&states)? / count()?.sqrt()),
            Mode::WeightedMean => {
                Ok(sum(&(&states * positions()?))? / sum(&positions()?)?.clamp_min(1.0))
            }
            Mode::LastToken => {
                let last = mask.if_else(positions()?, 0.0).amax(Keep(1))?;
                positions()?.eq(last).if_else(&states, 0.0).sum(1)
            }
        };
        let pooled = match &self.modes[..] {
            [mode] => pool(mode)?,
            modes => {
                Tensor::cat(&modes.iter().map(pool).collect::<twinsor::Result<Vec<_>>>()?, -1)?
            }
        };
        Ok(if self.normalize { pooled.normalize(2, -1, 1e-12)? } else { pooled })
    }
}

/// The pooling's `config.json`.
#[derive(Deserialize)]
#[serde(try_from = "Settings")]
struct Modes(Vec<Mode>);

impl TryFrom<Settings> for Modes {
    type Error = Error;

    fn try_from(settings: Settings) -> Result<Self> {
        let mut modes = Vec::new();
        for key in settings.0.keys().filter(|key| key.starts_with("pooling_mode_")) {
            if !MODES.iter().any(|(_, flag, _)| flag == key) {
                settings.require(key, false, "that pooling is not supported")?;
            }
        }
        let names = match settings.or("pooling_mode", Value::Null)? {
            Value::Null => Vec::new(),
            Value::Array(names) => names,
            name => vec![name],
        };
        for name in &names {
            let known = MODES.iter().find(|(_, _, known)| name == known);
            let unknown = || wrong("pooling_mode", name, "that pooling is not supported");
            modes.push(known.ok_or_else(unknown)?.0);
        }
        for (mode, flag, _) in MODES {
            if names.is_empty() && settings.or(flag, false)? {
                modes.push(mode);
            }
        }
        match modes.is_empty() {
            true => Err(Error::Config("no `pooling_mode` is turned on".into())),
            false => Ok(Self(modes)),
        }
    }
}

/// `config_sentence_transformers.json`, if it asks for nothing that would change an embedding.
#[derive(Deserialize)]
#[serde(try_from = "Settings")]
struct Usage;

impl TryFrom<Settings> for Usage {
    type Error = Error;

    fn try_from(settings: Settings) -> Result<Self> {
        let reason = "only a `SentenceTransformer` embeds sentences, unlike a cross-encoder";
        settings.require("model_type", "SentenceTransformer", reason)?;
        settings.require("truncate_dim", Value::Null, "embeddings are never cut")?;
        if let Some(name) = settings.or::<Option<String>>("default_prompt_name", None)?
            && settings.get::<Value>("prompts")?[&name] != ""
        {
            return Err(wrong("default_prompt_name", name, "prompts are not supported"));
        }
        Ok(Self)
    }
}
