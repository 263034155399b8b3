//! Spreading an op over the host's cores.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use twinsor_core::{Result, on_threads};

/// Elements handled at a time: few enough to stay in the cache.
pub const BLOCK: usize = 2048;

/// Elements that are worth starting a thread for.
const WORK_PER_THREAD: usize = 1 << 16;

/// `range` in pieces of at most `size`.
pub fn blocks(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(size).map(move |start| start..range.end.min(start + size))
}

/// Runs `work` over `0..count` in ranges of about a block, where each item handles `cost` elements.
/// The ranges do not depend on the number of threads, so neither does any result.
pub fn for_each(
    count: usize,
    cost: usize,
    work: &(dyn Fn(Range<usize>) -> Result<()> + Sync),
) -> Result<()> {
    let (size, next) = (BLOCK.div_ceil(cost), AtomicUsize::new(0));
    let drain = || loop {
        let start = next.fetch_add(size, Ordering::Relaxed);
        if start >= count {
            return Ok(());
        }
        work(start..count.min(start + size))?;
    };
    on_threads(count.min(count.saturating_mul(cost) / WORK_PER_THREAD), &drain)
}
