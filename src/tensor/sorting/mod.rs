//! Sorting and searching.

mod search;
mod sort;
mod suppress;

pub use self::search::Side;
pub use self::sort::Order;
pub use self::suppress::NmsOptions;
