//! Sharing work among threads.
//!
//! Threads are started for each large job. A work-stealing pool would be quicker to wake, but a
//! caller that is itself in such a pool would steal its own sibling tasks while it holds a tensor's
//! lock, and could deadlock on it.

use std::thread;

use crate::{Result, error};

/// Runs `drain` on up to `count` threads, this one always among them. Each call must take work until
/// none is left, because a thread that cannot be started leaves its share to the others.
///
/// Starting a thread is much code, so this is not generic.
pub fn on_threads(count: usize, drain: &(dyn Fn() -> Result<()> + Sync)) -> Result<()> {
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
