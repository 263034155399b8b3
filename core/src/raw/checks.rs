//! Deferred bounds checks, for code that must not let a bad index into state that was good.
//!
//! Such code either [waits](OpenChecks::wait) for the outcome, or has the device choose between the
//! old value and the new by a [flag](OpenChecks::flag).

use std::sync::Arc;

use super::retention::Busy;
use super::{Arg, RawTensor, Source};
use crate::device::{CheckSet, Failure, Storage, WORDS};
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
        Ok(open.map(|tensor| Self::new(checks, &tensor.device)))
    }

    pub(super) fn new(checks: CheckSet, device: &RawDevice) -> Self {
        Self { checks, device: device.clone() }
    }

    /// Whether the host knows the outcome by now. A device's checks settle in the order of their ops.
    pub fn is_settled(&self) -> bool {
        self.checks.is_settled()
    }

    /// A check that is known to have failed.
    pub fn failure(&self) -> Option<&Failure> {
        self.checks.failure()
    }

    /// Waits for the device, unless the outcome is known.
    ///
    /// # Errors
    /// If the device fails. A failed check is no error here.
    pub fn settle(&self) -> Result<()> {
        if self.is_settled() { Ok(()) } else { self.device.settle(&|| self.is_settled()) }
    }

    /// Learns the outcomes that earlier calls of this asked for, if they have arrived, and asks for these. It does not
    /// wait.
    ///
    /// # Errors
    /// If the device fails.
    pub fn poll(&self) -> Result<()> {
        self.device.poll_checks()?;
        self.device.request_checks()
    }

    /// [`settle`](Self::settle), with a failed check as the error.
    pub fn wait(&self) -> Result<()> {
        self.settle()?;
        self.checks.status()
    }

    /// A bool of rank 0 that is true if a check fails. It takes no wait, and depends on no check itself.
    pub fn flag(&self) -> Result<RawTensor> {
        let device = &self.device;
        // Nothing else may be computed while the fault buffers are locked.
        let _busy = Busy::enter();
        device.with_open_words(&self.checks, |open| {
            let any_word = |(buffer, words)| any_is_set(buffer, words, device);
            let mut flags = open.into_iter().map(any_word);
            let first = flags.next().filter(|_| self.failure().is_none());
            let Some(first) = first else {
                return RawTensor::full(self.failure().is_some().into(), &[], DType::Bool, device);
            };
            flags
                .try_fold(first?, |any, flag| any.with(Binary::Or, &flag?))?
                .realized()?
                .reshape(&[])
        })
    }
}

/// Whether any of a set of `words` of a fault `buffer` is 1.
fn any_is_set(buffer: Arc<Storage>, words: u128, device: &RawDevice) -> Result<RawTensor> {
    // A word is 0 or 1, so it counts if the lowest bit of the shifted set is 1.
    let all = RawTensor::stored(buffer, Layout::contiguous(&[WORDS]), DType::U32, device);
    let place = RawTensor::positions(&[WORDS], device)?.cast(DType::U32)?;
    let mut bits = RawTensor::full(0.into(), &[], DType::U32, device)?;
    for first in (0..WORDS).step_by(32) {
        // A count that has wrapped, or is 32 or more, shifts every bit out.
        let (part, count) = ((words >> first) as u32, place.with(Binary::Sub, first)?);
        let shifted = RawTensor::binary(Binary::Shr, Arg::from(part), (&count).into())?;
        bits = bits.with(Binary::Or, &shifted)?;
    }
    all.with(Binary::And, &bits)?.with(Binary::Ne, 0)?.fold(Fold::Max, &[0], DType::Bool)
}

impl RawTensor {
    /// Waits, if it has to, to learn whether the elements depend on an index out of range. This
    /// computes nothing.
    pub fn verify(&self) -> Result<()> {
        OpenChecks::behind(&[self])?.map_or(Ok(()), |checks| checks.wait())
    }

    pub(super) fn add_checks(&self, checks: &mut CheckSet) -> Result<()> {
        match &self.source {
            Source::Pending(pending) => pending.add_checks(&self.layout, checks),
            Source::Stored(storage) => storage.add_checks(&self.layout, checks),
            Source::Failed(error) => Err(error.clone()),
        }
    }
}
