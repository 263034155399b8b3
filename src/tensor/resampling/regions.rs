//! Boxes cut out of a batch of images, and resampled to one size.

use twinsor_core::dtype::{floating, widened};
use twinsor_core::op::Fold;
use twinsor_core::raw::Indices;
use twinsor_core::{bail, ensure};

use super::taps::{Taps, within};
use crate::tensor::spatial::shapes::{boxes_per_chunk, positions_fit};
use crate::{DType, Interpolation, PadMode, PerAxis, Result, Tensor};

/// Adaptive samples lie more than half a pixel apart, so at most four come within one pixel of a
/// given one. A search that starts from a rounded estimate looks at two more.
const SAMPLES_NEAR_A_PIXEL: usize = 6;

options! {
    /// The settings of [`Tensor::roi_align`].
    RoiAlignOptions {
        /// What the boxes are multiplied by to count this tensor's pixels. The default is 1.
        spatial_scale(f64): f64 = 1.0;
        /// The samples along each side of a bin. The default, 0, is the bin's size in pixels, rounded
        /// up. That reads the whole batch for each box, and is much slower on large images.
        sampling_ratio(usize): usize = 0;
        /// Whether the boxes count from the image's outer edge, rather than from the centre of its
        /// first pixel, and may be smaller than a pixel. The default is no.
        aligned(bool): bool = false;
    }
}

options! {
    /// The settings of [`Tensor::crop_and_resize`].
    CropOptions {
        /// [`Interpolation::Bilinear`], which is the default, or [`Interpolation::Nearest`].
        mode(Interpolation): Interpolation = Interpolation::Bilinear;
        /// The value of a point outside the image. The default is 0.
        extrapolation_value(f64): f64 = 0.0;
    }
}

/// # Regions of images
///
/// This tensor is `[batch, channels, height, width]`, and the result is `[boxes, channels, ..]` and
/// the size asked for. Bools and integers are taken as f32. A box whose image is not in the batch
/// fails as an index does in [`gather`](Self::gather).
impl Tensor {
    /// Cuts each box into bins, and averages bilinear samples in each, as torchvision does. A row of
    /// `boxes` is `[image, x1, y1, x2, y2]`.
    ///
    /// # Errors
    /// If the shapes are not those, or a spatial size is or would be 0.
    ///
    /// ```
    /// # use twinsor::{Device, RoiAlignOptions, Tensor};
    /// let image = Tensor::new([[[[1.0f32, 2.0], [3.0, 4.0]]]], &Device::cpu())?;
    /// let boxes = Tensor::new([[0.0f32, 0.0, 0.0, 2.0, 2.0]], image.device())?;
    /// let halves = image.roi_align(&boxes, [1, 2], RoiAlignOptions::default().aligned(true))?;
    /// assert_eq!(halves.to_vec::<f32>()?, [2.0, 3.0]);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn roi_align(
        &self,
        boxes: &Self,
        output_size: impl Into<PerAxis>,
        options: RoiAlignOptions,
    ) -> Result<Self> {
        let _call = self.enter_with("roi_align", [boxes])?;
        let shape = boxes.shape();
        ensure!(matches!(shape, [_, 5]), Shape, "the boxes {shape:?} are not [boxes, 5]");
        let images = boxes.select(1, 0)?.to_dtype(DType::I32);
        Regions::new(self, &boxes.narrow(1, 1, 4)?, &images, output_size.into())?.aligned(options)
    }

    /// Samples each box on an even grid whose corners are the box's, as TensorFlow does. A row of
    /// `boxes` is `[y1, x1, y2, x2]`, from 0 at the centre of the first pixel to 1 at that of the
    /// last, and `images` holds the index of each one's image. A box may be flipped.
    ///
    /// # Errors
    /// If the shapes are not those, a spatial size is or would be 0, or the mode is not one for this
    /// op.
    ///
    /// ```
    /// # use twinsor::{CropOptions, Device, Tensor};
    /// let image = Tensor::new([[[[1.0f32, 2.0], [3.0, 4.0]]]], &Device::cpu())?;
    /// let bottom = Tensor::new([[1.0f32, 0.0, 1.0, 1.0]], image.device())?;
    /// let first = Tensor::new([0], image.device())?;
    /// let row = image.crop_and_resize(&bottom, &first, [1, 3], CropOptions::default())?;
    /// assert_eq!(row.to_vec::<f32>()?, [3.0, 3.5, 4.0]);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn crop_and_resize(
        &self,
        boxes: &Self,
        images: &Self,
        crop_size: impl Into<PerAxis>,
        options: CropOptions,
    ) -> Result<Self> {
        let _call = self.enter_with("crop_and_resize", [boxes, images])?;
        Regions::new(self, boxes, images, crop_size.into())?.cropped(options)
    }
}

/// Boxes on a batch of images. Of the two sides, the height is 0 and the width is 1.
struct Regions {
    /// `[batch * height * width, channels]`, so that one index names a pixel of any image.
    pixels: Tensor,
    /// `[boxes, 4]`, in the arithmetic type.
    boxes: Tensor,
    /// `[boxes]`, as i32.
    images: Tensor,
    batch: usize,
    sizes: [usize; 2],
    counts: [usize; 2],
}

impl Regions {
    fn new(input: &Tensor, boxes: &Tensor, images: &Tensor, counts: PerAxis) -> Result<Self> {
        let &[batch, channels, height @ (1..), width @ (1..)] = input.shape() else {
            bail!(
                Shape,
                "the input {:?} is not [batch, channels, height, width] with pixels",
                input.shape()
            );
        };
        let (given, indices) = (boxes.shape(), images.shape());
        ensure!(
            matches!(given, [count, 4] if indices == [*count]),
            Shape,
            "the boxes {given:?} and their images {indices:?} are not [boxes, 4] and [boxes]"
        );
        positions_fit(&[batch, height, width])?;
        let counts = counts.sizes("output size", 2, 1)?;
        // Refuses a result that the device cannot hold, before any chunk is computed.
        let _ = Tensor::zeros(
            [given[0], channels, counts[0], counts[1]],
            input.dtype(),
            input.device(),
        )?;
        Ok(Self {
            pixels: input.permute([0, 2, 3, 1])?.reshaped(&[batch * height * width, channels])?,
            boxes: boxes.to_dtype(widened(floating(input.dtype()))),
            images: images.verified(batch)?,
            batch,
            sizes: [height, width],
            counts: [counts[0], counts[1]],
        })
    }

    fn cropped(&self, options: CropOptions) -> Result<Tensor> {
        self.in_chunks(&[4, self.counts[0], self.counts[1]], &|boxes, images| {
            let side = |side: usize| {
                let [from, to] = [side, side + 2].map(|corner| corner_of(boxes, corner));
                let (from, count, last) = (from?, self.counts[side], (self.sizes[side] - 1) as f64);
                let step = Taps::numbered(count, &from, 1)?;
                // The last point must be the box's corner exactly, or it could fall off the image.
                let end = if count > 1 { 1.0 } else { 0.5 };
                let share = step.eq(count - 1).if_else(end, &step / (count.max(2) - 1));
                let points = (from * (1.0 - &share) + to? * share) * last;
                let taps = match options.mode {
                    Interpolation::Bilinear => Taps::linear(&points, 3)?,
                    Interpolation::Nearest => Taps::single((&points + 0.5).floor())?,
                    mode => bail!(Argument, "the mode must be Bilinear or Nearest, not {mode:?}"),
                };
                Ok((taps, within(&points, 0.0, last)))
            };
            let ((rows, row_inside), (columns, column_inside)) = (side(0)?, side(1)?);
            let inside = row_inside & column_inside.transpose(1, 2)?;
            Ok(inside.if_else(self.sampled(images, [rows, columns])?, options.extrapolation_value))
        })
    }

    fn aligned(&self, options: RoiAlignOptions) -> Result<Tensor> {
        let ([rows, columns], ratio) = (self.counts, options.sampling_ratio);
        let bins = |boxes: &Tensor, side| Bins::new(boxes, side, self, options);
        if ratio > 0 {
            return self.in_chunks(&[4, rows, ratio, columns, ratio], &|boxes, images| {
                self.sampled(images, [bins(boxes, 0)?.taps(ratio)?, bins(boxes, 1)?.taps(ratio)?])
            });
        }
        // The number of samples is data, so they cannot be gathered. But they are separable: each
        // side is a matrix from all the pixels along it to the bins.
        let ([height, width], channels) = (self.sizes, self.pixels.shape()[1]);
        // Most weights are 0, so pixels that are not finite stay out of the products.
        let finite = self.pixels.isfinite().if_else(&self.pixels, false);
        let lines = finite.reshaped(&[self.batch * height, width * channels])?;
        let non_finite =
            self.pixels.dtype().is_float().then(|| NonFinite::new(self)).transpose()?;
        let longest = width.max((self.batch * height).div_ceil(channels.max(1)));
        self.in_chunks(&[rows.max(columns), longest.max(columns)], &|boxes, images| {
            let own =
                images.laid_along(0, 4)?.eq(Tensor::positions(&[self.batch, 1], images.device())?);
            let sides = [bins(boxes, 0)?.matrix()?, bins(boxes, 1)?.matrix()?];
            let down = own.if_else(sides[0].unsqueeze(2)?, 0).flatten(2, 3)?;
            let strips = down.matmul(&lines)?.reshaped(&[images.numel(), rows, width, channels])?;
            let means = sides[1].unsqueeze(1)?.matmul(&strips)?;
            match &non_finite {
                Some(non_finite) => Ok(means + non_finite.sums(images, &sides)?),
                None => Ok(means),
            }
        })
    }

    /// The result, from `chunk`, which gives it for some boxes and their images with the channels
    /// last. For each box and channel, a chunk's temporaries have the shape `temporary`.
    fn in_chunks(
        &self,
        temporary: &[usize],
        chunk: &dyn Fn(&Tensor, &Tensor) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let (count, channels) = (self.images.numel(), self.pixels.shape()[1]);
        let (most, dtype) = (boxes_per_chunk(channels, temporary), floating(self.pixels.dtype()));
        let part = |start: usize| {
            let [boxes, images] = [&self.boxes, &self.images]
                .map(|all| all.narrow(0, start, most.min(count - start)));
            chunk(&boxes?, &images?)?.to_dtype(dtype).permute([0, 3, 1, 2])
        };
        Tensor::cat(&(0..count.max(1)).step_by(most).map(part).collect::<Result<Vec<_>>>()?, 0)
    }

    /// `[boxes, rows, columns, channels]`, from each side's taps as `[boxes, bins, samples, taps]`.
    fn sampled(&self, images: &Tensor, [rows, columns]: [Taps; 2]) -> Result<Tensor> {
        let [height, width] = self.sizes;
        let down = |x: &Tensor| {
            x.broadcast_to(rows.places.shape())?.flatten(2, 3)?.unsqueeze(2)?.unsqueeze(4)
        };
        let across = |x: &Tensor| {
            x.broadcast_to(columns.places.shape())?.flatten(2, 3)?.unsqueeze(1)?.unsqueeze(3)
        };
        let row = images.laid_along(0, 5)? * height + down(&rows.clamped_index(height))?;
        let index = row * width + across(&columns.clamped_index(width))?;
        let weights = down(&rows.weights)? * across(&columns.weights)?;
        let pixels = self.pixels.selected(0, &index.checked()?, Indices::Trusted)?;
        pixels.times_weight(&weights.unsqueeze(5)?).sum([3, 4])
    }
}

/// Where a batch of images is not finite: summed-area tables that count the pixels which are +∞ or
/// NaN, and those which are -∞ or NaN.
struct NonFinite {
    /// `[batch * (height + 1) * (width + 1), channels, 2]`.
    tables: Tensor,
    sizes: [usize; 2],
}

impl NonFinite {
    fn new(regions: &Regions) -> Result<Self> {
        let Regions { pixels, batch, sizes: sizes @ [height, width], .. } = regions;
        let (channels, corners) = (pixels.shape()[1], [*batch, height + 1, width + 1]);
        positions_fit(&corners)?;
        let flags = Tensor::stack(&[!pixels.lt(f64::INFINITY), !pixels.gt(f64::NEG_INFINITY)], 2)?;
        let flags = flags.reshaped(&[*batch, *height, *width, 2 * channels])?;
        let padded = flags.pad([0, 0, 1, 0, 1, 0], PadMode::Constant(0.0))?;
        let tables = padded.scanned(Fold::Sum, 1)?.scanned(Fold::Sum, 2)?;
        Ok(Self {
            tables: tables.reshaped(&[corners.iter().product(), channels, 2])?,
            sizes: *sizes,
        })
    }

    /// `[boxes, rows, columns, channels]`: the sum of each bin's pixels that are not finite, or 0.
    /// `sides` are the two [matrices](Bins::matrix), whose weights above 0 stand together in each bin.
    fn sums(&self, images: &Tensor, sides: &[Tensor; 2]) -> Result<Tensor> {
        let ends = |weights: &Tensor, unit_axis: usize| -> Result<_> {
            let is_read = weights.gt(0).unsqueeze(unit_axis)?;
            let first = is_read.argmax(3)?;
            Ok([&first + is_read.sum(3)?, first])
        };
        let ([bottom, top], [right, left]) = (ends(&sides[0], 2)?, ends(&sides[1], 1)?);
        let first_row = images.laid_along(0, 3)? * (self.sizes[0] + 1);
        let at = |row: &Tensor, column: &Tensor| {
            let index = (&first_row + row) * (self.sizes[1] + 1) + column;
            self.tables.selected(0, &index.checked()?, Indices::Trusted)
        };
        let counts =
            at(&bottom, &right)? - at(&bottom, &left)? - at(&top, &right)? + at(&top, &left)?;
        let (high, low) = (counts.select(4, 0)?.gt(0), counts.select(4, 1)?.gt(0));
        let alone = high.if_else(f64::INFINITY, low.if_else(f64::NEG_INFINITY, 0.0));
        (high & low).if_else(f64::NAN, alone).checked()
    }
}

/// One of the four numbers of each box, as `[boxes, 1, 1, 1]`.
fn corner_of(boxes: &Tensor, corner: usize) -> Result<Tensor> {
    boxes.select(1, corner)?.laid_along(0, 4)
}

/// The bins of ROI align along one side, in pixels.
struct Bins {
    /// `[boxes, bins, 1, 1]`.
    starts: Tensor,
    /// `[boxes, 1, 1, 1]`.
    length: Tensor,
    /// The image's.
    size: usize,
}

impl Bins {
    fn new(
        boxes: &Tensor,
        side: usize,
        regions: &Regions,
        options: RoiAlignOptions,
    ) -> Result<Self> {
        let (count, shift) = (regions.counts[side], if options.aligned { 0.5 } else { 0.0 });
        let corner = |corner| {
            Ok::<_, crate::Error>(corner_of(boxes, corner)? * options.spatial_scale - shift)
        };
        let (from, to) = (corner(1 - side)?, corner(3 - side)?);
        let extent = if options.aligned { to - &from } else { (to - &from).clamp_min(1) };
        // A device's division may be inexact, but a bin of whole pixels must not come out larger.
        let (length, whole) = (&extent / count, (&extent / count).round());
        let length = (&whole * count).eq(extent).if_else(whole, length);
        let starts = Taps::numbered(count, &from, 1)? * &length + from;
        Ok(Self { starts, length, size: regions.sizes[side] })
    }

    /// Where a sample reads, and whether it counts: up to a pixel outside, it reads the border.
    fn placed(&self, points: &Tensor) -> (Tensor, Tensor) {
        (points.clamp(0, self.size - 1), within(points, -1.0, self.size as f64))
    }

    /// The taps of `ratio` samples to a bin.
    fn taps(&self, ratio: usize) -> Result<Taps> {
        let samples = Taps::numbered(ratio, &self.starts, 2)? + 0.5;
        let (points, counts) = self.placed(&(samples * &self.length / ratio + &self.starts));
        let Taps { places, weights } = Taps::linear(&points, 3)?;
        Ok(Taps { places, weights: counts.if_else(weights / ratio, 0) })
    }

    /// Each pixel's weight in each bin, as `[boxes, bins, size]`, with a sample for each pixel of a
    /// bin's length.
    fn matrix(&self) -> Result<Tensor> {
        let ratio = self.length.ceil();
        let (pixel, step) = (Taps::numbered(self.size, &ratio, 2)?, &self.length / &ratio);
        let first = ((&pixel - 1.0 - &self.starts) / &step - 0.5).floor().clamp(0, &ratio - 1.0);
        let sample = first + Taps::numbered(SAMPLES_NEAR_A_PIXEL, &ratio, 3)?;
        let (points, counts) = self.placed(&((&sample + 0.5) * step + &self.starts));
        let weights = (1.0 - (points - pixel).abs()).clamp_min(0) / &ratio;
        (counts & sample.ge(0) & sample.lt(ratio)).if_else(weights, 0).sum(3)
    }
}
