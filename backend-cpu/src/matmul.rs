//! Matrix products, a tile of dot products at a time.

use std::ops::Range;

use twinsor_core::backend::Call;
use twinsor_core::eval::Value;
use twinsor_core::op::{Matmul, Operand};
use twinsor_core::{DType, Result};

use crate::elementwise::store_roots;
use crate::{memory, parallel};

const TILE_ROWS: usize = 128;
const TILE_COLUMNS: usize = 64;

pub fn matmul(op: &Matmul, call: &Call<'_>) -> Result<()> {
    let row_axis = op.output.layout.rank() - 2;
    let (rows, columns) = (op.output.layout.shape[row_axis], op.output.layout.shape[row_axis + 1]);
    let k = op.rhs.layout.shape[row_axis];
    let rhs = Operand { layout: op.rhs.layout.transpose(row_axis, row_axis + 1), ..op.rhs };
    let dot = dot(op.lhs.dtype);

    let (down, across) = (rows.div_ceil(TILE_ROWS), columns.div_ceil(TILE_COLUMNS));
    let tiles = op.output.layout.numel() / (rows * columns) * down * across;
    let cost = (rows.min(TILE_ROWS) + columns.min(TILE_COLUMNS)) * k;
    parallel::for_each(tiles, cost, &|mut tiles| {
        tiles.try_for_each(|tile| {
            let batch = tile / (down * across);
            let (top, left) = (tile / across % down * TILE_ROWS, tile % across * TILE_COLUMNS);
            let tile_rows = batch * rows + top..batch * rows + rows.min(top + TILE_ROWS);
            let width = TILE_COLUMNS.min(columns - left);
            let tile_columns = batch * columns + left..batch * columns + left + width;

            let lines = |operand, lines: &Range<usize>| {
                memory::load(call, operand, lines.start * k..lines.end * k)
            };
            let (a, b) = (lines(&op.lhs, &tile_rows)?, lines(&rhs, &tile_columns)?);
            let product: Vec<_> = (a.chunks(k))
                .flat_map(|row| b.chunks(k).map(move |column| dot(row, column)))
                .collect();

            let positions: Vec<_> =
                tile_rows.map(|row| row * columns + left..row * columns + left + width).collect();
            store_roots(&op.epilogue, op.outputs(), call, &positions, &product)
        })
    })
}

/// The sum of the products of two lines of `dtype` values.
pub fn dot(dtype: DType) -> fn(&[Value], &[Value]) -> Value {
    if dtype.is_float() { real_dot } else { integer_dot }
}

fn real_dot(a: &[Value], b: &[Value]) -> Value {
    // Separate sums let the compiler use vector instructions.
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..8 {
            sums[lane] += a[lane].real() * b[lane].real();
        }
    }
    let rest = a_rest.iter().zip(b_rest).map(|(a, b)| a.real() * b.real());
    sums.into_iter().chain(rest).sum::<f64>().into()
}

fn integer_dot(a: &[Value], b: &[Value]) -> Value {
    let terms = a.iter().zip(b).map(|(a, b)| a.integer().wrapping_mul(b.integer()));
    terms.fold(0, i64::wrapping_add).into()
}
