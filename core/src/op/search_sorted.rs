//! Binary search.

use super::validate::{Checked, axes, is, positions};
use super::{Described, Operand};
use crate::DType;

/// Finds where each value would stand in its row of sorted elements. The order is that of an ascending
/// [`Sort`](super::Sort). For a row that is not sorted, any position from 0 to its length may be given.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct SearchSorted {
    /// Whether a value stands after the elements that equal it, rather than before them.
    pub right: bool,
    /// `[rows, length]`.
    pub sorted: Operand,
    /// `[rows, count]`, of the same dtype.
    pub values: Operand,
    /// `[rows, count]`, as i32.
    pub output: Operand,
}

operands!(SearchSorted { sorted, values, output, right: _ } => |list| {
    list.reads([sorted, values]).fills("result", [output])
});

impl Described for SearchSorted {
    fn family(&self) -> &str {
        "search"
    }

    fn flops(&self) -> u64 {
        0
    }

    fn validate(&self) -> Checked {
        let ([rows, length], [_, count]) = (axes(&self.sorted)?, axes(&self.values)?);
        positions(length)?;
        is(&self.values, self.sorted.dtype, &[rows, count])?;
        is(&self.output, DType::I32, &[rows, count])
    }
}
