//! Writes to parameters that a bad index must not reach, without a wait to learn of one.

use twinsor_core::RawTensor;
use twinsor_core::raw::OpenChecks;

use super::Param;
use super::gradients::check_alike;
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

/// New values for cells of one shape, which change together or not at all.
pub(crate) struct Update {
    pub(super) cells: Vec<Param>,
    pub(super) values: Vec<RawTensor>,
    pub(super) is_done: bool,
}

impl Update {
    /// Each cell keeps its value where the bool `skips` is true, as it must be if a check behind the values
    /// fails. With none, they depend on no check.
    ///
    /// # Errors
    /// If a value has failed, or has another shape, dtype or device than its cell.
    pub fn unless(skips: Option<&Tensor>, values: &[(&Param, &Tensor)]) -> Result<Self> {
        let chosen = |&(param, new): &(&Param, &Tensor)| {
            let new = new.detach();
            let value =
                skips.map_or_else(|| new.clone(), |it| it.if_else(param.get().detach(), &new));
            value.raw().status()?;
            check_alike(&param.leaf(), &value).map(|()| value.raw().clone())
        };
        let cells = values.iter().map(|&(param, _)| param.clone()).collect();
        Ok(Self {
            cells,
            values: values.iter().map(chosen).collect::<Result<_>>()?,
            is_done: false,
        })
    }

    /// Whether [`Param::apply`] has stored the values.
    pub fn is_done(&self) -> bool {
        self.is_done
    }
}
