//! Factorisations, which are judged by their residuals.
//!
//! Two right results may be far apart: pivots that nearly tie are chosen either way, and an
//! ill-conditioned matrix magnifies every rounding. But each element of a triangular result follows from
//! the input and from elements before it, by one sum and one division. So each is held to what the same
//! device's own earlier elements make it, which no conditioning loosens. Reflections and rotations must be
//! orthogonal, and must do to the input what they are for.

use twinsor_core::Result;
use twinsor_core::op::{Factor, Method, Operand};

use crate::bounds::{Guide, Model};
use crate::host::Host;
use crate::interval::real;
use crate::rules::Judged;
use crate::tolerance::{Precision, Tolerance};
use crate::trial::{Answers, Trial};

impl Judged for Factor {
    fn last_rounding(&self, _: usize) -> Tolerance {
        Tolerance::Exact
    }

    fn is_costly(&self) -> bool {
        true
    }

    fn model<'a>(&'a self, _: &'a Trial, _: Guide<'a>) -> Result<Model<'a>> {
        Ok(Model::Exact)
    }

    fn accepts(&self, trial: &Trial, answers: &Answers) -> Option<bool> {
        let [batch, rows, _] = self.sizes();
        let precision = Precision::of(self.input.dtype);
        Some((0..batch).all(|index| {
            let share = |count: usize| index * (count / batch)..(index + 1) * (count / batch);
            let given = |operand: &Operand| {
                let transposed = Operand { layout: operand.layout.transpose(1, 2), ..*operand };
                let elements =
                    share(transposed.layout.numel()).map(|i| real(trial.get(&transposed, i)));
                Columns { elements: elements.collect(), rows }
            };
            let answered = |answer: &Host| -> Vec<_> {
                share(answer.shape.iter().product()).map(|i| real(answer.get(i))).collect()
            };
            let (input, result) =
                (given(&self.input), Columns { elements: answered(&answers[0]), rows });
            match &self.method {
                Method::Lu(_) => is_lu(&input, &result, &answered(&answers[1]), &precision),
                Method::Cholesky => is_cholesky(&input, &result, &precision),
                Method::Householder(_) => {
                    is_qr(&input, &result, &answered(&answers[1]), &precision)
                }
                Method::Solve(triangle, unit) => {
                    is_solution(&input, &result, &given(triangle), *unit, &precision)
                }
                Method::Tridiagonal(_) => {
                    is_band(input, &result, &answered(&answers[1]), true, &precision)
                }
                Method::Bidiagonal(_) => {
                    is_band(input, &result, &answered(&answers[1]), false, &precision)
                }
                Method::Jacobi => are_singular_vectors(&input, &result, &precision),
            }
        }))
    }
}

/// A matrix, column by column.
struct Columns {
    elements: Vec<f64>,
    rows: usize,
}

impl Columns {
    fn iter(&self) -> impl Iterator<Item = &[f64]> {
        self.elements.chunks(self.rows)
    }

    /// Of a square.
    fn transposed(&self) -> Self {
        let across = |row| self.iter().map(move |column| column[row]);
        Self { elements: (0..self.rows).flat_map(across).collect(), rows: self.rows }
    }

    fn frobenius_norm(&self) -> f64 {
        self.elements.iter().copied().fold(0.0, f64::hypot)
    }

    /// Reflects each column's last elements, as many as `vector` has.
    fn reflect(&mut self, vector: &[f64], scale: f64) {
        for column in self.elements.chunks_mut(self.rows) {
            let end = &mut column[self.rows - vector.len()..];
            let weight = scale * dot(vector, end);
            end.iter_mut().zip(vector).for_each(|(x, v)| *x -= weight * v);
        }
    }
}

/// An element of the input, less some products.
#[derive(Clone, Copy)]
struct Remainder {
    value: f64,
    /// The sum of the magnitudes of its terms.
    size: f64,
    /// The sum of the magnitudes of their factors, each of which may meet one that underflowed.
    factors: f64,
}

impl Remainder {
    fn of(value: f64) -> Self {
        Self { value, size: value.abs(), factors: 0.0 }
    }

    /// Takes `times` each of `these` off each of `remainders`.
    fn subtract(remainders: &mut [Self], times: f64, these: &[f64]) {
        for (remainder, other) in remainders.iter_mut().zip(these) {
            remainder.value -= times * other;
            remainder.size += (times * other).abs();
            remainder.factors += times.abs() + other.abs();
        }
    }

    /// How far rounding can take a sum of so many `terms`, in any order, and a division after it.
    fn error_bound(self, terms: usize, precision: &Precision) -> f64 {
        let terms = (terms + 8) as f64;
        terms * precision.epsilon * self.size + precision.smallest_normal * (terms + self.factors)
    }

    /// Whether `found` may be this remainder of so many `terms`, divided by `divisor`.
    fn gives(self, found: f64, divisor: f64, terms: usize, precision: &Precision) -> bool {
        if self.size.is_nan() || divisor.is_nan() {
            return found.is_nan();
        }
        let (error_bound, limit) = (self.error_bound(terms, precision), precision.largest / 2.0);
        let may_overflow =
            self.size > limit || self.value.abs() + error_bound > limit * divisor.abs();
        let error = (self.value - found * divisor).abs();
        may_overflow
            || divisor.is_infinite()
            || error <= error_bound + precision.smallest_normal * divisor.abs()
    }
}

fn is_lu(input: &Columns, packed: &Columns, order: &[f64], precision: &Precision) -> bool {
    let mut sorted = order.to_vec();
    sorted.sort_by(f64::total_cmp);
    if !sorted.iter().enumerate().all(|(row, &source)| source == row as f64) {
        return false;
    }
    input.iter().zip(packed.iter()).enumerate().all(|(column, (given, found))| {
        let mut rest: Vec<_> =
            order.iter().map(|&row| Remainder::of(given[row as usize])).collect();
        for (k, lower) in packed.iter().enumerate().take(column.min(packed.rows)) {
            Remainder::subtract(&mut rest[k + 1..], found[k], &lower[k + 1..]);
        }
        rest.iter().zip(found).enumerate().all(|(row, (rest, &element))| {
            if row <= column {
                return rest.gives(element, 1.0, row, precision);
            }
            // An element of L above 1 means that a larger pivot was passed over.
            let divisor = if found[column] == 0.0 { 1.0 } else { found[column] };
            let most = if found[column] == 0.0 { precision.smallest_normal } else { 1.0 };
            let is_passed_over = element.abs() > most * (1.0 + 4.0 * precision.epsilon);
            rest.gives(element, divisor, column, precision) && !is_passed_over
        })
    })
}

fn is_cholesky(input: &Columns, lower: &Columns, precision: &Precision) -> bool {
    for (column, (given, found)) in input.iter().zip(lower.iter()).enumerate() {
        let mut rest: Vec<_> = given[column..].iter().copied().map(Remainder::of).collect();
        for earlier in lower.iter().take(column) {
            Remainder::subtract(&mut rest, earlier[column], &earlier[column..]);
        }
        let (root, pivot) = (found[column], rest[0]);
        if root == 0.0 || !root.is_finite() {
            let is_sound = pivot.size < precision.largest / 2.0;
            return !(is_sound && pivot.value > pivot.error_bound(column, precision));
        }
        let mut pairs = rest.iter().zip(&found[column..]);
        if root < 0.0 || !pairs.all(|(rest, &element)| rest.gives(element, root, column, precision))
        {
            return false;
        }
    }
    true
}

fn is_solution(
    sides: &Columns,
    solution: &Columns,
    triangle: &Columns,
    unit: bool,
    precision: &Precision,
) -> bool {
    sides.iter().zip(solution.iter()).all(|(given, found)| {
        let mut rest: Vec<_> = given.iter().copied().map(Remainder::of).collect();
        triangle.iter().enumerate().all(|(k, lower)| {
            Remainder::subtract(&mut rest[k + 1..], found[k], &lower[k + 1..]);
            rest[k].gives(found[k], if unit { 1.0 } else { lower[k] }, k, precision)
        })
    })
}

/// Whether each reflection is orthogonal, and together they turn each column into that of `R`, to
/// within a share of its length.
fn is_qr(input: &Columns, packed: &Columns, scales: &[f64], precision: &Precision) -> bool {
    let relative = 8.0 * (scales.len() as f64 + (input.rows as f64).sqrt()) * precision.epsilon;
    for (column, (given, found)) in input.iter().zip(packed.iter()).enumerate() {
        let length = given.iter().copied().fold(0.0, f64::hypot);
        if !length.is_finite() || length > precision.largest / 8.0 {
            return true;
        }
        let mut reflected = given.to_vec();
        for (k, (vector, scale)) in packed.iter().zip(scales).enumerate().take(column + 1) {
            let weight = scale * (reflected[k] + dot(&vector[k + 1..], &reflected[k + 1..]));
            reflected[k] -= weight;
            reflected[k + 1..].iter_mut().zip(&vector[k + 1..]).for_each(|(x, v)| *x -= weight * v);
        }
        let error_bound = relative * length + 4.0 * input.rows as f64 * precision.smallest_normal;
        let upper = found[..=column].iter().chain(std::iter::repeat(&0.0));
        let (tail, scale) = (&found[column + 1..], scales[column]);
        let is_orthogonal =
            scale == 0.0 || (scale * (1.0 + dot(tail, tail)) - 2.0).abs() <= relative;
        if !(is_orthogonal
            && reflected.iter().zip(upper).all(|(x, r)| (x - r).abs() <= error_bound))
        {
            return false;
        }
    }
    true
}

/// Whether each reflection is orthogonal, and together they turn the input into the band, to within a
/// share of its norm. That is tridiagonal if `symmetric`, and otherwise bidiagonal.
fn is_band(
    mut matrix: Columns,
    packed: &Columns,
    scales: &[f64],
    symmetric: bool,
    precision: &Precision,
) -> bool {
    let (size, norm) = (matrix.rows, matrix.frobenius_norm());
    let is_skew = symmetric && matrix.elements != matrix.transposed().elements;
    if is_skew || !norm.is_finite() || norm > precision.largest / 8.0 {
        return true;
    }
    let relative = 16.0 * (1.0 + (size as f64).sqrt()) * precision.epsilon;
    let lines =
        [packed, &packed.transposed()].map(|it| it.iter().map(<[f64]>::to_vec).collect::<Vec<_>>());
    // The reflections from the left, and then those from the right: the two kinds commute.
    for side in 0..2 {
        for (k, line) in lines[if symmetric { 0 } else { side }].iter().enumerate() {
            let (head, turn) = if symmetric { (k + 1, k) } else { (k + side, 2 * k + side) };
            if head < size && scales[turn] != 0.0 {
                let vector = [&[1.0], &line[head + 1..]].concat();
                let is_orthogonal = (scales[turn] * dot(&vector, &vector) - 2.0).abs() <= relative;
                if !is_orthogonal {
                    return false;
                }
                matrix.reflect(&vector, scales[turn]);
            }
        }
        matrix = matrix.transposed();
    }
    let band = |row: usize, column: usize| match (row.abs_diff(column), symmetric) {
        (0 | 1, true) => lines[0][row.min(column)][row.max(column)],
        (0 | 1, false) if row <= column => lines[0][column][row],
        _ => 0.0,
    };
    let error_bound = relative * norm + 4.0 * (size * size) as f64 * precision.smallest_normal;
    let is_near =
        |(place, x): (usize, &f64)| (x - band(place % size, place / size)).abs() <= error_bound;
    matrix.elements.iter().enumerate().all(is_near) && (!symmetric || scales[size - 1] == 0.0)
}

/// Whether `vectors` are orthonormal, and the input takes them to orthogonal columns, each of which may be
/// off by a share of its norm.
fn are_singular_vectors(input: &Columns, vectors: &Columns, precision: &Precision) -> bool {
    let norm = input.frobenius_norm();
    if !norm.is_finite() || norm.powi(4) > precision.largest {
        return true;
    }
    let (relative, rows) =
        (4.0 * (4.0 + input.rows as f64) * precision.epsilon, input.transposed());
    let images: Vec<Vec<_>> =
        vectors.iter().map(|v| rows.iter().map(|row| dot(row, v)).collect()).collect();
    let pairs = || vectors.iter().zip(&images).enumerate();
    pairs().all(|(i, (v, x))| {
        pairs().take(i + 1).all(|(j, (w, y))| {
            let longer = dot(x, x).max(dot(y, y)).sqrt();
            (dot(v, w) - f64::from(i == j)).abs() <= relative
                && (i == j || dot(x, y).abs() <= relative * norm.max(1.0) * longer)
        })
    })
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
