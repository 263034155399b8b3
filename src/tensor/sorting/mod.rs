//! Sorting and searching.

mod search;
mod sort;

pub use self::search::Side;
pub use self::sort::Order;
