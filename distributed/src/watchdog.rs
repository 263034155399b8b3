//! A thread that ends the process when it has waited too long for the other ranks.
//!
//! The launcher notices a rank that dies, but not one that is stuck. No MPI call can be cancelled, so there is no
//! returning an error from one: the process aborts, and the launcher then ends the others.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{process, thread};

use crate::error::Site;

/// As in PyTorch's backends for the host.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const TICK: Duration = Duration::from_millis(250);

pub struct Watchdog(Arc<Mutex<State>>);

struct State {
    timeout: Duration,
    waiting: Option<(Site, Instant)>,
}

impl Watchdog {
    /// The thread ends soon after the watchdog is dropped.
    pub fn start(rank: usize) -> io::Result<Self> {
        let state = Arc::new(Mutex::new(State { timeout: DEFAULT_TIMEOUT, waiting: None }));
        let watched = Arc::downgrade(&state);
        thread::Builder::new().name("twinsor-watchdog".into()).spawn(move || {
            while let Some(state) = watched.upgrade() {
                let State { timeout, waiting } = *lock(&state);
                if let Some((site, _)) = waiting.filter(|(_, since)| since.elapsed() > timeout) {
                    let message = site.says(format_args!(
                        "rank {rank} has waited {timeout:?} for the others, and ends the job. If one \
                         needs that long, use `World::set_timeout`"
                    ));
                    let _ = writeln!(io::stderr(), "{message}");
                    process::abort();
                }
                thread::sleep(TICK);
            }
        })?;
        Ok(Self(state))
    }

    pub fn set_timeout(&self, timeout: Duration) {
        lock(&self.0).timeout = timeout;
    }

    /// Runs `wait`, which must return within the timeout.
    pub fn watch<T>(&self, site: Site, wait: impl FnOnce() -> T) -> T {
        lock(&self.0).waiting = Some((site, Instant::now()));
        let result = wait();
        lock(&self.0).waiting = None;
        result
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
