//! The gradient of a solution, by the adjoint system.
//!
//! With `x` held fixed, a change of `A` or `b` changes the residual `b - A·x`, and the solution moves by `A⁻¹` of that.
//! So the residual is recorded as any expression is, and one edge leads to it, whose rule solves with `Aᵀ`.

use super::{Solution, SolveOptions};
use crate::autograd::{Edge, first_order, is_recording};
use crate::sparse::Operator;
use crate::sparse::operator::{tracked_part, transposed};
use crate::{Result, Tensor, no_grad};

pub(super) type Method = fn(&dyn Operator, &Tensor, SolveOptions<'_>) -> Result<Solution>;

/// How the adjoint system is to be solved: as the system itself was, but for the absolute tolerance, which is in the
/// units of `b`.
pub(super) struct Adjoint {
    method: Method,
    tolerance: Option<f64>,
    max_iterations: Option<usize>,
    restart: usize,
}

impl Adjoint {
    pub fn new(method: Method, options: &SolveOptions<'_>) -> Self {
        let &SolveOptions { tolerance, max_iterations, restart, .. } = options;
        Self { method, tolerance, max_iterations, restart }
    }

    /// `x`, recorded as the solution of its system.
    pub fn recorded(
        self,
        x: &Tensor,
        matrix: &dyn Operator,
        preconditioner: Option<&dyn Operator>,
        b: &Tensor,
    ) -> Result<Tensor> {
        if !is_recording() || !b.records() && !tracked_part(matrix, x)?.records() {
            return Ok(x.clone());
        }
        let residual = (b - matrix.apply(x)?).checked()?;
        let Some(matrix) = transposed(matrix, x)? else {
            let why = "a solve is not differentiable unless its operator is";
            return Ok(x.clone().without_gradient(&[&residual], why));
        };
        let preconditioner =
            preconditioner.map(|inverse| transposed(inverse, x)).transpose()?.flatten();
        let Self { method, tolerance, max_iterations, restart } = self;
        let rule = move |dx: &Tensor| {
            let preconditioner = preconditioner.as_deref().map(|inverse| inverse as &dyn Operator);
            let options = SolveOptions {
                tolerance,
                max_iterations,
                restart,
                preconditioner,
                ..Default::default()
            };
            let solution = no_grad(|| method(&*matrix, dx, options))?;
            Ok(first_order(&solution.x, "an iterative solver has no second derivative"))
        };
        Ok(x.clone().recorded([&residual], |_| [Edge::to(&residual, rule)]))
    }
}
