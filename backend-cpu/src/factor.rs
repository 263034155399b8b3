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
                Method::Tridiagonal(scales) => {
                    store(scales, index, values(tridiagonal(&mut matrix, rows)))?
                }
                Method::Bidiagonal(scales) => {
                    store(scales, index, values(bidiagonal(&mut matrix, rows)))?
                }
                Method::Jacobi => matrix = jacobi(matrix, rows),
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
    let step = |k: usize| {
        let (column, later) = matrix[k * rows..].split_at_mut(rows);
        let (scale, vector) = reflector(&mut column[k..]);
        later.chunks_mut(rows).for_each(|other| reflect(scale, &vector, &mut other[k..]));
        scale
    };
    (0..columns).map(step).collect()
}

/// Gives the scale of each reflection, and a 0.
fn tridiagonal(matrix: &mut [f64], size: usize) -> Vec<f64> {
    let step = |k: usize| {
        let (column, later) = matrix[k * size..].split_at_mut(size);
        let (scale, vector) = reflector(&mut column[k + 1..]);
        later.chunks_mut(size).for_each(|other| reflect(scale, &vector, &mut other[k + 1..]));
        reflect_rows(scale, &vector, later, size, k + 1);
        scale
    };
    (0..size - 1).map(step).chain([0.0]).collect()
}

/// Gives the scale of each reflection.
fn bidiagonal(matrix: &mut [f64], size: usize) -> Vec<f64> {
    let mut scales = Vec::new();
    for k in 0..size {
        let (column, later) = matrix[k * size..].split_at_mut(size);
        let (scale, vector) = reflector(&mut column[k..]);
        later.chunks_mut(size).for_each(|other| reflect(scale, &vector, &mut other[k..]));
        scales.push(scale);
        if k + 1 < size {
            let mut row: Vec<_> = later.chunks(size).map(|other| other[k]).collect();
            let (scale, vector) = reflector(&mut row);
            later.chunks_mut(size).zip(row).for_each(|(other, found)| other[k] = found);
            reflect_rows(scale, &vector, later, size, k + 1);
            scales.push(scale);
        }
    }
    scales
}

/// Packs the reflection that clears `line` into it, and gives its scale and its whole vector.
fn reflector(line: &mut [f64]) -> (f64, Vec<f64>) {
    // In units of the largest element, no square overflows, and none that matters underflows.
    let unit = line.iter().fold(f64::MIN_POSITIVE, |unit, x| unit.max(x.abs()));
    let squares: f64 = line[1..].iter().map(|x| (x / unit) * (x / unit)).sum();
    if squares == 0.0 {
        return (0.0, Vec::new());
    }
    let head = line[0] / unit;
    let image = (head * head + squares).sqrt() * if head < 0.0 { 1.0 } else { -1.0 };
    line[1..].iter_mut().for_each(|x| *x = *x / unit / (head - image));
    line[0] = image * unit;
    ((image - head) / image, [&[1.0], &line[1..]].concat())
}

fn reflect(scale: f64, vector: &[f64], x: &mut [f64]) {
    subtract(scale * dot(vector, x), vector, x);
}

/// Reflects the rows of `columns`, of which there are `size`, from number `first` on.
fn reflect_rows(scale: f64, vector: &[f64], columns: &mut [f64], size: usize, first: usize) {
    let mut weights = vec![0.0; size - first];
    for (v, column) in vector.iter().zip(columns.chunks(size)) {
        subtract(-scale * v, &column[first..], &mut weights);
    }
    for (&v, column) in vector.iter().zip(columns.chunks_mut(size)) {
        subtract(v, &weights, &mut column[first..]);
    }
}

/// Gives the product of the rotations, which go through the pairs of columns row by row.
fn jacobi(matrix: Vec<f64>, size: usize) -> Vec<f64> {
    let with_identity = |(k, column): (usize, &[f64])| -> Vec<f64> {
        column.iter().copied().chain((0..size).map(|row| f64::from(row == k))).collect()
    };
    let mut columns: Vec<_> = matrix.chunks(size).enumerate().map(with_identity).collect();
    for _ in 0..Factor::MOST_SWEEPS {
        let mut is_busy = false;
        for k in 1..size {
            let (done, later) = columns.split_at_mut(k);
            later.iter_mut().for_each(|other| is_busy |= rotate(&mut done[k - 1], other, size));
        }
        if !is_busy {
            break;
        }
    }
    columns.iter().flat_map(|column| &column[size..]).copied().collect()
}

/// Makes the first `size` elements of two columns orthogonal, and says whether they were not.
fn rotate(x: &mut [f64], y: &mut [f64], size: usize) -> bool {
    let (a, b, overlap) = (dot(&x[..size], x), dot(&y[..size], y), dot(&x[..size], y));
    let is_skew = a.min(b) > f64::EPSILON.powi(2) / 16.0
        && overlap.abs() > 2.0 * f64::EPSILON * (a * b).sqrt();
    if is_skew {
        let angle = (2.0 * overlap / (b - a)).atan() / 2.0;
        let (sine, half) = (angle.sin(), (angle / 2.0).tan());
        for (x, y) in x.iter_mut().zip(y) {
            (*x, *y) = (*x - sine * (*y + half * *x), *y + sine * (*x - half * *y));
        }
    }
    is_skew
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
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
