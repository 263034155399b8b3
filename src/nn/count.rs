//! Counts of updates, of which a failed check may have cancelled some.

use std::fmt;
use std::sync::{Arc, Mutex};

use twinsor_core::lock;
use twinsor_core::raw::OpenChecks;

use crate::deep_copy::clone_cell;

/// The most updates whose outcome is left open. One more waits for the device.
const MAX_OPEN: usize = 128;

/// A count that is stored as an i64 tensor, and lives on the host: it costs no launch, and a device
/// need not have i64.
pub(crate) struct Count(Arc<Mutex<Tally>>);

#[derive(Clone)]
struct Tally {
    sure: u64,
    /// Each of these counts too, unless it fails. They are in the order in which they settle.
    open: Vec<OpenChecks>,
}

impl Tally {
    /// The count, for which this waits if it has to.
    fn total(&self) -> u64 {
        // A device that cannot be read fails whatever is done with the count, too.
        let _ = self.open.last().map(OpenChecks::settle);
        let passed = self.open.iter().filter(|checks| checks.failure().is_none());
        self.sure.saturating_add(passed.count() as u64)
    }

    fn catch_up(&mut self) {
        if self.open.len() >= MAX_OPEN || self.open.last().is_some_and(OpenChecks::is_settled) {
            self.sure = self.total();
            self.open.clear();
        }
    }
}

impl Count {
    pub fn new(count: u64) -> Self {
        Self(Arc::new(Mutex::new(Tally { sure: count, open: Vec::new() })))
    }

    /// The count. This waits for the device if an outcome is open.
    pub fn get(&self) -> u64 {
        lock(&self.0).total()
    }

    pub fn set(&self, count: u64) {
        *lock(&self.0) = Tally { sure: count, open: Vec::new() };
    }

    /// How many updates are known to count, and how many more may.
    pub fn bounds(&self) -> (u64, usize) {
        let mut tally = lock(&self.0);
        tally.catch_up();
        (tally.sure, tally.open.len())
    }

    /// Adds an update, which counts unless one of `checks` fails. The open ones stay those that
    /// [`bounds`](Self::bounds) last gave.
    pub fn advance_unless(&self, checks: Option<&OpenChecks>) {
        let mut tally = lock(&self.0);
        match checks {
            Some(checks) => tally.open.push(checks.clone()),
            None => tally.sure = tally.sure.saturating_add(1),
        }
    }

    /// [`advance_unless`](Self::advance_unless), for a count whose bounds nothing asks for.
    pub fn tick_unless(&self, checks: Option<&OpenChecks>) {
        lock(&self.0).catch_up();
        self.advance_unless(checks);
    }
}

impl Clone for Count {
    fn clone(&self) -> Self {
        Self(clone_cell(&self.0, |cell| Mutex::new(lock(cell).clone())))
    }
}

impl fmt::Debug for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tally = lock(&self.0);
        f.debug_struct("Count").field("sure", &tally.sure).field("open", &tally.open.len()).finish()
    }
}
