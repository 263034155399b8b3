//! Factorisations as textbooks give them: one column at a time, in f64, with no blocks.

use twinsor_core::Result;
use twinsor_core::backend::Call;
use twinsor_core::eval::Value;
use twinsor_core::op::{Factor, Method, Operand};

use crate::{memory, parallel};

pub fn factor(op: &Factor, call: &Call<'_>) -> Result<()> {
    let [batch, rows, columns] = op.sizes();
    // Every matrix here is held column by column.
    let load = |operand: &Operand, index: usize| -> Result<Vec<f64>> {
        let transposed = Operand { layout: operand.layout.transpose(1, 2), ..*operand };
        let size = transposed.layout.numel() / batch;
        let values = memory::load(call, &transposed, index * size..(index + 1) * size)?;
        Ok(values.into_iter().map(Value::real).collect())
    };
    let store = |operand: &Operand, index: usize, values: Vec<Value>| {
        memory::store(call, operand, index * values.len(), &values)
    };
    parallel::for_each(batch, rows * columns, &|mut indices| {
        indices.try_for_each(|index| {
            let mut matrix = load(&op.input, index)?;
            match &op.method {
                Method::Lu(order) => store(order, index, values(lu(&mut matrix, rows)))?,
                Method::Cholesky => cholesky(&mut matrix, rows),
                Method::Householder(scales) => {
                    store(scales, index, values(householder(&mut matrix, rows)))?;
                }
                Method::Solve(triangle, unit) => {
                    let triangle = load(triangle, index)?;
                    matrix.chunks_mut(rows).for_each(|column| solve(&triangle, column, *unit));
                }
            }
            store(&op.output, index, values(matrix))
        })
    })
}

/// Gives the order of the rows.
fn lu(matrix: &mut [f64], rows: usize) -> Vec<i64> {
    let mut order: Vec<_> = (0..rows as i64).collect();
    for k in 0..rows.min(matrix.len() / rows) {
        // In the total order, the magnitude of a NaN is the largest of all.
        let size = |&row: &usize| matrix[k * rows + row].abs();
        let chosen = (k..rows).rev().max_by(|a, b| size(a).total_cmp(&size(b))).unwrap_or(k);
        order.swap(k, chosen);
        matrix.chunks_mut(rows).for_each(|column| column.swap(k, chosen));

        let (column, later) = matrix[k * rows..].split_at_mut(rows);
        if column[k] != 0.0 {
            let pivot = column[k];
            column[k + 1..].iter_mut().for_each(|element| *element /= pivot);
        }
        for other in later.chunks_mut(rows) {
            subtract(other[k], &column[k + 1..], &mut other[k + 1..]);
        }
    }
    order
}

fn cholesky(matrix: &mut [f64], size: usize) {
    for k in 0..size {
        let (column, later) = matrix[k * size..].split_at_mut(size);
        let root = column[k].sqrt();
        column[k] = root;
        column[k + 1..].iter_mut().for_each(|element| *element /= root);
        for (next, other) in (k + 1..).zip(later.chunks_mut(size)) {
            subtract(column[next], &column[next..], &mut other[next..]);
        }
    }
}

/// Gives the scale of each reflection.
fn householder(matrix: &mut [f64], rows: usize) -> Vec<f64> {
    let columns = matrix.len() / rows;
    let reflect = |k: usize| {
        let (column, later) = matrix[k * rows..].split_at_mut(rows);
        let (head, tail) = (column[k], &mut column[k + 1..]);
        // In units of the largest element, no square overflows, and none that matters underflows.
        let unit = tail.iter().fold(head.abs().max(f64::MIN_POSITIVE), |unit, x| unit.max(x.abs()));
        let squares: f64 = tail.iter().map(|x| (x / unit) * (x / unit)).sum();
        if squares == 0.0 {
            return 0.0;
        }
        let head = head / unit;
        let image = (head * head + squares).sqrt() * if head < 0.0 { 1.0 } else { -1.0 };
        let scale = (image - head) / image;
        tail.iter_mut().for_each(|x| *x = *x / unit / (head - image));
        for other in later.chunks_mut(rows) {
            let dot: f64 = tail.iter().zip(&other[k + 1..]).map(|(v, x)| v * x).sum();
            let weight = scale * (other[k] + dot);
            other[k] -= weight;
            subtract(weight, tail, &mut other[k + 1..]);
        }
        column[k] = image * unit;
        scale
    };
    (0..columns).map(reflect).collect()
}

fn solve(triangle: &[f64], x: &mut [f64], unit: bool) {
    for (k, column) in triangle.chunks(x.len()).enumerate() {
        if !unit {
            x[k] /= column[k];
        }
        subtract(x[k], &column[k + 1..], &mut x[k + 1..]);
    }
}

fn subtract(times: f64, these: &[f64], from: &mut [f64]) {
    from.iter_mut().zip(these).for_each(|(element, other)| *element -= times * other);
}

fn values(elements: Vec<impl Into<Value>>) -> Vec<Value> {
    elements.into_iter().map(Into::into).collect()
}
