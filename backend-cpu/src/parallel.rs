//! Spreading an op over the host's cores.
//!
//! Threads are started for each large op. A work-stealing pool would be quicker to wake, but a
//! caller that is itself in such a pool would steal its own sibling tasks while it holds a tensor's
//! lock, and could deadlock on it.

use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use twinsor_core::{Result, error};

/// Elements handled at a time: few enough to stay in the cache.
pub const BLOCK: usize = 2048;

/// Elements that are worth starting a thread for.
const WORK_PER_THREAD: usize = 1 << 16;

pub fn threads() -> usize {
    static THREADS: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *THREADS
}

/// `range` in pieces of at most `size`.
pub fn blocks(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(size).map(move |start| start..range.end.min(start + size))
}

/// Runs `work` over `0..count` in ranges of about a block, where each item handles `cost` elements.
/// The ranges do not depend on the number of threads, so neither does any result.
pub fn for_each(
    count: usize,
    cost: usize,
    work: impl Fn(Range<usize>) -> Result<()> + Sync,
) -> Result<()> {
    let (size, next) = (BLOCK.div_ceil(cost), AtomicUsize::new(0));
    let drain = || loop {
        let start = next.fetch_add(size, Ordering::Relaxed);
        if start >= count {
            return Ok(());
        }
        work(start..count.min(start + size))?;
    };
    let wanted = threads().min(count).min(count.saturating_mul(cost) / WORK_PER_THREAD);
    thread::scope(|scope| {
        // A thread that cannot be started leaves its share to the others.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, drain).ok();
        let helpers: Vec<_> = (1..wanted).filter_map(spawn).collect();
        helpers.into_iter().fold(drain(), |result, helper| {
            result.and(helper.join().unwrap_or_else(|_| Err(error!(Driver, "a CPU thread failed"))))
        })
    })
}
