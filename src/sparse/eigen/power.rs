//! Power iteration.

use super::{EigenOptions, Eigenpairs, Problem};
use crate::sparse::measure::read;
use crate::sparse::operator::Flattened;
use crate::sparse::watch::{Course, End, Iterate};
use crate::sparse::{Operator, Reason};
use crate::{Result, Tensor, no_grad};

/// The eigenpair of `A` whose value is largest in magnitude, by applying `A` to `start` again and
/// again. `A` need not be symmetric, but that value must be real and stand alone: the error falls by
/// the ratio of the two largest magnitudes at each iteration. A random `start` serves.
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
    no_grad(|| {
        let mut problem = Problem::new(a, start, options)?;
        let Problem { operator, ref start, tolerance, .. } = problem;
        let first = State {
            operator,
            vector: start.clone(),
            image: start.clone(),
            image_square: start.dot(start)?,
            value: Tensor::zeros([], start.dtype(), start.device())?,
            square: Tensor::full([], f64::INFINITY, start.dtype(), start.device())?,
        };
        let course = Course { start: 1.0, target: tolerance, unit: 1.0 };
        let (last, end) = problem.watch.run(first, course)?;
        let reason = if end == End::Breakdown { Reason::Breakdown } else { Reason::IterationLimit };
        let residual = read(&last.square)?.sqrt();
        let pair = problem.pairs(last.value.unsqueeze(0)?, &last.vector.unsqueeze(0)?, residual)?;
        pair.judged(tolerance, reason)
    })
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
