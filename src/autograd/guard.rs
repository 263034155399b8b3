//! Writes to parameters that a bad index must not reach, without a wait to learn of one.

use twinsor_core::raw::OpenChecks;

use super::Param;
use crate::{Result, Tensor};

/// The bounds checks that some new values depend on, with their outcome on the device.
pub(crate) struct Guard {
    pub checks: OpenChecks,
    /// A bool of rank 0: whether one of them fails.
    pub failed: Tensor,
}

impl Guard {
    /// The guard for `values`, unless they are known to be sound. No flag could serve several
    /// devices, so values on those are waited for.
    ///
    /// # Errors
    /// If one has failed, or is known to depend on an index out of range.
    pub fn over(values: &[&Tensor]) -> Result<Option<Self>> {
        let values: Vec<_> = values.iter().map(|value| value.raw()).collect();
        if values.iter().any(|value| value.device() != values[0].device()) {
            return values.iter().try_for_each(|value| value.verify()).map(|()| None);
        }
        let guard =
            |checks: OpenChecks| Ok(Self { failed: Tensor::from_raw(checks.flag()?), checks });
        OpenChecks::behind(&values)?.map(guard).transpose()
    }
}

impl Param {
    /// [`set_all`](Self::set_all) without a wait: each cell keeps its value where the bool `skips` is
    /// true, as it must be if a check behind the values fails. With none, they depend on no check.
    pub(crate) fn set_all_unless(
        skips: Option<&Tensor>,
        values: &[(&Self, &Tensor)],
    ) -> Result<()> {
        let Some(skips) = skips else { return Self::set_all(values) };
        let choose =
            |&(param, new): &(&Self, &Tensor)| skips.if_else(param.get().detach(), new.detach());
        let chosen: Vec<_> = values.iter().map(choose).collect();
        Tensor::realize_all(&chosen.iter().collect::<Vec<_>>())?;
        chosen.iter().try_for_each(|value| value.raw().mark_guarded())?;
        Self::set_all(&values.iter().map(|&(param, _)| param).zip(&chosen).collect::<Vec<_>>())
    }
}
