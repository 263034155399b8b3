//! Max pooling within boxes.
//!
//! The host cuts each box into bins, since their sizes decide how much is gathered. Boxes whose bins are about as large
//! are gathered together, so that one large box does not make the small ones cost more.

use std::collections::BTreeMap;
use std::ops::Range;

use twinsor_core::{bail, ensure};

use crate::tensor::spatial::shapes::{boxes_per_chunk, positions_fit};
use crate::{DType, Device, Order, PerAxis, Result, Tensor};

impl Tensor {
    /// Rounds each box to whole pixels, cuts it into bins, and takes the maximum of each, as torchvision does. A bin
    /// outside the image gives 0. This waits to read the boxes, which have no gradient.
    ///
    /// This tensor is `[batch, channels, height, width]`. A row of `boxes` is `[image, x1, y1, x2, y2]`, whose corners
    /// count this tensor's pixels once they are multiplied by `spatial_scale`. The result is `[boxes, channels, ..]`.
    ///
    /// # Errors
    /// If the shapes are not those, a spatial size is or would be 0, or a box is not finite or has no such image.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor};
    /// let image = Tensor::new([[[[1.0f32, 2.0], [3.0, 4.0]]]], &Device::cpu())?;
    /// let boxes = Tensor::new([[0.0f32, 0.0, 0.0, 1.0, 1.0]], image.device())?;
    /// assert_eq!(image.roi_pool(&boxes, [1, 2], 1.0)?.to_vec::<f32>()?, [3.0, 4.0]);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn roi_pool(
        &self,
        boxes: &Self,
        output_size: impl Into<PerAxis>,
        spatial_scale: f64,
    ) -> Result<Self> {
        let _call = self.enter_with("roi_pool", [boxes])?;
        let (&[batch, channels, height @ (1..), width @ (1..)], &[count, 5]) =
            (self.shape(), boxes.shape())
        else {
            let (input, boxes) = (self.shape(), boxes.shape());
            bail!(
                Shape,
                "{input:?} and {boxes:?} are not [batch, channels, height > 0, width > 0] and [boxes, 5]"
            );
        };
        positions_fit(&[batch, height, width])?;
        let bins = output_size.into().sizes("output size", 2, 1)?;
        let zeros = Self::zeros([count, channels, bins[0], bins[1]], self.dtype(), self.device())?;
        if zeros.numel() == 0 {
            return Ok(zeros);
        }

        let grid = Grid {
            bins: [bins[0], bins[1]],
            sizes: [height, width],
            spatial_scale,
            dtype: boxes.dtype(),
        };
        let rows =
            boxes.detach().to_device(&Device::cpu())?.to_dtype(DType::F64).to_vec::<f64>()?;
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (number, row) in rows.chunks(5).enumerate() {
            let is_finite = row.iter().all(|x| grid.rounded(x * spatial_scale).is_finite());
            ensure!(is_finite, Argument, "box {number} is not finite");
            ensure!(
                (0.0..batch as f64).contains(&row[0]),
                Index,
                "box {number} is in image {} of {batch}",
                row[0]
            );
            let sides = [0, 1].map(|side| grid.bins_along(side, row[2 - side], row[4 - side]));
            let longest = |bins: &Vec<Range<usize>>| bins.iter().map(Range::len).max().unwrap_or(0);
            let taps = sides.each_ref().map(|bins| longest(bins).next_power_of_two());
            groups.entry(taps).or_default().push(Region { number, image: row[0] as usize, sides });
        }

        let pixels = self.permute([0, 2, 3, 1])?.reshape([batch * height * width, channels])?;
        let (mut parts, mut numbers) = (Vec::new(), Vec::new());
        for (&taps, regions) in &groups {
            let most = boxes_per_chunk(channels, &[bins[0], bins[1], taps[0], taps[1]]);
            for chunk in regions.chunks(most) {
                parts.push(grid.maxima(&pixels, chunk, taps)?);
                numbers.extend(chunk.iter().map(|region| region.number as i32));
            }
        }
        let places =
            Self::from_slice(&numbers, count, self.device())?.argsort(0, Order::Ascending)?;
        Self::cat(&parts, 0)?.index_select(0, &places)?.permute([0, 3, 1, 2])
    }
}

/// How boxes are cut. Of the two sides, the height is 0 and the width is 1.
struct Grid {
    bins: [usize; 2],
    sizes: [usize; 2],
    spatial_scale: f64,
    /// That of the boxes.
    dtype: DType,
}

struct Region {
    number: usize,
    image: usize,
    /// The pixels of each bin.
    sides: [Vec<Range<usize>>; 2],
}

impl Grid {
    /// The rounding of each step decides which bin a pixel on an edge is in.
    fn rounded(&self, x: f64) -> f64 {
        if self.dtype == DType::F64 { x } else { f64::from(x as f32) }
    }

    fn bins_along(&self, side: usize, from: f64, to: f64) -> Vec<Range<usize>> {
        let [from, to] =
            [from, to].map(|x| self.rounded(x * self.rounded(self.spatial_scale)).round());
        let length = self.rounded((to - from + 1.0).max(1.0) / self.bins[side] as f64);
        let edge = |bin: usize| self.rounded(bin as f64 * length);
        let pixel = |offset: f64| ((from + offset) as usize).min(self.sizes[side]);
        (0..self.bins[side])
            .map(|bin| pixel(edge(bin).floor())..pixel(edge(bin + 1).ceil()))
            .collect()
    }

    /// `[regions, rows, columns, channels]`, of bins that have at most `taps` pixels along each side.
    fn maxima(&self, pixels: &Tensor, regions: &[Region], taps: [usize; 2]) -> Result<Tensor> {
        let ([height, width], [rows, columns], count) = (self.sizes, self.bins, regions.len());
        // The place of each tap along a side, and whether its bin has pixels. A short bin repeats its last one.
        let along = |side: usize, shape: [usize; 5]| {
            let ends = regions.iter().flat_map(|region| {
                let first = if side == 0 { region.image * height } else { 0 };
                region.sides[side]
                    .iter()
                    .map(move |bin| [bin.start, bin.end].map(|at| (first + at) as i32))
            });
            let ends = Tensor::new(Vec::from_iter(ends), pixels.device())?;
            let (start, end) =
                (ends.select(1, 0)?.reshape(shape)?, ends.select(1, 1)?.reshape(shape)?);
            let tap = Tensor::positions(&[taps[side]], pixels.device())?.laid_along(3 + side, 5)?;
            Result::Ok(((&start + tap).minimum(&end - 1).clamp_min(0), start.lt(end)))
        };
        let (down, has_rows) = along(0, [count, rows, 1, 1, 1])?;
        let (across, has_columns) = along(1, [count, 1, columns, 1, 1])?;
        let (has_pixels, places) =
            ((has_rows & has_columns).squeeze(4)?, (down * width + across).flatten(3, 4)?);
        let (maxima, _) = pixels.index_select(0, &places)?.max(3)?;
        has_pixels.if_else(maxima, false).checked()
    }
}
