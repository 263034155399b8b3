//! What the demos share: finding a model's files, and ending with a readable error.

mod hub;

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::ExitCode;

use twinsor::{DType, Device};
use twinsor_models::Weights;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The values of `--dtype`.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Float {
    F32,
    F16,
    Bf16,
}

impl From<Float> for DType {
    fn from(float: Float) -> Self {
        match float {
            Float::F32 => Self::F32,
            Float::F16 => Self::F16,
            Float::Bf16 => Self::BF16,
        }
    }
}

/// Where a model's files are.
pub enum Source {
    Folder(PathBuf),
    /// A repository on the Hugging Face hub.
    Hub(&'static str),
}

impl Source {
    /// The path of a file, which is downloaded first if need be.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        self.optional_file(name)?.ok_or_else(|| match self {
            Self::Folder(folder) => format!("{} has no {name}", folder.display()).into(),
            Self::Hub(model) => format!("{model} has no {name}").into(),
        })
    }

    /// The same, for a file that a model need not have.
    pub fn optional_file(&self, name: &str) -> Result<Option<PathBuf>> {
        match self {
            Self::Folder(folder) if !folder.is_dir() => {
                Err(format!("--model needs a folder, and {} is none", folder.display()).into())
            }
            Self::Folder(folder) => Ok(Some(folder.join(name)).filter(|path| path.exists())),
            Self::Hub(model) => hub::fetch(model, name).map_err(|cause| {
                let advice = "with a copy of the model on disk, use --model DIR";
                format!("cannot download {name} of {model} ({advice}): {cause}").into()
            }),
        }
    }

    /// The parameters, for a model that computes in `float` on `device`.
    pub fn weights(&self, float: Float, device: &Device) -> Result<Weights> {
        Ok(Weights::open(self.checkpoint()?, float.into(), device)?)
    }

    /// The checkpoint. As in transformers, one file comes before an index of shards.
    fn checkpoint(&self) -> Result<PathBuf> {
        if let Self::Folder(_) = self
            && self.optional_file("model.safetensors")?.is_none()
            && let Some(index) = self.optional_file("model.safetensors.index.json")?
        {
            return Ok(index);
        }
        self.file("model.safetensors")
    }
}

/// Reports an error, unless it is only that the reader of stdout has left.
pub fn exit(outcome: Result<()>) -> ExitCode {
    let is_closed_pipe = |error: &io::Error| error.kind() == ErrorKind::BrokenPipe;
    match outcome {
        Err(error) if !error.downcast_ref().is_some_and(is_closed_pipe) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
