//! What a backward pass over all ranks gives, and the bad batches that nobody has heard of.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use twinsor::{Gradients, Tensor};

use crate::error::{Error, Result};

/// So many bad batches whose loss no rank has read are an error, as they are on one device.
const MAX_UNREPORTED: usize = 10;

/// The gradients and the loss of a whole batch, which are the same on all ranks.
#[derive(Debug)]
#[must_use]
pub struct Step {
    /// For an optimiser, or for clipping first. After a bad batch they make the optimiser skip its step.
    pub gradients: Gradients,
    pub(super) loss: Result<Tensor>,
    pub(super) is_reported: Arc<AtomicBool>,
}

impl Step {
    /// Waits for the mean loss of all ranks' samples. This is not collective.
    ///
    /// # Errors
    /// If any rank's batch had an index out of range, or failed an assertion.
    #[track_caller]
    pub fn loss(&self) -> Result<f32> {
        self.is_reported.fetch_or(self.loss.is_err(), Ordering::Relaxed);
        Ok(self.loss.clone()?.to_scalar()?)
    }
}

/// The bad batches since any rank last read the loss of one.
#[derive(Debug, Default)]
pub(super) struct Unreported {
    errors: Vec<Error>,
    pub is_reported: Arc<AtomicBool>,
}

impl Unreported {
    /// Whether this rank has read such a loss since it was last asked.
    pub fn take_report(&self) -> bool {
        self.is_reported.swap(false, Ordering::Relaxed)
    }

    /// Notes a step, before which some rank `has_reported`. It fails with the oldest error once there are too many.
    pub fn note(&mut self, has_reported: bool, error: Option<&Error>) -> Result<()> {
        if has_reported {
            self.errors.clear();
        }
        if self.errors.len() >= MAX_UNREPORTED {
            return Err(std::mem::take(&mut self.errors).swap_remove(0));
        }
        self.errors.extend(error.cloned());
        Ok(())
    }
}
