//! Sorting: blocks in workgroup memory, then merges of ever longer stretches, then a gather.
//!
//! What moves is each value's integer key and its position, so the values keep their bits.

use twinsor_core::op::Sort;
use twinsor_core::{DType, Result};

use super::{GROUP, key_dtype};
use crate::launch::{Draft, Planner};
use crate::shader::{Kernel, kernel};
use crate::tiling::Tiling;
use crate::view::View;
use crate::{Plan, Target};

const SORT_BLOCKS: Kernel = kernel!("sort_blocks": "sort_blocks");
const SORT_MERGE: Kernel = kernel!("sort_merge": "sort_merge");

/// The elements that a group sorts. With 64-bit keys they take 12 KiB.
const BLOCK: usize = 1024;
/// The vectors that an invocation merges.
const VECTORS: usize = 2;

/// Plans a [`Sort`]. The keys of a row must fit one binding, and so must its values.
pub fn sort(op: &Sort, target: &Target) -> Result<Plan> {
    Planner::run(target, |planner| {
        let in_rows = |view: View| view.with_layout(|layout| layout.insert(1, 1, 0));
        let input = in_rows(View::read("input", &op.input));
        let positions = in_rows(View::written("positions", &op.indices));
        planner.order(&input, &positions, op.descending)?;

        let mut base = View::read("base", &op.input);
        let axis = (base.layout.shape[1], std::mem::take(&mut base.layout.strides[1]));
        let fault = base.absent("fault", DType::U32);
        let views =
            [View::read("indices", &op.indices), fault, View::written("output", &op.values)];
        planner.indexed(super::indexing::GATHER, base, axis, views.into_iter().collect())
    })
}

impl Planner<'_> {
    /// Writes the positions of each row's elements in their sorted order.
    fn order(&mut self, input: &View, positions: &View, descending: bool) -> Result<()> {
        let (shape, key) = (&input.layout.shape, key_dtype(input.dtype));
        let width = shape[2].next_power_of_two().min(BLOCK);
        let merges = shape[2].div_ceil(width).next_power_of_two().ilog2() as usize;

        // Merges go back and forth between these, and the last ends in the first.
        let mut sides = vec![[input.absent("keys", key), positions.clone()]];
        if merges > 0 {
            sides[0][0] = self.scratch("keys", key, shape);
            sides.push([
                self.scratch("keys", key, shape),
                self.scratch("positions", DType::I32, shape),
            ]);
        }
        let mut tiling = Tiling::new(shape);
        for views in [std::slice::from_ref(input), sides.as_flattened()] {
            tiling.bind(views, 0..1, self.target);
        }
        tiling.limit_work(0..1, 64 * shape[2], self.target);

        for piece in tiling.pieces() {
            let (rows, length) = (piece.shape[0], piece.shape[2]);
            let views = piece.of(&[std::slice::from_ref(input), &sides[merges % 2]].concat());
            self.launch(Draft {
                constants: &[("BLOCK", BLOCK)],
                arguments: &[("width", width), ("flip", if descending { usize::MAX } else { 0 })],
                groups: (rows * length.div_ceil(width)).div_ceil(BLOCK / width),
                work: 64 * rows * length,
                ..Draft::new(SORT_BLOCKS, input.dtype, &piece.shape, &views)
            })?;
            for merge in 0..merges {
                let [keys, positions] = &sides[(merges - merge) % 2];
                let old = [keys.reading("old_keys"), positions.reading("old_positions")];
                let views = piece.of(&[&old[..], &sides[(merges - merge - 1) % 2]].concat());
                self.launch(Draft {
                    constants: &[("VECTORS", VECTORS)],
                    arguments: &[("width", width << merge)],
                    groups: (rows * length.div_ceil(4 * VECTORS)).div_ceil(GROUP),
                    ..Draft::new(SORT_MERGE, key, &piece.shape, &views)
                })?;
            }
        }
        Ok(())
    }
}
