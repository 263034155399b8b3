//! Sharing work among threads.
//!
//! Threads are started for each large job. A work-stealing pool would be quicker to wake, but a
//! caller that is itself in such a pool would steal its own sibling tasks while it holds a tensor's
//! lock, and could deadlock on it.

use std::sync::LazyLock;
use std::thread;

use crate::{Result, error};

/// How many threads can run at once. That is one on a platform without threads, such as a browser.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Runs `drain` on up to `count` threads, and on no more than there are [`cores`]. This one is always among them. Each
/// call must take work until none is left, because a thread that is not started leaves its share to the others.
///
/// Starting a thread is much code, so this is not generic.
pub fn on_threads(count: usize, drain: &(dyn Fn() -> Result<()> + Sync)) -> Result<()> {
    let count = count.min(cores());
    if count <= 1 {
        return drain();
    }
    thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, drain).ok();
        let others: Vec<_> = (1..count).filter_map(spawn).collect();
        others.into_iter().fold(drain(), |result, other| {
            result.and(other.join().unwrap_or_else(|_| Err(error!(Driver, "a thread failed"))))
        })
    })
}
