//! Pooling.

mod adaptive;
mod average;
mod gradient;
mod max;

pub use self::average::AvgPoolOptions;
pub use self::max::{MaxPoolOptions, MaxUnpoolOptions};
