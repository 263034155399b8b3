//! Views, and copies with the elements in another arrangement.

mod axes;
mod diagonal;
pub(super) mod gradient;
mod join;
mod pad;
mod repeat;
mod shuffle;
mod view;

pub use self::pad::PadMode;
