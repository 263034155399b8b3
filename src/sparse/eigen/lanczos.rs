//! The Lanczos method with full reorthogonalisation, and the thick restart of Wu and Simon.
//!
//! The device fills a basis. The host finds the eigenpairs of the operator's projection on it, which
//! is a small symmetric matrix. The device then keeps the best of those and fills the basis again.
//!
//! A Krylov space holds only one direction of each eigenspace. So once the wanted pairs have
//! converged, they are kept, and the basis is filled from a random vector that is orthogonal to them.
//! If that search finds a better pair, another search follows. The method ends with one that finds none.

use twinsor_core::ensure;

use super::small::{Pair, symmetric_eigenpairs};
use super::{EigenOptions, Eigenpairs, Outcome, Problem, solve};
use crate::real::{download, epsilon, upload};
use crate::sparse::krylov::Krylov;
use crate::sparse::measure::{norm, read};
use crate::sparse::{Operator, Reason};
use crate::stable_sort::StableSort;
use crate::{Result, Tensor};

/// The residual that rounding may leave after many restarts, in units of `ε · ‖A‖`.
const ROUNDING: f64 = 1024.0;

/// The share of the allowed residual that estimates aim at. The rest is for rounding, and for what
/// the estimates cannot see of earlier searches.
const AIM: f64 = 0.25;

/// A search has found nothing once the first unwanted pair's residual is this share of its distance
/// from the wanted ones. It is about the probability, at most, of missing a better pair.
const SEPARATED: f64 = 1e-3;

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

impl Which {
    /// Lower for a value that is wanted more.
    fn rank(self, value: f64) -> f64 {
        match self {
            Self::Largest => -value,
            Self::Smallest => value,
            Self::LargestMagnitude => -value.abs(),
        }
    }
}

/// The `count` most extreme eigenpairs of a symmetric `A`, by the restarted Lanczos method. An
/// eigenvalue that stands several times is given as often. A random `start` serves.
///
/// Each pair meets `‖A·v - λ·v‖ ≤ tolerance · |λ|`. Where `λ` is too near 0 for rounding to allow
/// that, the residual must be as small as rounding allows, and meet the tolerance against the size of
/// a typical row of `A`. So a few huge entries excuse nothing.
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
    // A later search needs room beside the pairs that it keeps.
    let room = room.max(count + 3).min(order);
    solve(a, start, options, |problem| {
        ensure!(problem.watch.left() >= count, Argument, "{count} pairs need as many iterations");
        let (krylov, scale) = (Krylov::new(&problem.start, room)?, Scale::of(problem)?);
        Lanczos { problem, krylov, room, count, which, scale, projection: Vec::new() }.run()
    })
}

/// What a pair's residual is measured against.
struct Scale {
    tolerance: f64,
    epsilon: f64,
    /// The largest `|λ|` seen so far, which is nearly `‖A‖`.
    largest: f64,
    /// A few times the norm of a median row, which for evenly scaled rows is about `‖A‖` too.
    typical: f64,
}

impl Scale {
    fn of(problem: &Problem<'_>) -> Result<Self> {
        // Each element is the norm of its row times a normal number, whose median size is 0.67.
        let image = download(&problem.operator.apply(&problem.random_vector()?)?)?;
        let mut sizes: Vec<_> =
            image.into_iter().map(f64::abs).filter(|&size| size > 0.0).collect();
        let typical = match sizes.len() {
            0 => 0.0,
            count => 4.0 * *sizes.select_nth_unstable_by(count / 2, f64::total_cmp).1,
        };
        let (tolerance, epsilon) = (problem.tolerance, epsilon(problem.start.dtype()));
        Ok(Self { tolerance, epsilon, largest: 0.0, typical })
    }

    /// `|value|`, or more where the tolerance would ask for a residual below so many `roundings`.
    fn at(&self, value: f64, roundings: f64) -> f64 {
        let attainable = (roundings * self.epsilon / self.tolerance).min(1.0) * self.largest;
        value.abs().max(attainable.min(self.typical)).max(f64::MIN_POSITIVE)
    }

    /// `residual` as the tolerance applies to it.
    fn relative(&self, residual: f64, value: f64) -> f64 {
        residual / self.at(value, ROUNDING)
    }

    /// The estimated residual at which a pair has converged.
    fn aim(&self, value: f64) -> f64 {
        AIM * self.tolerance.max(self.epsilon) * self.at(value, 1.0)
    }
}

struct Lanczos<'a, 'b> {
    problem: &'b mut Problem<'a>,
    krylov: Krylov,
    room: usize,
    count: usize,
    which: Which,
    scale: Scale,
    /// The rows of the projection's lower triangle.
    projection: Vec<Vec<f64>>,
}

impl Lanczos<'_, '_> {
    fn run(mut self) -> Result<Outcome> {
        let (count, which, tolerance) = (self.count, self.which, self.problem.tolerance);
        // The pairs that the last search ended with, and their values.
        let mut found: Option<(Eigenpairs, Vec<f64>)> = None;
        // The least estimate of any cycle, and that cycle's vectors.
        let mut best: Option<(f64, Tensor)> = None;
        loop {
            let Some(coupling) = self.fill()? else {
                return self.give_up(None, best, Reason::Breakdown);
            };
            let mut pairs = symmetric_eigenpairs(&self.projection);
            pairs.stable_sort_by(|a, b| which.rank(a.value).total_cmp(&which.rank(b.value)));
            let sizes = pairs.iter().map(|pair| pair.value.abs());
            self.scale.largest = sizes.fold(self.scale.largest, f64::max);
            let (wanted, scale) = (&pairs[..count], &self.scale);

            // A pair's residual is what its share of the last vector sends out of the basis.
            let leak = |pair: &Pair| (coupling * pair.vector[pairs.len() - 1]).abs();
            let estimates = wanted.iter().map(|pair| scale.relative(leak(pair), pair.value));
            let estimate = estimates.fold(0.0, f64::max);
            self.problem.watch.report(estimate);

            let is_whole = pairs.len() == self.problem.start.numel();
            let has_converged = wanted.iter().all(|pair| leak(pair) <= scale.aim(pair.value));
            let is_separated = pairs.get(count).is_some_and(|next| {
                let gap = which.rank(next.value) - which.rank(wanted[count - 1].value);
                leak(next) <= scale.aim(next.value).max(SEPARATED * gap)
            });
            let has_improved = |values: &[f64]| {
                wanted.iter().zip(values).any(|(pair, &old)| {
                    scale.relative(which.rank(old) - which.rank(pair.value), old) > tolerance
                })
            };
            let is_new = found.as_ref().is_none_or(|(_, values)| has_improved(values));

            if is_whole || (has_converged && is_new) {
                let vectors = self.vectors(wanted)?;
                let measured = self.measured(&vectors)?;
                if measured.residual > tolerance || measured.residual.is_nan() {
                    return self.give_up(Some(measured), best, Reason::Stagnation);
                } else if is_whole {
                    return Ok((measured, None));
                }
                self.problem.watch.renew();
                if self.problem.watch.left() == 0 {
                    return Ok((measured, Some(Reason::IterationLimit)));
                }
                found = Some((measured, wanted.iter().map(|pair| pair.value).collect()));
                self.restart(wanted, &vectors)?;
                self.krylov.redirect(count, self.problem.random_vector()?)?;
                best = Some((estimate, vectors));
            } else if let Some((pairs, _)) = found.take_if(|_| is_separated && !is_new) {
                return Ok((pairs, None));
            } else if self.problem.watch.left() == 0 {
                let last = self.measured(&self.vectors(wanted)?)?;
                return self.give_up(Some(last), best, Reason::IterationLimit);
            } else {
                let kept = &pairs[..(count + self.room) / 2];
                let vectors = self.vectors(kept)?;
                self.restart(kept, &vectors)?;
                if best.as_ref().is_none_or(|(least, _)| estimate < *least) {
                    best = Some((estimate, vectors.narrow(0, 0, count)?));
                }
            }
        }
    }

    /// The better of the `last` pairs and those of the `best` cycle before them.
    fn give_up(
        &self,
        last: Option<Eigenpairs>,
        best: Option<(f64, Tensor)>,
        reason: Reason,
    ) -> Result<Outcome> {
        let earlier = best.map(|(_, vectors)| self.measured(&vectors)).transpose()?;
        let better =
            last.into_iter().chain(earlier).min_by(|a, b| a.residual.total_cmp(&b.residual));
        let start = &self.problem.start;
        let nothing =
            || self.problem.pairs(start.narrow(0, 0, 1)?, &start.unsqueeze(0)?, f64::INFINITY);
        Ok((better.map_or_else(nothing, Ok)?, Some(reason)))
    }

    /// Steps until the basis is full or the iterations are spent. The result is the part of the last
    /// image that lies outside the basis, unless something is not finite.
    fn fill(&mut self) -> Result<Option<f64>> {
        let (operator, dtype) = (self.problem.operator, self.problem.start.dtype());
        let mut coupling = 0.0;
        while self.krylov.steps < self.room && self.problem.watch.left() > 0 {
            let seen = self.krylov.steps;
            for _ in 0..self.problem.watch.left().min(self.room - seen) {
                self.krylov.step(&|vector| operator.apply(vector))?;
            }
            for image in self.krylov.images(seen)? {
                if !image.is_finite() {
                    return Ok(None);
                }
                self.problem.watch.done += 1;
                self.projection.push(image.0[..=self.projection.len()].into());
                coupling = image.excess();
                // The basis spans an invariant subspace, which need not hold the pairs that are wanted.
                if coupling <= image.noise(dtype) {
                    self.krylov.redirect(self.projection.len(), self.problem.random_vector()?)?;
                    coupling = 0.0;
                    break;
                }
            }
        }
        Ok(Some(coupling))
    }

    /// Shrinks the basis to the `vectors` of `kept`, on which the projection is diagonal.
    fn restart(&mut self, kept: &[Pair], vectors: &Tensor) -> Result<()> {
        self.krylov.compress(vectors)?;
        let row = |(before, pair): (usize, &Pair)| [vec![0.0; before], vec![pair.value]].concat();
        self.projection = kept.iter().enumerate().map(row).collect();
        Ok(())
    }

    /// `[pairs, n]`: the vectors that pairs of the projection stand for.
    fn vectors(&self, pairs: &[Pair]) -> Result<Tensor> {
        let weights: Vec<_> = pairs.iter().flat_map(|pair| &pair.vector).copied().collect();
        self.krylov.combined(&weights, [pairs.len(), self.projection.len()])
    }

    /// The pairs of `vectors`, with their true residual. Each value is a Rayleigh quotient computed
    /// afresh, which the rounding of larger values has not touched.
    fn measured(&self, vectors: &Tensor) -> Result<Eigenpairs> {
        let (mut pairs, mut worst) = (Vec::new(), 0.0);
        for vector in vectors.unbind(0)? {
            let image = self.problem.operator.apply(&vector)?;
            let value = read(&vector.dot(&image)?)? / read(&vector.dot(&vector)?)?;
            let error = image - &vector * value;
            error.realize()?;
            let residual = self.scale.relative(norm(&error)?, value).abs();
            worst = std::cmp::max_by(worst, residual, f64::total_cmp);
            pairs.push((value, vector));
        }
        pairs.stable_sort_by(|a, b| self.which.rank(a.0).total_cmp(&self.which.rank(b.0)));
        let (values, rows): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        let values = upload(&values, &[values.len()], vectors.dtype(), vectors.device())?;
        self.problem.pairs(values, &Tensor::stack(&rows, 0)?, worst)
    }
}
