//! Block-quantized weights: their values, and their product with a few rows.

use super::validate::{Checked, axes, is, product, require, terms};
use super::{Described, Fused, Operand};
use crate::blocks::Packing;
use crate::{Arith, DType};

/// The rows of a quantized matrix.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct PackedRows {
    /// `[rows, words]` of u32, contiguous from a multiple of 4.
    pub words: Operand,
    /// What each row's words hold.
    pub packing: Packing,
}

/// The weights of a quantized matrix, each rounded from f32 to the output's dtype.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Dequantize {
    /// The matrix.
    pub weight: PackedRows,
    /// `[rows, columns]` of f32, f16 or bf16.
    pub output: Operand,
}

/// `input · weightᵀ`, followed by an expression. The weights are taken as f32, and the terms are summed in that
/// or better.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct QuantizedMatmul {
    /// `[rows, k]` of f32, f16 or bf16, contiguous from a multiple of 8.
    pub input: Operand,
    /// `[columns, k]`.
    pub weight: PackedRows,
    /// Over `[rows, columns]`, with one [`Product`](crate::expr::NodeRule::Product) node.
    pub epilogue: Fused,
    /// The epilogue's first root.
    pub output: Operand,
    /// Its other roots, each in the layout of `output`.
    pub extra_outputs: Vec<Operand>,
}

operands!(Dequantize { weight: PackedRows { words, packing: _ }, output } => |list| {
    list.reads([words]).fills("result", [output])
});

operands!(QuantizedMatmul {
    input, weight: PackedRows { words, packing: _ }, epilogue, output, extra_outputs
} => |list| {
    list.reads([input, words]).computes(epilogue).fills("result", [output]).fills("result", extra_outputs)
});

impl PackedRows {
    /// Checks that these are so many `rows` of so many `columns`, which `floats` are to meet.
    fn validate(&self, [rows, columns]: [usize; 2], floats: DType) -> Checked {
        let Self { words, packing } = self;
        require!(
            packing.columns == columns && columns.is_multiple_of(packing.format.block_len()),
            "rows of {columns} are not {} weights in whole blocks",
            packing.columns
        );
        require!(Arith::of(floats) == Arith::F32, "quantized weights do not meet {floats}");
        is(words, DType::U32, &[rows, packing.planes().end]).and(is_aligned(words, 4))
    }
}

fn is_aligned(Operand { layout, .. }: &Operand, multiple: usize) -> Checked {
    require!(
        layout.is_contiguous() && layout.offset.is_multiple_of(multiple),
        "an operand is not contiguous from a multiple of {multiple}"
    );
    Ok(())
}

impl Described for Dequantize {
    fn family(&self) -> &str {
        "dequantize"
    }

    fn name(&self) -> String {
        format!("dequantize {}", self.weight.packing.format)
    }

    fn flops(&self) -> u64 {
        self.output.times(self.weight.packing.scheme().parameters())
    }

    fn validate(&self) -> Checked {
        self.weight.validate(axes(&self.output)?, self.output.dtype)
    }
}

impl QuantizedMatmul {
    /// One for each root of the epilogue.
    pub fn outputs(&self) -> impl Iterator<Item = &Operand> + Clone {
        std::iter::once(&self.output).chain(&self.extra_outputs)
    }

    /// The terms in each sum: K.
    pub fn terms(&self) -> usize {
        self.weight.packing.columns
    }
}

impl Described for QuantizedMatmul {
    fn family(&self) -> &str {
        "quantized matmul"
    }

    fn name(&self) -> String {
        format!("{} matmul", self.weight.packing.format)
    }

    fn flops(&self) -> u64 {
        self.epilogue.flops(self.output.layout.numel(), 2 * self.terms())
    }

    fn validate(&self) -> Checked {
        let Self { input, weight, epilogue, output, extra_outputs } = self;
        let ([rows, columns], [_, k]) = (axes(output)?, axes(input)?);
        weight.validate([columns, k], input.dtype)?;
        is(input, input.dtype, &[rows, k]).and(is_aligned(input, 8))?;
        terms(output, k).and(product([input; 2], epilogue, output, extra_outputs))
    }
}
