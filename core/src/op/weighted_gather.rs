//! Weighted sums of gathered elements, which is what resampling is.

use super::validate::{Checked, is, require, same_arithmetic, terms};
use super::{Described, Operand};
use crate::dtype::widened;
use crate::{DType, Shape};

/// Element `[a.., p, b..]` is the sum over the taps `t` of `weights[a.., t, p, b..]` times
/// `source[a.., index[a.., t, p, b..], b..]`.
///
/// An index out of range reads as 0. With a weight of 0, the term is 0 even for a NaN or an infinity.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct WeightedGather {
    /// The axis of the source that is indexed.
    pub axis: usize,
    /// Floats, in the output's shape but for that axis.
    pub source: Operand,
    /// As i32, in the output's shape with the taps inserted before that axis.
    pub index: Operand,
    /// In the shape of the index, and the source's arithmetic type.
    pub weights: Operand,
    /// Of any dtype with that arithmetic.
    pub output: Operand,
}

operands!(WeightedGather { source, index, weights, output, axis: _ } => |list| {
    list.reads([source, index, weights]).fills("result", [output])
});

impl WeightedGather {
    /// The terms of each sum.
    pub fn taps(&self) -> usize {
        self.index.layout.shape[self.axis]
    }

    /// The size of the indexed axis.
    pub fn extent(&self) -> usize {
        self.source.layout.shape[self.axis]
    }
}

impl Described for WeightedGather {
    fn family(&self) -> &str {
        "weighted gather"
    }

    fn flops(&self) -> u64 {
        self.index.times(2)
    }

    fn validate(&self) -> Checked {
        let Self { axis, source, index, weights, output } = self;
        require!(
            [source, index, output].iter().all(|it| *axis < it.layout.rank()),
            "there is no axis {axis}"
        );
        require!(source.dtype.is_float(), "it needs floats");
        same_arithmetic(source.dtype, output.dtype)?;
        let mut shape = Shape::from_slice(&output.layout.shape);
        shape[*axis] = self.extent();
        is(source, source.dtype, &shape)?;
        let shape = output.layout.insert(*axis, self.taps(), 0).shape;
        is(index, DType::I32, &shape)?;
        is(weights, widened(source.dtype), &shape).and(terms(output, self.taps()))
    }
}
