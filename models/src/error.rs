//! What can go wrong with a model.

use std::fmt;

/// The result of loading or running a model.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. `Debug` prints the same text as `Display`.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Settings that cannot be read, or that describe no model of ours.
    #[error("{0}")]
    Config(String),
    /// An input that does not fit the model.
    #[error("{0}")]
    Input(String),
    /// A model's file cannot be found or downloaded.
    #[error("{0}")]
    File(String),
    /// An op or a tensor file failed, or a checkpoint does not fit the model.
    #[error(transparent)]
    Tensor(#[from] twinsor::Error),
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
