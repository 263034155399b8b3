//! Finding the model that the command line names.

use std::path::Path;

use twinsor::io::TensorFile;
use twinsor::{DType, Device, DeviceKind};
use twinsor_models::llama::Config;
use twinsor_models::text::Tokenizer;
use twinsor_models::{Source, read_config};

use crate::Result;

/// All that is known of a model before its weights are read.
pub struct Model {
    pub config: Config,
    pub tokenizer: Tokenizer,
    pub file: TensorFile,
}

impl Model {
    /// What is on this machine comes before what is on the hub. There, a file may also follow the name after a slash
    /// or a colon.
    pub fn find(model: &str, file: Option<&str>) -> Result<Self> {
        let path = Path::new(model);
        if path.is_file() && file.is_none() {
            return Self::of_gguf(path);
        } else if path.exists() {
            return Self::within(&Source::Folder(path.into()), file);
        }
        let (name, file) = match model.match_indices(['/', ':']).nth(1) {
            Some((at, _)) if file.is_none() => (&model[..at], Some(&model[at + 1..])),
            _ => (model, file),
        };
        let is_path = !name.contains('/') || name.ends_with(".gguf");
        match Source::hub(name) {
            Ok(source) if !is_path => Self::within(&source, file),
            _ => Err(format!(
                "{model} is no file or folder, and no model's name on the hub, which is OWNER/NAME"
            )
            .into()),
        }
    }

    fn within(source: &Source, file: Option<&str>) -> Result<Self> {
        if let Some(name) = file {
            return Self::of_gguf(&source.gguf(name)?);
        }
        let Some(config) = source.optional_file("config.json")? else {
            return Err(format!(
                "{source} has no config.json: if it holds .gguf files, name one after it"
            )
            .into());
        };
        // The weights come last, so that a model that cannot run is not downloaded.
        let (config, tokenizer) = (read_config(config)?, Tokenizer::from_source(source)?);
        Ok(Self { config, tokenizer, file: TensorFile::open(source.checkpoint()?)? })
    }

    fn of_gguf(path: &Path) -> Result<Self> {
        if path.extension().is_some_and(|end| end == "safetensors" || end == "json") {
            return Err(
                format!("{} is only a part of a model: name its folder", path.display()).into()
            );
        }
        let file = TensorFile::open(path)?;
        Ok(Self {
            config: Config::from_gguf(&file)?,
            tokenizer: Tokenizer::from_gguf(&file)?,
            file,
        })
    }

    /// A CPU computes fastest in f32. A model that was trained in bf16 may count on its range.
    pub fn usual_dtype(&self, device: &Device) -> DType {
        match device.info().kind {
            DeviceKind::Cpu => DType::F32,
            _ if self.file.entries().any(|(_, entry)| entry.dtype() == Some(DType::BF16)) => {
                DType::BF16
            }
            _ => DType::F16,
        }
    }
}

/// A folder on this machine comes before a name on the hub.
pub fn find_adapter(name: &str) -> Result<Source> {
    if Path::new(name).exists() {
        return Ok(Source::Folder(name.into()));
    }
    Source::hub(name).ok().filter(|_| name.contains('/')).ok_or_else(|| {
        format!("{name} is no folder, and no adapter's name on the hub, which is OWNER/NAME").into()
    })
}
