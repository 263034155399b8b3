//! Sampling an image at coordinates that are data.

use twinsor_core::dtype::{floating, widened};
use twinsor_core::{bail, ensure};

use super::taps::{Taps, within};
use crate::tensor::spatial::shapes::positions_fit;
use crate::{DType, Interpolation, IntoShape, Result, Tensor};

/// What [`Tensor::grid_sample`] finds outside the image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum GridPadding {
    /// Zeros.
    #[default]
    Zeros,
    /// The nearest pixel of the border.
    Border,
    /// The image, mirrored at its edges again and again.
    Reflection,
}

options! {
    /// The settings of [`Tensor::grid_sample`], and of the [`Tensor::affine_grid`] for it.
    GridSampleOptions {
        /// The default is [`Interpolation::Bilinear`], which as in PyTorch serves three spatial axes
        /// too. Both nearest modes round halves to even, and there is no `Area`.
        mode(Interpolation): Interpolation = Interpolation::Bilinear;
        /// The default is [`GridPadding::Zeros`].
        padding_mode(GridPadding): GridPadding = GridPadding::Zeros;
        /// Whether -1 and 1 are the centres of the corner pixels, rather than the image's outer
        /// edges. The default is no.
        align_corners(bool): bool = false;
    }
}

/// # Sampling on a grid
///
/// A grid is `[batch, height, width, 2]` or `[batch, depth, height, width, 3]`. Its last axis holds
/// `x`, `y` and perhaps `z`, each from -1 to 1 across the image, with `x` along the width.
impl Tensor {
    /// The values of `[batch, channels, ..]` at the points of `grid`. The result has the grid's
    /// spatial sizes. Bools and integers are taken as f32.
    ///
    /// # Errors
    /// If the grid does not fit the input or is not of floats, a spatial size of the input is 0, or
    /// the mode is not one for this op.
    ///
    /// ```
    /// # use twinsor::{Device, GridSampleOptions, Tensor};
    /// let image = Tensor::new([[[[1.0f32, 2.0], [3.0, 4.0]]]], &Device::cpu())?;
    /// let grid = Tensor::new([[[[0.0f32, 0.0], [0.5, -0.5], [9.0, 0.0]]]], image.device())?;
    /// let values = image.grid_sample(&grid, GridSampleOptions::default())?;
    /// assert_eq!(values.to_vec::<f32>()?, [2.5, 2.0, 0.0]);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "remap", alias = "warp")]
    #[track_caller]
    pub fn grid_sample(&self, grid: &Self, options: GridSampleOptions) -> Result<Self> {
        let _call = self.enter_with("grid_sample", [grid])?;
        let (axes, (batch, channels, sizes)) = (self.spatial_axes()?, self.channels()?);
        let (shape, given) = (self.shape(), grid.shape());
        ensure!(
            given.len() == shape.len() && given[0] == batch && given[axes + 1] == axes,
            Shape,
            "the grid {given:?} is not [{batch}, .., {axes}] with the rank of the input {shape:?}"
        );
        ensure!(grid.dtype().is_float(), DType, "the grid must be of floats, not {}", grid.dtype());
        ensure!(!sizes.contains(&0), Shape, "the spatial sizes {sizes:?} must not be 0");
        positions_fit(sizes)?;

        // Taps are [batch, 1 for the channels, taps along each axis.., points].
        let dtype = floating(self.dtype());
        let outputs = &given[1..=axes];
        let points = [&[batch], &[1; 4][..=axes], &[outputs.iter().product()]].concat();
        let mut index = Self::zeros([], DType::I32, self.device())?;
        let mut inside = Self::ones([], DType::Bool, self.device())?;
        let mut weights = Self::ones([], widened(dtype), self.device())?;
        for (axis, &size) in sizes.iter().enumerate() {
            let coordinates = grid.select(-1, axes - 1 - axis)?.reshaped(&points)?;
            let taps = options.taps(&coordinates.to_dtype(widened(dtype)), size, 2 + axis)?;
            let within = within(&taps.places, 0.0, (size - 1) as f64);
            index = index * size + taps.places.to_dtype(DType::I32);
            weights = &weights * within.if_else(taps.weights, 0);
            inside = &inside & within;
        }

        let [index, weights] = [inside.if_else(index, -1), weights].map(|it| it.flatten(2, -2));
        let pixels = self.to_dtype(dtype).flatten(2, -1)?;
        let sums = pixels.weighted_gather(2, [&index?, &weights?], dtype)?;
        sums.reshaped(&[&[batch, channels], outputs].concat())
    }

    /// The grid on which [`grid_sample`](Self::grid_sample) gives a result of `shape`, for these
    /// affine maps from its points to the input's. They are `[batch, 2, 3]` for a shape of
    /// `[batch, channels, height, width]`, and `[batch, 3, 4]` for one with a depth.
    ///
    /// Give it the `options` that the grid will be sampled with: the two must agree on `align_corners`.
    ///
    /// # Errors
    /// If the maps do not fit `shape`.
    #[doc = example!(
        [[[1.0f32, 0.0, 0.0], [0.0, 1.0, 0.25]]],
        "x.affine_grid([1, 3, 1, 2], GridSampleOptions::default())?.squeeze(..)?",
        "[[-0.5   0.25]\n [ 0.5   0.25]]"
    )]
    #[track_caller]
    pub fn affine_grid(&self, shape: impl IntoShape, options: GridSampleOptions) -> Result<Self> {
        let _call = self.enter("affine_grid")?;
        self.mapped_points(&shape.sizes().known()?, options.align_corners)
    }

    fn mapped_points(&self, shape: &[usize], align_corners: bool) -> Result<Self> {
        let (maps, axes) = (self.shape(), shape.len().saturating_sub(2));
        ensure!(
            (1..=3).contains(&axes) && maps == [shape[0], axes, axes + 1],
            Shape,
            "the maps {maps:?} are not [batch, n, n + 1] for the n spatial axes of {shape:?}"
        );
        self.in_full_precision(|maps| {
            let columns = [&shape[..1], &[1; 3][..axes], &[axes]].concat();
            let column = |index: usize| maps.select(2, index)?.reshaped(&columns);
            let mut grid = column(axes)?;
            for (axis, &size) in shape[2..].iter().enumerate() {
                let span = if align_corners { size.max(2) - 1 } else { size };
                let steps = Taps::numbered(size, &grid, 1 + axis)? * 2.0 - (size as f64 - 1.0);
                grid = &grid + steps / span * column(axes - 1 - axis)?;
            }
            Ok(grid)
        })
    }
}

impl GridSampleOptions {
    /// The taps, laid along `axis`, for coordinates from -1 to 1 across `size` pixels.
    fn taps(self, coordinates: &Tensor, size: usize, axis: usize) -> Result<Taps> {
        use Interpolation::*;
        let last = (size - 1) as f64;
        let span = if self.align_corners { last } else { size as f64 };
        let first = if self.align_corners { 0.0 } else { -0.5 };
        let pixels = (coordinates + 1.0) * (span / 2.0) + first;

        // A coordinate on the border has left the image, as far as its gradient goes.
        let clipped = |x: &Tensor| x.gt(0).if_else(x.lt(last).if_else(x, last), 0);
        let padded = |x: &Tensor| match self.padding_mode {
            GridPadding::Zeros => x.clone(),
            GridPadding::Reflection if span > 0.0 => {
                let phase = (x - first).abs().fmod(2.0 * span);
                clipped(&(phase.lt(span).if_else(&phase, 2.0 * span - &phase) + first))
            }
            _ => clipped(x),
        };
        match self.mode {
            Nearest | NearestExact => Taps::single(padded(&pixels).round()),
            Linear | Bilinear | Trilinear => Taps::linear(&padded(&pixels), axis),
            Bicubic => {
                let Taps { places, weights } = Taps::cubic(&pixels, axis)?;
                Ok(Taps { places: padded(&places), weights })
            }
            Area => bail!(Argument, "a point has no area: use another mode"),
        }
    }
}
