//! The gradients of a convolution, which are convolutions too, and so run on the same kernels.

use twinsor_core::op::ConvGeometry;

use crate::Tensor;
use crate::autograd::{Edge, Edges, Narrowed};

/// The core's [`Conv`](twinsor_core::op::Conv) ties the places of an input, a tap and an output by one
/// equation. Solved for the input or for the tap, that is a `Conv` again.
pub fn conv(x: &Tensor, weight: &Tensor, geometries: [ConvGeometry; 3]) -> Edges<2> {
    let dtype = x.dtype().promote(weight.dtype());
    let spatial = |tensor: &Tensor| std::array::from_fn(|axis| tensor.shape()[3 + axis]);
    let (sizes, taps): ([usize; 3], [usize; 3]) = (spatial(x), spatial(weight));
    let (images, filters) = (x.clone(), weight.clone());
    [
        Edge::to(x, move |dy| {
            let undone = std::array::from_fn(|axis| {
                let ConvGeometry { stride, dilation, input_dilation, padding } = geometries[axis];
                let padding = ((taps[axis] - 1) * dilation) as isize - padding;
                ConvGeometry { stride: input_dilation, dilation, input_dilation: stride, padding }
            });
            let filters = filters.transpose(1, 2)?.flip([3, 4, 5])?;
            let dy = Narrowed::new(dy, dtype)?;
            dy.unscaled(dy.operand.correlated_by_phase(&filters, undone, sizes, dy.sums())?)
        }),
        Edge::to(weight, move |dy| {
            let swapped = geometries.map(|geometry| ConvGeometry {
                stride: geometry.dilation,
                dilation: geometry.stride,
                ..geometry
            });
            let dy = Narrowed::new(dy, dtype)?;
            let filters = dy.operand.movedim(0, 2)?;
            if geometries[0] != ConvGeometry::PLAIN
                || sizes[0] > 1
                || filters.shape()[3] > 1
                || taps[0] > 1
            {
                let sums =
                    images.transpose(0, 2)?.correlated(&filters, swapped, taps, dy.sums())?;
                return dy.unscaled(sums)?.movedim(0, 2);
            }
            // A kernel's few taps would fill no tile, so the channels join them on the unused axis.
            let stacked = images.permute([3, 1, 0, 2, 4, 5])?;
            let counts = [images.shape()[2], taps[1], taps[2]];
            dy.unscaled(stacked.correlated(&filters, swapped, counts, dy.sums())?)?
                .squeeze(0)?
                .unsqueeze(3)
        }),
    ]
}
