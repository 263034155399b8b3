//! Softmax.

use super::validate::{Checked, axes, is, require};
use super::{Described, Operand};

/// `exp(x - max) / sum(exp(x - max))` along the middle axis of `[outer, length, inner]`.
///
/// Floats only, rounded to the dtype once. A lane that holds a NaN or +∞, or only -∞, is all NaN.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Softmax {
    /// Whether to give the logarithm instead: `x - max - log(sum(exp(x - max)))`.
    pub log: bool,
    /// The values.
    pub input: Operand,
    /// The results, of the input's dtype.
    pub output: Operand,
}

operands!(Softmax { input, output, log: _ } => |list| list.reads([input]).fills("result", [output]));

impl Described for Softmax {
    fn family(&self) -> &str {
        "softmax"
    }

    fn name(&self) -> String {
        if self.log { "log softmax" } else { "softmax" }.into()
    }

    /// The largest, the difference, its exponential, the sum and the quotient.
    fn flops(&self) -> u64 {
        self.output.times(5)
    }

    fn validate(&self) -> Checked {
        require!(self.input.dtype.is_float(), "a softmax needs floats");
        is(&self.output, self.input.dtype, &axes::<3>(&self.input)?)
    }
}
