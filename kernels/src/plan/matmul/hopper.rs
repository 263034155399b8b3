//! Large products and convolutions on the tensor cores of NVIDIA's compute capability 9.0. See `lib/nvidia/hopper.cl`.

use twinsor_core::DType;
use twinsor_core::op::{Matmul, Operand};

use super::tiles::loading;
use super::{Epilogue, LONGEST_SUM, Sizes, in_blocks, pass_operands};
use crate::VendorPath;
use crate::launch::Builder;
use crate::plan::{Plan, moves_as_vectors, viewed};

/// What each split of K is a multiple of.
const K_TILE: usize = 64;
/// A shorter split would take less time than its sums take to store and read again.
const SHORTEST_SPLIT: usize = 8 * K_TILE;

/// How a product is shared out.
#[derive(Clone, Copy)]
pub(super) struct Hopper {
    dtype: DType,
    pub tile: [usize; 2],
    pub k_per_split: usize,
}

impl Hopper {
    pub fn group(self) -> usize {
        2 * self.tile[0]
    }

    /// The lanes of a vector of the `epilogue`: 16 bytes of its first output, or fewer if its rows are not aligned.
    pub fn lanes(epilogue: &Epilogue) -> usize {
        let columns = epilogue.shape()[epilogue.shape().len() - 1];
        (1 << columns.trailing_zeros().min(3)).min(128 / epilogue.dtype().bits()).max(2)
    }

    pub fn define(self, launch: &mut Builder, k_major: [bool; 2], lanes: usize) {
        launch
            .define("TF32", self.dtype == DType::F32)
            .define("IS_BF16", self.dtype == DType::BF16);
        launch.define("TILE_ROWS", self.tile[0]).define("TILE_COLUMNS", self.tile[1]);
        launch.define("STAGES", if self.tile[1] == 256 { 4 } else { 3 }).define("LANES", lanes);
        launch.define("LHS_K_MAJOR", k_major[0]).define("RHS_K_MAJOR", k_major[1]);
    }
}

impl Plan {
    /// Takes the path, if a product of these `sizes` and `dtypes` is one for it.
    pub(super) fn hopper(&mut self, sizes: Sizes, [dtype, other]: [DType; 2]) -> Option<Hopper> {
        let (Sizes { batches, rows, columns, k }, units) = (sizes, self.traits.compute_units);
        let tiles = |tile: [usize; 2]| batches * rows.div_ceil(tile[0]) * columns.div_ceil(tile[1]);
        // The widest tile has a compute unit to itself, so nothing hides its epilogue, or its last wave's idle units.
        let (wide, square) = ([128, 256], [128, 128]);
        let is_even =
            10 * tiles(wide).next_multiple_of(units) <= 11 * tiles(square).div_ceil(2).max(units);
        let tile = match rows {
            ..=64 => [64, 128],
            _ if k >= 512 && is_even && 4 * tiles(wide) >= 3 * units => wide,
            _ => square,
        };
        let filling =
            if tiles(tile) < units { (2 * units / tiles(tile)).min(k / SHORTEST_SPLIT) } else { 1 };
        let splits = filling.max(k.div_ceil(LONGEST_SUM));
        // The kernel is three times as fast as the next, so two thirds of it may go to waste.
        let is_filled =
            3 * batches * rows * columns >= tiles(tile).max(units / 2 / splits) * tile[0] * tile[1];
        let tf32 = dtype == DType::F32 && self.traits.tf32;
        let suits = dtype == other
            && (tf32 || matches!(dtype, DType::F16 | DType::BF16))
            && is_filled
            && k >= K_TILE;
        let path = if tf32 { VendorPath::HopperTf32 } else { VendorPath::Hopper };
        let hopper =
            Hopper { dtype, tile, k_per_split: k.div_ceil(splits).next_multiple_of(K_TILE) };
        (suits
            && self.variant.is_none()
            && self.traits.max_group >= hopper.group()
            && self.takes(path))
        .then_some(hopper)
    }

    /// Says whether the product is one for this kernel.
    pub(super) fn matmul_hopper(&mut self, op: &Matmul) -> bool {
        let Sizes { rows, columns, k, .. } = Sizes::of(op);
        let Some(hopper) = self.hopper(Sizes::of(op), [op.lhs.dtype, op.rhs.dtype]) else {
            return false;
        };
        let row_axis = op.output.layout.rank() - 2;
        let (lhs, lhs_k_major) = self.in_aligned_rows(&op.lhs, row_axis + 1, row_axis);
        let (rhs, rhs_k_major) = self.in_aligned_rows(&op.rhs, row_axis, row_axis + 1);
        let op = &Matmul { lhs, rhs, ..op.clone() };

        self.split_k(
            Epilogue::of(op),
            DType::F32,
            k.div_ceil(hopper.k_per_split),
            |plan, epilogue| {
                let (grid, group) =
                    (in_blocks(epilogue, hopper.tile[0], hopper.tile[1]), hopper.group());
                plan.launch(
                    "matmul_hopper",
                    group,
                    grid.iter().product::<usize>() * group,
                    |launch| {
                        hopper.define(launch, [lhs_k_major, rhs_k_major], Hopper::lanes(epilogue));
                        pass_operands(
                            launch.shape(&grid).counts([rows, columns]),
                            op,
                            hopper.k_per_split,
                        );
                        epilogue.pass_to(launch);
                    },
                );
            },
        );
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
        (self.aligned_along(operand, if k_major { k_axis } else { line_axis }), k_major)
    }

    /// The operand with dense rows along `axis` that start at multiples of 16 bytes, copied if it has none.
    pub(super) fn aligned_along(&mut self, operand: &Operand, axis: usize) -> Operand {
        let chunk = 128 / operand.dtype.bits();
        if moves_as_vectors(&operand.layout.narrow(axis, 0, chunk), axis, chunk) {
            return operand.clone();
        }
        // What a broadcast repeats is copied once.
        let mut source = operand.layout.clone();
        (0..source.rank())
            .filter(|&other| other != axis && operand.layout.strides[other] == 0)
            .for_each(|it| source.shape[it] = 1);
        let copy = self.padded_copy(&viewed(operand, source), axis, chunk);
        viewed(&copy, copy.layout.broadcast(&operand.layout.shape).unwrap_or(copy.layout.clone()))
    }

    /// A copy whose innermost axis in memory is `axis`, with room for a `multiple` of elements along it.
    pub(super) fn padded_copy(
        &mut self,
        operand: &Operand,
        axis: usize,
        multiple: usize,
    ) -> Operand {
        let last = operand.layout.rank() - 1;
        let order = Vec::from_iter((0..=last).filter(|&other| other != axis).chain([axis]));
        let source = operand.layout.permute(&order);
        let mut padded = source.shape.clone();
        padded[last] = padded[last].next_multiple_of(multiple);
        let copy = self.temporary(&padded, operand.dtype);
        let copy = viewed(&copy, copy.layout.narrow(last, 0, source.shape[last]));
        self.copy(&viewed(operand, source), &copy);
        viewed(
            &copy,
            copy.layout.permute(&Vec::from_iter((0..axis).chain([last]).chain(axis..last))),
        )
    }
}
