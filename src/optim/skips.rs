//! The steps that a bad index has cancelled.

use twinsor_core::raw::OpenChecks;

use crate::Result;

/// So many cancelled steps whose error no call has returned make a step return it.
const MAX_UNREPORTED: usize = 10;

#[derive(Default)]
pub(super) struct Skips {
    /// Those whose error a call has returned.
    reported: u64,
    /// The checks of each step that is still open, or has failed unreported.
    watched: Vec<OpenChecks>,
}

impl Skips {
    /// Notes a step that is cancelled if one of `checks` fails.
    ///
    /// # Errors
    /// The oldest error that no call has returned, once there are [`MAX_UNREPORTED`].
    pub fn note(&mut self, checks: Option<&OpenChecks>) -> Result<()> {
        self.watched.extend(checks.cloned());
        self.watched.retain(|checks| {
            if !checks.is_settled() {
                return true;
            }
            let is_reported = checks.failure().map(|failure| failure.is_reported());
            self.reported += u64::from(is_reported == Some(true));
            is_reported == Some(false)
        });
        let unreported: Vec<_> = self.watched.iter().filter_map(OpenChecks::failure).collect();
        if unreported.len() < MAX_UNREPORTED {
            return Ok(());
        }
        let mut errors: Vec<_> = unreported.iter().map(|failure| failure.report()).collect();
        Err(errors.swap_remove(0))
    }

    /// How many steps were cancelled. This waits for the outcome of those that are open.
    pub fn count(&self) -> Result<u64> {
        self.watched.iter().try_for_each(OpenChecks::settle)?;
        Ok(self.reported + self.watched.iter().filter_map(OpenChecks::failure).count() as u64)
    }
}

impl std::fmt::Debug for Skips {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Skips").field("reported", &self.reported).finish_non_exhaustive()
    }
}
