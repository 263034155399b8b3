//! The boxes of detectors.

use super::prelude::*;
use crate::detection::{self, BoxCoding, Detections, PriorOptions, SelectOptions};

pub fn records() -> Vec<Record> {
    let (sides, coding) =
        (|| between(0.5, 4, [12, 4]), BoxCoding::default().weights([2.0, 2.0, 1.0, 1.0]));
    let options = SelectOptions::default().iou_threshold(0.123).candidates(20).limit(5);
    let priors = PriorOptions::default().aspect_ratios(&[2.0]);
    let laid = sample!(like = real([1]) => {
        detection::prior_boxes([2, 3], [20, 30], &[7.0], priors, like.dtype(), like.device())
    });
    let encoded = sample!(x = sides(), y = sides() => detection::encode_boxes(&boxes(&x)?, &boxes(&y)?, coding));
    let decoded = sample!(x = between(-1, 1, [12, 4]), y = sides() => detection::decode_boxes(&x, &boxes(&y)?, coding));
    let selected = sample!(x = grid([12, 4]), scores = real([12, 3]) => {
        detection::select(&boxes(&x)?, &scores, options).map(parts)
    });
    let proposed = sample!(x = between(-1, 1, [8, 2, 3]), scores = real([2, 2, 3]), y = sides() => {
        detection::proposals(&scores, &x, &boxes(&y)?, [9, 9], coding, options).map(parts)
    });
    vec![
        composed("detection::encode_boxes", Near(64), encoded.once()),
        composed("detection::decode_boxes", Near(64), decoded.once()),
        composed(
            "detection::clip_boxes",
            Exact,
            sample!(x = real([12, 4]) => detection::clip_boxes(&x, [1, 2])).once(),
        ),
        composed(
            "detection::anchors",
            Exact,
            sample!(x = grid([3, 4]) => detection::anchors(&x, [2, 3], [8.0, 4.0])).once(),
        ),
        composed("detection::prior_boxes", Near(4), laid.once()),
        composed("detection::select", Exact, selected.once()),
        composed("detection::proposals", Near(64), proposed.once()),
    ]
}

/// Boxes from rows of a corner and a size.
pub fn boxes(x: &Tensor) -> Result<Tensor> {
    let corners = x.narrow(1, 0, 2)?;
    Tensor::cat(&[&corners, &(&corners + x.narrow(1, 2, 2)?.abs() + 1)], 1)
}

fn parts(found: Detections) -> [Tensor; 4] {
    [found.boxes, found.scores, found.classes, found.indices]
}
