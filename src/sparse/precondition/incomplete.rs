//! Incomplete factorisations. The host factors, in f64, and the device applies them.

use std::collections::BTreeMap;
use std::ops::Range;

use twinsor_core::{bail, ensure};

use super::constant::{Constant, operators};
use super::triangular::{Half, Triangle};
use crate::sparse::host::{HostCsr, largest};
use crate::sparse::{Csr, Operator};
use crate::{Result, Tensor};

/// The incomplete LU factorisation ILU(0): factors that have entries only where the matrix does, and
/// whose product equals it there. It suits [`bicgstab`](crate::sparse::bicgstab) and
/// [`gmres`](crate::sparse::gmres).
///
/// The host factors the matrix. The device solves with the factors, exactly, in stages of rows that
/// can be found together. A stage is two launches, and a grid of `k × k` points has about `2k / 3`. So
/// this saves iterations, but on a GPU it need not save time.
///
/// If the matrix is tracked, a backward pass through [`apply`](Operator::apply) is an error.
#[derive(Clone, Debug)]
pub struct Ilu0(Constant<Factors>);

impl Ilu0 {
    /// Factors `matrix`, without pivoting.
    ///
    /// # Errors
    /// If the matrix is not square, or a pivot is 0 or not finite.
    #[track_caller]
    pub fn new(matrix: &Csr) -> Result<Self> {
        let _call = matrix.values.enter("Ilu0::new")?;
        matrix.order()?;
        let mut factors = HostCsr::download(matrix)?;
        let pivots = factor_lu(&mut factors)?;
        Factors::of_lu(&factors, &pivots, matrix).map(Self)
    }
}

/// The incomplete Cholesky factorisation IC(0) of a symmetric positive definite matrix, which suits
/// [`cg`](crate::sparse::cg). It is made and applied as [`Ilu0`] is. On a GPU, prefer [`Ict`](super::Ict).
#[derive(Clone, Debug)]
pub struct Ic0(Constant<Factors>);

impl Ic0 {
    /// Factors `matrix`, of which only the lower triangle is used.
    ///
    /// # Errors
    /// If the matrix is not square, or a pivot is not positive. That can happen to a positive
    /// definite matrix too: factor one with a larger diagonal then.
    #[track_caller]
    pub fn new(matrix: &Csr) -> Result<Self> {
        let _call = matrix.values.enter("Ic0::new")?;
        matrix.order()?;
        let mut factor = HostCsr::download(matrix)?;
        let roots = factor_cholesky(&mut factor)?;
        let mirrored = factor.entries().map(|([row, column], value)| ([column, row], value));
        let transposed = HostCsr::assemble(matrix.shape(), mirrored.collect())?;
        let lower = Triangle::new(&factor, Half::Lower, &|row| roots[row], matrix)?;
        let upper = Triangle::new(&transposed, Half::Upper, &|row| roots[row], matrix)?;
        Constant::new(Factors { lower, upper }, matrix).map(Self)
    }
}

/// The incomplete LU factorisation with a threshold, Saad's ILUT, which keeps the largest entries wherever they stand.
/// It is made and applied as [`Ilu0`] is, and is the stronger of the two.
#[derive(Clone, Debug)]
#[doc(alias = "spilu")]
pub struct Ilut(Constant<Factors>);

impl Ilut {
    /// Factors `matrix`, without pivoting. An entry is dropped if it is below `threshold` times the norm of its row in
    /// the matrix. Each row of each factor keeps at most `fill` beside the diagonal. 1e-3 and 20 are usual.
    ///
    /// # Errors
    /// If the matrix is not square, the threshold is negative or not finite, or a pivot is 0 or not finite.
    #[track_caller]
    pub fn new(matrix: &Csr, threshold: f64, fill: usize) -> Result<Self> {
        let _call = matrix.values.enter("Ilut::new")?;
        matrix.order()?;
        ensure!(
            threshold >= 0.0 && threshold.is_finite(),
            Argument,
            "the threshold {threshold} is out of range"
        );
        let (factors, pivots) = factor_by_threshold(&HostCsr::download(matrix)?, threshold, fill)?;
        Factors::of_lu(&factors, &pivots, matrix).map(Self)
    }
}

operators!(Ilu0, Ic0, Ilut);

#[derive(Clone, Debug)]
struct Factors {
    lower: Triangle,
    upper: Triangle,
}

impl Factors {
    /// Those that stand together in `factors`, where the lower has ones for a diagonal.
    fn of_lu(factors: &HostCsr, pivots: &[f64], matrix: &Csr) -> Result<Constant<Self>> {
        let lower = Triangle::new(factors, Half::Lower, &|_| 1.0, matrix)?;
        let upper = Triangle::new(factors, Half::Upper, &|row| pivots[row], matrix)?;
        Constant::new(Self { lower, upper }, matrix)
    }
}

impl Operator for Factors {
    fn apply(&self, x: &Tensor) -> Result<Tensor> {
        self.upper.solve(&self.lower.solve(x)?)
    }
}

fn checked_pivot(pivot: f64, row: usize) -> Result<f64> {
    ensure!(
        pivot.is_finite() && pivot.recip().is_finite(),
        Numerical,
        "the pivot of row {row} is {pivot:?}"
    );
    Ok(pivot)
}

/// The entries of both factors of [`Ilut`] beside the diagonal, and the upper one's diagonal.
fn factor_by_threshold(
    matrix: &HostCsr,
    threshold: f64,
    fill: usize,
) -> Result<(HostCsr, Vec<f64>)> {
    let (mut factors, mut pivots) = (HostCsr::new(matrix.columns), Vec::<f64>::new());
    for row in 0..matrix.rows() {
        let least =
            threshold * matrix.row(row).fold(0.0, |norm: f64, (_, value)| norm.hypot(value));
        let (mut rest, mut lower) = (BTreeMap::from_iter(matrix.row(row)), Vec::new());
        while let Some((earlier, value)) =
            rest.first_entry().filter(|it| *it.key() < row).map(|it| it.remove_entry())
        {
            if value.abs() > least {
                lower.push((earlier, value));
                for (column, upper) in factors.row(earlier).filter(|&(column, _)| column > earlier)
                {
                    *rest.entry(column).or_default() -= value / pivots[earlier] * upper;
                }
            }
        }
        let pivot = checked_pivot(rest.remove(&row).unwrap_or(0.0), row)?;
        let upper = rest.into_iter().filter(|(_, value)| value.abs() > least).collect();
        let lower = largest(lower, fill)
            .into_iter()
            .map(|(column, value)| (column, value / pivots[column]));
        factors.push(
            lower.chain(largest(upper, fill)).map(|(column, value)| (column as i32, value)),
        )?;
        pivots.push(pivot);
    }
    Ok((factors, pivots))
}

/// Overwrites `matrix` with its factors, of which the lower has ones for a diagonal, and returns the
/// upper one's diagonal.
fn factor_lu(matrix: &mut HostCsr) -> Result<Vec<f64>> {
    let mut pivots: Vec<f64> = Vec::with_capacity(matrix.rows());
    for row in 0..matrix.rows() {
        for entry in matrix.span(row) {
            let earlier = matrix.indices[entry] as usize;
            let Some(pivot) = pivots.get(earlier) else { break };
            matrix.values[entry] /= pivot;
            for [own, other] in shared_columns(matrix, row, earlier, earlier + 1..matrix.columns) {
                matrix.values[own] -= matrix.values[entry] * matrix.values[other];
            }
        }
        let pivot = matrix.get(row, row);
        pivots.push(checked_pivot(pivot, row)?);
    }
    Ok(pivots)
}

/// Overwrites what is below the diagonal of `matrix` with its factor, and returns that one's diagonal.
fn factor_cholesky(matrix: &mut HostCsr) -> Result<Vec<f64>> {
    let mut roots: Vec<f64> = Vec::with_capacity(matrix.rows());
    for row in 0..matrix.rows() {
        let mut pivot = matrix.get(row, row);
        for entry in matrix.span(row) {
            let earlier = matrix.indices[entry] as usize;
            let Some(root) = roots.get(earlier) else { break };
            for [own, other] in shared_columns(matrix, row, earlier, 0..earlier) {
                matrix.values[entry] -= matrix.values[own] * matrix.values[other];
            }
            matrix.values[entry] /= root;
            pivot -= matrix.values[entry].powi(2);
        }
        if !(pivot > 0.0 && pivot.is_finite()) {
            bail!(
                Numerical,
                "the pivot of row {row} is {pivot:?}: the matrix is not positive definite, or needs \
                 a larger diagonal to be factored without fill"
            );
        }
        roots.push(pivot.sqrt());
    }
    Ok(roots)
}

/// The entries that rows `a` and `b` have in the same one of `columns`. Those of the shorter row are
/// looked up in the longer, so that a dense row does not make factoring quadratic.
fn shared_columns(matrix: &HostCsr, a: usize, b: usize, columns: Range<usize>) -> Vec<[usize; 2]> {
    let a_is_shorter = matrix.span(a).len() <= matrix.span(b).len();
    let (shorter, longer) = if a_is_shorter { (a, b) } else { (b, a) };
    let pair = |entry: usize| {
        let column =
            Some(matrix.indices[entry] as usize).filter(|column| columns.contains(column))?;
        let found = matrix.find(longer, column)?;
        Some(if a_is_shorter { [entry, found] } else { [found, entry] })
    };
    matrix.span(shorter).filter_map(pair).collect()
}
