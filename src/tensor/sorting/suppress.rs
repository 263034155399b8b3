//! Greedy non-maximum suppression.
//!
//! Boxes are taken in blocks, best first. The device finds which boxes of a block overlap each other or one that was
//! kept before. The host sweeps those bits in order, which is the one serial step.

use twinsor_core::dtype::{floating, widened};
use twinsor_core::ensure;

use crate::stable_sort::StableSort;
use crate::{DType, Device, Keep, Order, Result, Tensor};

/// The boxes in a block, whose square is the bits that are read at a time.
const BLOCK: usize = 2048;
/// The bits in each word that is read.
const WORD: usize = 32;

options! {
    /// The settings of [`Tensor::nms`]. A number converts into them, as the threshold.
    NmsOptions<'a> {
        /// A box is dropped if its intersection over union with a better one that stays is above this. The default is 0.5.
        iou_threshold(f64): f64 = 0.5;
        /// An integer for each box, such as its class. Boxes of different groups leave each other alone, as in
        /// torchvision's `batched_nms`.
        groups(impl Into<Option<&'a Tensor>>): Option<&'a Tensor> = None;
        /// The most boxes that stay, in each group.
        limit(usize): usize = usize::MAX;
    }
}

impl From<f64> for NmsOptions<'_> {
    fn from(iou_threshold: f64) -> Self {
        Self::default().iou_threshold(iou_threshold)
    }
}

/// # Boxes
///
/// Boxes are the rows of a matrix: `[x1, y1, x2, y2]`, with the lesser corner first. Integers are taken as f32.
impl Tensor {
    /// The intersection over union of each of these boxes with each of `others`. It is NaN for two without area.
    ///
    /// # Errors
    /// If either is not `[boxes, 4]`.
    #[doc = example!([[0, 0, 2, 2], [0, 0, 2, 1]], "x.box_iou(&x)?", "[[1.  0.5]\n [0.5 1. ]]")]
    #[track_caller]
    pub fn box_iou(&self, others: &Self) -> Result<Self> {
        let _call = self.enter_with("box_iou", [others])?;
        let dtype = floating(self.dtype().promote(others.dtype()));
        self.overlaps(others)?.to_dtype(dtype).checked()
    }

    /// The indices of the boxes that no better box suppresses, as i32 by falling `scores`. Ties go to the lowest
    /// index. This waits for the device, once for every 2,048 boxes.
    ///
    /// # Errors
    /// If the boxes are not `[boxes, 4]`, or the scores or the groups are not `[boxes]`.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor};
    /// let boxes = Tensor::new([[0, 0, 9, 9], [0, 1, 9, 9], [20, 20, 30, 30]], &Device::cpu())?;
    /// let scores = Tensor::new([0.6f32, 0.9, 0.7], boxes.device())?;
    /// assert_eq!(boxes.nms(&scores, 0.5)?.to_vec::<i32>()?, [1, 2]);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "batched_nms", alias = "non_max_suppression")]
    #[track_caller]
    pub fn nms<'a>(&self, scores: &Self, options: impl Into<NmsOptions<'a>>) -> Result<Self> {
        let options = options.into();
        let _call = self.enter_with("nms", options.groups.into_iter().chain([scores]))?;
        self.detach().suppressed(&scores.detach(), options)
    }

    fn suppressed(&self, scores: &Self, options: NmsOptions<'_>) -> Result<Self> {
        let NmsOptions { iou_threshold, groups, limit } = options;
        let count = self.box_count()?;
        for (name, given) in [("scores", scores), ("groups", groups.unwrap_or(scores))] {
            ensure!(
                given.shape() == [count],
                Shape,
                "the {name} are {:?}, not [{count}]",
                given.shape()
            );
        }
        let dtype = groups.map_or(DType::I32, Self::dtype);
        ensure!(!dtype.is_float(), DType, "the groups must be integers, not {dtype}");

        // From here on a box goes by its rank, which is its place in this order.
        let order = scores.argsort(0, Order::Descending)?;
        let boxes = self.t()?.index_select(1, &order)?;
        let groups = match groups {
            Some(groups) => {
                let ranked = groups.index_select(0, &order)?.to_device(&Device::cpu())?;
                ranked.to_dtype(DType::I64).to_vec()?
            }
            None => vec![0i64; count],
        };
        let group = |rank: &i32| groups[*rank as usize];
        let at = |ranks: &[i32]| Self::from_slice(ranks, ranks.len(), self.device());
        let mut queue = Vec::from_iter(0..count as i32);
        queue.stable_sort_by_key(group);

        // Those of the latest group begin at `current`.
        let (mut kept, mut current, mut rest) = (Vec::new(), 0, &queue[..]);
        while !rest.is_empty() {
            let block;
            (block, rest) = rest.split_at(rest.len().min(BLOCK));
            // The last box fills up the last word.
            let mut filled = block.to_vec();
            filled.resize(block.len().next_multiple_of(WORD), block[block.len() - 1]);
            let (words, first) = (filled.len() / WORD, kept.len() - current);
            let all = boxes.index_select(1, &at(&[&kept[current..], &filled].concat())?)?.t()?;
            let (earlier, own) = (all.narrow(0, 0, first)?, all.narrow(0, first, filled.len())?);
            let rows = [
                earlier.overlaps(&own)?.gt(iou_threshold).any(Keep(0))?,
                own.overlaps(&own)?.gt(iou_threshold),
            ];
            let hits = Self::cat(&rows, 0)?.packed()?.to_vec::<u32>()?;
            let mut is_dropped = hits[..words].to_vec();
            for (place, (rank, row)) in block.iter().zip(hits.chunks(words).skip(1)).enumerate() {
                if kept.get(current).map(group) != Some(group(rank)) {
                    // Hits drop only boxes of the same group.
                    current = kept.len();
                    is_dropped.fill(0);
                }
                if is_dropped[place / WORD] >> (place % WORD) & 1 == 0
                    && kept.len() - current < limit
                {
                    kept.push(*rank);
                    is_dropped.iter_mut().zip(row).for_each(|(dropped, hits)| *dropped |= hits);
                }
            }
            if kept.len() - current == limit {
                let full = block.last().map(group);
                rest = &rest[rest.partition_point(|rank| Some(group(rank)) == full)..];
            }
        }
        kept.sort_unstable();
        order.index_select(0, &at(&kept)?)
    }

    /// Each [`WORD`] of these bools along the rows of a matrix as one u32, with the first in its lowest bit.
    fn packed(&self) -> Result<Self> {
        let bits = self.unflatten(1, [self.shape()[1] / WORD, WORD])?.to_dtype(DType::U32);
        (&bits << bits.coordinates(2)?.to_dtype(DType::U32)).sum(2)
    }

    fn box_count(&self) -> Result<usize> {
        let shape = self.shape();
        ensure!(matches!(shape, [_, 4]), Shape, "the boxes {shape:?} are not [boxes, 4]");
        Ok(shape[0])
    }

    /// [`box_iou`](Self::box_iou) in the arithmetic type.
    fn overlaps(&self, others: &Self) -> Result<Self> {
        let dtype = widened(floating(self.dtype().promote(others.dtype())));
        let corners = |boxes: &Self, axis: usize| {
            boxes.box_count()?;
            boxes.to_dtype(dtype).unsqueeze(axis)?.unbind(2)
        };
        let (a, b) = (corners(self, 1)?, corners(others, 0)?);
        let area = |corners: &[Self]| (&corners[2] - &corners[0]) * (&corners[3] - &corners[1]);
        let side =
            |low: usize| (a[low + 2].minimum(&b[low + 2]) - a[low].maximum(&b[low])).clamp_min(0);
        let shared = side(0) * side(1);
        (&shared / (area(&a) + area(&b) - &shared)).checked()
    }
}
