//! Reading between pixels: which pixels around a coordinate take part, and with what weight.
//!
//! A coordinate counts pixels, whose centres are the whole numbers.

use super::gradient;
use crate::{DType, Result, Tensor};

/// The slope at 1 of the cubic kernel that PyTorch interpolates with.
const CUBIC_SLOPE: f64 = -0.75;

/// The pixels that take part along one spatial axis.
pub(crate) struct Taps {
    /// Their coordinates, which may lie outside the image.
    pub places: Tensor,
    /// Broadcasts to the places.
    pub weights: Tensor,
}

impl Taps {
    /// The one pixel at each of `places`, which are whole numbers.
    pub fn single(places: Tensor) -> Result<Self> {
        Ok(Self { weights: Tensor::ones([], places.dtype(), places.device())?, places })
    }

    /// The two pixels around each coordinate, laid along `axis`, which has size 1.
    pub fn linear(coordinates: &Tensor, axis: usize) -> Result<Self> {
        let (below, tap) = (coordinates.floor(), Self::numbered(2, coordinates, axis)?);
        let fraction = coordinates - &below;
        Ok(Self { weights: tap.eq(0).if_else(1.0 - &fraction, &fraction), places: below + tap })
    }

    /// The four pixels around each coordinate, laid along `axis`, which has size 1.
    pub fn cubic(coordinates: &Tensor, axis: usize) -> Result<Self> {
        let places = coordinates.floor() + (Self::numbered(4, coordinates, axis)? - 1);
        Ok(Self { weights: cubic(&(coordinates - &places).abs(), CUBIC_SLOPE), places })
    }

    /// `0..count` along `axis` of a tensor with the rank and the dtype of `like`.
    pub fn numbered(count: usize, like: &Tensor, axis: usize) -> Result<Tensor> {
        let numbers = Tensor::positions(&[count], like.device())?;
        Ok(numbers.laid_along(axis, like.rank())?.to_dtype(like.dtype()))
    }

    /// The places as indices into an axis of `size`, with its edges for those outside it.
    pub fn clamped_index(&self, size: usize) -> Tensor {
        self.places.to_dtype(DType::I32).clamp(0, size - 1)
    }
}

impl Tensor {
    /// These floats with `axis` replaced by points, each a weighted sum of its taps, as `dtype`. The i32 `index` and the
    /// `weights` have one shape: `[.., taps, points, ..]`, which broadcasts along the other axes. The weights are of the
    /// arithmetic type. A tap outside the axis reads as 0, and one of weight 0 adds 0 even for a NaN or an infinity.
    pub(crate) fn weighted_gather(
        &self,
        axis: usize,
        taps: [&Self; 2],
        dtype: DType,
    ) -> Result<Self> {
        let sums = self.raw().weighted_gather(axis, taps.map(Self::raw), dtype)?;
        Ok(Self::from_raw(sums)
            .recorded([self, taps[1]], |_| gradient::weighted_gather(self, axis, taps)))
    }
}

/// Keys' cubic convolution kernel at `distance`, which is at most 2, with the given slope at 1.
pub(crate) fn cubic(distance: &Tensor, slope: f64) -> Tensor {
    let near = (distance * (slope + 2.0) - (slope + 3.0)) * distance * distance + 1.0;
    let far = (((distance - 5.0) * distance + 8.0) * distance - 4.0) * slope;
    distance.le(1).if_else(near, far)
}

/// Whether each coordinate lies in `first..=last`, which NaN does not.
pub(crate) fn within(coordinates: &Tensor, first: f64, last: f64) -> Tensor {
    coordinates.ge(first) & coordinates.le(last)
}
