//! Matrix products.

use super::validate::{Checked, is, product, terms};
use super::{Described, Fused, Operand};

/// Matrix products, followed by an expression.
///
/// All operands have the same batch axes, at least one. The two that are multiplied may differ in dtype but not in
/// arithmetic type, in which (or better) the terms are summed.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Matmul {
    /// `[batch.., rows, k]`.
    pub lhs: Operand,
    /// `[batch.., k, columns]`.
    pub rhs: Operand,
    /// Over `[batch.., rows, columns]`, with one [`Product`](crate::expr::NodeRule::Product) node.
    pub epilogue: Fused,
    /// The epilogue's first root.
    pub output: Operand,
    /// Its other roots, each in the layout of `output`.
    #[cfg_attr(feature = "serde", serde(default))]
    pub extra_outputs: Vec<Operand>,
}

operands!(Matmul { lhs, rhs, epilogue, output, extra_outputs } => |list| {
    list.reads([lhs, rhs]).computes(epilogue).fills("result", [output]).fills("result", extra_outputs)
});

impl Matmul {
    /// One for each root of the epilogue.
    pub fn outputs(&self) -> impl Iterator<Item = &Operand> + Clone {
        std::iter::once(&self.output).chain(&self.extra_outputs)
    }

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
        let Self { lhs, rhs, epilogue, output, extra_outputs } = self;
        let ([batch @ .., m, n], [_, _, .., k]) = (&output.layout.shape[..], &lhs.layout.shape[..])
        else {
            return Err("a matrix product needs at least three axes".into());
        };
        is(lhs, lhs.dtype, &[batch, &[*m, *k]].concat())?;
        is(rhs, rhs.dtype, &[batch, &[*k, *n]].concat())?;
        terms(output, *k).and(product([lhs, rhs], epilogue, output, extra_outputs))
    }
}
