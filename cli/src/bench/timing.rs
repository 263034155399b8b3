//! The method of timing, which `scripts/speed/timing.py` repeats step for step.
//!
//! A batch is a run of calls and one wait for the device. Each result is dropped before the next
//! call, as in a loop that reuses its memory.

use std::cell::Cell;
use std::time::{Duration, Instant};

use twinsor::{Device, Profile, Tensor};

use crate::Result;

const MOST_BATCHES: usize = 11;
/// A slow row stops early, once it has this many batches and has used up its patience.
const FEWEST_BATCHES: usize = 3;

/// A GPU that has stood idle, as it does for a check or a compile, needs up to this long to raise its clock. So a row
/// warms up for as long as has passed since the last was timed, within this limit.
const CLOCK_RISE: Duration = Duration::from_secs(1);

thread_local! {
    static LAST_TIMED: Cell<Instant> = Cell::new(Instant::now());
}

/// How long a row is timed for.
#[derive(Clone, Copy)]
pub struct Method {
    /// At the least. See [`CLOCK_RISE`].
    warm_up: Duration,
    /// Batches double in length until one takes this long.
    shortest_batch: Duration,
    patience: Duration,
    /// Whether one more call is profiled.
    pub profiles: bool,
}

pub struct Timing {
    /// The first call and the wait for it, with any kernels that it had to build.
    pub first: Duration,
    /// Seconds per call, in the median batch.
    pub median: f64,
    /// The kernels that one call launches.
    pub launches: u64,
    /// The buffers that it asks the driver for, which a steady loop should not.
    pub allocations: u64,
    /// The most memory that the device has held so far.
    pub peak_bytes: u64,
    pub profile: Option<Profile>,
}

impl Method {
    pub const THOROUGH: Self = Self::in_milliseconds(600, 15, 1000);
    /// For hundreds of rows.
    pub const QUICK: Self = Self::in_milliseconds(60, 4, 150);

    const fn in_milliseconds(warm_up: u64, shortest_batch: u64, patience: u64) -> Self {
        Self {
            warm_up: Duration::from_millis(warm_up),
            shortest_batch: Duration::from_millis(shortest_batch),
            patience: Duration::from_millis(patience),
            profiles: false,
        }
    }

    pub fn profiling(self, profiles: bool) -> Self {
        Self { profiles, ..self }
    }

    /// [`time`](Self::time) for a call whose results have yet to be realized.
    pub fn time_realized(
        self,
        device: &Device,
        call: impl Fn() -> Result<Vec<Tensor>>,
    ) -> Result<(Timing, Vec<Tensor>)> {
        self.time(device, || {
            let results = call()?;
            results.iter().try_for_each(Tensor::realize)?;
            Ok(results)
        })
    }

    /// Times `call`, which enqueues its work on `device`. Also returns the result of one more call.
    pub fn time<T>(self, device: &Device, call: impl Fn() -> Result<T>) -> Result<(Timing, T)> {
        let batch = |calls: u32| -> Result<Duration> {
            let start = Instant::now();
            (0..calls).try_for_each(|_| call().map(drop))?;
            device.synchronize()?;
            Ok(start.elapsed())
        };
        device.synchronize()?;
        let (last_timed, first) = (LAST_TIMED.get(), batch(1)?);
        let mut calls = 1;
        while batch(calls)? < self.shortest_batch {
            calls *= 2;
        }
        let warm_up = last_timed.elapsed().min(CLOCK_RISE).max(self.warm_up);
        let warming = Instant::now();
        while warming.elapsed() < warm_up {
            batch(calls)?;
        }
        let (start, mut batches) = (Instant::now(), Vec::new());
        while batches.len() < FEWEST_BATCHES
            || (batches.len() < MOST_BATCHES && start.elapsed() < self.patience)
        {
            batches.push(batch(calls)?);
        }
        LAST_TIMED.set(Instant::now());
        batches.sort_unstable();
        let median = batches[batches.len() / 2].as_secs_f64() / f64::from(calls);

        let profiler = self.profiles.then(|| device.profile()).transpose()?;
        let before = device.stats();
        let result = call()?;
        let after = device.stats();
        let profile = profiler.map(|profiler| profiler.finish()).transpose()?;
        let (launches, peak_bytes) = (after.launches - before.launches, after.peak_bytes_in_use);
        let allocations = after.allocations - before.allocations;
        Ok((Timing { first, median, launches, allocations, peak_bytes, profile }, result))
    }
}
