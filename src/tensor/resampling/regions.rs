//! Boxes cut out of a batch of images, and resampled to one size.

use twinsor_core::dtype::{floating, widened};
use twinsor_core::{bail, ensure, wait};

use super::taps::{Taps, within};
use crate::tensor::spatial::shapes::{boxes_per_chunk, positions_fit};
use crate::{DType, Interpolation, Keep, PerAxis, Result, Tensor};

/// Adaptive samples lie more than half a pixel apart, so at most four come within one pixel of a
/// given one. A search that starts from a rounded estimate looks at two more.
const SAMPLES_NEAR_A_PIXEL: usize = 6;

options! {
    /// The settings of [`Tensor::roi_align`].
    RoiAlignOptions {
        /// What the boxes are multiplied by to count this tensor's pixels. The default is 1.
        spatial_scale(f64): f64 = 1.0;
        /// The samples along each side of a bin. The default, 0, is the bin's size in pixels, rounded
        /// up. That waits for the device, to learn the size of the largest bin. A browser cannot,
        /// and is much slower at it on large images.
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

/// Takes a chunk's share of a tensor whose first axis is that of the boxes.
type Cut = dyn Fn(&Tensor) -> Result<Tensor>;

/// Boxes on a batch of images. Of the two sides, the height is 0 and the width is 1.
struct Regions {
    /// `[channels, batch * height * width]` of floats, so that one index names a pixel of any image.
    pixels: Tensor,
    /// `[boxes, 4]`, in the arithmetic type.
    boxes: Tensor,
    /// `[boxes]`, as i32.
    images: Tensor,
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
            pixels: input
                .to_dtype(floating(input.dtype()))
                .transpose(0, 1)?
                .reshaped(&[channels, batch * height * width])?,
            boxes: boxes.to_dtype(widened(floating(input.dtype()))),
            images: images.verified(batch)?,
            sizes: [height, width],
            counts: [counts[0], counts[1]],
        })
    }

    fn cropped(&self, options: CropOptions) -> Result<Tensor> {
        self.in_chunks(&[4, self.counts[0], self.counts[1]], &|cut| {
            let (boxes, images) = (&cut(&self.boxes)?, &cut(&self.images)?);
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
            let inside = (row_inside & column_inside.transpose(1, 2)?).squeeze(3)?;
            Ok(inside.if_else(self.sampled(images, [rows, columns])?, options.extrapolation_value))
        })
    }

    fn aligned(&self, options: RoiAlignOptions) -> Result<Tensor> {
        let sides = [Bins::new(0, self, options)?, Bins::new(1, self, options)?];
        Tensor::realize_all(&sides.each_ref().map(|it| [&it.starts, &it.length]).concat())?;
        let ratio = options.sampling_ratio;
        let spans = match ratio {
            0 if wait::may_block() => Bins::widest(&sides)?,
            0 => self.sizes,
            _ => [ratio.saturating_mul(2); 2],
        };
        self.in_chunks(&[self.counts[0], spans[0], self.counts[1], spans[1]], &|cut| {
            let taps = |side: usize| {
                let Bins { starts, length, size } = &sides[side];
                let bins = Bins { starts: cut(starts)?, length: cut(length)?, size: *size };
                if ratio == 0 { bins.adaptive_taps(spans[side]) } else { bins.taps(ratio) }
            };
            self.sampled(&cut(&self.images)?, [taps(0)?, taps(1)?])
        })
    }

    /// The result, from `chunk`, which gives it for some boxes with the channels first. For each box, a chunk's
    /// temporaries have the shape `temporary`.
    fn in_chunks(
        &self,
        temporary: &[usize],
        chunk: &dyn Fn(&Cut) -> Result<Tensor>,
    ) -> Result<Tensor> {
        // Only the gradient of the boxes has a temporary for each channel.
        let channels = if self.boxes.is_tracked() { self.pixels.shape()[0] } else { 1 };
        let (count, most) = (self.images.numel(), boxes_per_chunk(channels, temporary));
        let part = |start: usize| {
            chunk(&move |all| all.narrow(0, start, most.min(count - start)))?.transpose(0, 1)
        };
        Tensor::cat(&(0..count.max(1)).step_by(most).map(part).collect::<Result<Vec<_>>>()?, 0)
    }

    /// `[channels, boxes, rows, columns]`, from each side's taps as `[boxes, bins, samples, taps]`.
    fn sampled(&self, images: &Tensor, [rows, columns]: [Taps; 2]) -> Result<Tensor> {
        let ([height, width], channels) = (self.sizes, self.pixels.shape()[0]);
        let shape = [channels, images.numel(), self.counts[0], self.counts[1]];
        if shape.contains(&0) || self.pixels.numel() == 0 {
            // There is nothing to read, but the result still depends on both.
            return (self.pixels.sum(..)? + images.laid_along(1, 4)?.lt(0)).broadcast_to(shape);
        }
        // Both come to `[row taps, column taps, boxes, rows, columns]`.
        let spread = |x: &Tensor, taps: &Taps, side: usize| {
            let by_tap = x.broadcast_to(taps.places.shape())?.flatten(2, 3)?.permute([2, 0, 1])?;
            by_tap.unsqueeze(1 - side)?.unsqueeze(4 - side)
        };
        let row =
            images.laid_along(2, 5)? * height + spread(&rows.clamped_index(height), &rows, 0)?;
        let index = row * width + spread(&columns.clamped_index(width), &columns, 1)?;
        let weights = spread(&rows.weights, &rows, 0)? * spread(&columns.weights, &columns, 1)?;
        // The gradient skips the taps that count for nothing, unless it is that of their weights.
        let index = if weights.is_tracked() { index } else { weights.eq(0).if_else(-1, index) };
        let [index, weights] =
            [index, weights].map(|it| it.flatten(2, 4)?.flatten(0, 1)?.unsqueeze(0));
        self.pixels.weighted_gather(1, [&index?, &weights?], self.pixels.dtype())?.reshaped(&shape)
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
    fn new(side: usize, regions: &Regions, options: RoiAlignOptions) -> Result<Self> {
        let (count, shift) = (regions.counts[side], if options.aligned { 0.5 } else { 0.0 });
        let corner = |corner| {
            Ok::<_, crate::Error>(
                corner_of(&regions.boxes, corner)? * options.spatial_scale - shift,
            )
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

    /// The most pixels that one bin reads along each side. This waits for the device.
    fn widest(sides: &[Self; 2]) -> Result<[usize; 2]> {
        let lengths = Tensor::stack(&sides.each_ref().map(|it| it.length.detach()), 0)?;
        if lengths.numel() == 0 {
            return Ok([1; 2]);
        }
        let whole = lengths.gt(0).if_else(lengths.ceil(), 0).to_dtype(DType::I32);
        let longest = whole.flatten(1, -1)?.amax(1)?.to_vec::<i32>()?;
        Ok([0, 1].map(|side| (longest[side] as usize + 2).min(sides[side].size)))
    }

    /// The taps of a sample for each pixel of a bin's length. Their number is data, so each of the `span` pixels from
    /// the bin's start is one tap, with the weight that all samples give it.
    fn adaptive_taps(&self, span: usize) -> Result<Taps> {
        let ratio = self.length.ceil();
        let corner = self.starts.clamp(0, self.size - 1).floor();
        let (places, step) = (corner + Taps::numbered(span, &ratio, 2)?, &self.length / &ratio);
        let first = ((&places - 1.0 - &self.starts) / &step - 0.5).floor().clamp(0, &ratio - 1.0);
        let sample = first + Taps::numbered(SAMPLES_NEAR_A_PIXEL, &ratio, 3)?;
        let (points, counts) = self.placed(&((&sample + 0.5) * step + &self.starts));
        let weights = (1.0 - (points - &places).abs()).clamp_min(0) / &ratio;
        let weights =
            (counts & sample.ge(0) & sample.lt(ratio)).if_else(weights, 0).sum(Keep(3))?;
        Ok(Taps { places, weights })
    }
}
