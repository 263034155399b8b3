//! Losses.

mod classes;
mod gradient;
mod pointwise;

pub use self::classes::CrossEntropyOptions;
pub use self::pointwise::{KlDivOptions, Reduction};
