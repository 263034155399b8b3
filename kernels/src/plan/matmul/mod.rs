//! Matrix products: plain dot products where memory bounds the work, and otherwise register tiles on a GPU, or
//! packed panels on a CPU. Any of them may split K.

mod block_dots;
mod conv;
mod dots;
mod epilogue;
mod hopper;
mod panels;
mod quantized;
mod tiles;
mod tiling;
mod winograd;

use twinsor_core::dtype::widened;
use twinsor_core::op::{Matmul, Operand};
use twinsor_core::{DType, Shape};

use self::epilogue::Epilogue;
pub(crate) use self::tiles::loading;
pub(crate) use self::tiling::Tiling;
use super::{Plan, in_vectors, viewed};
use crate::Variant;
use crate::launch::Builder;
use crate::work::{self, Work};

/// The most terms that one work-item adds up in a row.
const LONGEST_SUM: usize = 16384;

/// The sizes of a [`Matmul`].
#[derive(Clone, Copy)]
struct Sizes {
    batches: usize,
    rows: usize,
    columns: usize,
    k: usize,
}

impl Sizes {
    fn of(op: &Matmul) -> Self {
        let (shape, row_axis) = (&op.output.layout.shape, op.output.layout.rank() - 2);
        Self {
            batches: shape[..row_axis].iter().product(),
            rows: shape[row_axis],
            columns: shape[row_axis + 1],
            k: op.rhs.layout.shape[row_axis],
        }
    }
}

impl Plan {
    /// Adds a matrix product.
    pub fn matmul(&mut self, op: &Matmul) {
        if self.matmul_thin_tensor_cores(op) || self.matmul_block_dots(op) {
            return;
        }
        let Sizes { rows, columns, .. } = Sizes::of(op);
        let thin = rows.min(columns) <= 4 || rows * columns <= 128;
        let is_direct = self.variant == Some(Variant::Direct) && rows.min(columns) <= 64;
        let tiled = !thin
            && !is_direct
            && if self.traits.is_cpu() {
                self.matmul_panels(op)
            } else {
                self.matmul_hopper(op) || self.matmul_tiles(op)
            };
        if !tiled {
            self.matmul_dots(op);
        }
    }

    /// Adds what `launch` does for a product whose K has so many `splits`, and whatever it then
    /// takes to finish it. `launch` is given the epilogue to use, which has an axis for the splits
    /// before its rows.
    fn split_k(
        &mut self,
        epilogue: Epilogue,
        sum: DType,
        splits: usize,
        launch: impl FnOnce(&mut Self, &Epilogue),
    ) {
        let split_axis = epilogue.shape().len() - 2;
        let epilogue = epilogue.viewed(|layout| layout.insert(split_axis, 1, 0));
        if splits == 1 {
            return launch(self, &epilogue);
        }

        let mut shape = epilogue.shape().clone();
        shape[split_axis] = splits;
        let (lanes, columns) = (self.traits.lanes(), shape[split_axis + 2]);
        shape[split_axis + 2] = columns.next_multiple_of(lanes);
        let padded = self.temporary(&shape, sum);
        let partial = viewed(&padded, padded.layout.narrow(split_axis + 2, 0, columns));
        launch(self, &Epilogue::bare(partial.clone()));

        let grid = in_vectors(epilogue.shape(), split_axis + 2, lanes);
        let vectors = grid.iter().product();
        self.launch("split_k_sum", self.traits.group(0).min(64), vectors, |launch| {
            launch.define("LANES", lanes).define("SUM", sum);
            launch.shape(&grid).counts([columns, vectors]).int(splits).operand(&partial);
            epilogue.pass_to(launch);
        });
    }
}

/// The dtype that a product is summed in.
fn sum_dtype(op: &Matmul) -> DType {
    widened(op.lhs.dtype)
}

/// The shape of the results, counting blocks of `rows` by `columns`.
fn in_blocks(epilogue: &Epilogue, rows: usize, columns: usize) -> Shape {
    let rank = epilogue.shape().len();
    in_vectors(&in_vectors(epilogue.shape(), rank - 2, rows), rank - 1, columns)
}

/// Adds a `split_k_t` for splits of `k_per_split`, and then both operands.
fn pass_operands(launch: &mut Builder, op: &Matmul, k_per_split: usize) {
    launch.counts([Sizes::of(op).k, k_per_split]);
    launch.define("LHS", op.lhs.dtype).define("RHS", op.rhs.dtype).define("SUM", sum_dtype(op));
    let row_axis = op.output.layout.rank() - 2;
    pass_matrices(launch, &op.lhs, row_axis + 1, k_per_split);
    pass_matrices(launch, &op.rhs, row_axis, k_per_split);
}

/// Adds one operand's buffer and its `matrices_t`.
fn pass_matrices(launch: &mut Builder, operand: &Operand, k_axis: usize, k_per_split: usize) {
    let (k, step) = (operand.layout.shape[k_axis], operand.layout.strides[k_axis]);
    let lines = operand.layout.select(k_axis, 0).insert(k_axis, 1, 0);
    let splits =
        lines.insert(lines.rank() - 2, k.div_ceil(k_per_split), k_per_split.min(k) as isize * step);
    launch.reaches(operand.layout.span().end).buffer(operand.slot).layout(&splits).stride(step);
}

impl Work for Matmul {
    fn work(&self) -> u64 {
        work::product(&self.output, self.terms(), &self.epilogue)
    }
}
