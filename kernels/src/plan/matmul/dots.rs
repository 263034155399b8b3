//! Products with few rows, few columns or tiny matrices.

use twinsor_core::op::{Matmul, Operand};
use twinsor_core::{DType, Layout};

use super::{Epilogue, LONGEST_SUM, Sizes, in_blocks, pass_operands, sum_dtype};
use crate::VendorPath;
use crate::plan::{Plan, moves_as_vectors, viewed};

/// The rows and the columns of a work-group of `matmul_thin_tensor_cores.cl`.
const THIN_TILE: usize = 16;

impl Plan {
    /// Says whether the product is one for this kernel: a few long lines on one side, and many on the other.
    pub(super) fn matmul_thin_tensor_cores(&mut self, op: &Matmul) -> bool {
        let Sizes { batches, rows, columns, k } = Sizes::of(op);
        let (dtype, k_axis, group) = (op.lhs.dtype, op.rhs.layout.rank() - 2, 256);
        let suits = matches!(dtype, DType::F16 | DType::BF16)
            && dtype == op.rhs.dtype
            && (1..=2 * THIN_TILE).contains(&rows.min(columns))
            && rows.max(columns) >= 4 * THIN_TILE
            && k >= 256
            && moves_as_vectors(&op.lhs.layout, k_axis + 1, 8)
            && moves_as_vectors(&op.rhs.layout, k_axis, 8);
        if !(suits
            && self.variant.is_none()
            && self.traits.max_group >= group
            && self.takes(VendorPath::Products))
        {
            return false;
        }
        if rows > columns {
            return self.matmul_thin_tensor_cores(&transposed(op));
        }
        let tiles = batches * rows.div_ceil(THIN_TILE) * columns.div_ceil(THIN_TILE);
        let splits =
            (self.traits.compute_units / tiles).min(k / 4096).max(k.div_ceil(4 * LONGEST_SUM));
        let k_per_split = k.div_ceil(splits).next_multiple_of(8);
        self.split_k(Epilogue::of(op), DType::F32, k.div_ceil(k_per_split), |plan, epilogue| {
            let grid = in_blocks(epilogue, THIN_TILE, THIN_TILE);
            plan.launch(
                "matmul_thin_tensor_cores",
                group,
                grid.iter().product::<usize>() * group,
                |launch| {
                    launch
                        .define("LANES", 4)
                        .registers(128)
                        .define("HAS_LOWER_ROWS", rows > 8)
                        .define("IS_BF16", dtype == DType::BF16);
                    pass_operands(launch.shape(&grid).counts([rows, columns]), op, k_per_split);
                    epilogue.pass_to(launch);
                },
            );
        });
        true
    }

    pub(super) fn matmul_dots(&mut self, op: &Matmul) {
        let Sizes { batches, rows, columns, k } = Sizes::of(op);
        if rows > columns {
            return self.matmul_dots(&transposed(op));
        }
        // The right operand is now the large one, and vectors follow its memory.
        let k_axis = op.rhs.layout.rank() - 2;
        let distance = |axis: usize| op.rhs.layout.strides[axis].unsigned_abs();
        let across = columns > 1 && (k < 4 || distance(k_axis + 1) < distance(k_axis));
        let is_narrow = op.rhs.dtype.bits() <= 16 && k >= 256 && k.is_multiple_of(8);
        let lanes = if across {
            self.traits.lanes_across(columns)
        } else {
            self.traits.lanes().max(if is_narrow { 8 } else { 1 })
        };
        let dense = match across {
            true => moves_as_vectors(&op.rhs.layout, k_axis + 1, lanes),
            false => {
                moves_as_vectors(&op.rhs.layout, k_axis, lanes)
                    && moves_as_vectors(&op.lhs.layout, k_axis + 1, lanes)
            }
        };

        let (width, advance) = if across { (lanes, 1) } else { (1, lanes) };
        let sum = sum_dtype(op);
        let group = self.traits.group(width * sum.bits() / 8);
        let jobs = batches * rows * columns.div_ceil(width);
        let (team, steps) = self.share(jobs, k.div_ceil(advance), across, group, 1);
        let exchange = self.exchange(team, group);
        let mut k_per_split = steps * advance;
        if self.traits.is_cpu() && across && batches > 1 && columns >= 16 {
            // This is how attention mixes the values in a cache. Were it split only once that has
            // grown, `split_k_sum` would be compiled in the middle of a text.
            k_per_split = k_per_split.min(k.div_ceil(2));
        }
        self.split_k(Epilogue::of(op), sum, k.div_ceil(k_per_split), |plan, epilogue| {
            let grid = in_blocks(epilogue, 1, width);
            let jobs = grid.iter().product();
            plan.launch("matmul_dots", group, team.items(jobs), |launch| {
                launch.define("LANES", lanes).define("ACROSS", across).define("DENSE", dense);
                launch.shape(&grid).counts([columns, jobs]).team(team).exchange(exchange);
                pass_operands(launch, op, k_per_split);
                epilogue.pass_to(launch);
            });
        });
    }
}

/// The same op, as the product of the transposed operands in the other order.
pub(super) fn transposed(op: &Matmul) -> Matmul {
    let flip = |layout: &Layout| layout.transpose(layout.rank() - 2, layout.rank() - 1);
    let flipped = |operand: &Operand| viewed(operand, flip(&operand.layout));
    let mut epilogue = op.epilogue.clone();
    epilogue.inputs.iter_mut().for_each(|input| input.layout = flip(&input.layout));
    let (output, extra_outputs) =
        (flipped(&op.output), op.extra_outputs.iter().map(flipped).collect());
    Matmul { lhs: flipped(&op.rhs), rhs: flipped(&op.lhs), epilogue, output, extra_outputs }
}
