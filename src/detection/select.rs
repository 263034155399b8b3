//! From a score for every box to the few that are found.

use twinsor_core::{bail, ensure};

use super::{BoxCoding, clip_boxes, decode_boxes, halves};
use crate::{NmsOptions, Result, Tensor};

options! {
    /// The settings of [`select`] and [`proposals`], in the order in which they apply.
    SelectOptions {
        /// The most pairs of a box and a class that are looked at, the best first. By default all are.
        candidates(usize): usize = usize::MAX;
        /// A score must be above this. By default any but -∞ and NaN passes.
        score_threshold(f64): f64 = f64::NEG_INFINITY;
        /// The least width and height. The default is 0.
        min_size(f64): f64 = 0.0;
        /// A box is dropped if its intersection over union with a better one of its class is above this. The default is
        /// 0.5.
        iou_threshold(f64): f64 = 0.5;
        /// Whether a better box of any class does that. The default is no.
        across_classes(bool): bool = false;
        /// The most that stay in each class, or in all with `across_classes`.
        limit_per_class(usize): usize = usize::MAX;
        /// The most that stay.
        limit(usize): usize = usize::MAX;
    }
}

/// What was found in one image, by falling score.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Detections {
    /// `[count, 4]`.
    pub boxes: Tensor,
    /// `[count]`.
    pub scores: Tensor,
    /// The column of the scores that each stood in, as i32.
    pub classes: Tensor,
    /// Its row, as i32.
    pub indices: Tensor,
}

/// The best boxes of one image, after [suppression](Tensor::nms). `scores` are `[count, classes]`, without a class for
/// the background. `boxes` are `[count, 4]`, or `[count, classes, 4]` if each class has its own. This waits.
///
/// # Errors
/// If the shapes are not those.
///
/// ```
/// # use twinsor::detection::{SelectOptions, select};
/// # use twinsor::{Device, Tensor};
/// let boxes = Tensor::new([[0, 0, 9, 9], [0, 1, 9, 9]], &Device::cpu())?;
/// let scores = Tensor::new([[0.6f32], [0.9]], boxes.device())?;
/// assert_eq!(select(&boxes, &scores, SelectOptions::default())?.indices.to_vec::<i32>()?, [1]);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[doc(alias = "postprocess_detections", alias = "DetectionOutput")]
#[track_caller]
pub fn select(boxes: &Tensor, scores: &Tensor, options: SelectOptions) -> Result<Detections> {
    let _call = boxes.enter_with("detection::select", [scores])?;
    let (classes, has_own) = match (boxes.shape(), scores.shape()) {
        (&[count, 4], &[rows, classes]) if count == rows => (classes, false),
        (&[count, own, 4], &[rows, classes]) if [count, own] == [rows, classes] => (classes, true),
        (boxes, scores) => {
            bail!(Shape, "the boxes {boxes:?} do not fit the scores {scores:?} of [count, classes]")
        }
    };
    let (boxes, scores) = (boxes.flatten(0, -2)?, scores.flatten(0, 1)?);
    let rows = |pairs: &Tensor| pairs.floor_divide(classes.max(1));
    let boxes_of =
        |pairs: &Tensor| boxes.index_select(0, &if has_own { pairs.clone() } else { rows(pairs) });

    let mut pairs = scores.gt(options.score_threshold).nonzero()?.flatten(0, 1)?;
    if pairs.numel() > options.candidates {
        let (_, best) = scores.index_select(0, &pairs)?.topk(options.candidates, 0)?;
        pairs = pairs.index_select(0, &best)?;
    }
    let [low, high] = halves(&boxes_of(&pairs)?)?;
    let pairs = pairs.masked_select(&(high - low).ge(options.min_size).all(1)?)?;

    let groups = (!options.across_classes).then(|| &pairs % classes.max(1));
    let suppression = NmsOptions::from(options.iou_threshold).groups(groups.as_ref());
    let suppression = suppression.limit(options.limit_per_class.min(options.limit));
    let kept = boxes_of(&pairs)?.nms(&scores.index_select(0, &pairs)?, suppression)?;
    let pairs = pairs.index_select(0, &kept.narrow(0, 0, kept.numel().min(options.limit))?)?;
    Ok(Detections {
        boxes: boxes_of(&pairs)?,
        scores: scores.index_select(0, &pairs)?,
        classes: &pairs % classes.max(1),
        indices: rows(&pairs),
    })
}

/// The regions that a proposal network finds in an `image` of that size. Its `scores` are `[count, height, width]`, for
/// so many [anchors](super::anchors()) in each cell, and its `offsets` are `[count * 4, height, width]`. The boxes are
/// [decoded](decode_boxes), [clipped](clip_boxes) and [selected](select()). This waits.
///
/// # Errors
/// If the shapes are not those, or `anchors` is not `[height * width * count, 4]`.
///
/// ```
/// # use twinsor::detection::{BoxCoding, SelectOptions, anchors, proposals};
/// # use twinsor::{DType, Device, Tensor};
/// let anchors = anchors(&Tensor::new([[0, 0, 4, 4]], &Device::cpu())?, [1, 2], [4.0, 4.0])?;
/// let scores = Tensor::new([[[0.2f32, 0.8]]], anchors.device())?;
/// let offsets = Tensor::zeros([4, 1, 2], DType::F32, anchors.device())?;
/// let best = SelectOptions::default().limit(1);
/// let found = proposals(&scores, &offsets, &anchors, [4, 7], BoxCoding::default(), best)?;
/// assert_eq!(found.boxes.to_vec::<f32>()?, [4.0, 0.0, 7.0, 4.0]);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[doc(alias = "generate_proposals")]
#[track_caller]
pub fn proposals(
    scores: &Tensor,
    offsets: &Tensor,
    anchors: &Tensor,
    image: [usize; 2],
    coding: BoxCoding,
    options: SelectOptions,
) -> Result<Detections> {
    let _call = scores.enter_with("detection::proposals", [offsets, anchors])?;
    let (shapes, total) = ([scores, offsets, anchors].map(Tensor::shape), scores.numel());
    ensure!(
        matches!(shapes[0], &[count, height, width] if shapes[1] == [4 * count, height, width])
            && shapes[2] == [total, 4],
        Shape,
        "{shapes:?} are not [count, height, width], [count * 4, height, width] and [height * width * count, 4]"
    );
    let by_cell = |maps: &Tensor, each: usize| maps.permute([1, 2, 0])?.reshape([total, each]);
    let boxes = decode_boxes(&by_cell(offsets, 4)?, anchors, coding)?;
    let boxes = clip_boxes(&boxes, image.map(|side| side.saturating_sub(coding.last_pixel())))?;

    // Sides and overlaps count the last pixel too, if that belongs to a box.
    let beyond = boxes.coordinates(1)?.ge(2) * coding.last_pixel();
    let found = select(&(&boxes + beyond), &by_cell(scores, 1)?, options)?;
    Ok(Detections { boxes: boxes.index_select(0, &found.indices)?, ..found })
}
