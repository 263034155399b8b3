//! Sorting.

use super::validate::{Checked, axes, is, positions};
use super::{Described, Operand};
use crate::DType;

/// Sorts each row of `[rows, length]`, stably in either direction. NaN is the largest value and
/// equals any other NaN; the two zeros are equal.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Sort {
    /// Whether the largest value comes first.
    pub descending: bool,
    /// The values.
    pub input: Operand,
    /// The values in order.
    pub values: Operand,
    /// Where each stood in its row, as i32.
    pub indices: Operand,
}

operands!(Sort { input, values, indices, descending: _ } => |list| {
    list.reads([input]).fills("sorted values", [values]).fills("indices", [indices])
});

impl Described for Sort {
    fn family(&self) -> &str {
        "sort"
    }

    fn flops(&self) -> u64 {
        0
    }

    fn validate(&self) -> Checked {
        let shape = axes::<2>(&self.input)?;
        positions(shape[1])?;
        is(&self.values, self.input.dtype, &shape).and(is(&self.indices, DType::I32, &shape))
    }
}
