//! Weighted sums of gathered elements.

use super::RawTensor;
use super::bindings::Bindings;
use crate::expr::Binary::{Mul, Ne};
use crate::layout::merge_axes;
use crate::op::{Op, WeightedGather};
use crate::{DType, Layout, Result, Shape};

impl RawTensor {
    /// A [`WeightedGather`] of these floats, as `dtype`. The index and the weights have one shape, which broadcasts along
    /// all axes but those of the taps and the points. There is at least one tap, and `axis` is not empty.
    pub fn weighted_gather(
        &self,
        axis: usize,
        [index, weights]: [&Self; 2],
        dtype: DType,
    ) -> Result<Self> {
        self.status()?;
        let mut shape = Shape::from_slice(self.shape());
        shape[axis] = index.shape()[axis + 1];
        let result = Self::allocate(&shape, dtype, &self.device)?;
        if result.is_empty() {
            return Ok(result);
        }
        Self::realize_all(&[index, weights])?;
        shape.insert(axis, index.shape()[axis]);

        let mut bindings = Bindings::default();
        let [mut source, mut output] = [bindings.operand(self)?, bindings.operand(&result)?];
        let mut index = bindings.operand(&index.broadcast(&shape)?)?;
        let mut weights = bindings.operand(&weights.broadcast(&shape)?)?;
        // With an axis for the taps, these two line up with the others.
        [source.layout, output.layout] = [&source, &output].map(|it| it.layout.insert(axis, 1, 0));
        let mut layouts =
            [&mut source, &mut output, &mut index, &mut weights].map(|it| &mut it.layout);
        let axis = merge_around(&mut layouts, axis..axis + 2);
        [source.layout, output.layout] = [&source, &output].map(|it| it.layout.select(axis, 0));

        let op = WeightedGather { axis, source, index, weights, output };
        self.device.execute(&Op::WeightedGather(op), &bindings.0)?;
        Ok(result)
    }

    /// Each element times its weight, or 0 where that is 0.
    pub(crate) fn weighted(&self, weights: &Self) -> Result<Self> {
        weights.with(Ne, 0)?.select(self.into(), 0.into())?.with(Mul, weights)
    }
}

/// Merges the axes before those that are `kept`, and the axes after them. Gives the new place of the first that is kept.
pub(super) fn merge_around(layouts: &mut [&mut Layout], kept: std::ops::Range<usize>) -> usize {
    let rank = layouts[0].rank();
    if kept.end < rank {
        merge_axes(layouts, kept.end..rank);
    }
    if kept.start > 0 { merge_axes(layouts, 0..kept.start) } else { 0 }
}
