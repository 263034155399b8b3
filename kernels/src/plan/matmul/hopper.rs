//! Large products on the tensor cores of NVIDIA's compute capability 9.0.

use twinsor_core::DType;
use twinsor_core::op::{Matmul, Operand};

use super::tiles::loading;
use super::{Epilogue, LONGEST_SUM, Sizes, in_blocks, pass_operands};
use crate::VendorPath;
use crate::plan::{Plan, moves_as_vectors, viewed};

const TILE: [usize; 2] = [128, 256];
const GROUP: usize = 256;

impl Plan {
    /// Says whether the product is one for this kernel.
    pub(super) fn matmul_hopper(&mut self, op: &Matmul) -> bool {
        let Sizes { batches, rows, columns, k } = Sizes::of(op);
        let dtype = op.lhs.dtype;
        let tf32 = dtype == DType::F32 && self.traits.tf32;
        let tiles = batches * rows.div_ceil(TILE[0]) * columns.div_ceil(TILE[1]);
        // The kernel is three times as fast as the next, so a third of it may go to waste.
        let filled = 3 * batches * rows * columns
            >= tiles.max(self.traits.compute_units / 2) * TILE[0] * TILE[1];
        let suits = dtype == op.rhs.dtype && (tf32 || matches!(dtype, DType::F16 | DType::BF16));
        if !(suits
            && filled
            && k >= 64
            && self.traits.max_group >= GROUP
            && self.takes(if tf32 { VendorPath::HopperTf32 } else { VendorPath::Hopper }))
        {
            return false;
        }
        let row_axis = op.output.layout.rank() - 2;
        let (lhs, lhs_k_major) = self.in_aligned_rows(&op.lhs, row_axis + 1, row_axis);
        let (rhs, rhs_k_major) = self.in_aligned_rows(&op.rhs, row_axis, row_axis + 1);
        let op = &Matmul { lhs, rhs, ..op.clone() };

        let k_per_split = k.div_ceil(k.div_ceil(LONGEST_SUM)).next_multiple_of(64);
        self.split_k(Epilogue::of(op), DType::F32, k.div_ceil(k_per_split), |plan, epilogue| {
            let grid = in_blocks(epilogue, TILE[0], TILE[1]);
            plan.launch("matmul_hopper", GROUP, grid.iter().product::<usize>() * GROUP, |launch| {
                launch.define("TF32", tf32).define("IS_BF16", dtype == DType::BF16);
                launch.define("LHS_K_MAJOR", lhs_k_major).define("RHS_K_MAJOR", rhs_k_major);
                launch.define("LANES", 4).define("ROLLED", epilogue.is_rolled(k_per_split));

                pass_operands(launch.shape(&grid).counts([rows, columns]), op, k_per_split);
                epilogue.pass_to(launch);
            });
        });
        true
    }

    /// The operand with dense rows that start at multiples of 16 bytes, copied if it has none; and
    /// whether those run along K, as the hardware demands of TF32.
    fn in_aligned_rows(
        &mut self,
        operand: &Operand,
        k_axis: usize,
        line_axis: usize,
    ) -> (Operand, bool) {
        let k_major = operand.dtype == DType::F32 || loading(&operand.layout, k_axis, line_axis).0;
        let (axis, last) = (if k_major { k_axis } else { line_axis }, operand.layout.rank() - 1);
        let chunk = 128 / operand.dtype.bits();
        if moves_as_vectors(&operand.layout.narrow(axis, 0, chunk), axis, chunk) {
            return (operand.clone(), k_major);
        }
        // Matrices that a broadcast repeats are copied once.
        let mut source = operand.layout.transpose(axis, last);
        for batch in (0..last - 1).filter(|&batch| operand.layout.strides[batch] == 0) {
            source.shape[batch] = 1;
        }
        let mut padded = source.shape.clone();
        padded[last] = padded[last].next_multiple_of(chunk);
        let copy = self.temporary(&padded, operand.dtype);
        let copy = viewed(&copy, copy.layout.narrow(last, 0, source.shape[last]));
        self.copy(&viewed(operand, source), &copy);
        let layout = copy.layout.transpose(axis, last);
        (viewed(&copy, layout.broadcast(&operand.layout.shape).unwrap_or(layout)), k_major)
    }
}
