//! Knyazev's locally optimal block preconditioned conjugate gradients.
//!
//! Each iteration finds the best block in the span of the present one, its preconditioned residuals and its last move.
//! That basis is kept orthonormal, and loses the directions that rounding has made dependent, which is what keeps the
//! method stable near convergence. The host solves the eigenproblems of the basis's order.

use twinsor_core::{bail, ensure};

use super::{EigenOptions, Eigenpairs, Outcome, SEED, Which, judged};
use crate::autograd::unobserved;
use crate::real::{download, epsilon, require_real};
use crate::sparse::measure::{magnitude, with_random_signs};
use crate::sparse::operator::{Flattened, tracked_part};
use crate::sparse::watch::{self, CHECK_EVERY, Watch};
use crate::sparse::{Operator, Reason};
use crate::{DType, Device, Generator, Keep, Result, Tensor, linalg};

/// Random vectors that join the block, so that the last wanted pair converges even if the next value is near.
const GUARDS: usize = 2;
/// A residual within so many epsilons of the size of its terms is all that rounding allows.
const ROUNDINGS: f64 = 32.0;
/// The iterations in a row that may lower neither the values nor the residual.
const MOST_STALLS: usize = 30;

/// The extreme eigenpairs of a symmetric `A`, as many as `start` has columns, repeated values included. With a
/// `preconditioner` that is close to the inverse of a positive definite `A`, such as [`Amg`](crate::sparse::Amg), the
/// smallest take few iterations on any grid.
///
/// Both operators are given matrices of `n` rows. `start` is `[n, count]`, and may be random. If no tolerance is set, or
/// the value is within rounding of 0, a pair also passes once its residual is within 32 roundings of its terms.
///
/// # Errors
/// If the tolerance is not met: see [`Unconverged`](crate::sparse::Unconverged). If `start` is no finite matrix of 1 to
/// `n` columns, or `which` is not `Smallest` or `Largest`.
///
/// ```
/// # use twinsor::sparse::{Csr, EigenOptions, Which, lobpcg};
/// # use twinsor::{DType, Device, Generator, Tensor};
/// let a = Csr::from_triplets((0..20).map(|i| (i, i, (i / 2 + 1) as f64)), [20, 20], &Device::cpu())?;
/// let start = Tensor::randn([20, 3], DType::F64, a.device(), &Generator::new(0))?;
/// let pairs = lobpcg(&a, &start, Which::Smallest, None, EigenOptions::default())?;
/// assert_eq!(pairs.values.round().to_vec::<f64>()?, [1.0, 1.0, 2.0]);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[track_caller]
pub fn lobpcg(
    a: &dyn Operator,
    start: &Tensor,
    which: Which,
    preconditioner: Option<&dyn Operator>,
    options: EigenOptions<'_>,
) -> Result<Eigenpairs> {
    let _call = start.enter("sparse::lobpcg")?;
    require_real(start.dtype())?;
    let (order, count) = match *start.shape() {
        [order, count] if (1..=order).contains(&count) => (order, count),
        ref shape => bail!(Shape, "needs starting vectors of [n, 1 to n], not {shape:?}"),
    };
    ensure!(
        start.isfinite().all(..)?.to_scalar()?,
        Argument,
        "the starting vectors are not finite"
    );
    let sign = match which {
        Which::Smallest => 1.0,
        Which::Largest => -1.0,
        Which::LargestMagnitude => {
            bail!(Argument, "finds the smallest or the largest values: use `lanczos`")
        }
    };
    let tolerance = watch::tolerance(options.tolerance, start.dtype())?;
    let mut search = Search {
        operator: a,
        preconditioner,
        sign,
        count,
        tolerance,
        takes_rounding: options.tolerance.is_none(),
        watch: Watch::new(order, options.max_iterations, CHECK_EVERY, options.progress)?,
    };
    let outcome = unobserved(|| search.run(&start.detach()))?;
    judged(outcome, &tracked_part(a, start)?, tolerance)
}

struct Search<'a, 'callback> {
    operator: &'a dyn Operator,
    preconditioner: Option<&'a dyn Operator>,
    /// The search is for the smallest values of the operator times this.
    sign: f64,
    count: usize,
    tolerance: f64,
    takes_rounding: bool,
    watch: Watch<'callback>,
}

impl Search<'_, '_> {
    fn run(&mut self, start: &Tensor) -> Result<Outcome> {
        let (order, size) = (start.shape()[0], (self.count + GUARDS).min(start.shape()[0]));
        let random =
            Tensor::randn([order, size], start.dtype(), start.device(), &Generator::new(SEED))?;
        // The random vectors also make up for any starting ones that are dependent.
        let given = orthonormal(start.clone(), None)?;
        let basis = Tensor::cat(&[&given, &orthonormal(random, Some(&given))?], 1)?;
        let Some(weights) = self.lowest(&basis, size)? else {
            bail!(Numerical, "the operator gives values that are not finite");
        };
        let (mut block, mut moves) = (basis.matmul(&weights)?, None);

        let (mut best, mut least_sum, mut stalls) = (None::<Eigenpairs>, f64::INFINITY, 0);
        loop {
            block = &block / block.norm(2, Keep(0))?;
            let image = self.apply(&block)?;
            let values = (&block * &image).sum(0)?;
            let residuals = image - &block * &values;
            let (pairs, passes) = self.assessed(&block, &values, &residuals)?;
            self.watch.report(pairs.residual);
            if passes {
                return Ok((pairs, None));
            }
            let sum: f64 = download(&values)?[..self.count].iter().sum();
            let is_better = best.as_ref().is_none_or(|best| pairs.residual < best.residual);
            stalls = if is_better || sum < least_sum { 0 } else { stalls + 1 };
            least_sum = least_sum.min(sum - sum.abs() * ROUNDINGS * epsilon(block.dtype()));
            let kept = best.take().filter(|_| !is_better).unwrap_or(pairs);
            let best = best.insert(kept);
            best.iterations = self.watch.done;
            if stalls == MOST_STALLS || self.watch.left() == 0 {
                let reason =
                    if stalls == MOST_STALLS { Reason::Stagnation } else { Reason::IterationLimit };
                return Ok((best.clone(), Some(reason)));
            }

            let descents = match self.preconditioner {
                Some(inverse) => applied(inverse, &residuals, "preconditioner")?,
                None => residuals,
            };
            let others = Tensor::cat(&Vec::from_iter([descents].into_iter().chain(moves)), 1)?;
            let others = orthonormal(others, Some(&block))?;
            let basis = Tensor::cat(&[&block, &others], 1)?;
            let Some(weights) = self.lowest(&basis, size)? else {
                return Ok((best.clone(), Some(Reason::Breakdown)));
            };
            moves = Some(others.matmul(&weights.narrow(0, size, others.shape()[1])?)?);
            block = basis.matmul(&weights)?;
            self.watch.done += 1;
        }
    }

    fn apply(&self, block: &Tensor) -> Result<Tensor> {
        Ok(applied(self.operator, block, "operator")? * self.sign)
    }

    /// The Rayleigh-Ritz step: how the columns of an orthonormal `basis` make up its `size` best vectors.
    fn lowest(&self, basis: &Tensor, size: usize) -> Result<Option<Tensor>> {
        let projected = on_host(&basis.t()?.matmul(&self.apply(basis)?)?)?;
        if !projected.isfinite().all(..)?.to_scalar::<bool>()? {
            return Ok(None);
        }
        let (_, vectors) = linalg::eigh(&((&projected + projected.t()?) * 0.5))?;
        vectors.narrow(1, 0, size)?.to_dtype(basis.dtype()).to_device(basis.device()).map(Some)
    }

    /// The wanted pairs, and whether all of them pass.
    fn assessed(
        &self,
        block: &Tensor,
        values: &Tensor,
        residuals: &Tensor,
    ) -> Result<(Eigenpairs, bool)> {
        // The eigenvector of 0 may meet only zeros of the matrix, so the block's other values set a scale too.
        let scale = magnitude(values)?;
        let (vectors, values) = (block.narrow(1, 0, self.count)?, values.narrow(0, 0, self.count)?);
        let terms = self.apply(&with_random_signs(&vectors)?)?;
        let norms = |columns: &Tensor| download(&linalg::vector_norm(columns, 2, 0)?);
        let (mut residual, mut passes) = (0.0, true);
        for ((value, distance), terms) in
            download(&values)?.into_iter().zip(norms(residuals)?).zip(norms(&terms)?)
        {
            let terms = terms.max(scale);
            let rounding = ROUNDINGS * epsilon(block.dtype()) * terms;
            let is_zero = value.abs() <= rounding;
            let relative = if distance == 0.0 {
                0.0
            } else {
                distance / if is_zero { terms } else { value.abs() }
            };
            let is_rounded = distance <= rounding && (self.takes_rounding || is_zero);
            passes &= is_rounded || !is_zero && relative <= self.tolerance;
            residual = if relative.is_nan() { f64::INFINITY } else { relative.max(residual) };
        }
        let values = values * self.sign;
        Ok((Eigenpairs { values, vectors, iterations: self.watch.done, residual }, passes))
    }
}

fn applied(operator: &dyn Operator, block: &Tensor, role: &'static str) -> Result<Tensor> {
    let shape = block.shape();
    Flattened { operator, shape, image_shape: shape, role }.apply(block)?.reshaped(shape)
}

fn on_host(small: &Tensor) -> Result<Tensor> {
    Ok(small.to_device(&Device::cpu())?.to_dtype(DType::F64))
}

/// An orthonormal basis of what `columns` span beside the orthonormal columns of `known`. It is made twice over from the
/// eigenvectors of the Gram matrix (Stathopoulos and Wu).
fn orthonormal(columns: Tensor, known: Option<&Tensor>) -> Result<Tensor> {
    let largest = columns.abs().amax(Keep(0))?;
    let mut columns = (largest.gt(0) & largest.isfinite()).if_else(&columns / &largest, 0);
    // What is left of a unit vector in the second pass is noise unless it is most of it.
    for least in [None, Some(0.25)] {
        if let Some(known) = known {
            columns = &columns - known.matmul(&known.t()?.matmul(&columns)?)?;
        }
        let gram = on_host(&columns.t()?.matmul(&columns)?)?;
        let squares = gram.diagonal(0, 0, 1)?;
        let scales = if least.is_some() {
            squares.ones_like()?
        } else {
            squares.gt(0).if_else(squares.rsqrt(), 0)
        };
        let (values, vectors) = linalg::eigh(&(gram * &scales * scales.unsqueeze(1)?))?;
        let least = least.unwrap_or(8.0 * epsilon(columns.dtype()) * values.numel() as f64);
        let dropped = download(&values)?.iter().filter(|&&value| value <= least).count();
        let weights = scales.unsqueeze(1)? * vectors * values.rsqrt();
        let weights = weights.narrow(1, dropped, values.numel() - dropped)?;
        columns =
            columns.matmul(&weights.to_dtype(columns.dtype()).to_device(columns.device())?)?;
    }
    Ok(columns)
}
