//! The incomplete Cholesky factor with a threshold, in an order that lets a few products apply its inverse.
//!
//! The matrix is scaled to a diagonal of ones, ordered by [nested dissection](super::dissection) and factored as
//! `UᵀU`. The inverse of `U` is then written as a product, Alvarado and Schreiber's partitioned inverse: each stage is
//! a matrix that solves for the separators of some depths at once, and passes the other unknowns through.

use std::cmp::Reverse;

use twinsor_core::op::SparseProduct;
use twinsor_core::{bail, ensure};

use super::approximate_inverse::Product;
use super::constant::{Constant, operators};
use super::dissection;
use crate::sparse::Csr;
use crate::sparse::host::{HostCsr, largest};
use crate::stable_sort::StableSort;
use crate::{Result, Tensor};

/// The matrices whose product is the inverse of the factor. Fewer have more entries.
const STAGES: usize = 4;

/// The inverse sums many small entries, so it drops only those below this share of the threshold.
const INVERSE_SHARE: f64 = 0.1;

/// The incomplete Cholesky factorisation with a threshold, ICT, of a symmetric positive definite matrix, for
/// [`cg`](crate::sparse::cg). Of the incomplete factors, it is the one for a GPU: whatever the size of the matrix, it
/// is applied in at most eight sparse products.
///
/// The host orders the unknowns by nested dissection, factors the matrix, and inverts the factor in a few stages.
///
/// If the matrix is tracked, a backward pass through [`apply`](crate::sparse::Operator::apply) is an error.
#[derive(Clone, Debug)]
#[doc(alias = "ichol")]
pub struct Ict(Constant<Product>);

operators!(Ict);

impl Ict {
    /// Factors `matrix`, of which only the lower triangle is used. An entry is dropped if it is below `threshold`
    /// times the geometric mean of its row's and its column's diagonal. Each column of the factor keeps at most `fill`
    /// beside the diagonal. 1e-4 and 50 are usual.
    ///
    /// If a pivot is not positive, what is dropped is added to the diagonal, as Ajiz and Jennings do. So every
    /// positive definite matrix has a factor.
    ///
    /// # Errors
    /// If the matrix is not square or not finite, is found not to be positive definite, or the threshold is negative
    /// or not finite.
    #[track_caller]
    pub fn new(matrix: &Csr, threshold: f64, fill: usize) -> Result<Self> {
        let _call = matrix.values.enter("Ict::new")?;
        let count = matrix.order()?;
        ensure!(
            threshold >= 0.0 && threshold.is_finite(),
            Argument,
            "the threshold {threshold} is out of range"
        );
        let ordered = Ordered::of(&HostCsr::download(matrix)?)?;
        let factor = ordered
            .factor(threshold, fill, false)
            .or_else(|_| ordered.factor(threshold, fill, true))?;
        let rows = ordered.invert(&factor, INVERSE_SHARE * threshold);

        let (last, mut stages) = (ordered.stages.first().copied().unwrap_or(0), Vec::new());
        for stage in 0..=last {
            let mut own = HostCsr::new(count);
            for (unknown, &place) in ordered.places.iter().enumerate() {
                let terms =
                    if ordered.stages[place] == stage { &rows[place][..] } else { &[(place, 1.0)] };
                let scale = if stage == last { ordered.scales[unknown] } else { 1.0 };
                let mut terms = Vec::from_iter(
                    terms.iter().map(|&(at, by)| (ordered.unknowns[at] as i32, by * scale)),
                );
                terms.sort_unstable_by_key(|&(column, _)| column);
                own.push(terms)?;
            }
            stages.push(own.upload(matrix.dtype(), matrix.device())?);
        }
        let transposes = stages.iter().rev().map(Csr::transpose).collect::<Result<Vec<_>>>()?;
        Constant::new(Product([transposes, stages].concat()), matrix).map(Self)
    }
}

/// A matrix that is ready to be factored. An unknown's *place* is its number in the order of elimination.
struct Ordered {
    /// By places, with ones on the diagonal.
    upper: HostCsr,
    /// The unknown at each place, and its stage, which falls to 0.
    unknowns: Vec<usize>,
    stages: Vec<usize>,
    /// Each unknown's place, and what its row and its column were multiplied by.
    places: Vec<usize>,
    scales: Vec<f64>,
}

impl Ordered {
    fn of(matrix: &HostCsr) -> Result<Self> {
        let (count, lower) =
            (matrix.rows(), || matrix.entries().filter(|([row, column], _)| row >= column));
        let scales = Vec::from_iter((0..count).map(|row| matrix.get(row, row).sqrt().recip()));
        let is_unfit = |row: usize| {
            !scales[row].is_normal() || matrix.row(row).any(|(at, it)| at < row && !it.is_finite())
        };
        if let Some(row) = (0..count).find(|&row| is_unfit(row)) {
            bail!(Numerical, "the matrix is not finite and positive definite, as row {row} shows");
        }
        let both =
            lower().flat_map(|([row, column], _)| [([row, column], 1.0), ([column, row], 1.0)]);
        let depths = dissection::depths(&HostCsr::assemble([count; 2], both.collect())?);
        let (mut unknowns, mut places) = (Vec::from_iter(0..count), vec![0; count]);
        unknowns.stable_sort_by_key(|&unknown| Reverse(depths[unknown]));
        unknowns.iter().enumerate().for_each(|(place, &unknown)| places[unknown] = place);

        let levels = depths.iter().max().map_or(1, |deepest| deepest + 1);
        let stages =
            unknowns.iter().map(|&unknown| depths[unknown] * STAGES.min(levels) / levels).collect();
        let moved = lower().map(|(lines, value)| {
            let [row, column] = lines.map(|line| line as usize);
            let [a, b] = [places[row] as i32, places[column] as i32];
            ([a.min(b), a.max(b)], value * scales[row] * scales[column])
        });
        Ok(Self {
            upper: HostCsr::assemble([count; 2], moved.collect())?,
            unknowns,
            stages,
            places,
            scales,
        })
    }

    /// `U`, each of whose rows starts with the diagonal. If it `compensates`, a dropped entry adds its size to the
    /// diagonal of its row and of its column, which keeps what is left positive definite.
    fn factor(&self, threshold: f64, fill: usize, compensates: bool) -> Result<HostCsr> {
        let count = self.upper.rows();
        let (mut factor, mut sum) = (HostCsr::new(count), SparseSum::new(count));
        // For each column, the entries from its own to the end of each earlier row that has one.
        let (mut tails, mut additions) = (vec![Vec::<[usize; 2]>::new(); count], vec![0.0; count]);
        for row in 0..count {
            sum.add(1.0, self.upper.row(row));
            for [first, end] in std::mem::take(&mut tails[row]) {
                let tail = (first..end)
                    .map(|entry| (factor.indices[entry] as usize, factor.values[entry]));
                sum.add(-factor.values[first], tail);
            }
            let (mut pivot, all) = sum.take(row);
            let kept = largest(
                all.iter().copied().filter(|(_, value)| value.abs() > threshold).collect(),
                fill,
            );
            if compensates {
                for (column, value) in
                    all.iter().filter(|it| kept.binary_search_by_key(&it.0, |own| own.0).is_err())
                {
                    additions[row] += value.abs();
                    additions[*column] += value.abs();
                }
                pivot += additions[row];
            }
            if !(pivot > 0.0 && pivot.is_finite()) {
                bail!(
                    Numerical,
                    "the matrix is not positive definite, as row {} shows",
                    self.unknowns[row]
                );
            }
            let root = pivot.sqrt();
            let beside = kept.iter().map(|&(column, value)| (column as i32, value / root));
            factor.push([(row as i32, root)].into_iter().chain(beside))?;
            let span = factor.span(row);
            span.clone()
                .skip(1)
                .for_each(|entry| tails[factor.indices[entry] as usize].push([entry, span.end]));
        }
        Ok(factor)
    }

    /// The terms of each unknown of `U·x = b`: in `b` for the unknowns of its own stage, and in `x` for earlier stages.
    fn invert(&self, factor: &HostCsr, threshold: f64) -> Vec<Vec<(usize, f64)>> {
        let count = factor.rows();
        let (mut rows, mut sum) = (vec![Vec::new(); count], SparseSum::new(count));
        for row in (0..count).rev() {
            let reciprocal = factor.get(row, row).recip();
            for (column, value) in factor.row(row).skip(1) {
                match self.stages[column] == self.stages[row] {
                    true => sum.add(-value * reciprocal, rows[column].iter().copied()),
                    false => sum.add(-value * reciprocal, [(column, 1.0)]),
                }
            }
            let mut terms = sum.take(row).1;
            terms.retain(|(_, value)| value.abs() > threshold);
            rows[row] = [&[(row, reciprocal)], &largest(terms, SparseProduct::LONGEST_ROW - 1)[..]]
                .concat();
        }
        rows
    }
}

/// A sum of sparse rows, in a time that is linear in their entries.
struct SparseSum {
    values: Vec<Option<f64>>,
    columns: Vec<usize>,
}

impl SparseSum {
    fn new(columns: usize) -> Self {
        Self { values: vec![None; columns], columns: Vec::new() }
    }

    fn add(&mut self, times: f64, row: impl IntoIterator<Item = (usize, f64)>) {
        for (column, value) in row {
            *self.values[column].get_or_insert_with(|| {
                self.columns.push(column);
                0.0
            }) += times * value;
        }
    }

    /// Gives the element on the `diagonal` and the other entries, and starts again.
    fn take(&mut self, diagonal: usize) -> (f64, Vec<(usize, f64)>) {
        let own = self.values[diagonal].take().unwrap_or(0.0);
        (
            own,
            self.columns
                .drain(..)
                .filter_map(|column| Some((column, self.values[column].take()?)))
                .collect(),
        )
    }
}
