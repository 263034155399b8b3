//! What the linear solvers share: the judging of their answers.
//!
//! A solve goes in rounds. Each computes the true residual, scales it to a norm near 1, and has the
//! method find a correction for it, from zero. Usually one round does it. Another follows where the
//! method's running residual has drifted from the true one, where it broke down after making headway,
//! and at each restart of GMRES.
//!
//! A solve that fails hands back the iterate with the least true residual, among the guess, the end of
//! each round, and the one whose running residual was least.

mod adjoint;
mod bicgstab;
mod cg;
mod gmres;
mod lsqr;
mod minres;
mod options;
mod refine;

use twinsor_core::ensure;

use self::adjoint::{Adjoint, Method};
pub use self::bicgstab::bicgstab;
pub use self::cg::cg;
pub use self::gmres::gmres;
pub use self::lsqr::lsqr;
pub use self::minres::minres;
pub use self::options::SolveOptions;
pub use self::refine::refine;
use super::measure::{norm, scale_to_one, with_random_signs};
use super::operator::{Flattened, tracked_part};
use super::watch::{self, Course, End, Iterate, Run, Watch};
use super::{Operator, Reason, Unconverged};
use crate::autograd::unobserved;
use crate::real::{epsilon, require_real};
use crate::{Result, Tensor};

/// The rounds in a row that may fail to lower the true residual.
const MOST_STALLS: usize = 3;

/// Going back to an earlier iterate costs up to a window of iterations, so its running residual must
/// be below this share of the best residual at hand.
const WORTH_REPLAY: f64 = 0.99;

/// A residual is at the level of rounding if it is within so many epsilons of the size of its terms.
const ROUNDINGS: f64 = 4.0;
/// It must also be below this share of `b`. A singular system that has no solution has huge terms.
const MOST_ROUNDED: f64 = 0.1;

/// An `x` that meets the tolerance.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solution {
    /// Its gradient for a tracked `A` or `b` takes one more solve, of the transposed system.
    pub x: Tensor,
    /// The iterations that led to it.
    pub iterations: usize,
    /// `‖b - A·x‖ / ‖b‖`, computed afresh from `x`. It is 0 if `b` is.
    ///
    /// If no tolerance was set, it may be above the default one, and up to 0.1. Then further rounds did not halve it, and
    /// the backward error is within 4 roundings: `‖b - A·x‖ ≤ 4 ε (‖A·(±x)‖ + ‖b‖)`, with random signs.
    pub residual: f64,
}

/// The operators of a solve, on vectors.
struct System<'a> {
    matrix: Flattened<'a>,
    preconditioner: Option<Flattened<'a>>,
    /// The transposed matrix, in a least-squares problem.
    transposed: Option<Flattened<'a>>,
}

impl System<'_> {
    /// What must vanish, for a `residual`: itself, or in a least-squares problem its product with the transpose.
    fn defect(&self, residual: &Tensor) -> Result<Tensor> {
        self.transposed
            .map_or_else(|| Ok(residual.clone()), |transposed| transposed.apply(residual))
    }

    /// The largest defect of `x` that rounding alone explains.
    fn rounding(&self, x: &Tensor, b: &Tensor) -> Result<f64> {
        let size = |terms: Tensor| norm(&self.defect(&terms)?);
        let terms =
            size(self.matrix.apply(&with_random_signs(x)?)?)? + size(with_random_signs(b)?)?;
        Ok(ROUNDINGS * epsilon(x.dtype()) * terms)
    }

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

/// Solves a square system in rounds of `round`. `method` is the public function that does so.
fn solve(
    matrix: &dyn Operator,
    b: &Tensor,
    options: SolveOptions<'_>,
    method: Method,
    round: Round<'_>,
) -> Result<Solution> {
    let (shape, preconditioner) = (b.shape(), options.preconditioner);
    let flattened = |operator, role| Flattened { operator, shape, image_shape: shape, role };
    let system = System {
        matrix: flattened(matrix, "operator"),
        preconditioner: preconditioner.map(|inverse| flattened(inverse, "preconditioner")),
        transposed: None,
    };
    let adjoint = Adjoint::new(method, &options);
    let solution = judged(&system, b, options, round)?;
    Ok(Solution { x: adjoint.recorded(&solution.x, matrix, preconditioner, b)?, ..solution })
}

/// The solution, which is not tracked, or the error of giving up.
fn judged(
    system: &System<'_>,
    b: &Tensor,
    options: SolveOptions<'_>,
    round: Round<'_>,
) -> Result<Solution> {
    let (solution, failure) = unobserved(|| in_rounds(system, &b.detach(), options, round))?;
    let Some((reason, tolerance)) = failure else { return Ok(solution) };
    let Solution { x, iterations, residual } = solution;
    let of_matrix = tracked_part(system.matrix.operator, &x)?;
    let iterate = x
        .without_gradient(&[&of_matrix, b], "an iterate that is no solution is not differentiable");
    Err(Unconverged { reason, iterate, iterations, residual }.into_error(tolerance))
}

fn in_rounds(
    system: &System<'_>,
    b: &Tensor,
    options: SolveOptions<'_>,
    round: Round<'_>,
) -> Result<(Solution, Option<Failure>)> {
    let (shape, dtype) = (system.matrix.shape, b.dtype());
    require_real(dtype)?;
    let tolerance = watch::tolerance(options.tolerance, dtype)?;
    let absolute = watch::tolerance(Some(options.absolute_tolerance), dtype)?;
    let unknowns = shape.iter().product();
    let mut watch =
        Watch::new(unknowns, options.max_iterations, options.check_every, options.progress)?;

    let guess = options.guess.map(|guess| checked_guess(&guess, shape, b)).transpose()?;
    let b = stored(b.reshaped(&[b.numel()])?)?;
    let size = norm(&system.defect(&b)?)?;
    ensure!(size.is_finite(), Argument, "the right-hand side is not finite");
    let mut goal = absolute.max(tolerance * size);
    let residual_of = |x: &Tensor| -> Result<_> {
        let residual = stored(&b - system.matrix.apply(x)?)?;
        Ok((norm(&system.defect(&residual)?)?, residual))
    };
    let zeros = || Tensor::zeros([unknowns], dtype, b.device());
    let mut x = stored(guess.filter(|_| size > 0.0).map_or_else(zeros, Ok)?)?;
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
        let correction = round(system, &stored(&residual * scale)?, course, &mut watch)?;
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
        if options.tolerance.is_none() && new_distance > goal {
            let rounding = system.rounding(&corrected, &b)?.min(MOST_ROUNDED * size);
            // The next round need not go far below what its result can show.
            aim = aim.max((rounding / 64.0).min(new_distance / 8.0));
            if new_distance <= rounding && (2.0 * new_distance > distance || watch.left() == 0) {
                goal = new_distance;
            }
        }
        (x, distance, residual) = (corrected, new_distance, new_residual);
        stalls += 1;
        if distance < best.1 {
            (best, stalls) = ((x.clone(), distance), 0);
        }
        match correction.end {
            _ if distance <= goal => {}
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

/// `guess` as a vector, if it has the `shape` of the solution and is otherwise like `b`.
fn checked_guess(guess: &Tensor, shape: &[usize], b: &Tensor) -> Result<Tensor> {
    b.raw().accepts(guess.raw())?;
    let (given, wanted) = (guess.shape(), shape);
    ensure!(given == wanted, Shape, "the guess has the shape {given:?}, not {wanted:?}");
    let (given, wanted) = (guess.dtype(), b.dtype());
    ensure!(given == wanted, DType, "the guess holds {given}, not {wanted}");
    guess.detach().reshaped(&[guess.numel()])
}

/// `tensor` in memory, so that the kernels that read it do not depend on how it was made.
fn stored(tensor: Tensor) -> Result<Tensor> {
    tensor.realize().map(|()| tensor)
}

/// `tensor` in memory of its own. A kernel that reads one buffer in two roles would be another one.
fn copied(tensor: &Tensor) -> Result<Tensor> {
    stored(tensor * 1.0)
}
