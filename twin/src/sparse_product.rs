//! How far rounding can take a sparse product and the scalars of its search, and what a file must hold
//! to be run as one.

use std::ops::{Add, Mul};

use twinsor_core::op::{Operand, Search, SparseProduct};
use twinsor_core::{DType, Result};

use crate::bounds::{Guide, Model};
use crate::interval::real;
use crate::rules::Judged;
use crate::sums::Terms;
use crate::tolerance::{Precision, Tolerance};
use crate::trial::Trial;

impl Judged for SparseProduct {
    fn last_rounding(&self, _: usize) -> Tolerance {
        Tolerance::Exact
    }

    fn is_costly(&self) -> bool {
        true
    }

    fn model<'a>(&'a self, trial: &'a Trial, _: Guide<'a>) -> Result<Model<'a>> {
        let product = product(self, trial);
        let scalars = self.search.as_ref().map(|search| scalars(self, search, &product, trial));
        let error_bound =
            |values: Vec<Rounded>| values.into_iter().map(Rounded::error_bound).collect();
        Ok(Model::Near([product].into_iter().chain(scalars).map(error_bound).collect()))
    }

    #[cfg(feature = "replay")]
    fn validate_contents(&self, trial: &Trial) -> twinsor_core::op::Checked {
        let [offsets, blocks, indices] =
            [&self.offsets, &self.blocks, &self.indices].map(|operand| {
                let element = |position| real(trial.get(operand, position)) as i32;
                (0..operand.layout.numel()).map(element).collect::<Vec<_>>()
            });
        let is_short = |row: &[i32]| {
            (0..=Self::LONGEST_ROW as i64).contains(&(i64::from(row[1]) - i64::from(row[0])))
        };
        let last = offsets[offsets.len() - 1];
        if offsets[0] != 0 || !offsets.windows(2).all(is_short) || last as usize != indices.len() {
            return Err(
                "its offsets do not rise in short rows from 0 to the number of entries".into()
            );
        }
        if blocks != Self::blocks(&offsets).as_flattened() {
            return Err("its blocks are not its rows'".into());
        }
        let depth = self.dense.layout.shape[0];
        let is_inside = |&index: &i32| usize::try_from(index).is_ok_and(|index| index < depth);
        indices
            .iter()
            .all(is_inside)
            .then_some(())
            .ok_or_else(|| format!("an index is outside 0..{depth}"))
    }
}

/// A value without rounding, and how far from it a device may be.
#[derive(Clone, Copy)]
struct Rounded {
    value: f64,
    error: f64,
    dtype: DType,
}

impl Rounded {
    fn exact(value: f64, dtype: DType) -> Self {
        Self { value, error: 0.0, dtype }
    }

    /// An element of an input. A device may read a denormal one as 0.
    fn input(operand: &Operand, position: usize, trial: &Trial) -> Self {
        let (value, dtype) = (real(trial.get(operand, position)), operand.dtype);
        let flushes = value.abs() < Precision::of(dtype).smallest_normal;
        Self { value, error: if flushes { value.abs() } else { 0.0 }, dtype }
    }

    /// The result of one operation whose operands bring `error` with them.
    fn result(self, value: f64, error: f64) -> Self {
        let Precision { epsilon, smallest_normal, largest, .. } = Precision::of(self.dtype);
        let overflows = value.is_finite() && value.abs() + error >= largest;
        let own = if overflows { f64::INFINITY } else { epsilon * value.abs() + smallest_normal };
        Self { value, error: error + own, ..self }
    }

    fn recip(self) -> Self {
        let (value, least) = (self.value.recip(), (self.value.abs() - self.error).max(0.0));
        // OpenCL allows a division 2.5 units in the last place.
        let inexact = 2.0 * Precision::of(self.dtype).epsilon * value.abs();
        self.result(value, self.error / least * value.abs() + inexact)
    }

    /// A sum in any order. Unless it is taken `in_turn`, its error grows slowly with its length.
    fn sum(terms: impl Iterator<Item = Self>, in_turn: bool, dtype: DType) -> Self {
        let (mut sum, mut all) = (Self::exact(0.0, dtype), Terms::default());
        for Self { value, error, .. } in terms {
            (sum.value, sum.error) = (sum.value + value, sum.error + error);
            (all.count, all.size) = (all.count + 1, all.size + value.abs());
        }
        all.peak = if in_turn { all.size } else { 0.0 };
        Self { error: sum.error + all.error_bound(dtype), ..sum }
    }

    /// An error that is NaN comes of infinities, which leave the result open.
    fn error_bound(self) -> f64 {
        self.error.min(f64::INFINITY)
    }
}

impl Add for Rounded {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.result(self.value + other.value, self.error + other.error)
    }
}

impl Mul for Rounded {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let error = self.error * (other.value.abs() + other.error) + other.error * self.value.abs();
        self.result(self.value * other.value, error)
    }
}

fn product(op: &SparseProduct, trial: &Trial) -> Vec<Rounded> {
    let ([rows, width], dtype) = (op.sizes(), op.output.dtype);
    let index = |operand: &Operand, position| real(trial.get(operand, position)) as usize;
    let element = |position: usize| {
        let (row, column) = (position / width, position % width);
        let terms = (index(&op.offsets, row)..index(&op.offsets, row + 1)).map(|entry| {
            let factor =
                Rounded::input(&op.dense, index(&op.indices, entry) * width + column, trial);
            Rounded::input(&op.values, entry, trial) * factor
        });
        match terms.clone().any(|term| term.value.is_nan()) {
            true => Rounded::exact(f64::NAN, dtype),
            false => Rounded::sum(terms, true, dtype),
        }
    };
    (0..rows * width).map(element).collect()
}

fn scalars(op: &SparseProduct, search: &Search, image: &[Rounded], trial: &Trial) -> Vec<Rounded> {
    let dtype = op.output.dtype;
    let number = |value| Rounded::exact(value, dtype);
    let direction = |row| Rounded::input(&op.dense, row, trial);
    let residual = |row| Rounded::input(&search.residual, row, trial);
    let weight = |row| {
        search.weights.as_ref().map_or(number(1.0), |weights| Rounded::input(weights, row, trial))
    };
    let sum =
        |term: &dyn Fn(usize) -> Rounded| Rounded::sum((0..image.len()).map(term), false, dtype);
    let over_mu = sum(&|row| direction(row) * image[row]).recip();
    let nu = sum(&|row| residual(row) * weight(row) * residual(row));
    let delta = sum(&|row| residual(row) * weight(row) * image[row]);
    let gamma = sum(&|row| image[row] * weight(row) * image[row]);
    let alpha = nu * over_mu;
    let beta = number(1.0) + (alpha * gamma + number(-2.0) * delta) * over_mu;
    vec![alpha, beta, sum(&|row| residual(row) * residual(row))]
}
