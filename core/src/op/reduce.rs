//! Reductions.

use super::validate::{Checked, is, layout, positions, require, same_arithmetic, volume};
use super::{Described, Fused, Operand};
pub use crate::expr::Fold;
use crate::{DType, Layout};

/// What a [`Reduce`] finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "lowercase"))]
pub enum Reduction {
    /// As a [`Fold` node](crate::expr::NodeRule::Fold) of the output's dtype.
    Fold(Fold),
    /// The row-major position of the first NaN, else of the first largest value, as i32.
    ArgMax,
    /// The row-major position of the first NaN, else of the first smallest value, as i32.
    ArgMin,
}

/// Reduces an expression over its trailing axes.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Reduce {
    /// What to find.
    pub reduction: Reduction,
    /// The values.
    pub values: Fused,
    /// The shape of the values: the output's axes, then the reduced ones; at least one of each.
    pub shape: crate::Shape,
    /// The results.
    pub output: Operand,
}

operands!(Reduce { values, output, reduction: _, shape: _ } => |list| {
    list.computes(values).fills("result", [output])
});

impl Described for Reduce {
    fn family(&self) -> &str {
        "reduce"
    }

    fn name(&self) -> String {
        match self.reduction {
            Reduction::Fold(fold) => format!("{fold:?} reduction").to_lowercase(),
            Reduction::ArgMax => "argmax".into(),
            Reduction::ArgMin => "argmin".into(),
        }
    }

    fn flops(&self) -> u64 {
        self.values.flops(self.shape.iter().product(), self.output.dtype.is_float().into())
    }

    fn validate(&self) -> Checked {
        let Self { reduction, values, shape, output } = self;
        let kept = output.layout.rank();
        require!(
            (1..shape.len()).contains(&kept),
            "a reduction keeps at least one axis, and reduces at least one"
        );
        layout(&Layout::repeated(shape), None)?;
        let root = values.validate(shape, None, 1)?[0];
        if let Reduction::Fold(_) = reduction {
            same_arithmetic(root, output.dtype)?;
            return is(output, output.dtype, &shape[..kept]);
        }
        positions(volume(&shape[kept..]))?;
        is(output, DType::I32, &shape[..kept])
    }
}
