//! The eigenvalues and vectors of one general matrix, on the host and in f64.
//!
//! The matrix is balanced and taken to Hessenberg form, and Francis's double-shift QR iteration makes that
//! quasi-triangular, in real arithmetic. So real values are exactly real, and the others are exact conjugates. The
//! vectors are found by back-substitution.

use std::ops::{Index, IndexMut, Range};

use num_complex::Complex64;

/// The sweeps that one value may take.
const MOST_SWEEPS: usize = 300;

/// A square matrix, by rows.
#[derive(Clone)]
pub struct Square {
    pub order: usize,
    pub elements: Vec<f64>,
}

impl Index<[usize; 2]> for Square {
    type Output = f64;

    fn index(&self, [row, column]: [usize; 2]) -> &f64 {
        &self.elements[row * self.order + column]
    }
}

impl IndexMut<[usize; 2]> for Square {
    fn index_mut(&mut self, [row, column]: [usize; 2]) -> &mut f64 {
        &mut self.elements[row * self.order + column]
    }
}

/// `A = D·Q·T·Qᵀ·D⁻¹`, where `T` has blocks of order 1 or 2 on its diagonal, and nothing below them.
pub struct Schur {
    blocks: Square,
    basis: Square,
    scales: Vec<f64>,
}

impl Schur {
    /// That of a finite matrix whose largest element is near 1, unless the iteration does not converge.
    pub fn of(mut blocks: Square) -> Option<Self> {
        let (order, scales) = (blocks.order, balance(&mut blocks));
        let elements = (0..order * order).map(|at| f64::from(at % (order + 1) == 0)).collect();
        let mut schur = Self { blocks, basis: Square { order, elements }, scales };
        for column in 0..order.saturating_sub(2) {
            schur.clear(column, column + 1..order);
        }
        let (mut end, mut sweeps) = (order, 0);
        while end > 0 {
            let start = schur.deflate(end);
            if end - start <= 2 {
                schur.split_if_real(start..end);
                (end, sweeps) = (start, 0);
            } else {
                sweeps = Some(sweeps + 1).filter(|&sweeps| sweeps <= MOST_SWEEPS)?;
                schur.sweep(start..end, sweeps % 10 == 0);
            }
        }
        Some(schur)
    }

    /// The values in the order of the diagonal. Of two conjugates, that with the positive imaginary part is first.
    pub fn values(&self) -> Vec<Complex64> {
        let value = |at: usize| match self.block_at(at) {
            block if block.len() == 1 => self.blocks[[at, at]].into(),
            block => {
                let (mean, discriminant) = self.mean_and_discriminant(block.start);
                Complex64::new(
                    mean,
                    (-discriminant).sqrt().copysign(if at == block.start { 1.0 } else { -1.0 }),
                )
            }
        };
        (0..self.blocks.order).map(value).collect()
    }

    /// The vector of the `value` at the place `at`, of norm 1 and with its largest element real and positive.
    pub fn vector(&self, at: usize, value: Complex64) -> Vec<Complex64> {
        let (t, own) = (&self.blocks, self.block_at(at));
        let mut x = vec![Complex64::ZERO; own.end];
        x[own.end - 1] = Complex64::ONE;
        if own.len() == 2 {
            x[own.start] =
                (value - t[[own.start + 1, own.start + 1]]) / t[[own.start + 1, own.start]];
        }
        // A repeated value has a pivot of 0, for which a tiny one stands.
        let least = (f64::EPSILON * value.l1_norm()).max(1e-100);
        let pivot = |found: Complex64| if found.l1_norm() < least { least.into() } else { found };
        let mut end = own.start;
        while end > 0 {
            let (block, last) = (self.block_at(end - 1), end - 1);
            let side = |row: usize| {
                -(end..own.end).map(|column| x[column] * t[[row, column]]).sum::<Complex64>()
            };
            let (first, [upper, lower]) = (block.start, [side(block.start), side(last)]);
            let [a, d] = [first, last].map(|place| t[[place, place]] - value);
            if block.len() == 1 {
                x[last] = lower / pivot(d);
            } else {
                let (b, c) = (t[[first, last]], t[[last, first]]);
                let size = a.l1_norm() + d.l1_norm() + b.abs() + c.abs();
                let determinant = pivot((a * d - b * c) / size);
                (x[first], x[last]) = (
                    (upper * d - lower * b) / size / determinant,
                    (lower * a - upper * c) / size / determinant,
                );
            }
            let largest = x[block].iter().fold(1.0, |most: f64, it| most.max(it.l1_norm()));
            if largest > 1e20 {
                x.iter_mut().for_each(|element| *element /= largest);
            }
            end = first;
        }
        let element = |row: usize| {
            (0..own.end).map(|k| x[k] * self.basis[[row, k]]).sum::<Complex64>() * self.scales[row]
        };
        let vector = Vec::from_iter((0..t.order).map(element));
        let largest = vector
            .iter()
            .fold(Complex64::ZERO, |most, &it| if it.norm() > most.norm() { it } else { most });
        let norm = vector.iter().fold(0.0, |norm: f64, it| norm.hypot(it.norm()));
        vector
            .into_iter()
            .map(|element| element / norm * (largest.conj() / largest.norm()))
            .collect()
    }

    fn block_at(&self, at: usize) -> Range<usize> {
        let is_tied =
            |upper: usize| upper + 1 < self.blocks.order && self.blocks[[upper + 1, upper]] != 0.0;
        at - usize::from(at > 0 && is_tied(at - 1))..at + 1 + usize::from(is_tied(at))
    }

    /// The values of the block of order 2 at `first` are the mean, plus or minus the root of the discriminant.
    fn mean_and_discriminant(&self, first: usize) -> (f64, f64) {
        let [a, b, c, d] =
            [[0, 0], [0, 1], [1, 0], [1, 1]].map(|[i, j]| self.blocks[[first + i, first + j]]);
        ((a + d) / 2.0, ((a - d) / 2.0).powi(2) + b * c)
    }

    /// Where the block before `end` starts, once an element below the diagonal that is negligible has been cleared.
    fn deflate(&mut self, end: usize) -> usize {
        let t = &mut self.blocks;
        let is_negligible = |&row: &usize| {
            let near = t[[row - 1, row - 1]].abs() + t[[row, row]].abs();
            t[[row, row - 1]].abs() <= f64::EPSILON * if near == 0.0 { 1.0 } else { near }
        };
        let Some(start) = (1..end).rfind(is_negligible) else { return 0 };
        t[[start, start - 1]] = 0.0;
        start
    }

    /// Makes a block of order 2 triangular if its values are real.
    fn split_if_real(&mut self, block: Range<usize>) {
        let (first, last) = (block.start, block.end - 1);
        if first < last
            && let (_, discriminant @ 0.0..) = self.mean_and_discriminant(first)
        {
            let half = (self.blocks[[first, first]] - self.blocks[[last, last]]) / 2.0;
            self.reflect(
                vec![half + discriminant.sqrt().copysign(half), self.blocks[[last, first]]],
                first,
            );
            self.blocks[[last, first]] = 0.0;
        }
    }

    /// One step with the values of the last block of order 2 as shifts, or with others that break a cycle.
    fn sweep(&mut self, Range { start, end }: Range<usize>, is_exceptional: bool) {
        let (t, last) = (&self.blocks, end - 1);
        let (mut mean, mut discriminant) = self.mean_and_discriminant(last - 1);
        if is_exceptional {
            let size = t[[last, last - 1]].abs() + t[[last - 1, last - 2]].abs();
            (mean, discriminant) = (t[[last, last]] + 0.75 * size, -0.4375 * size * size);
        }
        let ([a, d], below) =
            ([start, start + 1].map(|at| t[[at, at]] - mean), t[[start + 1, start]]);
        let column = vec![
            a * a - discriminant + t[[start, start + 1]] * below,
            below * (a + d),
            below * t[[start + 2, start + 1]],
        ];
        self.reflect(column, start);
        for column in start..end - 2 {
            self.clear(column, column + 1..end.min(column + 4));
        }
    }

    /// Clears all but the first of these `rows` of a `column`.
    fn clear(&mut self, column: usize, rows: Range<usize>) {
        self.reflect(rows.clone().map(|row| self.blocks[[row, column]]).collect(), rows.start);
        rows.skip(1).for_each(|row| self.blocks[[row, column]] = 0.0);
    }

    /// Applies on both sides the reflection that takes `vector`, whose elements stand from `first` on, to its first axis.
    fn reflect(&mut self, mut vector: Vec<f64>, first: usize) {
        if vector[1..].iter().all(|&element| element == 0.0) {
            return;
        }
        let norm = vector.iter().fold(0.0, |norm: f64, &it| norm.hypot(it)).copysign(vector[0]);
        vector.iter_mut().for_each(|element| *element /= norm);
        vector[0] += 1.0;
        let (order, places) = (self.blocks.order, first..first + vector.len());

        let rows = &mut self.blocks.elements[first * order..places.end * order];
        let mut sums = vec![0.0; order];
        for (row, weight) in rows.chunks(order).zip(&vector) {
            sums.iter_mut().zip(row).for_each(|(sum, element)| *sum += weight * element);
        }
        for (row, weight) in rows.chunks_mut(order).zip(vector.iter().map(|it| it / vector[0])) {
            row.iter_mut().zip(&sums).for_each(|(element, sum)| *element -= weight * sum);
        }
        for row in
            self.blocks.elements.chunks_mut(order).chain(self.basis.elements.chunks_mut(order))
        {
            let row = &mut row[places.clone()];
            let sum = row.iter().zip(&vector).map(|(a, b)| a * b).sum::<f64>() / vector[0];
            row.iter_mut().zip(&vector).for_each(|(element, weight)| *element -= sum * weight);
        }
    }
}

/// Scales each row and its column by powers of two until their norms are alike (Parlett and Reinsch). Gives the scales.
fn balance(a: &mut Square) -> Vec<f64> {
    let (order, mut scales, mut has_changed) = (a.order, vec![1.0; a.order], true);
    while std::mem::take(&mut has_changed) {
        for i in 0..order {
            let (column, row) = (0..order)
                .fold((0.0f64, 0.0f64), |(c, r), j| (c.hypot(a[[j, i]]), r.hypot(a[[i, j]])));
            let factor = ((row.log2() - column.log2()) / 2.0).round().exp2();
            if (1e-100..1e100).contains(&(scales[i] * factor))
                && column * factor + row / factor < 0.95 * (column + row)
            {
                for j in (0..order).filter(|&j| j != i) {
                    a[[j, i]] *= factor;
                    a[[i, j]] /= factor;
                }
                (scales[i], has_changed) = (scales[i] * factor, true);
            }
        }
    }
    scales
}
