//! What the linear solvers share: their options, and the judging of their answers.
//!
//! A solve goes in rounds. Each computes the true residual, scales it to a norm near 1, and has the
//! method find a correction for it, from zero. Usually one round does it. Another follows where the
//! method's running residual has drifted from the true one, where it broke down after making headway,
//! and at each restart of GMRES.
//!
//! A solve that fails hands back the iterate with the least true residual, among the guess, the end of
//! each round, and the one whose running residual was least.

mod bicgstab;
mod cg;
mod gmres;

use std::fmt;

use twinsor_core::ensure;

pub use self::bicgstab::bicgstab;
pub use self::cg::cg;
pub use self::gmres::gmres;
use super::measure::{norm, scale_to_one};
use super::operator::{Flattened, tracked_part};
use super::watch::{self, CHECK_EVERY, Callback, Course, End, Iterate, Run, Watch};
use super::{Operator, Progress, Reason, Unconverged};
use crate::real::{epsilon, require_real};
use crate::{Result, Tensor, no_grad};

/// The rounds in a row that may fail to lower the true residual.
const MOST_STALLS: usize = 3;

/// Going back to an earlier iterate costs up to a window of iterations, so its running residual must
/// be below this share of the best residual at hand.
const WORTH_REPLAY: f64 = 0.99;

const NO_GRADIENT: &str = "an iterative solver is not differentiable (`linalg::solve` is)";

/// The settings of [`cg`], [`bicgstab`] and [`gmres`].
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
    tolerance: Option<f64>,
    absolute_tolerance: f64,
    max_iterations: Option<usize>,
    check_every: usize,
    restart: usize,
    preconditioner: Option<&'a dyn Operator>,
    guess: Option<Tensor>,
    progress: Option<Callback<'a>>,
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
    /// f64.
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

    /// The iterations after which [`gmres`] starts afresh. It holds a vector for each. The default is
    /// 30.
    pub fn restart(self, restart: usize) -> Self {
        Self { restart, ..self }
    }

    /// An operator that is close to the inverse of the matrix, such as [`Jacobi`](super::Jacobi),
    /// [`Ilu0`](super::Ilu0), [`Ic0`](super::Ic0) or a closure. The tolerance still applies to the
    /// residual of the system itself.
    pub fn preconditioner(self, preconditioner: &'a dyn Operator) -> Self {
        Self { preconditioner: Some(preconditioner), ..self }
    }

    /// Where to start, instead of at zero. It has the shape and dtype of `b`.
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

/// An `x` that meets the tolerance.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solution {
    /// Of the shape of `b`. If `A` or `b` is tracked, a backward pass that reaches it is an error.
    pub x: Tensor,
    /// The iterations that led to it.
    pub iterations: usize,
    /// `‖b - A·x‖ / ‖b‖`, computed afresh from `x`. It is 0 if `b` is.
    pub residual: f64,
}

/// The operators of a solve, on vectors.
struct System<'a> {
    matrix: Flattened<'a>,
    preconditioner: Option<Flattened<'a>>,
}

impl System<'_> {
    fn precondition(&self, vector: &Tensor) -> Result<Tensor> {
        self.preconditioner.map_or_else(|| Ok(vector.clone()), |inverse| inverse.apply(vector))
    }
}

/// What one round of a method found for a residual.
struct Correction<'a> {
    last: Tensor,
    /// Why it is no better.
    end: End,
    best: Option<Deferred<'a>>,
}

/// An earlier iterate, which is computed again only if the solve fails.
struct Deferred<'a> {
    /// Its running residual.
    norm: f64,
    compute: Box<dyn FnOnce() -> Result<Tensor> + 'a>,
}

impl<'a> Correction<'a> {
    /// That of a `run` whose states each hold an `x`.
    fn of<S: Iterate + 'a>(run: Run<S>, x: fn(S) -> Tensor) -> Self {
        let best = run.best.map(|best| Deferred {
            norm: best.norm,
            compute: Box::new(move || best.replay().map(x)),
        });
        Self { last: x(run.last), end: run.end, best }
    }
}

/// One round of a method.
type Round<'a> =
    &'a dyn for<'s> Fn(&'s System<'s>, &Tensor, Course, &mut Watch<'_>) -> Result<Correction<'s>>;

/// Why a solve gave up, and the relative residual that it was asked for.
type Failure = (Reason, f64);

fn solve(
    matrix: &dyn Operator,
    b: &Tensor,
    options: SolveOptions<'_>,
    round: Round<'_>,
) -> Result<Solution> {
    let (Solution { x, iterations, residual }, failure) =
        no_grad(|| in_rounds(matrix, &b.detach(), options, round))?;
    let of_matrix = tracked_part(matrix, &x)?;
    let x = x.without_gradient(&[&of_matrix, b], NO_GRADIENT);
    match failure {
        None => Ok(Solution { x, iterations, residual }),
        Some((reason, tolerance)) => {
            Err(Unconverged { reason, iterate: x, iterations, residual }.into_error(tolerance))
        }
    }
}

fn in_rounds(
    matrix: &dyn Operator,
    b: &Tensor,
    options: SolveOptions<'_>,
    round: Round<'_>,
) -> Result<(Solution, Option<Failure>)> {
    let (shape, dtype) = (b.shape(), b.dtype());
    require_real(dtype)?;
    let tolerance = watch::tolerance(options.tolerance, dtype)?;
    let absolute = watch::tolerance(Some(options.absolute_tolerance), dtype)?;
    let mut watch =
        Watch::new(b.numel(), options.max_iterations, options.check_every, options.progress)?;
    let flattened = |operator, role| Flattened { operator, shape, role };
    let system = System {
        matrix: flattened(matrix, "operator"),
        preconditioner: options.preconditioner.map(|inverse| flattened(inverse, "preconditioner")),
    };

    let guess = options.guess.map(|guess| checked_guess(&guess, b)).transpose()?;
    let b = stored(b.reshaped(&[b.numel()])?)?;
    let size = norm(&b)?;
    ensure!(size.is_finite(), Argument, "the right-hand side is not finite");
    let goal = absolute.max(tolerance * size);
    let residual_of = |x: &Tensor| -> Result<_> {
        let residual = stored(&b - system.matrix.apply(x)?)?;
        Ok((norm(&residual)?, residual))
    };
    let mut x = stored(guess.filter(|_| size > 0.0).map_or_else(|| b.zeros_like(), Ok)?)?;
    let (mut distance, mut residual) = residual_of(&x)?;

    let (mut aim, mut stalls) = (goal, 0);
    let (mut best, mut deferred) = ((x.clone(), distance), None::<Deferred<'_>>);
    let reason = loop {
        if distance <= goal {
            let residual = if size > 0.0 { distance / size } else { 0.0 };
            return Ok((
                Solution { x: x.reshaped(shape)?, iterations: watch.done, residual },
                None,
            ));
        } else if !distance.is_finite() {
            break Reason::Breakdown;
        } else if watch.left() == 0 {
            break Reason::IterationLimit;
        }
        let (scale, before) = (scale_to_one(distance, dtype), watch.done);
        // A running residual that has fallen by more than the dtype's precision means nothing.
        let target = aim.max(distance * epsilon(dtype)) * scale;
        let course = Course { start: distance * scale, target, unit: size * scale };
        let correction = round(&system, &stored(&residual * scale)?, course, &mut watch)?;
        let corrected_by = move |x: &Tensor, step: Tensor| stored(x + step * scale.recip());
        if let Some(Deferred { norm, compute }) = correction.best
            && deferred.as_ref().is_none_or(|earlier| norm / scale < earlier.norm)
        {
            let x = x.clone();
            let compute = Box::new(move || corrected_by(&x, compute()?));
            deferred = Some(Deferred { norm: norm / scale, compute });
        }

        let corrected = corrected_by(&x, correction.last)?;
        let (new_distance, new_residual) = residual_of(&corrected)?;
        if watch.done == before || !new_distance.is_finite() {
            watch.done = before;
            break Reason::Breakdown;
        }
        (x, distance, residual) = (corrected, new_distance, new_residual);
        stalls += 1;
        if distance < best.1 {
            (best, stalls) = ((x.clone(), distance), 0);
        }
        match correction.end {
            End::Breakdown if stalls == MOST_STALLS => break Reason::Breakdown,
            _ if stalls == MOST_STALLS => break Reason::Stagnation,
            // If there is another round, it must leave more room for drift than this one did.
            End::Arrived => aim /= 2.0,
            End::Spent | End::Breakdown => {}
        }
    };
    if let Some(earlier) = deferred.filter(|earlier| earlier.norm < WORTH_REPLAY * best.1) {
        let x = (earlier.compute)()?;
        let (distance, _) = residual_of(&x)?;
        if distance < best.1 {
            best = (x, distance);
        }
    }
    let (x, distance) = best;
    let solution =
        Solution { x: x.reshaped(shape)?, iterations: watch.done, residual: distance / size };
    Ok((solution, (distance > goal || distance.is_nan()).then_some((reason, goal / size))))
}

/// `guess` as a vector, if it is like `b`.
fn checked_guess(guess: &Tensor, b: &Tensor) -> Result<Tensor> {
    b.raw().accepts(guess.raw())?;
    let (given, wanted) = (guess.shape(), b.shape());
    ensure!(given == wanted, Shape, "the guess has the shape {given:?}, not {wanted:?}");
    let (given, wanted) = (guess.dtype(), b.dtype());
    ensure!(given == wanted, DType, "the guess holds {given}, not {wanted}");
    guess.detach().reshaped(&[b.numel()])
}

/// `tensor` in memory, so that the kernels that read it do not depend on how it was made.
fn stored(tensor: Tensor) -> Result<Tensor> {
    tensor.realize().map(|()| tensor)
}

/// `tensor` in memory of its own. A kernel that reads one buffer in two roles would be another one.
fn copied(tensor: &Tensor) -> Result<Tensor> {
    stored(tensor * 1.0)
}
