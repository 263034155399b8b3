//! Ops whose addresses come from data.

mod advanced;
mod assert;
mod compact;
mod gather;
pub(super) mod gradient;
mod scatter;

pub use self::compact::Unique;
pub use self::scatter::{Combine, ScatterOptions};
