//! Sorting: a merge sort, or for long rows and short keys a radix sort, and then a gather.
//!
//! What moves is each value's integer key and its position, so the values keep their bits.

use std::ops::Range;

use twinsor_core::op::{Fold, Sort};
use twinsor_core::{DType, Layout, Result};

use super::{GROUP, key_dtype};
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, kernel};
use crate::tiling::{Piece, Tiling};
use crate::view::View;
use crate::{Plan, Target};

const SORT_BLOCKS: Kernel =
    kernel!("sort_blocks": "sort_blocks" "merge_path" "sort_keys" "indexed");
const SORT_MERGE: Kernel = kernel!("sort_merge": "sort_merge" "merge_path");
const RADIX_COUNTS: Kernel = kernel!("radix_counts": "radix_counts" "radix" "sort_keys" "indexed");
const RADIX_SCATTER: Kernel =
    kernel!("radix_scatter": "radix_scatter" "radix" "sort_keys" "indexed");

/// The invocations of a radix sort's group, and the keys of each.
const RADIX_TILE: [usize; 2] = [128, 24];
const DIGIT_BITS: usize = 8;
/// A pass of the radix sort, like the sorting of blocks, takes about as long as so many merges.
const MERGES_PER_PASS: usize = 3;

/// Plans a [`Sort`]. The keys of a row must fit one binding, and so must its values.
pub fn sort(op: &Sort, target: &Target) -> Result<Plan> {
    Planner::run(target, |planner| {
        let in_rows = |view: View| view.with_layout(|layout| layout.insert(1, 1, 0));
        let input = in_rows(View::read("input", &op.input));
        let positions = in_rows(View::written("positions", &op.indices));
        let keys = input.absent("keys", key_dtype(input.dtype));
        planner.order(Keys::of_values(input, op.descending), [keys, positions])?;

        let mut base = View::read("base", &op.input);
        let axis = (base.layout.shape[1], std::mem::take(&mut base.layout.strides[1]));
        let fault = base.absent("fault", DType::U32);
        let views =
            [View::read("indices", &op.indices), fault, View::written("output", &op.values)];
        planner.indexed(super::indexing::GATHER, base, axis, views.into_iter().collect())
    })
}

/// What a sort orders by: see `sort_keys.wgsl`.
pub(super) struct Keys {
    views: Vec<View>,
    value: DType,
    are_indices: bool,
    argument: (&'static str, usize),
    /// The bits that decide the order, of which the highest is a sign if they are signed.
    bits: Range<usize>,
    are_signed: bool,
}

impl Keys {
    fn of_values(input: View, descending: bool) -> Self {
        let value = input.dtype;
        let (bits, are_signed) = match value {
            DType::Bool | DType::U8 | DType::U16 => (0..value.bits(), false),
            // These are ordered as f32.
            DType::BF16 => (16..32, true),
            DType::F16 => (13..32, true),
            _ => (0..value.bits(), true),
        };
        let argument = ("flip", if descending { usize::MAX } else { 0 });
        Self { views: vec![input], value, are_indices: false, argument, bits, are_signed }
    }

    /// An index outside `0..extent` sets `fault`, and has `extent` for its key.
    pub fn of_indices(indices: View, extent: usize, fault: View) -> Self {
        Self {
            views: vec![indices, fault],
            value: DType::I32,
            are_indices: true,
            argument: ("extent", extent),
            bits: 0..extent.max(1).ilog2() as usize + 1,
            are_signed: false,
        }
    }
}

/// The keys and the positions that a launch writes.
type Sorted = [View; 2];

impl Planner<'_> {
    /// Writes the keys of each row in their order, if that view is there, and the positions that they came from. Each outer
    /// index of the views is a row to sort, and lies along the columns.
    pub(super) fn order(&mut self, keys: Keys, sorted: Sorted) -> Result<()> {
        let (shape, key) = (sorted[1].layout.shape.clone(), sorted[0].dtype);
        let (outer, length) = (0..shape.len() - 2, shape[shape.len() - 1]);
        let merges = length.div_ceil(block(key)).next_power_of_two().ilog2() as usize;
        let passes = keys.bits.len().div_ceil(DIGIT_BITS);
        let by_radix = key == DType::I32 && MERGES_PER_PASS * (passes - 1) < merges;

        // The steps go back and forth between two sides, and the last writes the result.
        let mut steps = vec![sorted];
        for step in 1..if by_radix { passes } else { merges + 1 } {
            let [keys, positions] = step.checked_sub(2).map_or([None, None], |earlier| {
                steps[earlier].clone().map(|view| view.place().map(|_| view))
            });
            steps.push([
                keys.unwrap_or_else(|| self.scratch("keys", key, &shape)),
                positions.unwrap_or_else(|| self.scratch("positions", DType::I32, &shape)),
            ]);
        }
        steps.reverse();

        let mut tiling = Tiling::new(&shape);
        for views in [&keys.views, steps.as_flattened()] {
            tiling.bind(views, outer.clone(), self.target);
        }
        tiling.limit_work(outer, 64 * length, self.target);
        let sort = if by_radix { Self::radix_sort } else { Self::merge_sort };
        tiling.pieces().try_for_each(|piece| sort(self, &keys, &steps, &piece))
    }

    /// Sorts blocks in the first of `steps`, and merges ever longer stretches in the others.
    fn merge_sort(&mut self, keys: &Keys, steps: &[Sorted], piece: &Piece) -> Result<()> {
        let ((rows, length), key) = (rows_and_length(piece), steps[0][0].dtype);
        let (block, each) = (block(key), block(key) / GROUP);
        let width = length.next_power_of_two().clamp(each, block);
        self.launch(Draft {
            constants: &[("EACH", each), ("OF_INDICES", keys.are_indices.into())],
            arguments: &[("width_bits", width.ilog2() as usize), keys.argument],
            groups: (rows * length.div_ceil(width)).div_ceil(block / width),
            work: 64 * rows * length,
            ..Draft::new(SORT_BLOCKS, keys.value, &piece.shape, &cut(piece, &keys.views, &steps[0]))
        })?;
        for (merge, ([keys, positions], next)) in steps.iter().zip(&steps[1..]).enumerate() {
            let old = [keys.reading("old_keys"), positions.reading("old_positions")];
            self.launch(Draft {
                constants: &[("EACH", each)],
                arguments: &[("width", width << merge)],
                groups: rows * length.div_ceil(block),
                ..Draft::new(SORT_MERGE, key, &piece.shape, &cut(piece, &old, next))
            })?;
        }
        Ok(())
    }

    /// Orders by one digit in each of `steps`, from the least significant: counts, their running sum, and a scatter.
    fn radix_sort(&mut self, keys: &Keys, steps: &[Sorted], piece: &Piece) -> Result<()> {
        let ((rows, length), [group, each]) = (rows_and_length(piece), RADIX_TILE);
        let tiles = length.div_ceil(group * each);
        let lanes = [rows, 1, tiles << DIGIT_BITS];
        let [counts, ends] =
            ["counts", "output"].map(|name| self.scratch(name, DType::U32, &lanes));
        let in_rows = |view: View| {
            let shape = [&piece.shape[..piece.shape.len() - 1], &lanes[2..]].concat();
            View { layout: Layout::contiguous(&shape), ..view }.by_elements()
        };
        let sign = usize::from(keys.are_signed) << (keys.bits.end - 1);
        let lowest = keys.bits.end.saturating_sub(steps.len() * DIGIT_BITS);

        for (pass, next) in steps.iter().enumerate() {
            let last = pass.checked_sub(1).map(|last| &steps[last]);
            let moved = last.map(|[keys, _]| Keys::of_values(keys.reading("input"), false));
            let keys = moved.as_ref().unwrap_or(keys);
            let old_positions = match last {
                Some([_, positions]) => positions.reading("old_positions"),
                None => next[1].absent("old_positions", DType::I32),
            };
            let launch = |planner: &mut Self, kernel, others: &[View], table: View| {
                let views = [cut(piece, &keys.views, others), vec![in_rows(table)]].concat();
                planner.launch(Draft {
                    constants: &[
                        ("GROUP", group),
                        ("EACH", each),
                        ("OF_INDICES", keys.are_indices.into()),
                    ],
                    arguments: &[
                        ("shift", lowest + pass * DIGIT_BITS),
                        ("sign", sign),
                        keys.argument,
                    ],
                    groups: rows * tiles,
                    ..Draft::new(kernel, keys.value, &piece.shape, &views)
                })
            };
            launch(self, RADIX_COUNTS, &[], counts.clone())?;
            let restarts = counts.absent("restarts", DType::Bool);
            self.scan(Fold::Sum, [counts.reading("input"), restarts, ends.clone()])?;
            let others = [&next[..], &[old_positions]].concat();
            launch(self, RADIX_SCATTER, &others, ends.reading("ends"))?;
        }
        Ok(())
    }
}

/// The elements that a group sorts or merges. With their positions, they fit the 16 KiB that WebGPU promises.
fn block(key: DType) -> usize {
    if key == DType::I64 { 1024 } else { 2048 }
}

fn rows_and_length(piece: &Piece) -> (usize, usize) {
    let (rows, length) = piece.shape.split_at(piece.shape.len() - 1);
    (rows.iter().product(), length[0])
}

/// What `piece` covers of some views and of some more, whose elements move one by one.
fn cut(piece: &Piece, some: &[View], more: &[View]) -> Vec<View> {
    piece.of(&[some, more].concat()).into_iter().map(View::by_elements).collect()
}
