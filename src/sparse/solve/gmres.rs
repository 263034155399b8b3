//! The generalised minimal residual method of Saad and Schultz, preconditioned on the right.
//!
//! The device builds the basis and the Hessenberg matrix. At each look, the host takes that matrix's
//! new columns into a least-squares problem of the size of one cycle.

use twinsor_core::ensure;

use super::{Correction, Solution, SolveOptions, System, solve};
use crate::sparse::Operator;
use crate::sparse::krylov::{Image, Krylov};
use crate::sparse::watch::{Course, End, Watch};
use crate::{DType, Result, Tensor};

/// Solves `A·x = b` by restarted GMRES, for any square `A`. An iteration applies `A` and the
/// preconditioner once each, and iterations are counted through all cycles. The residual never
/// rises, but may stagnate if the [`restart`](SolveOptions::restart) is too short.
///
/// # Errors
/// As [`cg`](super::cg), and if the restart is 0.
#[track_caller]
pub fn gmres(a: &dyn Operator, b: &Tensor, options: SolveOptions<'_>) -> Result<Solution> {
    let _call = b.enter("sparse::gmres")?;
    ensure!(options.restart > 0, Argument, "`restart` must be at least 1");
    let restart = options.restart.min(b.numel());
    solve(a, b, options, gmres, &|system, residual, course, watch| {
        cycle(system, residual, restart.min(watch.left()), course, watch)
    })
}

fn cycle(
    system: &System<'_>,
    residual: &Tensor,
    room: usize,
    course: Course,
    watch: &mut Watch<'_>,
) -> Result<Correction<'static>> {
    let mut krylov = Krylov::new(residual, room)?;
    let mut fit = LeastSquares::new(course.start);
    let mut end = None;
    while end.is_none() && krylov.steps < room {
        let seen = krylov.steps;
        for _ in 0..watch.window(course, seen, fit.residual()).min(room - seen) {
            krylov.step(&|vector| system.matrix.apply(&system.precondition(vector)?))?;
        }
        let mut images = krylov.images(seen)?.into_iter();
        end = images.find_map(|image| fit.take(image, course.target, residual.dtype()));
        if fit.columns.len() > seen {
            watch.done += fit.columns.len() - seen;
            watch.report(fit.residual() / course.unit);
        }
    }
    let weights = fit.solution();
    let correction = krylov.combined(&weights, [1, weights.len()])?.squeeze(0)?;
    // Within a cycle, the residual never rises.
    Ok(Correction {
        last: system.precondition(&correction)?,
        end: end.unwrap_or(End::Spent),
        best: None,
    })
}

/// The least `‖norm · e₁ - H·y‖`, with the Hessenberg matrix `H` made triangular by plane rotations as
/// its columns arrive.
struct LeastSquares {
    columns: Vec<Vec<f64>>,
    /// The cosine and sine of each.
    rotations: Vec<[f64; 2]>,
    /// The rotated right-hand side, whose last element no `y` can reach.
    side: Vec<f64>,
}

impl LeastSquares {
    fn new(norm: f64) -> Self {
        Self { columns: Vec::new(), rotations: Vec::new(), side: vec![norm] }
    }

    fn residual(&self) -> f64 {
        self.side[self.columns.len()].abs()
    }

    /// Adds a column unless it is a breakdown, and says why the cycle ends with it, if it does.
    fn take(&mut self, image: Image, target: f64, dtype: DType) -> Option<End> {
        let (noise, excess, is_finite) = (image.noise(dtype), image.excess(), image.is_finite());
        let (mut column, last) = (image.0, self.columns.len());
        for (row, &rotation) in self.rotations.iter().enumerate() {
            rotate(&mut column[row..], rotation);
        }
        let pivot = column[last].hypot(excess);
        if !is_finite || pivot <= noise {
            return Some(End::Breakdown);
        }
        let rotation = [column[last] / pivot, excess / pivot];
        self.side.push(0.0);
        rotate(&mut column[last..], rotation);
        rotate(&mut self.side[last..], rotation);
        self.rotations.push(rotation);
        self.columns.push(column);
        if self.residual() <= target {
            return Some(End::Arrived);
        }
        (excess <= noise).then_some(End::Spent)
    }

    fn solution(&self) -> Vec<f64> {
        let mut weights = self.side[..self.columns.len()].to_vec();
        for (last, column) in self.columns.iter().enumerate().rev() {
            let weight = weights[last] / column[last];
            weights.iter_mut().zip(&column[..last]).for_each(|(own, part)| *own -= weight * part);
            weights[last] = weight;
        }
        weights
    }
}

/// Turns the first two of `pair`.
fn rotate(pair: &mut [f64], [cosine, sine]: [f64; 2]) {
    (pair[0], pair[1]) = (cosine * pair[0] + sine * pair[1], cosine * pair[1] - sine * pair[0]);
}
