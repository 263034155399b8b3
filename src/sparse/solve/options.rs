//! The settings that the linear solvers share.

use std::fmt;

use crate::Tensor;
use crate::sparse::watch::{CHECK_EVERY, Callback};
use crate::sparse::{Operator, Progress};

/// The settings of [`cg`](super::cg) and the other linear solvers.
///
/// ```
/// # use twinsor::sparse::SolveOptions;
/// let options = SolveOptions::default()
///     .tolerance(1e-10)
///     .progress(|now| eprintln!("{}: {:.1e}", now.iterations, now.residual));
/// ```
#[non_exhaustive]
#[must_use]
pub struct SolveOptions<'a> {
    pub(super) tolerance: Option<f64>,
    pub(super) absolute_tolerance: f64,
    pub(super) max_iterations: Option<usize>,
    pub(super) check_every: usize,
    pub(super) restart: usize,
    pub(super) preconditioner: Option<&'a dyn Operator>,
    pub(super) guess: Option<Tensor>,
    pub(super) progress: Option<Callback<'a>>,
}

impl Default for SolveOptions<'_> {
    fn default() -> Self {
        Self {
            tolerance: None,
            absolute_tolerance: 0.0,
            max_iterations: None,
            check_every: CHECK_EVERY,
            restart: 30,
            preconditioner: None,
            guess: None,
            progress: None,
        }
    }
}

impl<'a> SolveOptions<'a> {
    /// The solve succeeds once `‖b - A·x‖ ≤ tolerance · ‖b‖`. The default is 1e-5 in f32, and 1e-8 in
    /// f64, or else the least residual that rounding allows: see [`Solution::residual`](super::Solution::residual).
    #[doc(alias = "rtol")]
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// It also succeeds once `‖b - A·x‖` is at most this. The default is 0.
    #[doc(alias = "atol")]
    pub fn absolute_tolerance(self, absolute_tolerance: f64) -> Self {
        Self { absolute_tolerance, ..self }
    }

    /// The most iterations. The default is ten for each unknown, and at least 1,000.
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self { max_iterations: Some(max_iterations), ..self }
    }

    /// The most iterations between two looks at the residual, each of which waits for the device.
    /// The default is 64. It changes neither the solution nor the count of iterations.
    pub fn check_every(self, check_every: usize) -> Self {
        Self { check_every, ..self }
    }

    /// The iterations after which [`gmres`](super::gmres) starts afresh. It holds a vector for each. The default is
    /// 30.
    pub fn restart(self, restart: usize) -> Self {
        Self { restart, ..self }
    }

    /// An operator that is close to the inverse of the matrix, such as [`Amg`](crate::sparse::Amg),
    /// [`Jacobi`](crate::sparse::Jacobi) or a closure. The tolerance still applies to the
    /// residual of the system itself.
    pub fn preconditioner(self, preconditioner: &'a dyn Operator) -> Self {
        Self { preconditioner: Some(preconditioner), ..self }
    }

    /// Where to start, instead of at zero. It has the shape and dtype of the solution.
    #[doc(alias = "x0")]
    pub fn guess(self, guess: &Tensor) -> Self {
        Self { guess: Some(guess.clone()), ..self }
    }

    /// What to call after each look at the residual.
    #[doc(alias = "callback")]
    pub fn progress(self, callback: impl FnMut(Progress) + 'a) -> Self {
        Self { progress: Some(Box::new(callback)), ..self }
    }
}

impl fmt::Debug for SolveOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SolveOptions")
            .field("tolerance", &self.tolerance)
            .field("absolute_tolerance", &self.absolute_tolerance)
            .field("max_iterations", &self.max_iterations)
            .field("check_every", &self.check_every)
            .field("restart", &self.restart)
            .finish_non_exhaustive()
    }
}
