//! Sparse approximate inverses on a fixed pattern. The host solves a small system for each row, in f64.

use twinsor_core::{bail, ensure};

use super::constant::{Constant, operators};
use crate::sparse::host::{HostCsr, largest, sum_duplicates};
use crate::sparse::{Csr, Operator};
use crate::{Result, Tensor};

/// The most entries in a row beside the diagonal, whose system costs their cube.
const MOST_ENTRIES: usize = 48;
const MOST_REACH: usize = 8;

/// A sparse matrix that is close to the inverse, or two whose product is. Unlike an incomplete factorisation, it is
/// applied in one or two products, which suits a GPU.
///
/// Row `i` has entries for the unknowns that are up to `reach` entries of the matrix away from `i`, and for the 48 most
/// strongly tied if there are more. A larger reach takes fewer iterations.
#[derive(Clone, Debug)]
#[doc(alias = "spai", alias = "fsai", alias = "fspai")]
pub struct ApproximateInverse(Constant<Product>);

operators!(ApproximateInverse);

impl ApproximateInverse {
    /// The `M` on that pattern that makes `‖I - M·A‖` least, for [`gmres`](crate::sparse::gmres) and
    /// [`bicgstab`](crate::sparse::bicgstab).
    ///
    /// # Errors
    /// If the matrix is not square, `reach` is not from 1 to 8, or some rows are dependent or not finite.
    #[track_caller]
    pub fn new(matrix: &Csr, reach: usize) -> Result<Self> {
        let _call = matrix.values.enter("ApproximateInverse::new")?;
        let inverse = by_rows(matrix, reach, |a, row, near| {
            let dot = |i: usize, j: usize| {
                let [shorter, longer] =
                    if a.span(i).len() <= a.span(j).len() { [i, j] } else { [j, i] };
                a.row(shorter).map(|(column, value)| value * a.get(longer, column)).sum()
            };
            let side = near.iter().map(|&other| a.get(other, row)).collect();
            match solve_definite(|i, j| dot(near[i], near[j]), side) {
                Some(weights) => Ok(weights),
                None => bail!(Numerical, "the rows around row {row} are dependent or not finite"),
            }
        })?;
        Constant::new(Product(vec![inverse]), matrix).map(Self)
    }

    /// The `GᵀG` whose `G` is close to the inverse of the Cholesky factor (Kolotilina and Yeremin), for a symmetric
    /// positive definite matrix and [`cg`](crate::sparse::cg).
    ///
    /// # Errors
    /// If the matrix is not square or not positive definite, or `reach` is not from 1 to 8.
    #[track_caller]
    pub fn factored(matrix: &Csr, reach: usize) -> Result<Self> {
        let _call = matrix.values.enter("ApproximateInverse::factored")?;
        let factor = by_rows(matrix, reach, |a, row, near| {
            let side = Vec::from_iter(
                near.iter().filter(|&&it| it <= row).map(|&it| f64::from(it == row)),
            );
            let Some(weights) = solve_definite(|i, j| a.get(near[i], near[j]), side) else {
                bail!(Numerical, "the matrix is not positive definite, as row {row} shows");
            };
            let root = weights[weights.len() - 1].sqrt();
            Ok(weights.iter().map(|weight| weight / root).collect())
        })?;
        let transposed = factor.transpose()?;
        Constant::new(Product(vec![factor, transposed]), matrix).map(Self)
    }
}

/// Matrices that are applied in turn.
#[derive(Clone, Debug)]
pub(super) struct Product(pub Vec<Csr>);

impl Operator for Product {
    fn apply(&self, x: &Tensor) -> Result<Tensor> {
        self.0.iter().try_fold(x.clone(), |x, factor| factor.matmul(&x))
    }
}

/// The matrix whose rows `weights` gives: for a row and the unknowns near it, the values at the first so many of those.
fn by_rows(
    matrix: &Csr,
    reach: usize,
    weights: impl Fn(&HostCsr, usize, &[usize]) -> Result<Vec<f64>>,
) -> Result<Csr> {
    ensure!(
        (1..=MOST_REACH).contains(&reach),
        Argument,
        "the reach must be 1 to {MOST_REACH}, not {reach}"
    );
    let (order, a) = (matrix.order()?, HostCsr::download(matrix)?);
    let ties = Vec::from_iter((0..order).map(|row| {
        let total: f64 = a.row(row).map(|(_, value)| value.abs()).sum();
        largest(
            a.row(row).map(|(column, value)| (column, value.abs() / total)).collect(),
            MOST_ENTRIES + 1,
        )
    }));
    let mut inverse = HostCsr::new(order);
    for row in 0..order {
        // A random walk along the entries says how strongly each unknown is tied to this one.
        let mut near = vec![(row, 1.0)];
        for _ in 0..reach {
            let steps = near.iter().flat_map(|&(from, share)| {
                ties[from].iter().map(move |&(to, tie)| (to, share * tie))
            });
            let mut reached: Vec<_> = steps.chain(near.iter().copied()).collect();
            sum_duplicates(&mut reached);
            reached.retain(|&(column, _)| column != row);
            near = largest(reached, MOST_ENTRIES);
            near.insert(near.partition_point(|&(column, _)| column < row), (row, 1.0));
        }
        let near = Vec::from_iter(near.into_iter().map(|(column, _)| column));
        inverse.push(near.iter().map(|&column| column as i32).zip(weights(&a, row, &near)?))?;
    }
    inverse.upload(matrix.dtype(), matrix.device())
}

/// Solves the system of the lower triangle that `element` gives, by Cholesky's method, if that is positive definite.
fn solve_definite(element: impl Fn(usize, usize) -> f64, mut side: Vec<f64>) -> Option<Vec<f64>> {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let mut factor: Vec<Vec<f64>> = Vec::with_capacity(side.len());
    for i in 0..side.len() {
        let mut row = Vec::with_capacity(i + 1);
        for (j, earlier) in factor.iter().enumerate() {
            row.push((element(i, j) - dot(&row, earlier)) / earlier[j]);
        }
        let root =
            Some(element(i, i) - dot(&row, &row)).filter(|it| *it > 0.0 && it.is_finite())?.sqrt();
        side[i] = (side[i] - dot(&row, &side)) / root;
        row.push(root);
        factor.push(row);
    }
    for (i, row) in factor.iter().enumerate().rev() {
        side[i] /= row[i];
        (0..i).for_each(|j| side[j] -= row[j] * side[i]);
    }
    Some(side)
}
