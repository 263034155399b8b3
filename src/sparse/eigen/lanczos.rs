//! The Lanczos method with full reorthogonalisation, and the thick restart of Wu and Simon.
//!
//! The device fills a basis. The host finds the eigenpairs of the operator's projection on it, which
//! is a small symmetric matrix. The device then keeps the best of those and fills the basis again.

use twinsor_core::ensure;

use super::small::{Pair, symmetric_eigenpairs};
use super::{EigenOptions, Eigenpairs, Problem};
use crate::real::{epsilon, upload};
use crate::sparse::krylov::Krylov;
use crate::sparse::measure::norm;
use crate::sparse::{Operator, Reason};
use crate::{Generator, Result, Tensor, no_grad};

/// How often the true residual may turn out larger than an estimate that met the tolerance.
const MOST_MISSES: usize = 3;

/// The end of the spectrum that [`lanczos`] looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Which {
    /// The highest values.
    Largest,
    /// The lowest values, negative ones first.
    Smallest,
    /// The values furthest from zero.
    LargestMagnitude,
}

/// The `count` most extreme eigenpairs of a symmetric `A`, by the restarted Lanczos method. A random
/// `start` serves. As with any method that follows one vector, an eigenvalue that stands several
/// times may be found only once.
///
/// # Errors
/// If the tolerance is not met, as it will not be if `A` is not symmetric: see
/// [`Unconverged`](crate::sparse::Unconverged). If `count` is 0, or more than the vectors have
/// elements, or than the basis or the iterations allow. If `start` is zero or not of finite f32 or
/// f64, or `A` changes the shape or the dtype.
///
/// ```
/// use twinsor::sparse::{Csr, EigenOptions, Which, lanczos};
/// use twinsor::{DType, Device, Generator, Tensor};
///
/// let a = Csr::from_triplets((0..100).map(|i| (i, i, i as f64)), [100, 100], &Device::cpu())?;
/// let start = Tensor::randn([100], DType::F64, a.device(), &Generator::new(0))?;
/// let pairs = lanczos(&a, &start, 2, Which::Largest, EigenOptions::default())?;
/// assert_eq!(pairs.values.round().to_vec::<f64>()?, [99.0, 98.0]);
/// assert_eq!(pairs.vectors.shape(), [100, 2]);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[doc(alias = "eigsh")]
#[track_caller]
pub fn lanczos(
    a: &dyn Operator,
    start: &Tensor,
    count: usize,
    which: Which,
    options: EigenOptions<'_>,
) -> Result<Eigenpairs> {
    let _call = start.enter("sparse::lanczos")?;
    let order = start.numel();
    ensure!((1..=order).contains(&count), Argument, "cannot find {count} of {order} eigenpairs");
    let room = options.basis.unwrap_or((2 * count + 1).max(32)).min(order);
    ensure!(
        room > count || room == order,
        Argument,
        "{count} pairs need a basis of more than that"
    );
    no_grad(|| {
        let problem = Problem::new(a, start, options)?;
        ensure!(problem.watch.left() >= count, Argument, "{count} pairs need as many iterations");
        let krylov = Krylov::new(&problem.start, room)?;
        let projection = Vec::new();
        Lanczos { problem, krylov, room, projection, random: Generator::new(0) }.run(count, which)
    })
}

struct Lanczos<'a> {
    problem: Problem<'a>,
    krylov: Krylov,
    room: usize,
    /// The rows of the projection's lower triangle.
    projection: Vec<Vec<f64>>,
    random: Generator,
}

impl Lanczos<'_> {
    fn run(mut self, count: usize, which: Which) -> Result<Eigenpairs> {
        let (tolerance, dtype) = (self.problem.tolerance, self.problem.start.dtype());
        let mut misses = 0;
        loop {
            let Some(coupling) = self.fill()? else {
                let Problem { start, .. } = &self.problem;
                let (value, vector) = (start.narrow(0, 0, 1)?, start.unsqueeze(0)?);
                let nothing = self.problem.pairs(value, &vector, f64::INFINITY)?;
                return nothing.judged(tolerance, Reason::Breakdown);
            };
            let mut pairs = symmetric_eigenpairs(&self.projection);
            let rank = |pair: &Pair| match which {
                Which::Largest => -pair.value,
                Which::Smallest => pair.value,
                Which::LargestMagnitude => -pair.value.abs(),
            };
            pairs.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
            let scale =
                pairs.iter().fold(f64::MIN_POSITIVE, |most, pair| pair.value.abs().max(most));
            // A pair's residual is what its share of the last vector sends out of the basis.
            let leak = |pair: &Pair| (coupling * pair.vector[pairs.len() - 1]).abs() / scale;
            let estimate = pairs[..count].iter().map(leak).fold(0.0, f64::max);
            self.problem.watch.report(estimate);

            let is_spent = self.problem.watch.left() == 0;
            let is_whole = pairs.len() == self.problem.start.numel();
            if estimate <= tolerance.max(epsilon(dtype)) || is_spent || is_whole {
                let found = self.measured(&pairs[..count], scale)?;
                misses += 1;
                if found.residual <= tolerance || is_spent || is_whole || misses == MOST_MISSES {
                    let reason = if is_spent { Reason::IterationLimit } else { Reason::Stagnation };
                    return found.judged(tolerance, reason);
                }
            }
            self.restart(&pairs[..(count + self.room) / 2])?;
        }
    }

    /// Steps until the basis is full or the iterations are spent. The result is the part of the last
    /// image that lies outside the basis, unless something is not finite.
    fn fill(&mut self) -> Result<Option<f64>> {
        let Problem { operator, start, watch, .. } = &mut self.problem;
        let mut coupling = 0.0;
        while self.krylov.steps < self.room && watch.left() > 0 {
            let seen = self.krylov.steps;
            for _ in 0..watch.left().min(self.room - seen) {
                self.krylov.step(&|vector| operator.apply(vector))?;
            }
            for image in self.krylov.images(seen)? {
                if !image.is_finite() {
                    return Ok(None);
                }
                watch.done += 1;
                self.projection.push(image.0[..=self.projection.len()].into());
                coupling = image.excess();
                // The basis spans an invariant subspace, which need not hold the pairs that are wanted.
                if coupling <= image.noise(start.dtype()) {
                    let fresh = start.rand_like(&self.random)?;
                    fresh.realize()?;
                    self.krylov.redirect(self.projection.len(), fresh)?;
                    coupling = 0.0;
                    break;
                }
            }
        }
        Ok(Some(coupling))
    }

    /// Shrinks the basis to `kept`, on which the projection is diagonal.
    fn restart(&mut self, kept: &[Pair]) -> Result<()> {
        self.krylov.compress(&self.vectors(kept)?)?;
        let row = |(before, pair): (usize, &Pair)| [vec![0.0; before], vec![pair.value]].concat();
        self.projection = kept.iter().enumerate().map(row).collect();
        Ok(())
    }

    /// `[pairs, n]`: the vectors that pairs of the projection stand for.
    fn vectors(&self, pairs: &[Pair]) -> Result<Tensor> {
        let weights: Vec<_> = pairs.iter().flat_map(|pair| &pair.vector).copied().collect();
        self.krylov.combined(&weights, [pairs.len(), self.projection.len()])
    }

    /// `pairs` on the device, with their true residual.
    fn measured(&self, pairs: &[Pair], scale: f64) -> Result<Eigenpairs> {
        let (vectors, mut worst) = (self.vectors(pairs)?, 0.0);
        for (pair, vector) in pairs.iter().zip(vectors.unbind(0)?) {
            let error = self.problem.operator.apply(&vector)? - vector * pair.value;
            error.realize()?;
            worst = std::cmp::max_by(worst, norm(&error)?.abs(), f64::total_cmp);
        }
        let values: Vec<_> = pairs.iter().map(|pair| pair.value).collect();
        let values = upload(&values, &[pairs.len()], vectors.dtype(), vectors.device())?;
        self.problem.pairs(values, &vectors, worst / scale)
    }
}
