//! Softmax, and normalisation by row and by channel.

mod channels;
mod gradient;
mod rows;

pub use self::channels::{LocalResponseOptions, RunningStats};
