//! Matrix products: plain dot products where memory bounds the work, and otherwise tiles in local
//! memory on a GPU, or packed panels on a CPU. Any of them may split the depth into parts.

mod conv;
mod dots;
mod epilogue;
mod hopper;
mod panels;
mod tiles;

use twinsor_core::dtype::widened;
use twinsor_core::op::{Matmul, Operand};
use twinsor_core::{DType, Shape};

use self::epilogue::Epilogue;
pub(super) use self::tiles::{Tiling, loading};
use super::{Plan, in_runs, viewed};
use crate::launch::Builder;

/// The most terms that one work-item adds up in a row.
const LONGEST_SUM: usize = 16384;

/// The sizes of a [`Matmul`].
#[derive(Clone, Copy)]
struct Sizes {
    batches: usize,
    rows: usize,
    columns: usize,
    depth: usize,
}

impl Sizes {
    fn of(op: &Matmul) -> Self {
        let (shape, row_axis) = (&op.output.layout.shape, op.output.layout.rank() - 2);
        Self {
            batches: shape[..row_axis].iter().product(),
            rows: shape[row_axis],
            columns: shape[row_axis + 1],
            depth: op.rhs.layout.shape[row_axis],
        }
    }
}

impl Plan {
    /// Adds a matrix product.
    pub fn matmul(&mut self, op: &Matmul) {
        let Sizes { rows, columns, .. } = Sizes::of(op);
        let thin = rows.min(columns) <= 4 || rows * columns <= 128;
        let tiled = !thin
            && if self.traits.is_cpu() {
                self.matmul_panels(op)
            } else {
                self.matmul_hopper(op) || self.matmul_tiles(op)
            };
        if !tiled {
            self.matmul_dots(op);
        }
    }

    /// Adds what `launch` does for a product whose depth is split into `parts`, and whatever it then
    /// takes to finish it. `launch` is given the epilogue to use, which has an axis for the parts
    /// before its rows.
    fn in_parts(
        &mut self,
        epilogue: Epilogue,
        sum: DType,
        parts: usize,
        launch: impl FnOnce(&mut Self, &Epilogue),
    ) {
        let part_axis = epilogue.shape().len() - 2;
        let epilogue = epilogue.viewed(|layout| layout.insert(part_axis, 1, 0));
        if parts == 1 {
            return launch(self, &epilogue);
        }

        let mut shape = epilogue.shape().clone();
        shape[part_axis] = parts;
        let (lanes, columns) = (self.traits.lanes(), shape[part_axis + 2]);
        shape[part_axis + 2] = columns.next_multiple_of(lanes);
        let padded = self.temporary(&shape, sum);
        let partial = viewed(&padded, padded.layout.narrow(part_axis + 2, 0, columns));
        launch(self, &Epilogue::bare(partial.clone()));

        let grid = in_runs(epilogue.shape(), part_axis + 2, lanes);
        let runs = grid.iter().product();
        self.launch("sum_parts", self.traits.group(0).min(64), runs, |launch| {
            launch.define("LANES", lanes).define("SUM", sum);
            launch.shape(&grid).counts([columns, runs]).int(parts).operand(&partial);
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
    in_runs(&in_runs(epilogue.shape(), rank - 2, rows), rank - 1, columns)
}

/// Adds the `FACTOR_PARAMETERS`, for parts of `span` each.
fn factors(launch: &mut Builder, op: &Matmul, span: usize) {
    launch.define("LHS", op.lhs.dtype).define("RHS", op.rhs.dtype).define("SUM", sum_dtype(op));
    let row_axis = op.output.layout.rank() - 2;
    factor(launch, &op.lhs, row_axis + 1, span);
    factor(launch, &op.rhs, row_axis, span);
}

/// Adds one factor's pointer, its layout over the product's axes, and its stride along the depth.
fn factor(launch: &mut Builder, factor: &Operand, depth_axis: usize, span: usize) {
    let (depth, step) = (factor.layout.shape[depth_axis], factor.layout.strides[depth_axis]);
    let lines = factor.layout.select(depth_axis, 0).insert(depth_axis, 1, 0);
    let parts =
        lines.insert(lines.rank() - 2, depth.div_ceil(span), span.min(depth) as isize * step);
    launch.reaches(factor.layout.span().end).buffer(factor.slot).layout(&parts).stride(step);
}
