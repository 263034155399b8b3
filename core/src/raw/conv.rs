//! Convolutions.

use super::RawTensor;
use super::product::Pairing;
use crate::op::ConvGeometry;
use crate::{DType, Result, bail, ensure};

impl RawTensor {
    /// The pending [`Conv`](crate::op::Conv) of this input and `weight`, which have the shapes that
    /// it takes, with `sizes` outputs along the spatial axes. It is summed in the arithmetic type of
    /// `dtype` and brought into `dtype`.
    pub fn conv(
        &self,
        weight: &Self,
        mut geometries: [ConvGeometry; 3],
        sizes: [usize; 3],
        dtype: DType,
    ) -> Result<Self> {
        let (&[batch, groups, _, ref extents @ ..], &[_, filters, _, ref taps @ ..]) =
            (self.shape(), weight.shape())
        else {
            bail!(Shape, "needs six axes, not {:?} and {:?}", self.shape(), weight.shape());
        };
        for (axis, geometry) in geometries.iter_mut().enumerate() {
            let mut reach = geometry.padding.unsigned_abs();
            for (count, factor) in [
                (sizes[axis], &mut geometry.stride),
                (taps[axis], &mut geometry.dilation),
                (extents[axis], &mut geometry.input_dilation),
            ] {
                *factor = if count > 1 { *factor } else { 1 };
                reach = reach.saturating_add(count.saturating_sub(1).saturating_mul(*factor));
            }
            ensure!(
                reach < i32::MAX as usize,
                Shape,
                "a spatial axis is too long: its input, output, kernel and padding together may \
                 span fewer than 2^31 places"
            );
        }
        let shape = [batch, groups, filters, sizes[0], sizes[1], sizes[2]];
        let operands = [(self, self.shape()), (weight, weight.shape())];
        Self::product(Pairing::Conv(geometries), operands, &shape, dtype)
    }
}
