//! Scans, or running folds.

use super::validate::{Checked, axes, is, same_arithmetic};
use super::{Described, Fold, Operand};
use crate::DType;

/// The running fold along the middle axis of `[outer, length, inner]`, each element included.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Scan {
    /// How values combine: in their arithmetic type or better.
    pub fold: Fold,
    /// The values.
    pub input: Operand,
    /// Bools of the input's shape. Where one is true, the fold starts afresh at that element.
    pub restarts: Option<Operand>,
    /// The results, of a dtype with the input's arithmetic type.
    pub output: Operand,
}

operands!(Scan { input, restarts, output, fold: _ } => |list| {
    list.reads([input]).reads(restarts).fills("result", [output])
});

impl Described for Scan {
    fn family(&self) -> &str {
        "scan"
    }

    fn name(&self) -> String {
        format!("{:?} scan", self.fold).to_lowercase()
    }

    fn flops(&self) -> u64 {
        self.output.times(self.output.dtype.is_float().into())
    }

    fn validate(&self) -> Checked {
        let shape = axes::<3>(&self.input)?;
        self.restarts.iter().try_for_each(|restarts| is(restarts, DType::Bool, &shape))?;
        same_arithmetic(self.input.dtype, self.output.dtype)?;
        is(&self.output, self.output.dtype, &shape)
    }
}
