//! Products, whose gradients are products too, and so run on the same kernels.

use twinsor_core::op::Slide;

use super::{Edge, EdgeList, Edges, wide};
use crate::layers::Scoring;
use crate::{Keep, Result, Tensor};

/// Both factors have at least two axes.
pub fn matmul(lhs: &Tensor, rhs: &Tensor) -> Edges<2> {
    // A product of f16 is summed into f32 where a bias follows, but its gradient is still of f16.
    let dtype = lhs.dtype().promote(rhs.dtype());
    let (left, right) = (lhs.detach(), rhs.detach());
    let is_shared = rhs.rank() == 2;
    let is_transposed = rhs.raw().layout().strides[rhs.rank() - 2] == 1;
    [
        Edge::to(lhs, move |dy| dy.to_dtype(dtype).matmul(&right.t()?)),
        Edge::to(rhs, move |dy| {
            // The sum over a batch that shares the factor is one deeper product.
            let rows = |x: Tensor| if is_shared { x.flatten(0, -2) } else { Ok(x) };
            let (left, dy) = (rows(left)?, rows(dy.to_dtype(dtype))?);
            // A weight's gradient stands in memory as the weight does, for the optimiser's sake.
            if is_transposed { dy.t()?.matmul(&left)?.t() } else { left.t()?.matmul(&dy) }
        }),
    ]
}

/// The core's [`Conv`](twinsor_core::op::Conv) ties the places of an input, a tap and an output by one
/// equation. Solved for the input or for the tap, that is a `Conv` again.
pub fn conv(x: &Tensor, weight: &Tensor, slides: [Slide; 3]) -> Edges<2> {
    let dtype = x.dtype().promote(weight.dtype());
    let spatial = |tensor: &Tensor| std::array::from_fn(|axis| tensor.shape()[3 + axis]);
    let (sizes, taps): ([usize; 3], [usize; 3]) = (spatial(x), spatial(weight));
    let (images, filters) = (x.detach(), weight.detach());
    [
        Edge::to(x, move |dy| {
            let undone = std::array::from_fn(|axis| {
                let Slide { stride, dilation, input_dilation, padding } = slides[axis];
                let padding = ((taps[axis] - 1) * dilation) as isize - padding;
                Slide { stride: input_dilation, dilation, input_dilation: stride, padding }
            });
            let filters = filters.transpose(1, 2)?.flip([3, 4, 5])?;
            dy.to_dtype(dtype).correlated_by_phase(&filters, undone, sizes, dtype)
        }),
        Edge::to(weight, move |dy| {
            let swapped = slides.map(|slide| Slide {
                stride: slide.dilation,
                dilation: slide.stride,
                ..slide
            });
            let filters = dy.to_dtype(dtype).movedim(0, 2)?;
            if slides[0] != Slide::PLAIN || sizes[0] > 1 || filters.shape()[3] > 1 || taps[0] > 1 {
                return images
                    .transpose(0, 2)?
                    .correlated(&filters, swapped, taps, dtype)?
                    .movedim(0, 2);
            }
            // A kernel's few taps would fill no tile, so the channels join them on the unused axis.
            let stacked = images.permute([3, 1, 0, 2, 4, 5])?;
            let counts = [images.shape()[2], taps[1], taps[2]];
            stacked.correlated(&filters, swapped, counts, dtype)?.squeeze(0)?.unsqueeze(3)
        }),
    ]
}

/// The weights are found again, so they take memory only while this step runs.
pub fn attention([query, key, value]: [&Tensor; 3], scoring: &Scoring, y: &Tensor) -> EdgeList {
    let inputs = [Some(query), Some(key), Some(value), scoring.mask.as_ref()];
    let [query, key, value, y] = [query, key, value, y].map(Tensor::detach);
    let scoring = scoring.clone();
    Edge::jointly(inputs, move |dy| {
        let (heads, key_heads) = (query.shape()[1], key.shape()[1]);
        // The heads that share a key and a value add to its gradient as more queries would.
        let grouped = |x: &Tensor| -> Result<Tensor> {
            let [batch, _, queries, last] = std::array::from_fn(|axis| x.shape()[axis]);
            x.reshaped(&[batch, key_heads, heads / key_heads.max(1) * queries, last])
        };
        let (dy, weights) = (wide(dy), query.attention_weights(&key, &scoring)?);
        let mean = (&dy * y).sum(Keep(3))?;
        let of_value = grouped(&weights)?.t()?.matmul(&grouped(&dy)?)?;
        let of_scores = (dy.matmul(&value.for_heads(heads)?.t()?)? - mean) * weights;
        let of_query = of_scores.matmul(&key.for_heads(heads)?)? * scoring.scale;
        let of_key = grouped(&of_scores)?.t()?.matmul(&grouped(&query)?)? * scoring.scale;
        Ok([of_query, of_key, of_value, of_scores])
    })
}
