//! The parity suite: a catalogue of ops with their samples, and what runs it.

#[macro_use]
mod record;

mod arrangement;
mod catalogue;
mod compare;
mod data;
#[cfg(test)]
mod misuse;
mod report;
mod runner;
#[cfg(test)]
mod slopes;
mod steps;

use std::fmt;

use twinsor_core::wait::may_block;
use twinsor_core::{Site, ensure};

use self::record::Record;
pub use self::report::{Finding, Report, Verdict};
use self::runner::{Reads, Runner};
pub use self::steps::Steps;
use crate::{Device, Result};

/// An op in the catalogue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The name of the op, such as `argmax`, or of a way to combine ops, such as `epilogue`.
    pub name: &'static str,
    /// The name of its family, such as `reductions`.
    pub family: &'static str,
}

/// The ops that a [`Check`] runs, in its order.
pub fn entries() -> Vec<Entry> {
    catalogue::records().into_iter().map(|(entry, _)| entry).collect()
}

/// How far a [`Check`] has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The op that is about to run.
    pub entry: Entry,
    /// The number of ops that have run.
    pub done: usize,
    /// The number of ops in the check.
    pub total: usize,
}

/// A run of the catalogue, or of a part of it, on some devices.
///
/// The catalogue holds samples for every op: seeded data, at sizes around the edges of the kernels'
/// vectors, work-groups and tiles. A check runs them in each dtype and layout, and compares
/// every element with the built-in CPU's, and between devices of different backends.
///
/// Integers, copies and comparisons must be equal. A function may be off by a few units in the last
/// place, and a sum by a few of the size of its terms. Any NaN equals any other, the two zeros are
/// equal, and a device may flush a result that is denormal in f32 or f64.
///
/// ```
/// use twinsor::Device;
/// use twinsor::parity::Check;
///
/// let report = Check::new([Device::best()?]).only(["tanh"]).run()?;
/// assert!(report.agrees(), "{report}");
/// # Ok::<(), twinsor::Error>(())
/// ```
#[must_use]
pub struct Check<'a> {
    devices: Vec<Device>,
    names: Option<Vec<String>>,
    largest: Option<usize>,
    planted: Option<String>,
    progress: Box<dyn FnMut(Progress) + 'a>,
}

impl<'a> Check<'a> {
    /// The whole catalogue on each of `devices`.
    pub fn new(devices: impl IntoIterator<Item = Device>) -> Self {
        let devices = devices.into_iter().collect();
        Self { devices, names: None, largest: None, planted: None, progress: Box::new(drop) }
    }

    /// Only the ops and families of these names, as [`entries`] lists them.
    pub fn only(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { names: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Only the samples whose inputs have at most `elements` each, and those in one dtype and few
    /// layouts: for a driver that is slow, such as a simulator.
    pub fn thinned(self, elements: usize) -> Self {
        Self { largest: Some(elements), ..self }
    }

    /// Spoils the last element of each result that the devices give for the op of this name, to show that the check
    /// can fail.
    pub fn planted_fault(self, op: &str) -> Self {
        Self { planted: Some(op.into()), ..self }
    }

    /// Has [`run`](Self::run) call `callback` before each op.
    pub fn progress(self, callback: impl FnMut(Progress) + 'a) -> Self {
        Self { progress: Box::new(callback), ..self }
    }

    /// Runs the check. A wrong answer, or an op that a device fails to run, is in the report.
    ///
    /// # Errors
    /// If there is nothing to check, a name is not in the catalogue, [thinning](Self::thinned) leaves
    /// an op without a sample, or the reference fails.
    #[track_caller]
    pub fn run(mut self) -> Result<Report> {
        let records = self.records("Check::run")?;
        ensure!(may_block(), WouldBlock, "a browser runs a check only through `Check::steps`");
        let runner = Runner::new(&self.devices, Reads::Blocking, self.planted.as_deref());
        let mut findings = Vec::new();
        for (done, (entry, record)) in records.iter().enumerate() {
            (self.progress)(Progress { entry: *entry, done, total: records.len() });
            findings.extend(runner.run_now(*entry, record)?);
        }
        Ok(Report { findings })
    }

    /// The same check for a caller that must not block, as in a browser.
    ///
    /// # Errors
    /// As for [`run`](Self::run), before any op.
    #[track_caller]
    pub fn steps(self) -> Result<Steps> {
        let records = self.records("Check::steps")?;
        Ok(Steps { devices: self.devices, records, planted: self.planted, done: 0 })
    }

    #[track_caller]
    fn records(&self, caller: &'static str) -> Result<Vec<(Entry, Record)>> {
        let _call = Site::enter(caller);
        let mut records = catalogue::records();
        if let Some(names) = &self.names {
            let is = |entry: &Entry, name: &str| name == entry.name || name == entry.family;
            for name in names {
                let known = records.iter().any(|(entry, _)| is(entry, name));
                ensure!(known, Argument, "the catalogue has no op or family called `{name}`");
            }
            records.retain(|(entry, _)| names.iter().any(|name| is(entry, name)));
        }
        if let Some(elements) = self.largest {
            for (Entry { name, .. }, record) in &mut records {
                record.thin_out(elements);
                ensure!(
                    !record.samples.is_empty(),
                    Argument,
                    "each sample of {name} has an input of more than {elements} elements"
                );
            }
        }
        if let Some(name) = &self.planted {
            let runs = records.iter().any(|(entry, _)| entry.name == name);
            ensure!(runs, Argument, "the check runs no op called `{name}` to plant a fault in");
        }
        ensure!(!records.is_empty(), Argument, "needs at least one op");
        ensure!(!self.devices.is_empty(), Argument, "needs at least one device");
        Ok(records)
    }
}

impl fmt::Debug for Check<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Check")
            .field("devices", &self.devices)
            .field("only", &self.names)
            .field("thinned", &self.largest)
            .finish_non_exhaustive()
    }
}
