//! Calls the general ops by PyTorch's names.

use twinsor::Tensor;

use crate::args::{Args, Either, Outcome};
use crate::layers;

/// The results of `op`.
pub fn run(op: &str, args: &Args<'_>) -> Outcome<Vec<Tensor>> {
    match op {
        "abs" => Ok(vec![args.tensor("input")?.abs()]),
        "add" => Ok(vec![match args.or("other", Either::Number(0.into()))? {
            Either::Tensor(other) => args.tensor("input")? + other,
            Either::Number(other) => args.tensor("input")? + other,
        }]),
        "zeros" => Ok(vec![Tensor::zeros(
            args.get::<Vec<usize>>("size")?,
            args.get("dtype")?,
            args.device,
        )?]),
        _ => layers::run(op, args),
    }
}
