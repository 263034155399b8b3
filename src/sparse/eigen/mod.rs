//! A few eigenpairs of an operator: what the methods take and give.

mod lanczos;
mod lobpcg;
mod power;
mod small;

use std::fmt;

use twinsor_core::ensure;

pub use self::lanczos::{Which, lanczos};
pub use self::lobpcg::lobpcg;
pub use self::power::power_iteration;
use super::measure::{norm, scale_to_one};
use super::operator::{Flattened, tracked_part};
use super::watch::{self, CHECK_EVERY, Callback, Watch};
use super::{Operator, Progress, Reason, Unconverged};
use crate::autograd::unobserved;
use crate::real::require_real;
use crate::{Generator, Result, Tensor};

/// The seed of the methods' own random vectors. A start that the user draws must not be one of them.
const SEED: u64 = 0x4C41_4E43_5A4F_5321;

const NO_GRADIENT: &str = "an iterative eigensolver is not differentiable (`linalg::eigh` is)";

/// The settings of [`lanczos`], [`lobpcg`] and [`power_iteration`].
#[derive(Default)]
#[non_exhaustive]
#[must_use]
pub struct EigenOptions<'a> {
    tolerance: Option<f64>,
    max_iterations: Option<usize>,
    basis: Option<usize>,
    progress: Option<Callback<'a>>,
}

impl<'a> EigenOptions<'a> {
    /// The most that [`Eigenpairs::residual`] may be. The default is 1e-5 in f32, and 1e-8 in f64.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance: Some(tolerance), ..self }
    }

    /// The most iterations, each of which applies the operator once. The default is ten for each
    /// element of a vector, and at least 1,000, and as many again for each search from a new vector.
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self { max_iterations: Some(max_iterations), ..self }
    }

    /// The vectors that [`lanczos`] holds. More take fewer iterations. The default is one more than
    /// twice the pairs that are wanted, and at least 32.
    #[doc(alias = "ncv")]
    pub fn basis(self, basis: usize) -> Self {
        Self { basis: Some(basis), ..self }
    }

    /// What to call after each look at the residual.
    pub fn progress(self, callback: impl FnMut(Progress) + 'a) -> Self {
        Self { progress: Some(Box::new(callback)), ..self }
    }
}

impl fmt::Debug for EigenOptions<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EigenOptions")
            .field("tolerance", &self.tolerance)
            .field("max_iterations", &self.max_iterations)
            .field("basis", &self.basis)
            .finish_non_exhaustive()
    }
}

/// Eigenvalues and eigenvectors that meet the tolerance. If `A` is tracked, a backward pass that
/// reaches them is an error.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Eigenpairs {
    /// `[count]`, with the most extreme first.
    pub values: Tensor,
    /// Of norm 1, along a last axis after those of the starting vector: the columns of `[n, count]`.
    pub vectors: Tensor,
    /// The iterations that led to them.
    pub iterations: usize,
    /// The largest `‖A·v - λ·v‖ / |λ|` of any pair, computed afresh. [`lanczos`] says what stands
    /// in for a `λ` near 0.
    pub residual: f64,
}

/// A method's best pairs, and why it gave up if it did.
type Outcome = (Eigenpairs, Option<Reason>);

/// Runs `method`, and gives its pairs or the error of its giving up.
fn solve<'a>(
    operator: &'a dyn Operator,
    start: &'a Tensor,
    options: EigenOptions<'a>,
    method: impl FnOnce(&mut Problem<'a>) -> Result<Outcome>,
) -> Result<Eigenpairs> {
    let mut problem = Problem::new(operator, start, options)?;
    let (pairs, failure) = unobserved(|| method(&mut problem))?;
    let pairs = Eigenpairs { iterations: problem.watch.done, ..pairs };
    judged((pairs, failure), &tracked_part(operator, start)?, problem.tolerance)
}

/// The pairs, which depend on the tensor `of_operator`, or the error of missing `tolerance`.
fn judged((pairs, failure): Outcome, of_operator: &Tensor, tolerance: f64) -> Result<Eigenpairs> {
    let Eigenpairs { values, vectors, iterations, residual } = pairs;
    let [values, vectors] =
        [values, vectors].map(|part| part.without_gradient(&[of_operator], NO_GRADIENT));
    let Some(reason) = failure else {
        return Ok(Eigenpairs { values, vectors, iterations, residual });
    };
    Err(Unconverged { reason, iterate: vectors, iterations, residual }.into_error(tolerance))
}

/// A method's checked arguments.
struct Problem<'a> {
    operator: Flattened<'a>,
    /// A vector whose norm is near 1.
    start: Tensor,
    tolerance: f64,
    watch: Watch<'a>,
    random: Generator,
}

impl<'a> Problem<'a> {
    fn new(
        operator: &'a dyn Operator,
        start: &'a Tensor,
        options: EigenOptions<'a>,
    ) -> Result<Self> {
        let (shape, dtype, count) = (start.shape(), start.dtype(), start.numel());
        require_real(dtype)?;
        let start = start.detach().reshaped(&[count])?;
        start.realize()?;
        let size = norm(&start)?;
        ensure!(size > 0.0 && size.is_finite(), Argument, "the starting vector's norm is {size}");
        let start = start * scale_to_one(size, dtype);
        start.realize()?;
        Ok(Self {
            operator: Flattened { operator, shape, image_shape: shape, role: "operator" },
            start,
            tolerance: watch::tolerance(options.tolerance, dtype)?,
            watch: Watch::new(count, options.max_iterations, CHECK_EVERY, options.progress)?,
            random: Generator::new(SEED),
        })
    }

    /// A new vector of normal numbers.
    fn random_vector(&self) -> Result<Tensor> {
        let vector = self.start.randn_like(&self.random)?;
        vector.realize().map(|()| vector)
    }

    /// The pairs of `values` and of `vectors`, `[count, n]`.
    fn pairs(&self, values: Tensor, vectors: &Tensor, residual: f64) -> Result<Eigenpairs> {
        let vectors = vectors.t()?.reshaped(&[self.operator.shape, values.shape()].concat())?;
        Ok(Eigenpairs { values, vectors, iterations: self.watch.done, residual })
    }
}
