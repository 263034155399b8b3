//! Distances between rows.

use twinsor_core::Result;
use twinsor_core::backend::Call;
use twinsor_core::eval::Value;
use twinsor_core::op::{Distances, Operand};

use crate::{memory, parallel};

pub fn distances(op: &Distances, call: &Call<'_>) -> Result<()> {
    let [batch, m, n, k] = op.sizes();
    let row = |operand: &Operand, number: usize| {
        memory::load(call, operand, number * k..(number + 1) * k)
    };
    let term = |(a, b): (Value, Value)| {
        let difference = a.real() - b.real();
        if op.squared { difference * difference } else { difference.abs() }
    };
    parallel::for_each(batch * m * n, k, &|block| {
        let sum = |pair: usize| {
            let (a, b) = (row(&op.a, pair / n)?, row(&op.b, pair / (m * n) * n + pair % n)?);
            Ok(Value::from(a.into_iter().zip(b).map(term).sum::<f64>()))
        };
        let sums = block.clone().map(sum).collect::<Result<Vec<_>>>()?;
        memory::store(call, &op.output, block.start, &sums)
    })
}
