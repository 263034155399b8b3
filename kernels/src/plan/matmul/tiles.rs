//! Tiled products, for GPUs.

use twinsor_core::Layout;
use twinsor_core::op::Matmul;

use super::tiling::Gemm;
use super::{Epilogue, Sizes, in_blocks, pass_operands, sum_dtype};
use crate::Family;
use crate::plan::{Plan, moves_as_vectors};

/// How a kernel should read an operand: whether along K, and how many elements at once.
pub(crate) fn loading(layout: &Layout, k_axis: usize, line_axis: usize) -> (bool, usize) {
    let distance = |axis: usize| layout.strides[axis].unsigned_abs().wrapping_sub(1);
    let k_major = distance(k_axis) < distance(line_axis);
    let dense = moves_as_vectors(layout, if k_major { k_axis } else { line_axis }, 4);
    (k_major, if dense { 4 } else { 1 })
}

impl Plan {
    /// Says whether the device can run it.
    pub(super) fn matmul_tiles(&mut self, op: &Matmul) -> bool {
        let gemm = self.gemm(Sizes::of(op), [op.lhs.dtype, op.rhs.dtype], 0);
        gemm.inspect(|&gemm| self.multiply_tiles(op, gemm)).is_some()
    }

    pub(super) fn multiply_tiles(&mut self, op: &Matmul, Gemm { tiling, k_per_split, .. }: Gemm) {
        let Sizes { rows, columns, k, .. } = Sizes::of(op);
        let row_axis = op.output.layout.rank() - 2;
        let left = loading(&op.lhs.layout, row_axis + 1, row_axis);
        let right = loading(&op.rhs.layout, row_axis, row_axis + 1);
        let name = if tiling.family == Family::Tiles { "matmul_tiles" } else { "matmul_registers" };
        let subgroups = self.take_path_of(tiling);

        self.split_k(Epilogue::of(op), sum_dtype(op), k.div_ceil(k_per_split), |plan, epilogue| {
            let (grid, group) =
                (in_blocks(epilogue, tiling.tile[0], tiling.tile[1]), tiling.group());
            plan.launch(name, group, grid.iter().product::<usize>() * group, |launch| {
                tiling.define(launch.define("STRADDLES", false), epilogue.is_rolled(k_per_split));
                tiling.define_left(launch, subgroups, op.lhs.dtype, left);
                launch.define("RHS_K_MAJOR", right.0).define("RHS_WIDTH", right.1);
                pass_operands(launch.shape(&grid).counts([rows, columns]), op, k_per_split);
                epilogue.pass_to(launch);
            });
        });
    }
}
