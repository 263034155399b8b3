//! Cutting an op's output into boxes, so that a composition's temporaries stay small.

use std::ops::Range;

use crate::dtype::{byte_len, widened};
use crate::{DType, Layout, RawDevice};

/// Past this size a temporary saves no more time, because launches no longer count.
const LARGEST_TEMPORARY: usize = 256 << 20;

/// A box of indices.
pub(super) struct Piece<const N: usize>(pub [Range<usize>; N]);

impl<const N: usize> Piece<N> {
    /// `layout` with its leading axes narrowed to those of the box that `axes` name.
    pub fn cut(&self, layout: &Layout, axes: impl IntoIterator<Item = usize>) -> Layout {
        axes.into_iter().enumerate().fold(layout.clone(), |layout, (axis, own)| {
            layout.narrow(axis, self.0[own].start, self.0[own].len())
        })
    }
}

/// Boxes that tile `shape`, in row-major order. `temporary` counts the elements of the largest
/// temporary that a box of some shape needs; the `axes` are cut, one after another, until that is a
/// small part of what the device can hold, or until they can be cut no more.
pub(super) fn pieces<const N: usize>(
    shape: [usize; N],
    axes: &[usize],
    temporary: impl Fn([usize; N]) -> usize,
    dtype: DType,
    device: &RawDevice,
) -> impl Iterator<Item = Piece<N>> {
    let buffer = usize::try_from(device.info().largest_buffer).unwrap_or(usize::MAX);
    let limit = device.options().memory_limit.unwrap_or(usize::MAX);
    let budget = LARGEST_TEMPORARY.min(buffer / 2).min(limit / 16);

    let mut sizes = shape;
    for &axis in axes {
        while sizes[axis] > 1 && byte_len(widened(dtype), temporary(sizes)) > budget {
            sizes[axis] = sizes[axis].div_ceil(2);
        }
    }
    let counts: [usize; N] = std::array::from_fn(|axis| shape[axis].div_ceil(sizes[axis]));
    (0..counts.iter().product()).map(move |number: usize| {
        Piece(std::array::from_fn(|axis| {
            let later: usize = counts[axis + 1..].iter().product();
            let start = number / later % counts[axis] * sizes[axis];
            start..shape[axis].min(start + sizes[axis])
        }))
    })
}

/// The product of `sizes`, or `usize::MAX` if that is too small.
pub(super) fn volume(sizes: impl IntoIterator<Item = usize>) -> usize {
    sizes.into_iter().fold(1, usize::saturating_mul)
}
