//! Filters that add up a whole plane.

use twinsor_core::ensure;
use twinsor_core::op::Fold;
use twinsor_core::raw::Indices;

use super::by_planes;
use crate::{DType, Keep, PadMode, Result, Tensor};

/// The summed-area table, `[.., height + 1, width + 1]`: element `[y, x]` is the sum of the pixels
/// above row `y` and left of column `x`, so any rectangle's sum takes four of them.
///
/// The dtype is that of [`cumsum`](Tensor::cumsum): i32 for u8.
///
/// # Errors
/// If `image` has no pixels in a plane. A sum of bools or 8- or 16-bit pixels that overflows fails the result, as in
/// [`sum`](Tensor::sum); an image of i64 has room for it.
#[doc = example!([[1, 2], [3, 4]], "filters::integral(&x)?", "[[ 0  0  0]\n [ 0  1  3]\n [ 0  4 10]]")]
#[doc(alias = "integral_image", alias = "summed_area_table")]
#[track_caller]
pub fn integral(image: &Tensor) -> Result<Tensor> {
    let _call = image.enter("filters::integral")?;
    let table = |x: &Tensor| {
        let padded = x.pad([1, 0, 1, 0], PadMode::Constant(0.0))?;
        padded.scanned(Fold::Sum, 2)?.scanned(Fold::Sum, 1)
    };
    by_planes(image, |planes| match planes.dtype().is_float() {
        true => planes.in_full_precision(table),
        false => planes.checked_sums(planes.shape()[1] * planes.shape()[2], &table),
    })
}

/// Spreads the levels of each plane of u8 so that they are used about equally.
///
/// A level becomes 255 times the share of the pixels that are no brighter, rounded half up, where
/// the darkest pixels do not count. A plane of one level stays as it is.
///
/// # Errors
/// If `image` has no pixels in a plane, or is not of u8.
#[doc = example!([[50u8, 51, 52, 60]], "filters::equalize_histogram(&x)?", "[[  0  85 170 255]]")]
#[doc(alias = "equalize_hist", alias = "equalize")]
#[track_caller]
pub fn equalize_histogram(image: &Tensor) -> Result<Tensor> {
    let (_call, dtype) = (image.enter("filters::equalize_histogram")?, image.dtype());
    ensure!(dtype == DType::U8, DType, "needs the 256 levels of u8, not {dtype}");
    by_planes(image, |planes| {
        let (pixels, device) = (planes.flatten(1, 2)?, planes.device());
        let zeros = Tensor::zeros([planes.shape()[0], 256], DType::I32, device)?;
        let totals = zeros.scatter_add(1, &pixels, 1)?.cumsum(1)?;
        let darkest = totals.masked_fill(&totals.eq(0), i32::MAX).amin(Keep(1))?;
        let others = (totals.narrow(1, 255, 1)? - &darkest).unsqueeze(2)?;

        // Level `v` starts at `others * (2v - 1) / 510` pixels. Integers find that exactly, and
        // without overflow.
        let odd = Tensor::positions(&[255], device)? * 2 + 1;
        let starts =
            others.floor_divide(510) * &odd + (&others % 510 * odd + 509).floor_divide(510);
        let levels = (totals - darkest).unsqueeze(2)?.ge(starts).sum(2)?;
        let levels = others.squeeze(2)?.eq(0).if_else(Tensor::positions(&[256], device)?, levels);
        levels.to_dtype(DType::U8).gathered(1, &pixels, Indices::Trusted)?.reshaped(planes.shape())
    })
}
