//! The forms that arguments may take.
//!
//! Each public trait here is sealed by a supertrait that cannot be named outside the crate, and
//! that turns the argument into one plain type. A generic op does only that, and leaves the work to
//! a function that is compiled once.

#[macro_use]
mod options;

mod axes;
mod data;
mod operand;
mod shape;
mod shifts;
mod slice;

pub use self::axes::{Axes, Axis, Keep};
pub(crate) use self::axes::{AxisList, resolve_axis, resolve_row_axis};
#[cfg(any(feature = "image-0_25", feature = "ndarray-0_17"))]
pub(crate) use self::data::Nested;
pub use self::data::TensorData;
pub use self::operand::Operand;
pub(crate) use self::operand::Value;
pub use self::shape::IntoShape;
pub(crate) use self::shape::{Sizes, check_rank};
pub use self::shifts::Shifts;
pub(crate) use self::slice::sliced;
pub use self::slice::{NewAxis, Slice};
