//! Products with a sparse matrix, a row at a time.

use twinsor_core::Result;
use twinsor_core::backend::Call;
use twinsor_core::eval::Value;
use twinsor_core::op::{Operand, Search, SparseProduct};

use crate::{memory, parallel};

pub fn sparse_product(op: &SparseProduct, call: &Call<'_>) -> Result<()> {
    product(op, call)?;
    op.search.as_ref().map_or(Ok(()), |search| step_scalars(op, search, call))
}

fn product(op: &SparseProduct, call: &Call<'_>) -> Result<()> {
    let [rows, width] = op.sizes();
    parallel::for_each(rows, op.entries().div_ceil(rows) * width, &|block| {
        let offsets = memory::load(call, &op.offsets, block.start..block.end + 1)?;
        let offset = |row: usize| offsets[row].integer() as usize;
        let entries = offset(0)..offset(block.len());
        let indices = memory::load(call, &op.indices, entries.clone())?;
        let values = memory::load(call, &op.values, entries.clone())?;

        let mut sums = vec![0.0; block.len() * width];
        for column in 0..width {
            let place =
                |index: &Value| op.dense.layout.address(index.integer() as usize * width + column);
            let places: Vec<_> = indices.iter().map(place).collect();
            let factors = memory::load_at(call.buffer(op.dense.slot), op.dense.dtype, &places)?;
            for row in 0..block.len() {
                for entry in offset(row) - entries.start..offset(row + 1) - entries.start {
                    sums[row * width + column] += values[entry].real() * factors[entry].real();
                }
            }
        }
        let sums: Vec<_> = sums.into_iter().map(Value::from).collect();
        memory::store(call, &op.output, block.start * width, &sums)
    })
}

fn step_scalars(op: &SparseProduct, search: &Search, call: &Call<'_>) -> Result<()> {
    let [mut mu, mut nu, mut delta, mut gamma, mut square] = [0.0; 5];
    for block in parallel::blocks(0..op.sizes()[0], parallel::BLOCK) {
        let load = |operand: &Operand| memory::load(call, operand, block.clone());
        let (direction, image) = (load(&op.dense)?, load(&op.output)?);
        let residual = load(&search.residual)?;
        let weights = search.weights.as_ref().map(load).transpose()?;
        for row in 0..block.len() {
            let [p, s, r] = [&direction, &image, &residual].map(|vector| vector[row].real());
            let w = weights.as_ref().map_or(1.0, |weights| weights[row].real());
            mu += p * s;
            nu += r * w * r;
            delta += r * w * s;
            gamma += s * w * s;
            square += r * r;
        }
    }
    let alpha = nu / mu;
    let scalars = [alpha, 1.0 + (alpha * gamma - 2.0 * delta) / mu, square];
    memory::store(call, &search.scalars, 0, &scalars.map(Value::from))
}
