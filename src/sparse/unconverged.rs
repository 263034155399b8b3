//! The error of an iteration that did not reach its tolerance.

use std::panic::AssertUnwindSafe;

use twinsor_core::Site;
use twinsor_core::error::{details_with, evidence};

use crate::{Error, Tensor};

/// How far a solver got before it gave up.
///
/// ```
/// use twinsor::sparse::{Reason, SolveOptions, Unconverged, cg};
/// use twinsor::{Device, Tensor};
///
/// let a = Tensor::new([[4.0, 1.0], [1.0, 3.0]], &Device::cpu())?;
/// let b = Tensor::new([6.0, 7.0], a.device())?;
/// let error = cg(&a, &b, SolveOptions::default().max_iterations(1)).unwrap_err();
/// let so_far = Unconverged::of(&error).unwrap();
/// assert_eq!((so_far.reason, so_far.iterations), (Reason::IterationLimit, 1));
///
/// let solution = cg(&a, &b, SolveOptions::default().guess(&so_far.iterate))?;
/// assert!(solution.residual <= 1e-8);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unconverged {
    /// Why it gave up.
    pub reason: Reason,
    /// The best attempt at the solution, or at the eigenvectors: the one with the least residual, to
    /// within 1%. It need not be the last, and may be the guess.
    pub iterate: Tensor,
    /// The iterations that were taken in all.
    pub iterations: usize,
    /// The relative residual of the iterate, computed afresh.
    pub residual: f64,
}

/// Why a solver gave up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// It took as many iterations as it was allowed.
    IterationLimit,
    /// The true residual has stopped falling.
    Stagnation,
    /// It divided by zero or met a value that is not finite, and starting afresh did not help.
    Breakdown,
}

impl Unconverged {
    /// The facts of an iteration that did not converge, and `None` for any other error.
    pub fn of(error: &Error) -> Option<&Self> {
        evidence::<AssertUnwindSafe<Self>>(error).map(|facts| &facts.0)
    }

    /// The error of missing `tolerance`.
    pub(super) fn into_error(self, tolerance: f64) -> Error {
        let Self { iterations, residual, .. } = self;
        let (event, advice) = match self.reason {
            Reason::IterationLimit if residual <= tolerance => (
                "did not finish in",
                "allow more, to search for eigenvalues that the starting vector missed",
            ),
            Reason::IterationLimit => {
                ("did not converge in", "allow more, or see that the method suits the matrix")
            }
            Reason::Stagnation => (
                "stagnated after",
                "rounding may allow no less in this dtype, or the method does not suit the matrix",
            ),
            Reason::Breakdown => (
                "broke down after",
                "the matrix is singular or not finite, or the method does not suit it",
            ),
        };
        let message = format!(
            "{event} {iterations} iterations, at a relative residual of {residual:.2e} where \
             {tolerance:.2e} was asked for: {advice}"
        );
        // A tensor that nobody can write has no state for a panic to leave half changed.
        Error::Numerical(details_with(message, Site::current(), Box::new(AssertUnwindSafe(self))))
    }
}
