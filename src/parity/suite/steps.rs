//! A check that runs one op at a time, and never blocks.

use std::fmt;

use super::record::Record;
use super::runner::{Reads, Runner};
use super::{Entry, Finding, Progress};
use crate::{Device, Result};

/// A [`Check`](super::Check) that runs an op each time that it is asked to, without blocking.
///
/// An op that must see its data, such as `nonzero`, would have to wait for the device, and is
/// [not run](super::Verdict::NotRun). The built-in CPU computes the reference on the thread that polls.
///
/// ```
/// use twinsor::Device;
/// use twinsor::parity::Check;
///
/// # pollster::block_on(async {
/// let mut steps = Check::new([Device::best_async().await?]).only(["tanh"]).steps()?;
/// while let Some(findings) = steps.next_async().await {
///     findings?.iter().for_each(|finding| println!("{finding}"));
/// }
/// # Ok::<(), twinsor::Error>(()) }).unwrap();
/// ```
#[must_use]
pub struct Steps {
    pub(super) devices: Vec<Device>,
    pub(super) records: Vec<(Entry, Record)>,
    pub(super) planted: Option<String>,
    pub(super) done: usize,
}

impl Steps {
    /// The op that runs next, unless all have run.
    pub fn upcoming(&self) -> Option<Progress> {
        let &(entry, _) = self.records.get(self.done)?;
        Some(Progress { entry, done: self.done, total: self.records.len() })
    }

    /// Runs that op, and gives a finding for each dtype and pair of devices.
    ///
    /// In a browser, one shader that fails to compile costs its whole device. Such a device is opened anew, so that
    /// later ops are still checked.
    ///
    /// # Errors
    /// If the reference fails, or a lost device cannot be opened again.
    pub async fn next_async(&mut self) -> Option<Result<Vec<Finding>>> {
        let (entry, record) = self.records.get(self.done)?;
        let findings = async {
            for device in self.devices.iter_mut().filter(|it| it.raw().backend().is_lost()) {
                *device = device.reopened().await?;
            }
            let runner = Runner::new(&self.devices, Reads::Awaited, self.planted.as_deref());
            runner.run(*entry, record).await
        };
        let findings = findings.await;
        self.done += 1;
        Some(findings)
    }
}

impl fmt::Debug for Steps {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Steps")
            .field("devices", &self.devices)
            .field("upcoming", &self.upcoming())
            .finish_non_exhaustive()
    }
}
