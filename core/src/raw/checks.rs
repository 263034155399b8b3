//! Deferred bounds checks, for code that must not let a bad index into state that was good.
//!
//! Such code either [waits](OpenChecks::wait) for the outcome, or has the device choose between the
//! old value and the new by a [flag](OpenChecks::flag).

use super::retention::Busy;
use super::{Arg, RawTensor, Source};
use crate::device::{CheckSet, Failure, WORDS};
use crate::expr::Binary;
use crate::op::Fold;
use crate::{DType, Layout, RawDevice, Result};

/// Bounds checks whose outcome the host did not know when this was made.
#[derive(Clone)]
pub struct OpenChecks {
    checks: CheckSet,
    device: RawDevice,
}

impl OpenChecks {
    /// Those that `tensors`, which are on one device, depend on. This computes nothing.
    ///
    /// # Errors
    /// If a tensor has failed, or depends on a check that is known to have.
    pub fn behind(tensors: &[&RawTensor]) -> Result<Option<Self>> {
        let mut checks = CheckSet::default();
        tensors.iter().try_for_each(|tensor| tensor.add_checks(&mut checks))?;
        let open = tensors.first().filter(|_| !checks.is_empty());
        Ok(open.map(|tensor| Self { checks, device: tensor.device.clone() }))
    }

    /// Whether the host knows the outcome by now. All of a device's open checks settle together.
    pub fn is_settled(&self) -> bool {
        self.checks.open_words().is_none()
    }

    /// The first check that is known to have failed.
    pub fn failure(&self) -> Option<&Failure> {
        self.checks.failure()
    }

    /// Waits for the device, unless the outcome is known.
    ///
    /// # Errors
    /// If the device fails. A failed check is no error here.
    pub fn settle(&self) -> Result<()> {
        if self.is_settled() { Ok(()) } else { self.device.settle_all() }
    }

    /// [`settle`](Self::settle), with a failed check as the error.
    pub fn wait(&self) -> Result<()> {
        self.settle()?;
        self.checks.status()
    }

    /// A bool of rank 0 that is true if a check fails. It takes one launch and no wait, and depends
    /// on no check itself.
    pub fn flag(&self) -> Result<RawTensor> {
        let device = &self.device;
        // Nothing else may be computed while the fault buffer is locked.
        let _busy = Busy::enter();
        device.with_fault_buffer(|buffer| {
            let Some(open) = self.checks.open_words() else {
                return RawTensor::full(self.failure().is_some().into(), &[], DType::Bool, device);
            };
            // A word is 0 or 1, so it counts if the lowest bit of the shifted set is 1.
            let words = RawTensor::stored(buffer, Layout::contiguous(&[WORDS]), DType::U32, device);
            let place = RawTensor::positions(&[WORDS], device)?.cast(DType::U32)?;
            let mut bits = RawTensor::full(0.into(), &[], DType::U32, device)?;
            for first in (0..WORDS).step_by(32) {
                // A count that has wrapped, or is 32 or more, shifts every bit out.
                let (part, count) = ((open >> first) as u32, place.with(Binary::Sub, first)?);
                let shifted = RawTensor::binary(Binary::Shr, Arg::from(part), (&count).into())?;
                bits = bits.with(Binary::Or, &shifted)?;
            }
            let failed = words.with(Binary::And, &bits)?.with(Binary::Ne, 0)?;
            failed.fold(Fold::Max, &[0], DType::Bool)?.realized()?.reshape(&[])
        })
    }
}

impl RawTensor {
    /// Waits, if it has to, to learn whether the elements depend on an index out of range. This
    /// computes nothing.
    pub fn verify(&self) -> Result<()> {
        OpenChecks::behind(&[self])?.map_or(Ok(()), |checks| checks.wait())
    }

    /// Computes the value, and declares it right whatever the checks behind it find, because a
    /// [flag](OpenChecks::flag) has guarded it. No other value may share its memory.
    pub fn mark_guarded(&self) -> Result<()> {
        self.storage().map(|storage| storage.forget_checks())
    }

    pub(super) fn add_checks(&self, checks: &mut CheckSet) -> Result<()> {
        match &self.source {
            Source::Pending(pending) => pending.add_checks(&self.layout, checks),
            Source::Stored(storage) => storage.add_checks(&self.layout, checks),
            Source::Failed(error) => Err(error.clone()),
        }
    }
}
