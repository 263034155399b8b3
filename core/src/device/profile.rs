//! Timing launches.
//!
//! While a device is profiled, each op runs with a [`Probe`], which the backend tells of each launch
//! and how to learn its times later. Nothing waits for the device until the profile ends. At other
//! times an op pays for reading one flag.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::op::Op;
use crate::{Result, lock};

/// Gives the start and the end of a launch that has finished, in nanoseconds from any origin.
pub type Timing = Box<dyn FnOnce() -> Result<Range<u64>> + Send>;

/// Collects the launches of one op.
#[derive(Default)]
pub struct Probe(Mutex<Vec<(String, Timing)>>);

impl Probe {
    /// Notes a launch of `kernel`.
    pub fn launched(&self, kernel: &str, timing: Timing) {
        lock(&self.0).push((kernel.into(), timing));
    }
}

#[derive(Default)]
pub(super) struct Profiler {
    is_on: AtomicBool,
    probes: Mutex<Vec<Probe>>,
}

impl Profiler {
    /// Calls `enqueue`, with a probe if the device is being profiled.
    pub fn observe(
        &self,
        _op: &Op,
        enqueue: impl FnOnce(Option<&Probe>) -> Result<()>,
    ) -> Result<()> {
        if !self.is_on.load(Relaxed) {
            return enqueue(None);
        }
        let probe = Probe::default();
        enqueue(Some(&probe))?;
        lock(&self.probes).push(probe);
        Ok(())
    }
}
