//! Image filters, with the meanings of `scipy.ndimage`, or of OpenCV where that has none.
//!
//! An image is `[.., height, width]`. Each plane is filtered on its own, so the axes before those
//! may hold channels, a batch or both. A size is one number, or `[height, width]`. With three numbers, a blur or a
//! filter by rank works on volumes of `[.., depth, height, width]` instead.
//!
//! ```
//! use twinsor::filters::{Border, gaussian, sobel};
//! use twinsor::{Device, Tensor};
//!
//! let step = Tensor::new([[0u8, 0, 0, 9, 9, 9]; 4], &Device::cpu())?;
//! let smooth = gaussian(&step, 0.5, Border::Nearest)?;
//! let [down, across] = [-2, -1].map(|axis| sobel(&smooth, axis, Border::Nearest));
//! assert_eq!(down?.hypot(across?).select(0, 0)?.gt(9).to_string(), "[false false  true  true false false]");
//! # Ok::<(), twinsor::Error>(())
//! ```
//!
//! A filter that picks pixels keeps their dtype. One that mixes them takes bools and integers as
//! f32, without scaling them. All are composed of tensor ops, so they are differentiable, and none
//! but [`label`] waits for the device.

mod border;
mod color;
mod components;
mod linear;
mod order;
mod totals;
mod warp;

use twinsor_core::{Shape, bail, ensure};

pub use self::border::Border;
pub use self::color::{ColorSpace, convert_color};
pub use self::components::{Connectivity, label};
pub use self::linear::{box_blur, convolve, correlate, gaussian, sobel};
pub use self::order::{dilate, erode, median};
pub use self::totals::{equalize_histogram, integral};
pub use self::warp::{WarpOptions, warp_affine, warp_perspective};
use crate::{PerAxis, Result, Tensor};

type Matrix = [[f64; 3]; 3];

/// The longest side of a window.
const LONGEST_WINDOW: usize = 1 << 16;

/// `filter` of the image as `[planes, height, width]`, with the leading axes given back to its result.
fn by_planes(image: &Tensor, filter: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    by_last_axes(image, 2, filter)
}

/// [`by_planes`] for so many `axes`, which are three in a volume.
fn by_last_axes(
    image: &Tensor,
    axes: usize,
    filter: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let shape = image.shape();
    let [kind, form, sides] = match axes {
        3 => [
            "a volume",
            "a volume is [.., depth, height, width]",
            "the depth, the height and the width",
        ],
        _ => ["a plane", "an image is [.., height, width]", "the height and the width"],
    };
    let Some(first) = shape.len().checked_sub(axes) else { bail!(Shape, "{form}, not {shape:?}") };
    let (leading, own) = shape.split_at(first);
    ensure!(
        own.iter().all(|side| (1..=1 << 29).contains(side)),
        Shape,
        "{sides} of {shape:?} must be from 1 to 2^29"
    );
    let count = own.iter().fold(1, |count: usize, &side| count.saturating_mul(side));
    ensure!(count <= i32::MAX as usize, Shape, "{kind} of {shape:?} has 2^31 pixels or more");
    let result = filter(&image.reshaped(&[&[leading.iter().product()], own].concat())?)?;
    result.reshaped(&[leading, &result.shape()[1..]].concat())
}

/// The axes that a `setting` is for.
fn axes_of<T: Copy + Default + std::fmt::Debug>(setting: PerAxis<T>) -> usize {
    if setting.count() == 3 { 3 } else { 2 }
}

/// The sides of a window.
fn window(size: PerAxis) -> Result<Shape> {
    let sides = size.sizes("size", axes_of(size), 1)?;
    let fits = sides.iter().all(|&side| side <= LONGEST_WINDOW);
    ensure!(fits, Argument, "a window's side is {LONGEST_WINDOW} at most, not {size:?}");
    Ok(sides)
}

/// The inverse by cofactors, which is not finite if there is none.
fn inverse(matrix: Matrix) -> Matrix {
    let at = |row: usize, column: usize| matrix[row % 3][column % 3];
    let cofactor = |i, j| at(i + 1, j + 1) * at(i + 2, j + 2) - at(i + 1, j + 2) * at(i + 2, j + 1);
    let determinant: f64 = (0..3).map(|j| at(0, j) * cofactor(0, j)).sum();
    std::array::from_fn(|i| std::array::from_fn(|j| cofactor(j, i) / determinant))
}
