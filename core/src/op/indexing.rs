//! Gather and scatter.

use super::validate::{Checked, is, require};
use super::{Access, Described, Operand};
use crate::DType;

/// Elements picked by indices: element `i` stands at `base[i] + index[i] * step`.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Indexed {
    /// Where each element would stand if its index were 0.
    pub base: Operand,
    /// Of any integer dtype, and of the shape of `base`, which has at least one axis.
    pub index: Operand,
    /// The stride of the indexed axis.
    pub step: isize,
    /// The size of the indexed axis, at least 1.
    pub extent: usize,
    /// One u32. An index outside `0..extent` touches no element, and sets this to 1.
    pub fault: Operand,
}

/// Reads indexed elements. One whose index is out of range reads as 0.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Gather {
    /// What to read.
    pub source: Indexed,
    /// Of the source's shape and dtype.
    pub output: Operand,
}

/// Writes indexed elements. No two of those written are the same element: the core has already
/// combined the values of equal indices, in an order that does not vary.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Scatter {
    /// What to write to.
    pub target: Indexed,
    /// Of the target's shape and dtype.
    pub values: Operand,
    /// Bools of the target's shape. Where one is false, the index is neither used nor checked.
    pub mask: Operand,
}

operands!(Gather { source: Indexed { base, index, step, extent, fault }, output } => |list| {
    list.fills("result", [output])
        .indexes("input", Access::Read, base, (*extent, *step))
        .reads([index])
        .flags(fault)
});

operands!(Scatter { target: Indexed { base, index, step, extent, fault }, values, mask } => |list| {
    list.reads([values, mask, index])
        .indexes("target's memory", Access::Update, base, (*extent, *step))
        .flags(fault)
});

impl Indexed {
    /// Checks these elements, and the `values` that are moved from or to them.
    fn validate(&self, values: &Operand) -> Checked {
        let Self { base, index, fault, .. } = self;
        let shape = &base.layout.shape;
        require!(
            !shape.is_empty() && index.dtype.is_integer(),
            "indices are integers with an axis"
        );
        is(index, index.dtype, shape)?;
        is(fault, DType::U32, &[]).and(is(values, base.dtype, shape))
    }
}

impl Described for Gather {
    fn family(&self) -> &str {
        "gather"
    }

    fn flops(&self) -> u64 {
        0
    }

    fn validate(&self) -> Checked {
        self.source.validate(&self.output)
    }
}

impl Described for Scatter {
    fn family(&self) -> &str {
        "scatter"
    }

    fn flops(&self) -> u64 {
        0
    }

    fn validate(&self) -> Checked {
        self.target.validate(&self.values)?;
        is(&self.mask, DType::Bool, &self.values.layout.shape)
    }
}
