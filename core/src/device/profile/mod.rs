//! Timing launches.
//!
//! While a device is profiled, each op runs with a [`Probe`], which the backend tells of each launch
//! and how to learn its times later. Nothing waits for the device until the profile ends. At other
//! times an op pays for reading one flag.

mod cost;

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use web_time::Instant;

use super::RawDevice;
use crate::op::Op;
use crate::{Result, Shape, Site, ensure, lock};

/// Where the times of a profile come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clock {
    /// The device's own timestamps, at the start and the end of each kernel.
    Device,
    /// The host's clock, around each op. This is for the built-in CPU, whose ops run on the host.
    Host,
}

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

/// An op that ran during a profile.
#[derive(Clone, Debug)]
pub struct Record<T = Range<u64>> {
    /// The public functions whose work it did.
    pub ops: Vec<&'static str>,
    /// The labels of those calls.
    pub labels: Vec<Arc<str>>,
    /// The call that asked for it.
    pub site: Option<Site>,
    /// Of its first output.
    pub shape: Shape,
    /// What it had to read and write, with each element counted once.
    pub bytes: u64,
    /// Its floating-point operations.
    pub flops: u64,
    /// Each kernel's name and times. There is at least one.
    pub launches: Vec<(String, T)>,
}

#[derive(Default)]
pub(super) struct Profiler {
    is_on: AtomicBool,
    session: Mutex<Option<Session>>,
}

struct Session {
    clock: Clock,
    began: Instant,
    records: Vec<Record<Timing>>,
}

impl Profiler {
    /// Calls `enqueue`, with a probe if the device is being profiled.
    pub fn observe(
        &self,
        op: &Op,
        enqueue: impl FnOnce(Option<&Probe>) -> Result<()>,
    ) -> Result<()> {
        if !self.is_on.load(Relaxed) {
            return enqueue(None);
        }
        let (probe, start) = (Probe::default(), Instant::now());
        enqueue(Some(&probe))?;
        let end = Instant::now();

        let mut session = lock(&self.session);
        let Some(Session { clock, began, records }) = &mut *session else { return Ok(()) };
        if *clock == Clock::Host {
            let [start, end] = [start, end].map(|at| (at - *began).as_nanos() as u64);
            probe.launched(op.description().family(), Box::new(move || Ok(start..end)));
        }
        // A composition launches nothing itself: its parts have been recorded.
        let launches = std::mem::take(&mut *lock(&probe.0));
        if !launches.is_empty() {
            records.push(Record {
                ops: cost::callers(op, |site| Some(site.op)),
                labels: cost::callers(op, |site| site.label()),
                site: Site::current(),
                shape: op.outputs().first().map(|out| out.layout.shape.clone()).unwrap_or_default(),
                bytes: cost::bytes(op),
                flops: op.description().flops(),
                launches,
            });
        }
        Ok(())
    }
}

impl RawDevice {
    /// Begins to record what is enqueued.
    pub fn start_profile(&self) -> Result<Clock> {
        let clock = self.backend().clock()?;
        let mut session = lock(&self.0.profiler.session);
        ensure!(session.is_none(), Device, "{self} is being profiled already");
        *session = Some(Session { clock, began: Instant::now(), records: Vec::new() });
        self.0.profiler.is_on.store(true, Relaxed);
        Ok(clock)
    }

    /// Stops recording. What is returned waits for the device, and gives the records.
    pub fn stop_profile(&self) -> impl FnOnce() -> Result<Vec<Record>> {
        let mut session = lock(&self.0.profiler.session);
        self.0.profiler.is_on.store(false, Relaxed);
        let records = session.take().map(|session| session.records).unwrap_or_default();
        move || {
            self.synchronize()?;
            records.into_iter().map(Record::timed).collect()
        }
    }
}

impl Record<Timing> {
    fn timed(self) -> Result<Record> {
        let Self { ops, labels, site, shape, bytes, flops, launches } = self;
        let launches = launches.into_iter().map(|(kernel, timing)| Ok((kernel, timing()?)));
        Ok(Record {
            ops,
            labels,
            site,
            shape,
            bytes,
            flops,
            launches: launches.collect::<Result<_>>()?,
        })
    }
}
