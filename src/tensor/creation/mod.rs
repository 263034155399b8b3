//! New tensors: constant, counting and random.

mod constant;
mod generator;
mod random;
mod ranges;

pub use self::generator::Generator;
pub use self::random::Replacement;
