//! What can go wrong between ranks.

use std::fmt;
use std::panic::Location;

/// The result of anything that ranks do together.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. A call that fails on one rank fails on all. `Debug` prints the same text as `Display`.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument, or a call, that makes no sense.
    #[error("{0}")]
    Argument(String),
    /// The ranks made different calls, or gave one different tensors, models or files.
    #[error("{0}")]
    Mismatch(String),
    /// The call failed on another rank, whose error this quotes.
    #[error("{0}")]
    Peer(String),
    /// Another rank has dropped its [`World`](crate::World). Every later call fails too.
    #[error("{0}")]
    Left(String),
    /// Some rank's batch had an index out of range or failed an assertion, so all skipped the step.
    #[error("{0}")]
    BadBatch(String),
    /// A forward pass failed on this rank, with an error that is not Twinsor's.
    #[error("{0}")]
    Forward(String),
    /// MPI or the operating system refused something.
    #[error("{0}")]
    System(String),
    /// An op, a device or a checkpoint failed on this rank.
    #[error(transparent)]
    Tensor(#[from] twinsor::Error),
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Which public function the user called, and from which line.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Site {
    pub op: &'static str,
    location: &'static Location<'static>,
}

impl Site {
    #[track_caller]
    pub fn new(op: &'static str) -> Self {
        Self { op, location: Location::caller() }
    }

    /// `message` in the form of Twinsor's errors.
    pub fn says(self, message: impl fmt::Display) -> String {
        format!("{}: {message} (at {}:{})", self.op, self.location.file(), self.location.line())
    }
}
