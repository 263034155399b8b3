//! Pooling.

mod adaptive;
mod average;
mod gradient;
mod max;
mod power;
mod regions;

pub use self::average::AvgPoolOptions;
pub use self::max::{MaxPoolOptions, MaxUnpoolOptions};
pub use self::power::LpPoolOptions;
