//! Quantized weights, a row at a time.

use std::ops::Range;

use twinsor_core::Result;
use twinsor_core::backend::Call;
use twinsor_core::eval::Value;
use twinsor_core::op::{Dequantize, PackedRows, QuantizedMatmul};

use crate::elementwise::store_roots;
use crate::matmul::dot;
use crate::{memory, parallel};

/// The rows of weights whose sums go through the epilogue together.
const TILE: usize = 64;

fn weights(rows: &PackedRows, row: usize, call: &Call<'_>) -> Result<Vec<Value>> {
    let length = rows.words.layout.shape[1];
    let words = memory::load(call, &rows.words, row * length..(row + 1) * length)?;
    let words: Vec<_> = words.iter().map(|word| word.integer() as u32).collect();
    let mut weights = vec![0.0; rows.packing.columns];
    rows.packing.unpack(&words, &mut weights);
    Ok(weights.into_iter().map(|weight| f64::from(weight).into()).collect())
}

pub fn dequantize(op: &Dequantize, call: &Call<'_>) -> Result<()> {
    let columns = op.weight.packing.columns;
    parallel::for_each(op.output.layout.shape[0], columns, &|mut rows| {
        rows.try_for_each(|row| {
            memory::store(call, &op.output, row * columns, &weights(&op.weight, row, call)?)
        })
    })
}

pub fn matmul(op: &QuantizedMatmul, call: &Call<'_>) -> Result<()> {
    let (rows, columns, k) = (op.output.layout.shape[0], op.output.layout.shape[1], op.terms());
    let (input, dot) = (memory::load(call, &op.input, 0..rows * k)?, dot(op.input.dtype));
    let multiply = |tile: Range<usize>| {
        let mut sums = vec![Value::from(0.0); rows * tile.len()];
        for (place, column) in tile.clone().enumerate() {
            let weights = weights(&op.weight, column, call)?;
            for (row, values) in input.chunks(k).enumerate() {
                sums[row * tile.len() + place] = dot(values, &weights);
            }
        }
        let positions: Vec<_> =
            (0..rows).map(|row| row * columns + tile.start..row * columns + tile.end).collect();
        store_roots(&op.epilogue, op.outputs(), call, &positions, &sums)
    };
    parallel::for_each(columns.div_ceil(TILE), TILE * k, &|mut tiles| {
        tiles.try_for_each(|tile| multiply(tile * TILE..columns.min((tile + 1) * TILE)))
    })
}
