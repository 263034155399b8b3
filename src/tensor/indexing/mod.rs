//! Ops whose addresses come from data.

mod compact;
mod gather;
mod gradient;
mod scatter;

pub use self::scatter::{Combine, ScatterOptions};
