//! The hook by which a twin sees every op.

use std::any::Any;
use std::sync::Arc;

use super::{DeviceInfo, Storage};
use crate::backend::Backend;
use crate::op::Op;
use crate::{Result, lock};

/// Stands between [`execute`](super::RawDevice::execute) and the backend.
pub trait OpHook: Any + Send + Sync {
    /// What the device says of itself, in place of what its backend says.
    fn info(&self) -> &DeviceInfo;

    /// Calls `enqueue` once, which runs `op` on `backend`. The ops of a composition come here too,
    /// on the same thread, from inside that call.
    ///
    /// The device's index checks may be locked, so memory must be read through `backend`.
    fn watch(
        &self,
        op: &Op,
        storages: &[Arc<Storage>],
        backend: &dyn Backend,
        enqueue: &dyn Fn() -> Result<()>,
    ) -> Result<()>;
}

impl Storage {
    /// What `copy` makes of the contents. It is kept until they change, unless the memory is not the
    /// pool's, and so may change unseen.
    pub fn mirror<T: Any + Send + Sync>(&self, copy: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let mut kept = lock(&self.mirror);
        if let Some(mirror) = kept.clone().and_then(|mirror| mirror.downcast().ok()) {
            return Ok(mirror);
        }
        let mirror = Arc::new(copy()?);
        if self.is_pooled() {
            *kept = Some(mirror.clone());
        }
        Ok(mirror)
    }

    /// Notes that the contents change. An op hook does so for the ops that it watches; anything else
    /// that writes to a tensor's memory has to.
    pub fn forget_mirror(&self) {
        *lock(&self.mirror) = None;
    }
}
