//! Giving each buffer of an op its slot.

use std::sync::Arc;

use super::RawTensor;
use crate::Result;
use crate::device::{Storage, Storages};
use crate::op::{Operand, Slot};

/// The buffers of an op under construction. Each stands once, however many operands it serves.
#[derive(Default)]
pub(super) struct Bindings(pub Storages);

impl Bindings {
    pub fn slot(&mut self, storage: &Arc<Storage>) -> Slot {
        self.0.iter().position(|bound| Arc::ptr_eq(bound, storage)).unwrap_or_else(|| {
            self.0.push(storage.clone());
            self.0.len() - 1
        })
    }

    /// Realizes `tensor` and binds its memory.
    pub fn operand(&mut self, tensor: &RawTensor) -> Result<Operand> {
        let slot = self.slot(&tensor.storage()?);
        Ok(Operand { slot, dtype: tensor.dtype, layout: tensor.layout.clone() })
    }

    pub fn optional(&mut self, tensor: Option<&RawTensor>) -> Result<Option<Operand>> {
        tensor.map(|tensor| self.operand(tensor)).transpose()
    }
}
