//! The boxes of object detectors such as SSD and Faster R-CNN: anchors, offsets from those, and the choice of the best.
//!
//! A box is the last axis of a tensor: `[x1, y1, x2, y2]`, with the lesser corner first. Sizes are `[height, width]`.
//! Integers are taken as f32. [`Tensor`] itself has [`box_iou`](Tensor::box_iou), [`nms`](Tensor::nms),
//! [`roi_align`](Tensor::roi_align) and [`roi_pool`](Tensor::roi_pool).
//!
//! ```
//! use twinsor::detection::{BoxCoding, PriorOptions, SelectOptions, decode_boxes, prior_boxes, select};
//! use twinsor::{DType, Device, Tensor};
//!
//! let device = Device::cpu();
//! let priors = prior_boxes([2, 2], [300, 300], &[150.0], PriorOptions::default(), DType::F32, &device)?;
//! // What a network gave for each prior.
//! let offsets = Tensor::zeros([4, 4], DType::F32, &device)?;
//! let scores = Tensor::new([[0.1f32, 0.0], [0.2, 0.9], [0.0, 0.0], [0.7, 0.3]], &device)?;
//!
//! let boxes = decode_boxes(&offsets, &priors, BoxCoding::default().weights([10.0, 10.0, 5.0, 5.0]))?;
//! let found = select(&boxes, &scores, SelectOptions::default().score_threshold(0.5))?;
//! assert_eq!(found.classes.to_vec::<i32>()?, [1, 0]);
//! assert_eq!(found.boxes.select(0, 0)?.to_vec::<f32>()?, [0.5, 0.0, 1.0, 0.5]);
//! # Ok::<(), twinsor::Error>(())
//! ```

mod anchors;
mod coding;
mod select;

use twinsor_core::dtype::{floating, widened};
use twinsor_core::ensure;

pub use self::anchors::{PriorOptions, anchors, prior_boxes};
pub use self::coding::{BoxCoding, clip_boxes, decode_boxes, encode_boxes};
pub use self::select::{Detections, SelectOptions, proposals, select};
use crate::{Result, Tensor};

/// The first two numbers of each box and the last two, in the arithmetic type.
fn halves(boxes: &Tensor) -> Result<[Tensor; 2]> {
    let shape = boxes.shape();
    ensure!(matches!(shape, [.., 4]), Shape, "the boxes {shape:?} are not [.., 4]");
    let boxes = boxes.to_dtype(widened(floating(boxes.dtype())));
    Ok([boxes.narrow(-1, 0, 2)?, boxes.narrow(-1, 2, 2)?])
}
