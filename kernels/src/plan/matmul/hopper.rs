//! Large products on the tensor cores of NVIDIA's compute capability 9.0.

use twinsor_core::DType;
use twinsor_core::op::{Matmul, Operand};

use super::tiles::loading;
use super::{Epilogue, LONGEST_SUM, Sizes, factors, in_blocks};
use crate::VendorPath;
use crate::plan::{Plan, moves_as_vectors, viewed};

const TILE: [usize; 2] = [128, 256];
const GROUP: usize = 256;

impl Plan {
    /// Says whether the product is one for this kernel.
    pub(super) fn matmul_hopper(&mut self, op: &Matmul) -> bool {
        let Sizes { batches, rows, columns, depth } = Sizes::of(op);
        let dtype = op.lhs.dtype;
        let tf32 = dtype == DType::F32 && self.traits.tf32;
        let tiles = batches * rows.div_ceil(TILE[0]) * columns.div_ceil(TILE[1]);
        // The kernel is three times as fast as the next, so a third of it may go to waste.
        let filled = 3 * batches * rows * columns
            >= tiles.max(self.traits.compute_units / 2) * TILE[0] * TILE[1];
        let suits = dtype == op.rhs.dtype && (tf32 || matches!(dtype, DType::F16 | DType::BF16));
        if !(suits
            && filled
            && depth >= 64
            && self.traits.max_group >= GROUP
            && self.takes(if tf32 { VendorPath::HopperTf32 } else { VendorPath::Hopper }))
        {
            return false;
        }
        let row_axis = op.output.layout.rank() - 2;
        let (lhs, lhs_along_depth) = self.in_aligned_rows(&op.lhs, row_axis + 1, row_axis);
        let (rhs, rhs_along_depth) = self.in_aligned_rows(&op.rhs, row_axis, row_axis + 1);
        let op = &Matmul { lhs, rhs, ..op.clone() };

        let span = depth.div_ceil(depth.div_ceil(LONGEST_SUM)).next_multiple_of(64);
        self.in_parts(Epilogue::of(op), DType::F32, depth.div_ceil(span), |plan, epilogue| {
            let grid = in_blocks(epilogue, TILE[0], TILE[1]);
            plan.launch("matmul_hopper", GROUP, grid.iter().product::<usize>() * GROUP, |launch| {
                launch.define("TF32", tf32).define("BRAIN", dtype == DType::BF16);
                launch
                    .define("LHS_ALONG_DEPTH", lhs_along_depth)
                    .define("RHS_ALONG_DEPTH", rhs_along_depth);
                launch.define("LANES", 4).define("ROLLED", epilogue.is_rolled(span));

                factors(launch.shape(&grid).counts([rows, columns, depth, span]), op, span);
                epilogue.pass_to(launch);
            });
        });
        true
    }

    /// The factor with dense rows that start at multiples of 16 bytes, copied if it has none; and
    /// whether those run along the depth, as the hardware demands of TF32.
    fn in_aligned_rows(
        &mut self,
        factor: &Operand,
        depth_axis: usize,
        line_axis: usize,
    ) -> (Operand, bool) {
        let along_depth =
            factor.dtype == DType::F32 || loading(&factor.layout, depth_axis, line_axis).0;
        let (axis, last) =
            (if along_depth { depth_axis } else { line_axis }, factor.layout.rank() - 1);
        let chunk = 128 / factor.dtype.bits();
        if moves_as_vectors(&factor.layout.narrow(axis, 0, chunk), axis, chunk) {
            return (factor.clone(), along_depth);
        }
        // Matrices that a broadcast repeats are copied once.
        let mut source = factor.layout.transpose(axis, last);
        for batch in (0..last - 1).filter(|&batch| factor.layout.strides[batch] == 0) {
            source.shape[batch] = 1;
        }
        let mut padded = source.shape.clone();
        padded[last] = padded[last].next_multiple_of(chunk);
        let copy = self.temporary(&padded, factor.dtype);
        let copy = viewed(&copy, copy.layout.narrow(last, 0, source.shape[last]));
        self.copy(&viewed(factor, source), &copy);
        let layout = copy.layout.transpose(axis, last);
        (viewed(&copy, layout.broadcast(&factor.layout.shape).unwrap_or(layout)), along_depth)
    }
}
