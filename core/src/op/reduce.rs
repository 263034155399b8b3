//! Reductions.

use super::validate::{Checked, is, layout, positions, require, same_arithmetic, volume};
use super::{Described, Fused, Operand};
use crate::expr::Binary;
use crate::{DType, Layout};

/// An associative way to combine two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "lowercase"))]
pub enum Fold {
    /// Integers wrap.
    Sum,
    /// Integers wrap.
    Prod,
    /// NaN if either is.
    Max,
    /// NaN if either is.
    Min,
}

impl Fold {
    /// The function that combines two values.
    pub fn function(self) -> Binary {
        match self {
            Self::Sum => Binary::Add,
            Self::Prod => Binary::Mul,
            Self::Max => Binary::Max,
            Self::Min => Binary::Min,
        }
    }
}

/// What a [`Reduce`] finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "lowercase"))]
pub enum Reduction {
    /// The values combined in their arithmetic type or better, then brought into the output's
    /// dtype, which has the same arithmetic type. A float sum's error grows much more slowly than
    /// its length.
    Fold(Fold),
    /// The row-major position of the first NaN, else of the first largest value, as i32.
    ArgMax,
    /// The row-major position of the first NaN, else of the first smallest value, as i32.
    ArgMin,
}

/// Reduces an expression over its trailing axes.
#[derive(Clone, Debug, PartialEq)]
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
        let strides = shape.iter().map(|_| 0).collect();
        layout(&Layout { shape: shape.clone(), strides, offset: 0 }, None)?;
        let root = values.validate(shape, None, 1)?[0];
        if let Reduction::Fold(_) = reduction {
            same_arithmetic(root, output.dtype)?;
            return is(output, output.dtype, &shape[..kept]);
        }
        positions(volume(&shape[kept..]))?;
        is(output, DType::I32, &shape[..kept])
    }
}
