//! Products from packed panels, for CPUs.

use twinsor_core::dtype::{byte_len, widened};
use twinsor_core::op::{Matmul, Operand};
use twinsor_core::{DType, Layout};

use super::{Epilogue, LONGEST_SUM, Sizes, in_blocks, sum_dtype};
use crate::Variant;
use crate::plan::{Plan, in_vectors, viewed};

impl Plan {
    /// The rows and columns whose sums fill the vector registers: there are 16 of those, or 32 where
    /// they hold 16 floats, and three are needed for the operands.
    pub(super) fn panel_widths(&self, sum: DType) -> [usize; 2] {
        let floats = self.traits.simd_floats();
        let usual = if floats == 16 { 12 } else { 6 };
        let rows = if let Some(Variant::Panels(rows)) = self.variant { rows } else { usual };
        [rows, 2 * floats * 32 / sum.bits()]
    }

    /// Says whether the device has room for the panels.
    pub(super) fn matmul_panels(&mut self, op: &Matmul) -> bool {
        let (sizes, sum) = (Sizes::of(op), sum_dtype(op));
        let [height, width] = self.panel_widths(sum);
        let row_axis = op.output.layout.rank() - 2;
        let rhs = viewed(&op.rhs, op.rhs.layout.transpose(row_axis, row_axis + 1));
        let fits = |operand: &Operand, lanes| {
            let panels = distinct_panels(&operand.layout, lanes).numel();
            byte_len(sum, panels.saturating_mul(lanes * sizes.k)) <= self.traits.largest_buffer
        };
        if !(fits(&op.lhs, height) && fits(&rhs, width)) {
            return false;
        }
        let panels = [self.pack(&op.lhs, height), self.pack(&rhs, width)];
        self.multiply_panels(panels, sizes.k, Epilogue::of(op));
        true
    }

    /// Packs `[batch.., lines, k]`. The result's layout counts panels, over `[batch.., panels]`.
    pub(super) fn pack(&mut self, operand: &Operand, lanes: usize) -> Operand {
        let line_axis = operand.layout.rank() - 2;
        let (lines, k) = (operand.layout.shape[line_axis], operand.layout.shape[line_axis + 1]);
        let distinct = distinct_panels(&operand.layout, lanes);
        let panels = self.temporary(&[distinct.numel(), k, lanes], widened(operand.dtype));
        // Where lines are neighbours in memory, each k is a stream for the prefetcher to follow.
        let span = if operand.layout.strides[line_axis] == 1 { 32 } else { 1024 };
        let grid = distinct.insert(line_axis, k.div_ceil(span), 0);
        self.launch("pack_panels", 1, grid.numel(), |launch| {
            launch.define("LANES", lanes).define("OPERAND", operand.dtype);
            launch.shape(&grid.shape).counts([lines, k, span]);
            launch.buffer(operand.slot).layout(&operand.layout.transpose(line_axis, line_axis + 1));
            launch.buffer(panels.slot);
        });
        let shape = in_vectors(&operand.layout.shape[..=line_axis], line_axis, lanes);
        viewed(&panels, distinct.broadcast(&shape).unwrap_or(distinct))
    }

    /// Multiplies what [`pack`](Self::pack) gave for each side.
    pub(super) fn multiply_panels(
        &mut self,
        [lhs, rhs]: [Operand; 2],
        k: usize,
        epilogue: Epilogue,
    ) {
        let (sum, row_axis) = (lhs.dtype, epilogue.shape().len() - 2);
        let [height, width] = self.panel_widths(sum);
        let (rows, columns) = (epilogue.shape()[row_axis], epilogue.shape()[row_axis + 1]);
        let k_per_split = k.div_ceil(k.div_ceil(LONGEST_SUM));
        // A stack of left panels should stay in the second-level cache while the right ones pass.
        let stack = ((256 << 10) / byte_len(sum, height * k_per_split)).clamp(1, 32);
        let lhs = viewed(&lhs, lhs.layout.insert(row_axis + 1, 1, 0).insert(row_axis, 1, 0));
        let rhs = viewed(&rhs, rhs.layout.insert(row_axis, 1, 0).insert(row_axis, 1, 0));

        self.split_k(epilogue, sum, k.div_ceil(k_per_split), |plan, epilogue| {
            let grid = in_blocks(epilogue, height * stack, width);
            plan.launch("matmul_panels", 1, grid.iter().product(), |launch| {
                launch.define("TILE_ROWS", height).define("LANES", width);
                launch.define("SIMD_LANES", width / 2).define("SUM", sum);
                launch.shape(&grid).counts([rows, columns, k, k_per_split]).int(stack);
                launch.operand(&lhs).operand(&rhs);
                epilogue.pass_to(launch);
            });
        });
    }
}

/// The panels of `[batch.., lines, k]` in order, without the repeats along broadcast axes.
fn distinct_panels(operand: &Layout, lanes: usize) -> Layout {
    let line_axis = operand.rank() - 2;
    let mut shape = in_vectors(&operand.shape[..=line_axis], line_axis, lanes);
    for axis in (0..line_axis).filter(|&axis| operand.strides[axis] == 0) {
        shape[axis] = 1;
    }
    Layout::contiguous(&shape)
}
