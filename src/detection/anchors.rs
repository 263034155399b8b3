//! The boxes that a detector starts from, which repeat over its grid of features.

use twinsor_core::dtype::{floating, widened};
use twinsor_core::{Site, ensure};

use crate::{DType, Device, Result, Tensor};

options! {
    /// The settings of [`prior_boxes`].
    PriorOptions<'a> {
        /// For each size, a larger one. Each adds a square whose side is the geometric mean of the two.
        max_sizes(&'a [f64]): &'a [f64] = &[];
        /// The ratios of width to height, beside 1. Name both 2 and ½ for Caffe's `flip`.
        aspect_ratios(&'a [f64]): &'a [f64] = &[];
        /// The pixels from one cell to the next, down and across. By default the grid spans the image.
        step([f64; 2]): Option<[f64; 2]> = None;
        /// Where in its cell a box's centre is. The default is 0.5.
        offset(f64): f64 = 0.5;
    }
}

/// The `[count, 4]` boxes of the first cell of a `grid`, moved to each cell in row-major order: `[cells * count, 4]`. Cells
/// are `stride` pixels apart, down and across.
///
/// # Errors
/// If the boxes are not `[count, 4]`, or the result is too large for the device.
#[doc = example!(
    [[0, 0, 2, 2]],
    "detection::anchors(&x, [1, 2], [4.0, 4.0])?",
    "[[0. 0. 2. 2.]\n [4. 0. 6. 2.]]"
)]
#[doc(alias = "grid_anchors")]
#[track_caller]
pub fn anchors(first: &Tensor, grid: [usize; 2], stride: [f64; 2]) -> Result<Tensor> {
    let _call = first.enter("detection::anchors")?;
    let (shape, dtype) = (first.shape(), floating(first.dtype()));
    ensure!(matches!(shape, [_, 4]), Shape, "the boxes {shape:?} are not [count, 4]");
    let moved = first.to_dtype(widened(dtype)).broadcast_to([grid[0], grid[1], shape[0], 4])?;
    let shift =
        |side: usize| Result::Ok(moved.coordinates(side)?.to_dtype(moved.dtype()) * stride[side]);
    let shifts = (moved.coordinates(3)? % 2).eq(0).if_else(shift(1)?, shift(0)?);
    (moved + shifts).to_dtype(dtype).flatten(0, 2)
}

/// SSD's default boxes for a `grid` over an `image`, in shares of the image's sides. For each of `sizes`, which
/// count pixels, a cell has a square, then any larger square, and then a box of that area for each aspect ratio.
///
/// # Errors
/// If the dtype is no float, a size or a ratio is not positive, or `max_sizes` has neither none nor one for each size.
///
/// ```
/// # use twinsor::detection::{PriorOptions, prior_boxes};
/// # use twinsor::{DType, Device};
/// let priors = prior_boxes([1, 1], [100, 100], &[50.0], PriorOptions::default(), DType::F32, &Device::cpu())?;
/// assert_eq!(priors.to_vec::<f32>()?, [0.25, 0.25, 0.75, 0.75]);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[track_caller]
pub fn prior_boxes(
    grid: [usize; 2],
    image: [usize; 2],
    sizes: &[f64],
    options: PriorOptions<'_>,
    dtype: DType,
    device: &Device,
) -> Result<Tensor> {
    let _call = Site::enter("detection::prior_boxes");
    let PriorOptions { max_sizes, aspect_ratios, step, offset } = options;
    ensure!(dtype.is_float(), DType, "needs a float dtype, not {dtype}");
    let (count, image) = (sizes.len(), image.map(|side| side as f64));
    ensure!(
        [0, count].contains(&max_sizes.len()),
        Argument,
        "{count} sizes have {} larger ones",
        max_sizes.len()
    );
    let is_positive = [sizes, max_sizes, aspect_ratios, &image].concat().iter().all(|&x| x > 0.0);
    ensure!(is_positive, Argument, "the image, the sizes and the ratios must be positive");

    let stride =
        [0, 1].map(|side| step.map_or(1.0 / grid[side] as f64, |step| step[side] / image[side]));
    let mut corners = Vec::new();
    for (number, &size) in sizes.iter().enumerate() {
        let larger = max_sizes.get(number).map(|most| [(size * most).sqrt(); 2]);
        let oblong = aspect_ratios.iter().filter(|&&ratio| ratio != 1.0);
        let oblong = oblong.map(|ratio| [size / ratio.sqrt(), size * ratio.sqrt()]);
        for sides in [[size; 2]].into_iter().chain(larger).chain(oblong) {
            let corner = |way: f64| {
                [1, 0].map(|side| offset * stride[side] + way * sides[side] / image[side])
            };
            corners.extend([corner(-0.5), corner(0.5)].concat());
        }
    }
    let first = Tensor::from_slice(&corners, [corners.len() / 4, 4], &Device::cpu())?;
    anchors(&first.to_dtype(widened(dtype)).to_device(device)?, grid, stride)?
        .to_dtype(dtype)
        .checked()
}
