//! Factorisations of matrices, and substitution in their factors.

use super::validate::{Checked, axes, is, positions, require, terms};
use super::{Described, Operand};
use crate::DType::{F32, F64, I32};

/// Turns each matrix of a batch into another of its shape, in f32 or f64.
///
/// Results are backward stable, and no more: where a matrix is ill-conditioned or pivots nearly tie,
/// two right results may be far apart. No method fails. One that breaks down shows it on the diagonal.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Factor {
    /// What is computed.
    pub method: Method,
    /// `[batch, rows, columns]`. An i32 can count the rows.
    pub input: Operand,
    /// `[batch, columns, rows]`: the results, column by column, because that is how the methods work.
    pub output: Operand,
}

/// What a [`Factor`] computes.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "lowercase"))]
pub enum Method {
    /// `L` below the diagonal, without its own diagonal of ones, and `U` on and above it. Row `i` of
    /// `L · U` is the input's row `order[i]`, where `order` is this output of `[batch, rows]` in i32.
    ///
    /// Each pivot is the first of the largest elements left in its column, and trades places with the
    /// row on the diagonal. Below a pivot of 0 nothing is divided.
    Lu(Operand),
    /// The lower triangle of `L`, where `L · Lᵀ` has the lower triangle of the square input. Above the
    /// diagonal anything may stand, in the input and in the result.
    ///
    /// The first pivot that is not positive leaves 0 or NaN on the diagonal, and anything after it.
    Cholesky,
    /// `R` on and above the diagonal, and below it the vectors `v` of the reflections `I - τ v vᵀ`,
    /// without the 1 that each has on the diagonal. Applied in order, they turn the input into `R`.
    /// This output of `[batch, columns]` holds each `τ`, which is 0 where nothing had to be cleared.
    ///
    /// The input has at most [`Factor::PANEL`] columns, and at least as many rows.
    Householder(Operand),
    /// The `X` for which `L · X` is the input. `L` is the lower triangle of this operand of
    /// `[batch, rows, rows]`, with ones in place of its diagonal if the flag is set.
    Solve(Operand, bool),
    /// The tridiagonal matrix that the symmetric input becomes if it is reflected from both sides: its
    /// diagonal and the line below. Reflection `k` clears column `k` from row `k + 2` on, and its vector
    /// stands there, as for [`Householder`](Self::Householder). Above the diagonal anything may stand.
    /// This output of `[batch, rows]` holds each `τ`, and then a 0.
    Tridiagonal(Operand),
    /// The upper bidiagonal matrix that the square input becomes if it is reflected from the left and from
    /// the right in turn. Each reflection clears the rest of a column or of a row, and its vector stands
    /// there. This output of `[batch, 2 · rows - 1]` holds each `τ`.
    Bidiagonal(Operand),
    /// An orthogonal `V` for which the columns of the input times `V` are orthogonal, by Jacobi's
    /// rotations: the right singular vectors, in any order.
    ///
    /// The input is a square of at most [`Factor::PANEL`] lines, whose largest element should be near 1:
    /// squares must not overflow, and a column that is shorter than a rounding of 1 counts as 0.
    Jacobi,
}

impl Factor {
    /// The columns that are worked through one by one, before a product updates the rest.
    pub const PANEL: usize = 32;

    /// The most times that [`Method::Jacobi`] goes through all pairs of columns. It needs about 8.
    pub const MOST_SWEEPS: usize = 30;

    /// The batch, the rows and the columns.
    pub fn sizes(&self) -> [usize; 3] {
        std::array::from_fn(|axis| self.input.layout.shape[axis])
    }

    /// The output, seen as `[batch, rows, columns]`.
    pub fn result(&self) -> Operand {
        Operand { layout: self.output.layout.transpose(1, 2), ..self.output }
    }
}

operands!(Factor { method, input, output } => |list| {
    let list = list.reads([input]).fills("transposed result", [output]);
    match method {
        Method::Lu(order) => list.fills("order of the rows", [order]),
        Method::Cholesky | Method::Jacobi => list,
        Method::Householder(scales) | Method::Tridiagonal(scales) | Method::Bidiagonal(scales) => {
            list.fills("reflections' scales", [scales])
        }
        Method::Solve(triangle, _) => list.reads([triangle]),
    }
});

impl Described for Factor {
    fn family(&self) -> &str {
        match self.method {
            Method::Lu(_) => "LU factorisation",
            Method::Cholesky => "Cholesky factorisation",
            Method::Householder(_) => "QR panel",
            Method::Solve(..) => "triangular solve",
            Method::Tridiagonal(_) => "tridiagonal reduction",
            Method::Bidiagonal(_) => "bidiagonal reduction",
            Method::Jacobi => "Jacobi rotations",
        }
    }

    fn flops(&self) -> u64 {
        let [batch, rows, columns] = self.sizes().map(|size| size as f64);
        let (short, long) = (rows.min(columns), rows.max(columns));
        let elimination = short * short * (long - short / 3.0);
        let each = match self.method {
            Method::Lu(_) => elimination,
            Method::Cholesky => elimination / 2.0,
            Method::Householder(_) | Method::Tridiagonal(_) => elimination * 2.0,
            Method::Bidiagonal(_) => elimination * 4.0,
            Method::Jacobi => elimination * 100.0,
            Method::Solve(..) => rows * rows * columns,
        };
        (batch * each) as u64
    }

    fn validate(&self) -> Checked {
        let ([batch, rows, columns], dtype) = (axes(&self.input)?, self.input.dtype);
        require!(matches!(dtype, F32 | F64), "it needs f32 or f64");
        positions(rows)?;
        is(&self.output, dtype, &[batch, columns, rows])?;
        match &self.method {
            Method::Lu(order) => is(order, I32, &[batch, rows])?,
            Method::Cholesky => is(&self.input, dtype, &[batch, rows, rows])?,
            Method::Householder(scales) => {
                require!(columns <= rows.min(Self::PANEL), "its panel is too wide");
                is(scales, dtype, &[batch, columns])?;
            }
            Method::Solve(triangle, _) => {
                is(triangle, dtype, &[batch, rows, rows])?;
                return terms(&self.output, rows);
            }
            Method::Tridiagonal(scales) => {
                is(&self.input, dtype, &[batch, rows, rows])?;
                is(scales, dtype, &[batch, rows])?;
            }
            Method::Bidiagonal(scales) => {
                is(&self.input, dtype, &[batch, rows, rows])?;
                is(scales, dtype, &[batch, 2 * rows - 1])?;
            }
            Method::Jacobi => {
                require!(rows <= Self::PANEL, "its matrices are too large");
                is(&self.input, dtype, &[batch, rows, rows])?;
            }
        }
        terms(&self.output, rows.min(columns))
    }
}
