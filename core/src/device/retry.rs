//! A second try for work that ran out of memory.

use super::pool::is_final;
use super::{RawDevice, Storage};
use crate::{Error, Result, lock};

impl RawDevice {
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
        self.release_idle();
        self.backend().synchronize()?;
        work().map_err(|error| match is_late(&error) {
            true => {
                let asked = storages.into_iter().map(|storage| storage.buffer().bytes()).sum();
                lock(&self.0.pool).exhausted(asked, &error)
            }
            false => error,
        })
    }
}
