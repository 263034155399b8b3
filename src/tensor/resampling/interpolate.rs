//! Resizing, one spatial axis after another.

use twinsor_core::dtype::{floating, widened};
use twinsor_core::raw::Indices;
use twinsor_core::{Shape, bail, ensure};

use super::taps::{Taps, cubic, within};
use crate::stable_sort::StableSort;
use crate::tensor::spatial::shapes::positions_fit;
use crate::{DType, Keep, PerAxis, Result, Tensor};

/// How values between pixels are found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interpolation {
    /// One pixel's value. When resizing, output `i` takes input `floor(i * scale)`, as in OpenCV.
    #[default]
    Nearest,
    /// The value of the pixel whose centre is nearest, as in Pillow.
    NearestExact,
    /// Linear along one spatial axis.
    Linear,
    /// Linear along each of two.
    Bilinear,
    /// Linear along each of three.
    Trilinear,
    /// Cubic along each of two. It can overshoot the values that it lies between.
    Bicubic,
    /// The mean of the pixels covered, as [`Tensor::adaptive_avg_pool2d`] gives it.
    Area,
}

/// Makes [`Tensor::interpolate`] multiply the spatial sizes by a number, or by one for each, and
/// round them down.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScaleFactor<T>(pub T);

/// The size that [`Tensor::interpolate`] gives. Sizes and a [`ScaleFactor`] convert into it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resize(Target);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Target {
    /// These spatial sizes.
    To(PerAxis),
    /// The input's, times these.
    By(PerAxis<f64>),
}

impl<T: Into<PerAxis>> From<T> for Resize {
    fn from(sizes: T) -> Self {
        Self(Target::To(sizes.into()))
    }
}

impl<T: Into<PerAxis<f64>>> From<ScaleFactor<T>> for Resize {
    fn from(factors: ScaleFactor<T>) -> Self {
        Self(Target::By(factors.0.into()))
    }
}

options! {
    /// The settings of [`Tensor::interpolate`].
    InterpolateOptions {
        /// The default is [`Interpolation::Nearest`].
        mode(Interpolation): Interpolation = Interpolation::Nearest;
        /// Whether the centres of the corner pixels stay where they are, rather than the image's
        /// outer edges. Only linear and cubic modes take it. The default is no.
        align_corners(bool): bool = false;
        /// Whether the kernel widens with the pixels when shrinking, as Pillow's does, so that fine
        /// detail is averaged instead of aliased. Only linear and cubic modes take it. The default
        /// is no.
        antialias(bool): bool = false;
    }
}

/// How one spatial axis is resized.
#[derive(Clone, Copy)]
struct Stretch {
    axis: usize,
    size: usize,
    count: usize,
    /// The input pixels from one output pixel to the next.
    step: f64,
}

/// # Resizing
impl Tensor {
    /// `[batch, channels, ..]` with its one to three spatial axes resized: to one size, to one for
    /// each axis, or by a [`ScaleFactor`]. The nearest modes keep any dtype; the others take bools
    /// and integers as f32, and round once.
    ///
    /// # Errors
    /// If a spatial size is or would be 0, or the mode does not go with the number of spatial axes
    /// or with the other options.
    ///
    /// ```
    /// # use twinsor::{Device, InterpolateOptions, Interpolation, ScaleFactor, Tensor};
    /// let x = Tensor::new([[[0.0f32, 4.0]]], &Device::cpu())?;
    /// let nearest = InterpolateOptions::default();
    /// assert_eq!(x.interpolate(ScaleFactor(2.0), nearest)?.to_string(), "[[[0. 0. 4. 4.]]]");
    /// let linear = nearest.mode(Interpolation::Linear);
    /// assert_eq!(x.interpolate(4, linear)?.to_string(), "[[[0. 1. 3. 4.]]]");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "resize", alias = "upsample", alias = "scale")]
    #[track_caller]
    pub fn interpolate(
        &self,
        size: impl Into<Resize>,
        options: InterpolateOptions,
    ) -> Result<Self> {
        let _call = self.enter("interpolate")?;
        self.resized(size.into(), options)
    }

    fn resized(&self, resize: Resize, options: InterpolateOptions) -> Result<Self> {
        use Interpolation::*;
        let (axes, mode) = (self.spatial_axes()?, options.mode);
        let mut stretches = self.stretches(resize, options.align_corners)?;
        match (mode, axes) {
            (Linear, 1) | (Bilinear | Bicubic, 2) | (Trilinear, 3) => {}
            (Nearest | NearestExact | Area, _) => ensure_plain(options)?,
            _ => {
                bail!(Argument, "{mode:?} is not for the {axes} spatial axes of {:?}", self.shape())
            }
        }
        if mode == Area {
            let counts: Shape = stretches.iter().map(|stretch| stretch.count).collect();
            return self.bin_means(axes, counts[..].into());
        }
        // As in PyTorch, these leave an axis of unchanged size alone, whatever its scale factor.
        let by_size = options.antialias || matches!(mode, Linear | Bilinear | Trilinear);
        stretches.retain(|s| s.count != s.size || (s.step != 1.0 && !by_size));
        // What shrinks most goes first, and leaves the least for the others to read.
        stretches.stable_sort_by(|a, b| b.step.total_cmp(&a.step));

        if let Nearest | NearestExact = mode {
            return stretches.iter().try_fold(self.clone(), |x, stretch| {
                let centre = if mode == Nearest { 0.0 } else { 0.5 };
                let outputs = Self::positions(&[stretch.count], self.device())?;
                let taps = Taps::single((outputs + centre) * stretch.step)?;
                x.selected(stretch.axis, &taps.clamped_index(stretch.size), Indices::Trusted)
            });
        }
        let dtype = floating(self.dtype());
        let mut x = self.to_dtype(dtype).checked()?;
        for (done, stretch) in stretches.iter().enumerate() {
            let taps = stretch.taps(options, widened(dtype), self)?;
            let (before, after) = (vec![1; stretch.axis], vec![1; x.rank() - 1 - stretch.axis]);
            let shape = [&before, taps.places.shape(), &after].concat();
            let [index, weights] =
                [&taps.clamped_index(stretch.size), &taps.weights].map(|it| it.reshaped(&shape));
            let rounded = if done + 1 == stretches.len() { dtype } else { widened(dtype) };
            x = x.weighted_gather(stretch.axis, [&index?, &weights?], rounded)?;
        }
        Ok(x)
    }

    fn stretches(&self, resize: Resize, align_corners: bool) -> Result<Vec<Stretch>> {
        let sizes = &self.shape()[2..];
        ensure!(!sizes.contains(&0), Shape, "the spatial sizes {sizes:?} must not be 0");
        let (counts, factors) = match resize.0 {
            Target::To(counts) => (counts, None),
            Target::By(factors) => {
                let factors = factors.each("scale factor", sizes.len())?;
                let scaled = sizes
                    .iter()
                    .zip(&factors)
                    .map(|(&size, factor)| (size as f64 * factor) as usize);
                (scaled.collect::<Vec<_>>().into(), Some(factors))
            }
        };
        let counts = counts.sizes("output size", sizes.len(), 1)?;
        let stretch = |axis: usize| {
            let (size, count) = (sizes[axis], counts[axis]);
            positions_fit(&[size])?;
            let step = match &factors {
                _ if align_corners && count == 1 => 0.0,
                _ if align_corners => (size - 1) as f64 / (count - 1) as f64,
                Some(factors) => factors[axis].recip(),
                None => size as f64 / count as f64,
            };
            Ok(Stretch { axis: axis + 2, size, count, step })
        };
        (0..sizes.len()).map(stretch).collect()
    }
}

fn ensure_plain(options: InterpolateOptions) -> Result<()> {
    let InterpolateOptions { mode, align_corners, antialias } = options;
    ensure!(
        !align_corners && !antialias,
        Argument,
        "{mode:?} takes neither `align_corners` nor `antialias`"
    );
    Ok(())
}

impl Stretch {
    /// The taps of a linear or cubic mode, as `[taps, count]` of `dtype`.
    fn taps(&self, options: InterpolateOptions, dtype: DType, like: &Tensor) -> Result<Taps> {
        let is_cubic = options.mode == Interpolation::Bicubic;
        let outputs = Tensor::positions(&[1, self.count], like.device())?.to_dtype(dtype);
        let centres = if options.align_corners && !options.antialias {
            outputs * self.step
        } else {
            (outputs + 0.5) * self.step - 0.5
        };
        match (options.antialias, is_cubic) {
            (false, true) => Taps::cubic(&centres, 0),
            (false, false) => Taps::linear(&centres.clamp_min(0), 0),
            (true, _) => self.widened_taps(&centres, is_cubic),
        }
    }

    /// Taps under a kernel as wide as an output pixel. Those outside the image count for nothing,
    /// and the others make up for them.
    fn widened_taps(&self, centres: &Tensor, is_cubic: bool) -> Result<Taps> {
        let (radius, width) = (if is_cubic { 2.0 } else { 1.0 }, self.step.max(1.0));
        let count = (2.0 * radius * width).ceil() as usize + 1;
        let places = (centres - radius * width).ceil() + Taps::numbered(count, centres, 0)?;
        let distance = ((&places - centres) / width).abs().clamp_max(radius);
        // Pillow's cubic kernel is less sharp than the one used without antialiasing.
        let weights = if is_cubic { cubic(&distance, -0.5) } else { 1.0 - distance };
        let weights = within(&places, 0.0, (self.size - 1) as f64).if_else(weights, 0);
        Ok(Taps { weights: &weights / weights.sum(Keep(0))?, places })
    }
}
