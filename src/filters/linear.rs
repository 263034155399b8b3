//! Weighted sums of neighbours.

use twinsor_core::ensure;

use super::{Border, axes_of, by_last_axes, by_planes, window};
use crate::real::upload;
use crate::{Axis, ConvOptions, PerAxis, Result, Tensor};

/// A Gaussian is cut off so many standard deviations from its centre.
const REACH: f64 = 4.0;

/// Blurs with a Gaussian whose standard deviation is `sigma` pixels, cut off at `4 * sigma`. An axis
/// whose `sigma` is 0 stays as it is.
///
/// # Errors
/// If `image` has no pixels in a plane, or a `sigma` is not from 0 to 8000.
#[doc = example!(
    [[0, 0, 100, 0, 0]],
    "filters::gaussian(&x, 0.5, filters::Border::Reflect)?.round()",
    "[[ 0. 11. 79. 11.  0.]]"
)]
#[doc(alias = "gaussian_filter", alias = "gaussian_blur")]
#[track_caller]
pub fn gaussian(image: &Tensor, sigma: impl Into<PerAxis<f64>>, border: Border) -> Result<Tensor> {
    let (_call, sigma) = (image.enter("filters::gaussian")?, sigma.into());
    let mut taps = Vec::new();
    for sigma in sigma.each("sigma", axes_of(sigma))? {
        ensure!((0.0..=8000.0).contains(&sigma), Argument, "sigma is from 0 to 8000, not {sigma}");
        let radius = (REACH * sigma).round() as i32;
        let height =
            |at| if at == 0 { 1.0 } else { (-0.5 * (f64::from(at) / sigma).powi(2)).exp() };
        let total: f64 = (-radius..=radius).map(height).sum();
        taps.push((-radius..=radius).map(|at| height(at) / total).collect());
    }
    separable(image, &taps, border)
}

/// The mean of the window of `size` around each pixel. An even window reaches further up and left.
///
/// # Errors
/// If `image` has no pixels in a plane, or a side of the window is not from 1 to 65,536.
#[doc = example!([[0, 0, 6, 0]], "filters::box_blur(&x, [1, 3], filters::Border::Wrap)?", "[[0. 2. 2. 2.]]")]
#[doc(alias = "box", alias = "uniform_filter", alias = "blur")]
#[track_caller]
pub fn box_blur(image: &Tensor, size: impl Into<PerAxis>, border: Border) -> Result<Tensor> {
    let _call = image.enter("filters::box_blur")?;
    let sides = window(size.into())?;
    let taps: Vec<_> = sides.iter().map(|&side| vec![1.0 / side as f64; side]).collect();
    separable(image, &taps, border)
}

/// Sobel's derivative along `axis`, which is -1 for across and -2 for down: the weights `[-1 0 1]`
/// along it, and `[1 2 1]` along the other. A slope of 1 gives 8.
///
/// # Errors
/// If `image` has no pixels in a plane, or `axis` is not one of its last two.
#[doc = example!([[0, 1, 2, 2]], "filters::sobel(&x, -1, filters::Border::Nearest)?", "[[4. 8. 4. 0.]]")]
#[track_caller]
pub fn sobel(image: &Tensor, axis: impl Axis, border: Border) -> Result<Tensor> {
    let _call = image.enter("filters::sobel")?;
    let (axis, shape) = (image.axis(axis)?, image.shape());
    ensure!(axis + 2 >= shape.len(), Axis, "axis {axis} of {shape:?} is no height or width");
    let along = axis + 3 - shape.len();
    let neighbours = |planes: &Tensor, axis| border.windows(planes, axis, 3)?.unbind(-1);
    by_planes(image, |planes| {
        planes.in_full_precision(|planes| {
            let three = neighbours(planes, along)?;
            let three = neighbours(&(&three[2] - &three[0]), 3 - along)?;
            Ok(&three[0] + &three[2] + &three[1] * 2.0)
        })
    })
}

/// The sum of the neighbours of each pixel, weighted by a `kernel` of `[height, width]`, or of `[depth, height, width]` for
/// volumes. The kernel's element at half its size, rounded down, lies on the pixel.
///
/// # Errors
/// If `image` has no pixels in a plane, or `kernel` has another rank or is empty.
#[doc = example!(
    [[1, 2, 4]],
    "filters::correlate(&x, &Tensor::new([[0, 1, 10]], x.device())?, filters::Border::Constant(0.0))?",
    "[[21. 42.  4.]]"
)]
#[doc(alias = "filter2D")]
#[track_caller]
pub fn correlate(image: &Tensor, kernel: &Tensor, border: Border) -> Result<Tensor> {
    let _call = image.enter_with("filters::correlate", [kernel])?;
    weighted(image, kernel, border, |side| side / 2)
}

/// [`correlate`] with the kernel mirrored along each axis.
///
/// # Errors
/// As for [`correlate`].
#[doc = example!(
    [[1, 2, 4]],
    "filters::convolve(&x, &Tensor::new([[0, 1, 10]], x.device())?, filters::Border::Constant(0.0))?",
    "[[ 1. 12. 24.]]"
)]
#[track_caller]
pub fn convolve(image: &Tensor, kernel: &Tensor, border: Border) -> Result<Tensor> {
    let _call = image.enter_with("filters::convolve", [kernel])?;
    weighted(image, &kernel.flip(..)?, border, |side| (side - 1) / 2)
}

/// Correlates with `kernel`, of whose side so many elements are `before` the pixel.
fn weighted(
    image: &Tensor,
    kernel: &Tensor,
    border: Border,
    before: fn(usize) -> usize,
) -> Result<Tensor> {
    let sides = kernel.shape();
    let fits = matches!(sides.len(), 2 | 3) && kernel.numel() > 0;
    ensure!(
        fits,
        Shape,
        "a kernel is [height, width] or [depth, height, width], and not empty, not {sides:?}"
    );
    by_last_axes(image, sides.len(), |planes| {
        planes.in_full_precision(|planes| {
            let extend =
                |planes: Tensor, (axis, &side)| border.extend(&planes, axis, side, before(side));
            let extended = (1..).zip(sides).try_fold(planes.clone(), extend)?.unsqueeze(1)?;
            let weight = kernel.to_dtype(planes.dtype()).unsqueeze(0)?.unsqueeze(0)?;
            let convolution = if sides.len() == 2 { Tensor::conv2d } else { Tensor::conv3d };
            convolution(&extended, &weight, None, ConvOptions::default())?.squeeze(1)
        })
    })
}

/// Correlates along each of the last axes with its `taps`.
fn separable(image: &Tensor, taps: &[Vec<f64>], border: Border) -> Result<Tensor> {
    let pass = |planes: Tensor, (axis, taps): (usize, &Vec<f64>)| {
        if taps.len() == 1 {
            return Ok(planes);
        }
        let weights = upload(taps, &[taps.len()], planes.dtype(), planes.device())?;
        (border.windows(&planes, axis, taps.len())? * weights).sum(-1)
    };
    by_last_axes(image, taps.len(), |planes| {
        planes.in_full_precision(|planes| (1..).zip(taps).try_fold(planes.clone(), pass))
    })
}
