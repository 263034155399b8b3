//! Filters that pick one pixel of each window by its rank.

use super::{Border, by_last_axes, window};
use crate::{Order, PerAxis, Result, Tensor};

/// A median sorts copies of its windows, and so takes bands of rows that have about so many elements.
const BAND: usize = 1 << 24;

/// The least value in the rectangle of `size` around each pixel, or NaN if there is one. On bools,
/// that is binary erosion.
///
/// # Errors
/// If `image` has no pixels in a plane, or a side of the window is not from 1 to 65,536.
#[doc = example!([[5, 5, 1, 5, 7]], "filters::erode(&x, 3, filters::Border::Nearest)?", "[[5 1 1 1 5]]")]
#[doc(alias = "grey_erosion", alias = "minimum_filter")]
#[track_caller]
pub fn erode(image: &Tensor, size: impl Into<PerAxis>, border: Border) -> Result<Tensor> {
    let _call = image.enter("filters::erode")?;
    extreme(image, size.into(), &|planes, axis, side| border.windows(planes, axis, side)?.amin(-1))
}

/// The greatest value in the rectangle of `size` around each pixel, or NaN if there is one. An even
/// window is the mirror image of [`erode`]'s, so that one after the other shifts nothing.
///
/// # Errors
/// As for [`erode`].
#[doc = example!([[5, 5, 9, 5, 1]], "filters::dilate(&x, 3, filters::Border::Nearest)?", "[[5 9 9 9 5]]")]
#[doc(alias = "grey_dilation", alias = "maximum_filter")]
#[track_caller]
pub fn dilate(image: &Tensor, size: impl Into<PerAxis>, border: Border) -> Result<Tensor> {
    let _call = image.enter("filters::dilate")?;
    extreme(image, size.into(), &|planes, axis, side| {
        border.extend(planes, axis, side, (side - 1) / 2)?.unfold(axis, side, 1)?.amax(-1)
    })
}

/// The extreme of a rectangle is the extreme of those of its columns.
fn extreme(
    image: &Tensor,
    size: PerAxis,
    along: &dyn Fn(&Tensor, usize, usize) -> Result<Tensor>,
) -> Result<Tensor> {
    let sides = window(size)?;
    by_last_axes(image, sides.len(), |planes| {
        (1..)
            .zip(&sides)
            .try_fold(planes.clone(), |planes, (axis, &side)| along(&planes, axis, side))
    })
}

/// The median of the window of `size` around each pixel, or NaN if there is one. Of an even number
/// of pixels, it is the higher of the middle two.
///
/// # Errors
/// As for [`erode`].
#[doc = example!([[1, 2, 99, 4, 5]], "filters::median(&x, 3, filters::Border::Nearest)?", "[[1 2 4 5 5]]")]
#[doc(alias = "median_filter", alias = "median_blur")]
#[track_caller]
pub fn median(image: &Tensor, size: impl Into<PerAxis>, border: Border) -> Result<Tensor> {
    let _call = image.enter("filters::median")?;
    let sides = window(size.into())?;
    by_last_axes(image, sides.len(), |planes| {
        let each = || (1..).zip(sides.iter().copied());
        let extended = each()
            .try_fold(planes.clone(), |x, (axis, side)| border.extend(&x, axis, side, side / 2))?;
        let windows = each().try_fold(extended, |x, (axis, side)| x.unfold(axis, side, 1))?;
        if sides[..] == [3, 3] {
            return median_of_nine(&windows);
        }
        let rows = BAND / (windows.numel() / planes.shape()[1]).max(1);
        let bands = windows.split(rows.max(1), 1)?;
        Tensor::cat(&bands.iter().map(median_by_sorting).collect::<Result<Vec<_>>>()?, 1)
    })
}

fn median_by_sorting(windows: &Tensor) -> Result<Tensor> {
    let axis = windows.rank() / 2 + 1;
    let (sorted, _) = windows.flatten(axis, -1)?.sort(axis, Order::Ascending)?;
    let (middle, last) = (sorted.select(axis, sorted.shape()[axis] / 2)?, sorted.select(axis, -1)?);
    last.isnan().if_else(&last, middle).checked()
}

/// With each of three triples in order, the median is the middle one of the greatest least, the
/// middle middle and the least greatest. That is elementwise, so it fuses.
fn median_of_nine(windows: &Tensor) -> Result<Tensor> {
    let ordered = |[a, b, c]: [&Tensor; 3]| {
        let (low, high) = (a.minimum(b), a.maximum(b));
        [low.minimum(c), low.maximum(high.minimum(c)), high.maximum(c)]
    };
    let triple = |column: usize| -> Result<_> {
        let pixels = windows.select(3, column)?.unbind(3)?;
        Ok(ordered([&pixels[0], &pixels[1], &pixels[2]]))
    };
    let [a, b, c] = [triple(0)?, triple(1)?, triple(2)?];
    let [[.., low], [_, middle, _], [high, ..]] =
        [0, 1, 2].map(|rank| ordered([&a[rank], &b[rank], &c[rank]]));
    let [_, median, _] = ordered([&low, &middle, &high]);
    median.checked()
}
