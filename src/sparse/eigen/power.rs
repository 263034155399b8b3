//! Power iteration.

use super::{EigenOptions, Eigenpairs, Outcome, Problem, solve};
use crate::real::epsilon;
use crate::sparse::measure::read;
use crate::sparse::operator::Flattened;
use crate::sparse::watch::{CHECK_EVERY, Course, End, Iterate, Run, Watch};
use crate::sparse::{Operator, Reason};
use crate::{Result, Tensor};

/// The fewest steps from a random vector that check a pair.
const FEWEST_CHECKING_STEPS: usize = 32;

/// The eigenpair of `A` whose value is largest in magnitude, by applying `A` to `start` again and
/// again. `A` need not be symmetric, but that value must be real and stand alone: the error falls by
/// the ratio of the two largest magnitudes at each iteration. A random `start` serves.
///
/// A `start` that lacks the dominant eigenvector leads to a lesser pair. So as many steps again are
/// taken from a random vector, and the method goes on from there if that grows faster.
///
/// # Errors
/// If the tolerance is not met: see [`Unconverged`](crate::sparse::Unconverged). If `start` is zero or
/// not of finite f32 or f64, or `A` changes the shape or the dtype.
///
/// ```
/// use twinsor::sparse::{EigenOptions, power_iteration};
/// use twinsor::{Device, Tensor};
///
/// let a = Tensor::new([[2.0, 1.0], [1.0, 2.0]], &Device::cpu())?;
/// let start = Tensor::new([1.0, 0.0], a.device())?;
/// let pair = power_iteration(&a, &start, EigenOptions::default())?;
/// assert!((pair.values.to_scalar::<f64>()? - 3.0).abs() < 1e-8);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[track_caller]
pub fn power_iteration(
    a: &dyn Operator,
    start: &Tensor,
    options: EigenOptions<'_>,
) -> Result<Eigenpairs> {
    let _call = start.enter("sparse::power_iteration")?;
    solve(a, start, options, dominant_pair)
}

fn dominant_pair(problem: &mut Problem<'_>) -> Result<Outcome> {
    let Problem { operator, tolerance, .. } = *problem;
    let course = Course { start: 1.0, target: tolerance, unit: 1.0 };
    let mut run = problem.watch.run(State::at(operator, &problem.start)?, course)?;
    if run.end == End::Arrived {
        let steps = problem.watch.done.max(FEWEST_CHECKING_STEPS);
        let mut uncounted = Watch::new(0, Some(steps), CHECK_EVERY, None)?;
        let mut rival = uncounted.run(State::at(operator, &problem.random_vector()?)?, course)?;
        let margin = 1.0 + 4.0 * tolerance + 16.0 * epsilon(problem.start.dtype());
        let to_beat = run.last.growth()? * margin;
        if rival.last.growth()? > to_beat && rival.end == End::Spent {
            problem.watch.renew();
            rival = problem.watch.run(rival.last, course)?;
        }
        // The value of an unsymmetric matrix may be less accurate than its residual says.
        let is_same = read(&rival.last.vector.dot(&run.last.vector)?)?.abs() > 0.99;
        if rival.last.growth()? > to_beat && !is_same {
            run = rival;
        }
    }
    let Run { last, end, best } = run;
    let State { value, vector, square, .. } = best.map_or(Ok(last), |best| best.replay())?;
    let pair = problem.pairs(value.unsqueeze(0)?, &vector.unsqueeze(0)?, read(&square)?.sqrt())?;
    let failure = match end {
        End::Arrived => None,
        End::Spent => Some(Reason::IterationLimit),
        End::Breakdown => Some(Reason::Breakdown),
    };
    Ok((pair, failure))
}

/// Nothing here is a recurrence, so the running residual is the true one.
#[derive(Clone)]
struct State<'a> {
    operator: Flattened<'a>,
    vector: Tensor,
    image: Tensor,
    image_square: Tensor,
    /// The Rayleigh quotient.
    value: Tensor,
    square: Tensor,
}

impl<'a> State<'a> {
    /// The state before the first step from `start`.
    fn at(operator: Flattened<'a>, start: &Tensor) -> Result<Self> {
        Ok(Self {
            operator,
            vector: start.clone(),
            image: start.clone(),
            image_square: start.dot(start)?,
            value: Tensor::zeros([], start.dtype(), start.device())?,
            square: Tensor::full([], f64::INFINITY, start.dtype(), start.device())?,
        })
    }

    /// The factor by which the last step lengthened the vector.
    fn growth(&self) -> Result<f64> {
        Ok(read(&self.image_square)?.sqrt())
    }
}

impl Iterate for State<'_> {
    fn step(&self) -> Result<Self> {
        let vector = &self.image / self.image_square.sqrt();
        vector.realize()?;
        let image = self.operator.apply(&vector)?;
        let (value, image_square) = (vector.dot(&image)?, image.dot(&image)?);
        // A vector that is sent to zero has no error, but a norm that overflows must not hide one.
        let error = &image - &value * &vector;
        let norm = image_square.isinf().if_else(0, image_square.sqrt());
        let square = error.eq(0).if_else(0, error / norm).square().sum(..)?;
        Ok(Self { operator: self.operator, vector, image, image_square, value, square })
    }

    fn square(&self) -> &Tensor {
        &self.square
    }
}
