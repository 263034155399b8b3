//! Incomplete factorisations without fill. The host factors, in f64, and the device applies them.

use std::ops::Range;

use twinsor_core::{bail, ensure};

use super::triangular::{Half, Triangle};
use crate::sparse::host::HostCsr;
use crate::sparse::{Csr, Operator};
use crate::{Result, Tensor};

const NO_GRADIENT: &str = "an incomplete factorisation is not differentiable in its matrix";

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
pub struct Ilu0(Factors);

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
        let lower = Triangle::new(&factors, Half::Lower, &|_| 1.0, matrix)?;
        let upper = Triangle::new(&factors, Half::Upper, &|row| pivots[row], matrix)?;
        Factors::new(lower, upper, matrix).map(Self)
    }
}

/// The incomplete Cholesky factorisation IC(0) of a symmetric positive definite matrix, which suits
/// [`cg`](crate::sparse::cg). It is made and applied as [`Ilu0`] is.
#[derive(Clone, Debug)]
pub struct Ic0(Factors);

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
        Factors::new(lower, upper, matrix).map(Self)
    }
}

impl Operator for Ilu0 {
    #[track_caller]
    fn apply(&self, x: &Tensor) -> Result<Tensor> {
        self.0.solve(x)
    }
}

impl Operator for Ic0 {
    #[track_caller]
    fn apply(&self, x: &Tensor) -> Result<Tensor> {
        self.0.solve(x)
    }
}

#[derive(Clone, Debug)]
struct Factors {
    lower: Triangle,
    upper: Triangle,
    /// If the matrix was tracked: a number that stands for it in the graph of gradients.
    origin: Option<Tensor>,
}

impl Factors {
    fn new(lower: Triangle, upper: Triangle, matrix: &Csr) -> Result<Self> {
        let origin = Tensor::zeros([], matrix.dtype(), matrix.device())?
            .without_gradient(&[&matrix.values], NO_GRADIENT);
        Ok(Self { lower, upper, origin: origin.records().then_some(origin) })
    }

    #[track_caller]
    fn solve(&self, x: &Tensor) -> Result<Tensor> {
        let _call = x.enter("Operator::apply")?;
        let solution = self.upper.solve(&self.lower.solve(x)?)?;
        Ok(match &self.origin {
            Some(origin) => solution.without_gradient(&[origin], NO_GRADIENT),
            None => solution,
        })
    }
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
        let pivot = matrix.find(row, row).map_or(0.0, |entry| matrix.values[entry]);
        let is_usable = pivot.is_finite() && pivot.recip().is_finite();
        ensure!(is_usable, Numerical, "the pivot of row {row} is {pivot:?}");
        pivots.push(pivot);
    }
    Ok(pivots)
}

/// Overwrites what is below the diagonal of `matrix` with its factor, and returns that one's diagonal.
fn factor_cholesky(matrix: &mut HostCsr) -> Result<Vec<f64>> {
    let mut roots: Vec<f64> = Vec::with_capacity(matrix.rows());
    for row in 0..matrix.rows() {
        let mut pivot = matrix.find(row, row).map_or(0.0, |entry| matrix.values[entry]);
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
