//! A second try for work that ran out of memory.
//!
//! That is sound because an op that fails has changed nothing that it reads: see
//! [`backend`](crate::backend).

use super::pool::is_final;
use super::{RawDevice, Storage};
use crate::{Error, Result, lock, wait};

impl RawDevice {
    /// Makes the enqueued work start.
    pub fn flush(&self) -> Result<()> {
        self.retrying([], || self.backend().flush())
    }

    /// Waits for the enqueued work.
    pub fn synchronize(&self) -> Result<()> {
        self.ensure_may_wait()?;
        self.retrying([], || self.backend().synchronize())
    }

    /// Refuses a wait for this device on a thread that must not block.
    pub(crate) fn ensure_may_wait(&self) -> Result<()> {
        if self.backend().is_asynchronous() { wait::ensure_may_block() } else { Ok(()) }
    }

    /// Whether the host goes on where it could wait: to pace itself, or for a full round of bounds checks.
    pub(crate) fn runs_ahead(&self) -> bool {
        self.options().runs_ahead || !wait::may_block()
    }

    /// Drivers that allocate lazily run out of memory at a launch or a transfer. Such `work` on
    /// `storages` gets a second try, with the idle buffers released.
    pub(super) fn retrying<'a>(
        &self,
        storages: impl IntoIterator<Item = &'a Storage>,
        mut work: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        // What has been through the pool has had its second try, and names the sizes.
        let is_late = |error: &Error| matches!(error, Error::OutOfMemory(_)) && !is_final(error);
        match work() {
            Err(error) if is_late(&error) => {}
            outcome => return outcome,
        }
        self.make_room().and_then(|()| work()).map_err(|error| match is_late(&error) {
            true => {
                let asked = storages.into_iter().map(|storage| storage.buffer().bytes()).sum();
                lock(&self.0.pool).exhausted(asked, &error)
            }
            false => error,
        })
    }

    /// Releases the idle buffers, and waits until the driver has their memory back.
    pub(crate) fn make_room(&self) -> Result<()> {
        self.release_idle();
        super::pool::reclaim(self.backend())
    }
}
