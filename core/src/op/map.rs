//! Elementwise expressions.

use super::validate::{Checked, is, require};
use super::{Described, Fused, Operand};

/// Stores each root of an expression. This is also fill, copy, cast and random.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Map {
    /// The values.
    pub values: Fused,
    /// One for each root and of its dtype, all of one shape with at least one axis. An output may
    /// be a window with any strides, and may be the very elements of an input (the same slot and
    /// layout), which is then updated in place.
    pub outputs: Vec<Operand>,
}

operands!(Map { values, outputs } => |list| list.computes(values).updates("result", outputs));

impl Described for Map {
    fn family(&self) -> &str {
        "map"
    }

    fn flops(&self) -> u64 {
        self.values.flops(self.outputs[0].layout.numel(), 0)
    }

    fn validate(&self) -> Checked {
        let shape = self.outputs.first().map_or(&[][..], |output| &output.layout.shape);
        require!(!shape.is_empty(), "a map needs an output with an axis");
        let roots = self.values.validate(shape, None, self.outputs.len())?;
        self.outputs.iter().zip(roots).try_for_each(|(output, root)| is(output, root, shape))
    }
}
