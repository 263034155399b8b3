//! What the demos share: finding a model's files, and ending with a readable error.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::ExitCode;

use twinsor::{DType, Device};
use twinsor_models::{Source, Weights};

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

/// The `folder` that `--model` names, or else the `repository` on the hub.
pub fn source(folder: Option<PathBuf>, repository: &str) -> Result<Source> {
    Ok(folder.map_or_else(|| Source::hub(repository), |folder| Ok(Source::Folder(folder)))?)
}

/// The parameters, for a model that computes in `float` on `device`.
pub fn weights(source: &Source, float: Float, device: &Device) -> Result<Weights> {
    Ok(Weights::open(source.checkpoint()?, float.into(), device)?)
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
