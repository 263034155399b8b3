//! Distances between rows.

use super::validate::{Checked, axes, is, require, terms};
use super::{Described, Operand};
use crate::DType;

/// For each row of `a` and each row of `b`, the sum of the magnitudes of their differences, or of the squares. The
/// differences are taken first, so near rows keep their digits. All operands are f32, or all are f64.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Distances {
    /// Whether the squares are summed.
    pub squared: bool,
    /// `[batch, m, k]`.
    pub a: Operand,
    /// `[batch, n, k]`.
    pub b: Operand,
    /// `[batch, m, n]`.
    pub output: Operand,
}

operands!(Distances { a, b, output, squared: _ } => |list| {
    list.reads([a, b]).fills("result", [output])
});

impl Distances {
    /// `[batch, m, n, k]`.
    pub fn sizes(&self) -> [usize; 4] {
        let (a, b) = (&self.a.layout.shape, &self.b.layout.shape);
        [a[0], a[1], b[1], a[2]]
    }
}

impl Described for Distances {
    fn family(&self) -> &str {
        "distances"
    }

    fn flops(&self) -> u64 {
        self.output.times(self.sizes()[3].saturating_mul(3))
    }

    fn validate(&self) -> Checked {
        let ([batch, m, k], [_, n, _], dtype) = (axes(&self.a)?, axes(&self.b)?, self.a.dtype);
        require!(matches!(dtype, DType::F32 | DType::F64), "it needs f32 or f64");
        is(&self.b, dtype, &[batch, n, k])?;
        is(&self.output, dtype, &[batch, m, n]).and(terms(&self.output, k))
    }
}
