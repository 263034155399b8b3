//! Matrix products.

use super::validate::{Checked, is, product, terms};
use super::{Described, Fused, Operand};

/// Matrix products, followed by an expression.
///
/// All operands have the same batch axes, at least one. The factors may differ in dtype but not in
/// arithmetic type, in which (or better) the terms are summed.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Matmul {
    /// `[batch.., rows, depth]`.
    pub lhs: Operand,
    /// `[batch.., depth, columns]`.
    pub rhs: Operand,
    /// Over `[batch.., rows, columns]`, with one [`Product`](crate::expr::NodeRule::Product) node.
    pub epilogue: Fused,
    /// The epilogue's root.
    pub output: Operand,
}

operands!(Matmul { lhs, rhs, epilogue, output } => |list| {
    list.reads([lhs, rhs]).computes(epilogue).fills("result", [output])
});

impl Matmul {
    /// The terms in each sum: K.
    pub fn terms(&self) -> usize {
        self.lhs.layout.shape[self.lhs.layout.rank() - 1]
    }
}

impl Described for Matmul {
    fn family(&self) -> &str {
        "matmul"
    }

    fn flops(&self) -> u64 {
        let each = if self.lhs.dtype.is_float() { 2 * self.terms() } else { 0 };
        self.epilogue.flops(self.output.layout.numel(), each)
    }

    fn validate(&self) -> Checked {
        let Self { lhs, rhs, epilogue, output } = self;
        let ([batch @ .., m, n], [_, _, .., k]) = (&output.layout.shape[..], &lhs.layout.shape[..])
        else {
            return Err("a matrix product needs at least three axes".into());
        };
        is(lhs, lhs.dtype, &[batch, &[*m, *k]].concat())?;
        is(rhs, rhs.dtype, &[batch, &[*k, *n]].concat())?;
        terms(output, *k).and(product([lhs, rhs], epilogue, output))
    }
}
