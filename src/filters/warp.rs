//! Moving an image's pixels by a matrix.

use twinsor_core::dtype::{floating, widened};
use twinsor_core::raw::Indices;
use twinsor_core::{bail, ensure};

use super::{Border, Matrix, by_planes, inverse};
use crate::{DType, Interpolation, PerAxis, Result, Tensor};

/// A point further out than this is taken to be here, where an i32 still holds its neighbours.
const FURTHEST: f64 = (1 << 30) as f64;

options! {
    /// The settings of [`warp_affine`] and [`warp_perspective`].
    WarpOptions {
        /// The result's `[height, width]`. The default is the image's.
        size(impl Into<PerAxis>): PerAxis = PerAxis::unset();
        /// [`Interpolation::Bilinear`], which is the default, or [`Interpolation::Nearest`], which
        /// rounds halves up and keeps the image's dtype.
        mode(Interpolation): Interpolation = Interpolation::Bilinear;
        /// The default is `Border::Constant(0.0)`. Pixels beyond the edge are interpolated like any
        /// other.
        border(Border): Border = Border::Constant(0.0);
        /// Whether the matrix leads from the result back to the image, as in SciPy. The default is no.
        inverse_map(bool): bool = false;
    }
}

/// Moves the pixel at `(x, y)` to `matrix · (x, y, 1)`. As in OpenCV, `x` runs across and `y` down,
/// and the centre of the first pixel is `(0, 0)`.
///
/// # Errors
/// If `image` has no pixels in a plane, `matrix` is not finite or has no inverse, or the mode is not
/// one for this op.
#[doc = example!(
    [[2, 4, 6]],
    "filters::warp_affine(&x, [[1.0, 0.0, 0.5], [0.0, 1.0, 0.0]], Default::default())?",
    "[[1. 3. 5.]]"
)]
#[doc(alias = "affine_transform", alias = "rotate")]
#[track_caller]
pub fn warp_affine(image: &Tensor, matrix: [[f64; 3]; 2], options: WarpOptions) -> Result<Tensor> {
    let _call = image.enter("filters::warp_affine")?;
    warp(image, [matrix[0], matrix[1], [0.0, 0.0, 1.0]], options)
}

/// Moves the pixel at `(x, y)` to `(u / w, v / w)`, where `(u, v, w)` is `matrix · (x, y, 1)`. See
/// [`warp_affine`].
///
/// # Errors
/// As for [`warp_affine`].
#[doc = example!(
    [[2, 4, 6]],
    "filters::warp_perspective(&x, [[2.0, 0.0, 0.0], [0.0, 2.0, 0.0], [0.0, 0.0, 1.0]], Default::default())?",
    "[[2. 3. 4.]]"
)]
#[doc(alias = "homography")]
#[track_caller]
pub fn warp_perspective(
    image: &Tensor,
    matrix: [[f64; 3]; 3],
    options: WarpOptions,
) -> Result<Tensor> {
    let _call = image.enter("filters::warp_perspective")?;
    warp(image, matrix, options)
}

fn warp(image: &Tensor, matrix: Matrix, options: WarpOptions) -> Result<Tensor> {
    let is_finite = |matrix: &Matrix| matrix.as_flattened().iter().all(|entry| entry.is_finite());
    ensure!(is_finite(&matrix), Argument, "the matrix {matrix:?} is not finite");
    let back = if options.inverse_map { matrix } else { inverse(matrix) };
    ensure!(is_finite(&back), Argument, "the matrix {matrix:?} has no inverse");

    by_planes(image, |planes| {
        let size = options.size.or(planes.shape()[1..].into()).sizes("size", 2, 0)?;
        let dtype = widened(floating(planes.dtype()));
        let x = Tensor::positions(&[1, size[1]], planes.device())?.to_dtype(dtype);
        let y = Tensor::positions(&[size[0], 1], planes.device())?.to_dtype(dtype);
        let [u, v, w] = back.map(|[across, down, shift]| &x * across + (&y * down + shift));
        // The line that goes to infinity lies outside, whatever 0 / 0 may be.
        let point =
            [v, u].map(|part| w.eq(0).if_else(FURTHEST, part / &w).clamp(-FURTHEST, FURTHEST));

        match options.mode {
            Interpolation::Nearest | Interpolation::NearestExact => {
                pixels_at(planes, &point.map(|at| (at + 0.5).floor()), options.border)
            }
            Interpolation::Bilinear => {
                planes.in_full_precision(|planes| bilinear(planes, &point, options.border))
            }
            mode => bail!(Argument, "a warp is Nearest or Bilinear, not {mode:?}"),
        }
    })
}

fn bilinear(planes: &Tensor, point: &[Tensor; 2], border: Border) -> Result<Tensor> {
    Tensor::realize_all(&point.each_ref())?;
    let corner = point.each_ref().map(Tensor::floor);
    let pixel = |down: f64, across: f64| {
        pixels_at(planes, &[&corner[0] + down, &corner[1] + across], border)
    };
    let mix = |a: Tensor, b: Tensor, axis: usize| {
        let share = &point[axis] - &corner[axis];
        a.times_weight(&(1.0 - &share)) + b.times_weight(&share)
    };
    let row = |down| Ok::<_, crate::Error>(mix(pixel(down, 0.0)?, pixel(down, 1.0)?, 1));
    Ok(mix(row(0.0)?, row(1.0)?, 0))
}

/// The pixels of each plane at these rows and columns, which are whole numbers.
fn pixels_at(planes: &Tensor, places: &[Tensor; 2], border: Border) -> Result<Tensor> {
    let places = places.each_ref().map(|place| place.to_dtype(DType::I32));
    let [row, column] = [0, 1].map(|axis| border.pixels(&places[axis], planes.shape()[1 + axis]));
    let index = (&row * planes.shape()[2] + &column).checked()?;
    let pixels = planes.flatten(1, 2)?.selected(1, &index, Indices::Trusted)?;
    let Border::Constant(value) = border else { return Ok(pixels) };
    let outside = Tensor::full([], value, planes.dtype(), planes.device())?;
    (row.eq(&places[0]) & column.eq(&places[1])).if_else(pixels, outside).checked()
}
