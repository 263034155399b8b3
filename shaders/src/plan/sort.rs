//! Sorting: blocks in workgroup memory, then merges of ever longer stretches, then a gather.
//!
//! What moves is each value's integer key and its position, so the values keep their bits.

use twinsor_core::op::Sort;
use twinsor_core::{DType, Result};

use super::{GROUP, key_dtype};
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, kernel};
use crate::tiling::Tiling;
use crate::view::{View, Views};
use crate::{Plan, Target};

const SORT_BLOCKS: Kernel = kernel!("sort_blocks": "sort_blocks" "merge_path" "indexed");
const SORT_MERGE: Kernel = kernel!("sort_merge": "sort_merge" "merge_path");

/// What a group sorts or merges in workgroup memory, with keys of 32 bits: they and their positions take 16 KiB.
const BLOCK: usize = 2048;

/// What the keys of a sort are made from.
pub(super) enum Keys {
    /// The view `input`.
    Values { descending: bool },
    /// The view `indices`. One outside `0..extent` sets `fault`, and has `extent` for its key.
    Indices { extent: usize, fault: View },
}

/// Plans a [`Sort`]. The keys of a row must fit one binding, and so must its values.
pub fn sort(op: &Sort, target: &Target) -> Result<Plan> {
    Planner::run(target, |planner| {
        let in_rows = |view: View| view.with_layout(|layout| layout.insert(1, 1, 0));
        let input = in_rows(View::read("input", &op.input));
        let positions = in_rows(View::written("positions", &op.indices));
        let keys = input.absent("keys", key_dtype(input.dtype));
        planner.order(&input, Keys::Values { descending: op.descending }, [keys, positions])?;

        let mut base = View::read("base", &op.input);
        let axis = (base.layout.shape[1], std::mem::take(&mut base.layout.strides[1]));
        let fault = base.absent("fault", DType::U32);
        let views =
            [View::read("indices", &op.indices), fault, View::written("output", &op.values)];
        planner.indexed(super::indexing::GATHER, base, axis, views.into_iter().collect())
    })
}

impl Planner<'_> {
    /// Writes the keys of each row in their sorted order, if that view is there, and the positions that they came from.
    /// The views have one of what kernels call rows, and each outer index is a row to sort.
    pub(super) fn order(&mut self, input: &View, source: Keys, sorted: [View; 2]) -> Result<()> {
        let (shape, key) = (&input.layout.shape, sorted[0].dtype);
        let (outer, length) = (0..shape.len() - 2, shape[shape.len() - 1]);
        let block = BLOCK * 32 / key.bits();
        let width = length.next_power_of_two().clamp(block / GROUP, block);
        let merges = length.div_ceil(width).next_power_of_two().ilog2() as usize;

        // Merges go back and forth between these, and the last ends in the first.
        let mut sides = vec![sorted.clone()];
        if merges > 0 {
            sides.push([
                self.scratch("keys", key, shape),
                self.scratch("positions", DType::I32, shape),
            ]);
        }
        if merges > 1 && sorted[0].place().is_none() {
            sides[0][0] = self.scratch("keys", key, shape);
        }
        let (value, argument, fault) = match source {
            Keys::Values { descending } => {
                (input.dtype, ("flip", if descending { usize::MAX } else { 0 }), None)
            }
            Keys::Indices { extent, fault } => (key, ("extent", extent), Some(fault)),
        };
        let constants = [("EACH", block / GROUP), ("OF_INDICES", fault.is_some().into())];
        let inputs = Vec::from_iter([input.clone()].into_iter().chain(fault));
        let mut tiling = Tiling::new(shape);
        for views in [&inputs, sides.as_flattened()] {
            tiling.bind(views, outer.clone(), self.target);
        }
        tiling.limit_work(outer.clone(), 64 * length, self.target);

        for piece in tiling.pieces() {
            let rows: usize = piece.shape[outer.clone()].iter().product();
            let cut = |read: &[View], written: &[View]| {
                let views = piece.of(&[read, written].concat());
                Views::from_iter(views.into_iter().map(View::by_elements))
            };
            let views = cut(&inputs, &sides[merges % 2]);
            self.launch(Draft {
                constants: &constants,
                arguments: &[("width_bits", width.ilog2() as usize), argument],
                groups: (rows * length.div_ceil(width)).div_ceil(block / width),
                work: 64 * rows * length,
                ..Draft::new(SORT_BLOCKS, value, &piece.shape, &views)
            })?;
            for merge in 0..merges {
                let [keys, positions] = &sides[(merges - merge) % 2];
                let old = [keys.reading("old_keys"), positions.reading("old_positions")];
                let new =
                    if merge + 1 == merges { &sorted } else { &sides[(merges - merge - 1) % 2] };
                self.launch(Draft {
                    constants: &constants[..1],
                    arguments: &[("width", width << merge)],
                    groups: rows * length.div_ceil(block),
                    ..Draft::new(SORT_MERGE, key, &piece.shape, &cut(&old, new))
                })?;
            }
        }
        Ok(())
    }
}
