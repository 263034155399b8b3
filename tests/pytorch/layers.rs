//! Calls the layer ops by PyTorch's names.

use twinsor::Tensor;

use crate::args::{Args, Outcome, unknown};

/// The results of `op`. This is the last family that is asked.
pub fn run(op: &str, _args: &Args<'_>) -> Outcome<Vec<Tensor>> {
    unknown("op", op)
}
