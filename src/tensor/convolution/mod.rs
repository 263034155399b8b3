//! Convolutions, and images as columns of patches.

mod conv;
mod gradient;
mod im2col;
mod phases;

pub use self::conv::{ConvOptions, ConvTransposeOptions};
pub use self::im2col::PatchOptions;
