//! Calls the ops by PyTorch's names, with its defaults.

/// `$call` with `$name` bound to the argument `$key`, be that a tensor or a number.
macro_rules! either {
    ($args:ident[$key:literal], |$name:ident| $call:expr) => {
        match $args.get($key)? {
            crate::args::Either::Tensor($name) => $call,
            crate::args::Either::Number($name) => $call,
        }
    };
}

mod advanced;
mod cells;
mod create;
mod detection;
mod elementwise;
mod fft;
mod filters;
mod index;
mod linalg;
mod numerics;
mod products;
mod reduce;
mod shape;

use twinsor::Tensor;

use crate::args::{Args, Outcome};
use crate::layers;

/// The results of an op, or `None` if it is of another family.
type Family = fn(&str, &Args<'_>) -> Outcome<Option<Vec<Tensor>>>;

/// The results of `op`.
pub fn run(op: &str, args: &Args<'_>) -> Outcome<Vec<Tensor>> {
    let families: [Family; 13] = [
        elementwise::run,
        reduce::run,
        shape::run,
        index::run,
        products::run,
        create::run,
        fft::run,
        advanced::run,
        filters::run,
        numerics::run,
        detection::run,
        cells::run,
        linalg::run,
    ];
    let answer = families.iter().find_map(|family| family(op, args).transpose());
    answer.unwrap_or_else(|| layers::run(op, args))
}
