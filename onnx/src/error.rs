//! What can go wrong with a model.

use std::fmt;

/// The result of loading or running a model.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. `Debug` prints the same text as `Display`.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The model's file, or one of its external data, cannot be read.
    #[error("{0}")]
    File(String),
    /// The model breaks the rules of ONNX or a limit, or one of its nodes cannot take its inputs.
    #[error("{0}")]
    Invalid(String),
    /// The model needs an op, an opset or a type that is not implemented.
    #[error("{0}")]
    Unsupported(String),
    /// An input is missing, or is not what the model expects.
    #[error("{0}")]
    Input(String),
    /// A tensor op failed, or a twin disagreed. [`label`](twinsor::ErrorDetails::label) names the node.
    #[error(transparent)]
    Tensor(#[from] twinsor::Error),
}

impl Error {
    /// The same error, which says that it is about `subject`.
    pub(crate) fn about(mut self, subject: impl fmt::Display) -> Self {
        if let Self::File(text) | Self::Invalid(text) | Self::Unsupported(text) = &mut self {
            *text = format!("{subject}: {text}");
        }
        self
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An [`Error`] of the given variant, with a formatted message.
macro_rules! error {
    ($variant:ident, $($message:tt)+) => {
        $crate::Error::$variant(format!($($message)+))
    };
}

/// Returns an `error!`.
macro_rules! bail {
    ($($error:tt)+) => {
        return Err(error!($($error)+))
    };
}

/// Returns an `error!` unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            bail!($($error)+);
        }
    };
}
