//! Layer norm and RMS norm.

use super::validate::{Checked, axes, is, require, same_arithmetic};
use super::{Described, Operand};
use crate::Number;

/// `y / sqrt(mean(y²) + eps) * weight + bias` along each row of `[rows, length]`, where `y` is the
/// row less its mean (layer norm) or the row itself (RMS norm).
///
/// All operands have one float dtype, to which the result is rounded once. The mean is taken off
/// before squaring, so that a large one costs no accuracy.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Normalize {
    /// Whether the mean is taken off.
    pub centre: bool,
    /// Of the input's arithmetic type.
    pub eps: Number,
    /// The values.
    pub input: Operand,
    /// `[length]`.
    pub weight: Option<Operand>,
    /// `[length]`.
    pub bias: Option<Operand>,
    /// The results.
    pub output: Operand,
}

operands!(Normalize { input, weight, bias, output, centre: _, eps: _ } => |list| {
    list.reads([input]).reads(weight).reads(bias).fills("result", [output])
});

impl Described for Normalize {
    fn family(&self) -> &str {
        "normalize"
    }

    fn name(&self) -> String {
        if self.centre { "layer norm" } else { "RMS norm" }.into()
    }

    fn flops(&self) -> u64 {
        let affine = self.weight.iter().chain(&self.bias).count();
        self.output.times(3 + 2 * usize::from(self.centre) + affine)
    }

    fn validate(&self) -> Checked {
        let (dtype, shape) = (self.input.dtype, axes::<2>(&self.input)?);
        require!(dtype.is_float(), "a normalisation needs floats");
        same_arithmetic(dtype, self.eps.arith().dtype())?;
        self.weight.iter().chain(&self.bias).try_for_each(|row| is(row, dtype, &shape[1..]))?;
        is(&self.output, dtype, &shape)
    }
}
