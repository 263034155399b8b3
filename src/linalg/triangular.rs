//! Triangular systems.

use super::batch::{Batch, Sides, transposed};
use crate::{Result, Tensor};

/// The part of a square matrix that is read. The rest counts as zeros, whatever it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Triangle {
    /// The diagonal and what is below it.
    Lower,
    /// The diagonal and what is above it.
    Upper,
    /// What is below the diagonal, with ones on it.
    UnitLower,
    /// What is above the diagonal, with ones on it.
    UnitUpper,
}

/// The `x` for which `a · x = b`, where only a [`Triangle`] of `a` is read.
///
/// `b` is `[.., n, k]` or one vector, and the batches broadcast. For `x · a = b`, transpose all three.
///
/// # Errors
/// If the shapes do not fit, or a diagonal that is read holds 0 or a value that is not finite.
#[doc = example!(
    [[2.0f32, 9.0], [1.0, 4.0]],
    "linalg::solve_triangular(&x, &x.select(0, 0)?, linalg::Triangle::Lower)?",
    "[1. 2.]"
)]
#[track_caller]
pub fn solve_triangular(a: &Tensor, b: &Tensor, triangle: Triangle) -> Result<Tensor> {
    let _call = a.enter_with("linalg::solve_triangular", [b])?;
    let (batch, a) = Batch::of_square(a)?;
    let sides = Sides::new(&batch, &a, b)?;
    if !triangle.is_unit() {
        batch.require_regular(&a)?;
    }
    sides.restore(&triangle.solve(&sides.spread(&sides.promote(&a))?, &sides.columns)?)
}

impl Triangle {
    /// The `x` for which this part of `a` times `x` is `b`. Nothing is checked.
    pub(super) fn solve(self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let substitute = |a: &Tensor, b: &Tensor| {
            b.raw().substitute(a.raw(), self.is_unit()).map(Tensor::from_raw)
        };
        let matrix = a.clone();
        let solution = match self {
            Self::Lower | Self::UnitLower => substitute(a, b)?,
            // With its rows and columns reversed, an upper triangle is a lower one.
            Self::Upper | Self::UnitUpper => {
                substitute(&a.detach().flip([1, 2])?, &b.flip(1)?)?.flip(1)?
            }
        };
        solution.with_rule([a, b], move |gradient, solution| {
            let of_sides = self.solve_transposed(&matrix, gradient)?;
            Ok([-self.read_from(&of_sides.matmul(&transposed(solution)?)?)?, of_sides])
        })
    }

    /// The `x` for which the transpose of this part of `a` times `x` is `b`.
    pub(super) fn solve_transposed(self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        let opposite = match self {
            Self::Lower => Self::Upper,
            Self::Upper => Self::Lower,
            Self::UnitLower => Self::UnitUpper,
            Self::UnitUpper => Self::UnitLower,
        };
        opposite.solve(&transposed(a)?, b)
    }

    /// The `x` for which `x` times the transpose of this part of `a` is `b`.
    pub(super) fn solve_rows(self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        transposed(&self.solve(a, &transposed(b)?)?)
    }

    /// `a` with zeros wherever it is not read.
    fn read_from(self, a: &Tensor) -> Result<Tensor> {
        let offset = i32::from(self.is_unit());
        if matches!(self, Self::Lower | Self::UnitLower) { a.tril(-offset) } else { a.triu(offset) }
    }

    fn is_unit(self) -> bool {
        matches!(self, Self::UnitLower | Self::UnitUpper)
    }
}

/// The symmetric matrices that have the lower triangles of `a`.
pub fn mirrored(a: &Tensor) -> Result<Tensor> {
    a.coordinates(1)?.ge(a.coordinates(2)?).if_else(a, transposed(a)?).checked()
}
