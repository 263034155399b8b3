//! Boxes as offsets from others, as R-CNN has them.

use twinsor_core::dtype::floating;
use twinsor_core::ensure;

use super::halves;
use crate::{Device, Result, Tensor};

options! {
    /// The settings of [`encode_boxes`] and [`decode_boxes`].
    BoxCoding {
        /// What the four offsets are multiplied by. The default is 1. SSD's are the reciprocals of its variances.
        weights([f64; 4]): [f64; 4] = [1.0; 4];
        /// The most that decoding takes the logarithm of a side's growth to be. The default is that of 1000 / 16.
        max_log_growth(f64): f64 = 62.5f64.ln();
        /// Whether the second corner is a box's last pixel, so that a side is `x2 - x1 + 1`, as in Detectron. The default
        /// is no.
        inclusive(bool): bool = false;
    }
}

/// The offsets that take `references` to `boxes`: how far the centre moves along x and y, as shares of the reference's
/// sides, and the logarithms of how much those grow. The axes before the last broadcast.
///
/// # Errors
/// If either is not `[.., 4]`, they do not broadcast, or a weight is not positive.
#[doc = example!(
    [0, 0, 2, 2],
    "detection::encode_boxes(&(&x + 2), &x, Default::default())?",
    "[1. 1. 0. 0.]"
)]
#[track_caller]
pub fn encode_boxes(boxes: &Tensor, references: &Tensor, coding: BoxCoding) -> Result<Tensor> {
    let _call = boxes.enter_with("detection::encode_boxes", [references])?;
    let ([centre, sides], [origin, unit]) = (coding.centred(boxes)?, coding.centred(references)?);
    let offsets = Tensor::cat(&[(centre - origin) / &unit, (sides / unit).log()], -1)?;
    let weights = coding.weights_like(&offsets)?;
    (offsets * weights).to_dtype(floating(boxes.dtype().promote(references.dtype()))).checked()
}

/// The inverse of [`encode_boxes`]. For offsets of `[boxes, classes, 4]`, give references of `[boxes, 1, 4]`.
///
/// # Errors
/// As for that.
#[doc = example!(
    [0, 0, 2, 2],
    "detection::decode_boxes(&x.eq(0), &x, Default::default())?",
    "[2. 2. 4. 4.]"
)]
#[doc(alias = "bbox_transform")]
#[track_caller]
pub fn decode_boxes(offsets: &Tensor, references: &Tensor, coding: BoxCoding) -> Result<Tensor> {
    let _call = offsets.enter_with("detection::decode_boxes", [references])?;
    let ([moves, growths], [origin, unit]) = (halves(offsets)?, coding.centred(references)?);
    let [of_moves, of_growths] = halves(&coding.weights_like(&moves)?)?;
    let centre = moves / of_moves * &unit + origin;
    let half = (growths / of_growths).clamp_max(coding.max_log_growth).exp() * unit * 0.5;
    let boxes = Tensor::cat(&[&centre - &half, centre + half - coding.last_pixel()], -1)?;
    boxes.to_dtype(floating(offsets.dtype().promote(references.dtype()))).checked()
}

/// The boxes with their corners moved into an image of `size`.
///
/// # Errors
/// If they are not `[.., 4]`.
#[doc = example!([-1.0f32, 2.0, 9.0, 9.0], "detection::clip_boxes(&x, [4, 6])?", "[0. 2. 6. 4.]")]
#[doc(alias = "clip_boxes_to_image")]
#[track_caller]
pub fn clip_boxes(boxes: &Tensor, size: [usize; 2]) -> Result<Tensor> {
    let _call = boxes.enter("detection::clip_boxes")?;
    let _ = halves(boxes)?;
    let is_x = (boxes.coordinates(boxes.rank() - 1)? % 2).eq(0);
    is_x.if_else(boxes.clamp(0.0, size[1] as f64), boxes.clamp(0.0, size[0] as f64)).checked()
}

impl BoxCoding {
    pub(super) fn last_pixel(self) -> usize {
        self.inclusive.into()
    }

    /// The centres and the sides.
    fn centred(self, boxes: &Tensor) -> Result<[Tensor; 2]> {
        let [low, high] = halves(boxes)?;
        let sides = high - &low + self.last_pixel();
        Ok([low + &sides * 0.5, sides])
    }

    fn weights_like(self, like: &Tensor) -> Result<Tensor> {
        let weights = self.weights;
        ensure!(
            weights.iter().all(|&x| x > 0.0),
            Argument,
            "the weights {weights:?} are not all positive"
        );
        Tensor::new(weights, &Device::cpu())?.to_dtype(like.dtype()).to_device(like.device())
    }
}
