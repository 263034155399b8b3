//! Counting iterations, and looking at their residuals only now and then.
//!
//! Reading a residual waits for the device, so steps are enqueued in windows, and the host looks once
//! after each. No step is guarded against convergence or breakdown. Tensors are values, so the state
//! before the window still stands: if the look finds that some step in it should have been the last,
//! the window is taken again up to that step. What came after it leaves no trace.

use twinsor_core::{Site, ensure};

use super::measure::read;
use crate::real::upload;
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

pub(super) struct Watch<'a> {
    pub done: usize,
    limit: usize,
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
        let limit = limit.unwrap_or(size.saturating_mul(10).max(1000));
        Ok(Self { done: 0, limit, check_every, callback })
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
    pub fn run<S: Iterate>(&mut self, mut state: S, course: Course) -> Result<(S, End)> {
        let like = state.square();
        let spare = upload(&[f64::INFINITY; COMPARED], &[COMPARED], like.dtype(), like.device())?;
        let (spare, before) = (spare.unbind(0)?, self.done);
        let mut norm = course.start;
        while self.left() > 0 {
            let (mut latest, mut squares) = (state.clone(), Vec::new());
            for _ in 0..self.window(course, self.done - before, norm) {
                latest = latest.step()?;
                squares.push(latest.square().clone());
            }
            let mut outcome = None;
            let least = read(&least_of(&squares, &spare)?)?.sqrt();
            let last = read(latest.square())?.sqrt();
            if !(least > course.target && last.is_finite()) {
                outcome = first_end(&squares, course.target, &mut norm)?;
            }
            let (steps, end) = outcome.unwrap_or((squares.len(), End::Spent));
            if steps == squares.len() {
                (state, norm) = (latest, last);
            } else {
                drop(latest);
                state = (0..steps).try_fold(state, |state, _| state.step())?;
            }
            self.done += steps;
            if steps > 0 {
                self.report(norm / course.unit);
            }
            if end != End::Spent {
                return Ok((state, end));
            }
        }
        Ok((state, End::Spent))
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

/// The number of steps that should have been taken, if one of `squares` ends the run, and why.
/// `norm` becomes the residual after those.
fn first_end(squares: &[Tensor], target: f64, norm: &mut f64) -> Result<Option<(usize, End)>> {
    for (before, square) in squares.iter().enumerate() {
        let next = read(square)?.sqrt();
        if !next.is_finite() {
            return Ok(Some((before, End::Breakdown)));
        }
        *norm = next;
        if next <= target {
            return Ok(Some((before + 1, End::Arrived)));
        }
    }
    Ok(None)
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
