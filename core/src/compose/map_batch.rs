//! A batch of maps, one after another.

use crate::backend::Call;
use crate::op::{MapBatch, Op};
use crate::{Result, error};

pub(crate) fn map_batch(op: &MapBatch, call: &Call<'_>) -> Result<()> {
    op.maps.iter().enumerate().try_for_each(|(number, map)| {
        call.device.enqueue(&Op::Map(map.clone()), call.storages).map_err(|cause| match number {
            0 => cause,
            // Earlier maps may have written in place, so this must not be an error that is tried again.
            _ => error!(Driver, "a batch of maps stopped midway: {}", cause.details().message()),
        })
    })
}
