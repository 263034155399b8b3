//! Solving with a sparse triangle on the device, as a series of sparse products.
//!
//! The unknowns are ordered by level: the length of the longest chain of others that each depends on.
//! One vector holds the solution up to some place, and the right-hand side from there on. A stage is a
//! matrix that turns this vector into the next stretch of the solution.
//!
//! A stage for each level would be many launches of little work. So where an unknown depends on another
//! of its own stage, the host substitutes that one's row for it, as long as the stage stays sparse.

use std::fmt;

use twinsor_core::raw::Indices;

use super::require_rows;
use crate::sparse::Csr;
use crate::sparse::host::{HostCsr, sum_duplicates};
use crate::stable_sort::StableSort;
use crate::{Result, Tensor, s};

/// Substitution may leave a stage with so many times the entries that its rows had,
const FILL: usize = 4;
/// and with so many more, which cost less than a launch.
const FREE_ENTRIES: usize = 2048;

/// A side of the diagonal.
#[derive(Clone, Copy)]
pub(super) enum Half {
    Lower,
    Upper,
}

/// The inverse of a triangular matrix.
#[derive(Clone)]
pub(super) struct Triangle {
    /// The unknowns by level.
    order: Tensor,
    /// Where each unknown stands in that order.
    places: Tensor,
    stages: Vec<Csr>,
}

impl Triangle {
    /// That of one `half` of `matrix` with another `diagonal`, in the dtype and on the device of `like`.
    pub fn new(
        matrix: &HostCsr,
        half: Half,
        diagonal: &dyn Fn(usize) -> f64,
        like: &Csr,
    ) -> Result<Self> {
        let count = matrix.rows();
        let order = by_level(matrix, half);
        let mut places = vec![0; count];
        order.iter().zip(0..).for_each(|(&row, place)| places[row as usize] = place);

        // The terms that give the unknown of `row`, in a stage that begins at the place `first`.
        let terms = |row: usize, stage: &HostCsr, first: i32| {
            let mut terms = vec![(places[row], 1.0)];
            for (column, value) in dependencies(matrix, half, row) {
                match usize::try_from(places[column] - first) {
                    Ok(own) => {
                        terms.extend(stage.row(own).map(|(at, by)| (at as i32, -value * by)))
                    }
                    Err(_) => terms.push((places[column], -value)),
                }
            }
            sum_duplicates(&mut terms);
            terms.iter_mut().for_each(|(_, weight)| *weight /= diagonal(row));
            terms
        };
        let (mut stages, mut stage) = (Vec::new(), HostCsr::new(count));
        let (mut first, mut allowed) = (0, FREE_ENTRIES);
        for row in order.iter().map(|&row| row as usize) {
            let allowance = FILL * (1 + dependencies(matrix, half, row).count());
            let mut own = terms(row, &stage, first);
            if stage.values.len() + own.len() > allowed + allowance {
                stages.push(stage.upload(like.dtype(), like.device())?);
                (stage, first, allowed) = (HostCsr::new(count), places[row], FREE_ENTRIES);
                own = terms(row, &stage, first);
            }
            allowed += allowance;
            stage.push(own)?;
        }
        stages.push(stage.upload(like.dtype(), like.device())?);

        let upload = |indices: &[i32]| Tensor::from_slice(indices, [count], like.device());
        Ok(Self { order: upload(&order)?, places: upload(&places)?, stages })
    }

    /// The solution for a vector, or for each column of a matrix.
    pub fn solve(&self, side: &Tensor) -> Result<Tensor> {
        self.order.raw().accepts(side.raw())?;
        require_rows(side, self.order.numel())?;
        let side = side.to_dtype(side.dtype().promote(self.stages[0].dtype()));
        let (mut work, mut first) = (side.selected(0, &self.order, Indices::Trusted)?, 0);
        for stage in &self.stages {
            let (solved, end) = (stage.matmul(&work)?, first + stage.shape()[0]);
            work.assign(s![first..end], solved)?;
            first = end;
        }
        work.selected(0, &self.places, Indices::Trusted)
    }
}

impl fmt::Debug for Triangle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries: usize = self.stages.iter().map(Csr::nnz).sum();
        let (rows, stages) = (self.order.numel(), self.stages.len());
        write!(f, "{rows} rows in {stages} stages of {entries} entries in all")
    }
}

/// The columns and values of `row` that lie in `half`.
fn dependencies(matrix: &HostCsr, half: Half, row: usize) -> impl Iterator<Item = (usize, f64)> {
    matrix.row(row).filter(move |&(column, _)| match half {
        Half::Lower => column < row,
        Half::Upper => column > row,
    })
}

/// The rows, each after all that it depends on.
fn by_level(matrix: &HostCsr, half: Half) -> Vec<i32> {
    let mut order: Vec<_> = (0..matrix.rows() as i32).collect();
    if let Half::Upper = half {
        order.reverse();
    }
    let mut levels = vec![0; order.len()];
    for row in order.iter().map(|&row| row as usize) {
        let after = dependencies(matrix, half, row).map(|(column, _)| levels[column] + 1);
        levels[row] = after.max().unwrap_or(0u32);
    }
    order.stable_sort_by_key(|&row| levels[row as usize]);
    order
}
