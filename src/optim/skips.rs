//! The steps that a bad index, or a gradient that is not finite, has cancelled.

use std::collections::VecDeque;

use twinsor_core::raw::OpenChecks;
use twinsor_core::{Error, bail};

use crate::{Device, Result, Tensor};

/// So many steps whose bad index no call has reported make a step report it.
const MAX_UNREPORTED: usize = 10;
/// So many steps in a row whose gradients are not finite are an error.
const MAX_NOT_FINITE: usize = 10;
/// Outcomes are asked for whenever this many more steps are open, since a program need not read anything.
const POLL_INTERVAL: usize = 4;
/// The most bools that a search of several gradients stores.
const MOST_SEARCHED: usize = 1 << 25;

/// The op that [`finiteness_checks`] are made under.
pub(super) const STEP: &str = "Optimizer::step";

/// For each device of `gradients`, a tensor whose deferred check fails unless all of them there are finite.
pub(super) fn finiteness_checks(gradients: &[&Tensor]) -> Result<Vec<Tensor>> {
    let mut devices: Vec<&Device> = Vec::new();
    for gradient in gradients {
        if !devices.contains(&gradient.device()) {
            devices.push(gradient.device());
        }
    }
    let check = |device: &Device| {
        let (mut flags, mut count) = (Vec::new(), 0);
        for gradient in gradients.iter().filter(|gradient| gradient.device() == device) {
            let finite = gradient.isfinite();
            let finite = if finite.numel() > MOST_SEARCHED { finite.all(..)? } else { finite };
            if count + finite.numel() > MOST_SEARCHED {
                (flags, count) = (vec![Tensor::cat(&flags, 0)?.all(..)?.reshaped(&[1])?], 1);
            }
            count += finite.numel();
            flags.push(finite.reshaped(&[finite.numel()])?);
        }
        let finite = Tensor::cat(&flags, 0)?.all(..)?;
        finite.assert(&finite, "a gradient is not finite")
    };
    devices.into_iter().map(check).collect()
}

/// Whether `error` is that of one of [`finiteness_checks`]. A check's error names the op that made it, and a step makes
/// no others.
pub(super) fn is_not_finite(error: &Error) -> bool {
    matches!(error, Error::Argument(details) if details.op() == Some(STEP))
}

#[derive(Default)]
pub(super) struct Skips {
    /// Those that are in neither list.
    count: u64,
    /// The checks of each step whose outcome is open, oldest first.
    open: VecDeque<OpenChecks>,
    /// The checks of each step with a bad index whose error no call has returned.
    unreported: Vec<OpenChecks>,
    /// How many of the latest steps with a known outcome had gradients that were not finite.
    run: usize,
    longest_run: usize,
}

impl Skips {
    /// Notes a step that is cancelled if one of `checks` fails.
    ///
    /// # Errors
    /// The oldest error that no call has returned, once there are [`MAX_UNREPORTED`]. Or after [`MAX_NOT_FINITE`].
    pub fn note(&mut self, checks: Option<&OpenChecks>) -> Result<()> {
        match checks {
            Some(checks) => {
                self.open.push_back(checks.clone());
                self.take_settled();
                if !self.open.is_empty() && self.open.len().is_multiple_of(POLL_INTERVAL) {
                    checks.poll()?;
                    self.take_settled();
                }
            }
            None => self.run = 0,
        }
        self.verdict()
    }

    /// [`note`](Self::note) for a step whose gradients are already known not to be finite.
    pub fn note_not_finite(&mut self) -> Result<()> {
        self.take_settled();
        self.extend_run();
        self.verdict()
    }

    /// How many steps were cancelled. This waits for the outcome of those that are open.
    pub fn count(&self) -> Result<u64> {
        self.open.iter().try_for_each(OpenChecks::settle)?;
        let listed = self.open.iter().chain(&self.unreported).filter_map(OpenChecks::failure);
        Ok(self.count + listed.count() as u64)
    }

    fn take_settled(&mut self) {
        while self.open.front().is_some_and(OpenChecks::is_settled)
            && let Some(checks) = self.open.pop_front()
        {
            match checks.failure() {
                None => self.run = 0,
                Some(failure) if is_not_finite(failure.error()) => self.extend_run(),
                Some(_) => self.unreported.push(checks),
            }
        }
        let before = self.unreported.len();
        self.unreported.retain(|checks| checks.failure().is_some_and(|it| !it.is_reported()));
        self.count += (before - self.unreported.len()) as u64;
    }

    fn extend_run(&mut self) {
        (self.count, self.run) = (self.count + 1, self.run + 1);
        self.longest_run = self.longest_run.max(self.run);
    }

    fn verdict(&mut self) -> Result<()> {
        if self.unreported.len() >= MAX_UNREPORTED {
            let failures = self.unreported.iter().filter_map(OpenChecks::failure);
            return Err(Vec::from_iter(failures.map(|failure| failure.report())).swap_remove(0));
        }
        if self.longest_run >= MAX_NOT_FINITE {
            let run = std::mem::take(&mut self.longest_run);
            self.run = 0;
            bail!(
                Numerical,
                "{run} steps in a row were skipped, because their gradients were not finite. They \
                 changed no weight. `detect_anomaly` finds the op that makes a NaN"
            );
        }
        Ok(())
    }
}

impl std::fmt::Debug for Skips {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Skips").field("count", &self.count).finish_non_exhaustive()
    }
}
