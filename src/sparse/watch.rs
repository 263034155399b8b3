//! Counting iterations, and looking at their residuals only now and then.
//!
//! Reading a residual waits for the device, so steps are enqueued in windows, and the host looks once
//! after each. No step is guarded against convergence or breakdown. Tensors are values, so the state
//! before the window still stands: if the look finds that some step in it should have been the last,
//! the window is taken again up to that step. What came after it leaves no trace.
//!
//! The same serves a run that fails, whose residual need not have fallen to the end: the state before
//! the window with the least residual is kept, and stepped to that iterate only if it is asked for.

use twinsor_core::{Site, ensure};

use super::measure::read;
use crate::real::{download, upload};
use crate::{DType, Result, Tensor};

/// The most iterations between two looks, unless the user says otherwise.
pub(super) const CHECK_EVERY: usize = 64;

/// The squared residuals that one launch finds the least of.
const COMPARED: usize = 9;

/// What a solver tells its callback each time that it looks at the residual.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The iterations so far.
    pub iterations: usize,
    /// The method's own running estimate of the relative residual.
    pub residual: f64,
}

pub(super) type Callback<'a> = Box<dyn FnMut(Progress) + 'a>;

/// The state of a method that needs no history.
pub(super) trait Iterate: Clone {
    fn step(&self) -> Result<Self>;

    /// The squared norm of the residual after the last step, in memory.
    fn square(&self) -> &Tensor;
}

/// Why a run of iterations ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    /// The running residual met the target.
    Arrived,
    /// The iterations, or the room for them, are used up.
    Spent,
    Breakdown,
}

/// Where a run's residual starts and where it is to go, in the units that the run computes in.
#[derive(Clone, Copy)]
pub(super) struct Course {
    pub start: f64,
    pub target: f64,
    /// The residual that the user knows as 1.
    pub unit: f64,
}

/// How a run ended.
pub(super) struct Run<S> {
    pub last: S,
    pub end: End,
    /// An iterate whose running residual was less than the last one's.
    pub best: Option<Checkpoint<S>>,
}

/// The way back to the iterate with the least residual of a window.
pub(super) struct Checkpoint<S> {
    /// That residual.
    pub norm: f64,
    before: S,
    squares: Vec<Tensor>,
}

impl<S: Iterate> Checkpoint<S> {
    /// Takes the window again, up to that iterate.
    pub fn replay(self) -> Result<S> {
        let squares = download(&Tensor::stack(&self.squares, 0)?)?;
        let earlier = squares.iter().take_while(|square| square.sqrt() > self.norm).count();
        (0..=earlier).try_fold(self.before, |state, _| state.step())
    }
}

pub(super) struct Watch<'a> {
    pub done: usize,
    limit: usize,
    /// What [`renew`](Self::renew) allows, unless the user has set the limit.
    allowance: Option<usize>,
    check_every: usize,
    callback: Option<Callback<'a>>,
}

impl<'a> Watch<'a> {
    /// For a problem in `size` unknowns.
    pub fn new(
        size: usize,
        limit: Option<usize>,
        check_every: usize,
        callback: Option<Callback<'a>>,
    ) -> Result<Self> {
        ensure!(check_every > 0, Argument, "`check_every` must be at least 1");
        let default = size.saturating_mul(10).max(1000);
        let allowance = limit.is_none().then_some(default);
        Ok(Self { done: 0, limit: limit.unwrap_or(default), allowance, check_every, callback })
    }

    /// Begins another search, which has the default number of iterations to itself. A limit that the
    /// user has set holds for all searches together.
    pub fn renew(&mut self) {
        if let Some(allowance) = self.allowance {
            self.limit = self.done.saturating_add(allowance);
        }
    }

    /// The iterations that may still be taken.
    pub fn left(&self) -> usize {
        self.limit - self.done
    }

    pub fn report(&mut self, residual: f64) {
        if let Some(callback) = &mut self.callback {
            let _users_code = Site::resume(None);
            callback(Progress { iterations: self.done, residual });
        }
    }

    /// The steps to take before the next look, when `taken` have brought the residual to `norm`.
    /// Steps past the end are wasted, so windows grow only as the run does: faster where the rate so
    /// far says that the end is far, and not at all where it is near.
    pub fn window(&self, course: Course, taken: usize, norm: f64) -> usize {
        let mut steps = self.done.max(4);
        if norm < course.start {
            let rate = (course.start / norm).ln() / taken as f64;
            let ahead = (0.75 * (norm / course.target).ln() / rate) as usize;
            steps = ahead.clamp(2, steps.saturating_mul(4));
        }
        steps.min(self.check_every).min(self.left())
    }

    /// Steps from `state` to the first iterate that meets the target, or to the last that is finite
    /// or allowed.
    pub fn run<S: Iterate>(&mut self, mut state: S, course: Course) -> Result<Run<S>> {
        let like = state.square();
        let spare = upload(&[f64::INFINITY; COMPARED], &[COMPARED], like.dtype(), like.device())?;
        let (spare, before) = (spare.unbind(0)?, self.done);
        let (mut norm, mut end) = (course.start, End::Spent);
        let mut best: Option<Checkpoint<S>> = None;
        while end == End::Spent && self.left() > 0 {
            let (mut latest, mut squares) = (state.clone(), Vec::new());
            for _ in 0..self.window(course, self.done - before, norm) {
                latest = latest.step()?;
                squares.push(latest.square().clone());
            }
            let mut least = read(&least_of(&squares, &spare)?)?.sqrt();
            let (last, mut steps) = (read(latest.square())?.sqrt(), squares.len());
            if least > course.target && last.is_finite() {
                norm = last;
            } else {
                let norms;
                (norms, end) = up_to_first_end(&squares, course.target)?;
                (steps, norm) = (norms.len(), norms.last().copied().unwrap_or(norm));
                least = norms.into_iter().fold(f64::INFINITY, f64::min);
            }
            let is_whole = steps == squares.len();
            if least < best.as_ref().map_or(f64::INFINITY, |best| best.norm) {
                best = Some(Checkpoint { norm: least, before: state.clone(), squares });
            }
            state = if is_whole {
                latest
            } else {
                drop(latest);
                (0..steps).try_fold(state, |state, _| state.step())?
            };
            self.done += steps;
            if steps > 0 {
                self.report(norm / course.unit);
            }
        }
        Ok(Run { last: state, end, best: best.filter(|best| best.norm < norm) })
    }
}

/// The least of `squares`, or NaN if one is. Each launch is filled up with `spare` infinities, so
/// that one kernel serves windows of any length.
fn least_of(squares: &[Tensor], spare: &[Tensor]) -> Result<Tensor> {
    let mut least = spare[0].clone();
    for squares in squares.chunks(COMPARED - 1) {
        for square in squares.iter().chain(&spare[1 + squares.len()..]) {
            least = least.minimum(square);
        }
        least.realize()?;
    }
    Ok(least)
}

/// The residuals after the steps that should have been taken, and why no more.
fn up_to_first_end(squares: &[Tensor], target: f64) -> Result<(Vec<f64>, End)> {
    let mut norms = Vec::new();
    for square in squares {
        let norm = read(square)?.sqrt();
        if !norm.is_finite() {
            return Ok((norms, End::Breakdown));
        }
        norms.push(norm);
        if norm <= target {
            return Ok((norms, End::Arrived));
        }
    }
    Ok((norms, End::Spent))
}

/// The relative tolerance that the user asked for, or the usual one for `dtype`.
pub(super) fn tolerance(asked: Option<f64>, dtype: DType) -> Result<f64> {
    let tolerance = asked.unwrap_or(if dtype == DType::F32 { 1e-5 } else { 1e-8 });
    ensure!(
        tolerance >= 0.0 && tolerance.is_finite(),
        Argument,
        "a tolerance must be finite and not negative, not {tolerance}"
    );
    Ok(tolerance)
}
