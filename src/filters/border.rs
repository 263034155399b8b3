//! What lies beyond an image's edges.

use twinsor_core::raw::Indices;

use crate::{PadMode, Result, Tensor};

/// What a filter finds outside the image, shown for `[1 2 3]`. These are SciPy's modes, and each
/// goes on as far as it is needed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Border {
    /// The mirror image, edge included: `[2 1 1 2 3 3 2]`. OpenCV's `BORDER_REFLECT`.
    #[default]
    Reflect,
    /// The mirror image without the edge: `[3 2 1 2 3 2 1]`. OpenCV's `BORDER_REFLECT_101`, and
    /// [`PadMode::Reflect`].
    Mirror,
    /// The edge: `[1 1 1 2 3 3 3]`.
    Nearest,
    /// The other end: `[2 3 1 2 3 1 2]`.
    Wrap,
    /// This value: `[0 0 1 2 3 0 0]`.
    Constant(f64),
}

impl Border {
    /// The index of the pixel that shows at each of `places`, along an axis of `size`. Where a
    /// constant shows, it is that of the edge.
    pub(super) fn pixels(self, places: &Tensor, size: usize) -> Tensor {
        let (period, turn) = match self {
            Self::Reflect => (2 * size, 2 * size - 1),
            Self::Mirror => ((2 * size - 2).max(1), 2 * size - 2),
            Self::Wrap => (size, 2 * size),
            Self::Nearest | Self::Constant(_) => return places.clamp(0, size - 1),
        };
        let phase = places % period;
        phase.minimum(turn as i64 - &phase)
    }

    /// `planes` with room along `axis` for a window of `size` at each pixel, of which `before` are
    /// before it.
    pub(super) fn extend(
        self,
        planes: &Tensor,
        axis: usize,
        size: usize,
        before: usize,
    ) -> Result<Tensor> {
        if size == 1 {
            return Ok(planes.clone());
        }
        if let Self::Constant(value) = self {
            let widths =
                [&[0; 4][..2 * (planes.rank() - 1 - axis)], &[before, size - 1 - before]].concat();
            return planes.pad(&widths[..], PadMode::Constant(value));
        }
        let length = planes.shape()[axis];
        let places = Tensor::positions(&[length + size - 1], planes.device())? - before;
        planes.selected(axis, &self.pixels(&places, length), Indices::Trusted)
    }

    /// The window of `size` along `axis` that is centred on each pixel, as a last axis. An even one
    /// has more before its centre.
    pub(super) fn windows(self, planes: &Tensor, axis: usize, size: usize) -> Result<Tensor> {
        self.extend(planes, axis, size, size / 2)?.unfold(axis, size, 1)
    }
}
