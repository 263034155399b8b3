//! Products on a CPU that have few rows, and whose columns are dense along K, as the weights of a linear layer are.
//! Packing those would take longer than multiplying them.

use twinsor_core::dtype::byte_len;
use twinsor_core::op::Matmul;

use super::dots::transposed;
use super::{Epilogue, LONGEST_SUM, Sizes, in_blocks, pass_operands, sum_dtype};
use crate::Variant;
use crate::plan::Plan;

/// With more rows, packing pays.
const MOST_ROWS: usize = 64;
/// The rows of a work-item, which should stay in the second-level cache.
const TILE_ROWS: usize = 32;
/// Adding up the lanes of each sum costs as much as packing does, once K is only so many times the rows.
const LEAST_K_PER_ROW: usize = 4;

impl Plan {
    /// Says whether the product, or its transpose, is one for this kernel.
    pub(super) fn matmul_block_dots(&mut self, op: &Matmul) -> bool {
        if !self.traits.is_cpu() || matches!(self.variant, Some(Variant::Panels(_))) {
            return false;
        }
        let (Sizes { batches, rows, columns, k }, rank) = (Sizes::of(op), op.rhs.layout.rank());
        let most = if k < self.traits.lanes() { 0 } else { MOST_ROWS.min(k / LEAST_K_PER_ROW) };
        let (lhs_is_dense, rhs_is_dense) =
            (op.lhs.layout.strides[rank - 1] == 1, op.rhs.layout.strides[rank - 2] == 1);
        // If the few lines are not dense, they are copied.
        let suits = |few: usize, is_dense: bool, dtype, many: usize| {
            let bytes = byte_len(dtype, (batches * few).saturating_mul(k));
            few <= most && (is_dense || few <= many && bytes <= self.traits.largest_buffer)
        };
        let op = if rhs_is_dense && suits(rows, lhs_is_dense, op.lhs.dtype, columns) {
            op.clone()
        } else if lhs_is_dense && suits(columns, rhs_is_dense, op.rhs.dtype, rows) {
            transposed(op)
        } else {
            return false;
        };
        self.block_dots(op);
        true
    }

    fn block_dots(&mut self, mut op: Matmul) {
        let (Sizes { batches, rows, columns, k }, sum) = (Sizes::of(&op), sum_dtype(&op));
        if op.lhs.layout.strides[op.lhs.layout.rank() - 1] != 1 {
            let dense = self.temporary(&op.lhs.layout.shape, op.lhs.dtype);
            self.copy(&op.lhs, &dense);
            op.lhs = dense;
        }
        let (lanes, floats) = (self.traits.lanes(), self.traits.simd_floats());
        // Half of the registers hold sums: there are 16, or 32 where they hold 16 floats.
        let block = if rows == 1 { [1, 8] } else { [4, floats.max(8) / 4] };
        let items = batches * columns.div_ceil(lanes);
        let splits = (self.traits.busy_items() / items).min(k / 4096).max(k.div_ceil(LONGEST_SUM));
        let k_per_split = k.div_ceil(splits).next_multiple_of(lanes);
        self.split_k(Epilogue::of(&op), sum, k.div_ceil(k_per_split), |plan, epilogue| {
            let grid = in_blocks(epilogue, TILE_ROWS, lanes);
            plan.launch("matmul_block_dots", 1, grid.iter().product(), |launch| {
                launch.define("LANES", lanes).define("TILE_ROWS", TILE_ROWS);
                launch.define("BLOCK_ROWS", block[0]).define("BLOCK_COLUMNS", block[1]);
                pass_operands(launch.shape(&grid).counts([rows, columns]), &op, k_per_split);
                epilogue.pass_to(launch);
            });
        });
    }
}
