//! A buffer on loan from the pool, with what the core has to know about its contents.

use std::any::Any;
use std::sync::{Arc, Mutex, Weak};

use super::RawDevice;
use super::faults::Doubts;
use crate::backend::Buffer;
use crate::lock;
use crate::raw::Pending;

/// A buffer that goes back to its pool when it is dropped.
pub struct Storage {
    buffer: Buffer,
    /// `None` for a buffer that no pool lent.
    pub(super) lender: Option<RawDevice>,
    /// The index checks that the contents depend on.
    pub(super) doubts: Mutex<Doubts>,
    /// Pending values that will read the contents, and must do so before those change.
    readers: Mutex<Vec<Weak<Pending>>>,
    /// A [`Witness`](super::Witness)'s copy of the contents, until they change.
    pub(super) mirror: Mutex<Option<Arc<dyn Any + Send + Sync>>>,
}

impl Storage {
    pub(super) fn new(buffer: Buffer, lender: Option<RawDevice>) -> Arc<Self> {
        let (doubts, readers, mirror) = Default::default();
        Arc::new(Self { buffer, lender, doubts, readers, mirror })
    }

    /// What an empty tensor stands on. No op is ever run with it.
    pub(crate) fn empty() -> Arc<Self> {
        Self::new(Buffer::new((), 0), None)
    }

    /// The memory.
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// Whether the contents depend on an index that is, or may prove to be, out of range.
    pub(crate) fn is_doubtful(&self) -> bool {
        let mut open = Doubts::default();
        open.absorb(&lock(&self.doubts)).is_err() || !open.is_empty()
    }

    /// Whether a pool lent the memory, which is then the core's to write.
    pub(crate) fn is_pooled(&self) -> bool {
        self.lender.is_some()
    }

    pub(crate) fn forget_doubts(&self) {
        *lock(&self.doubts) = Doubts::default();
    }

    /// The storage of a user's `buffer`. Each has one on a device however often it is wrapped, so
    /// that different slots stay different buffers: `known` lists those of the device, and
    /// `is_same` recognises this one.
    pub fn foreign(
        buffer: Buffer,
        known: &Mutex<Vec<Weak<Self>>>,
        is_same: impl Fn(&Buffer) -> bool,
    ) -> Arc<Self> {
        let mut known = lock(known);
        known.retain(|storage| storage.strong_count() > 0);
        let found = known.iter().filter_map(Weak::upgrade).find(|it| is_same(&it.buffer));
        found.unwrap_or_else(|| {
            let storage = Self::new(buffer, None);
            known.push(Arc::downgrade(&storage));
            storage
        })
    }

    pub(crate) fn add_reader(&self, reader: &Arc<Pending>) {
        let mut readers = lock(&self.readers);
        if readers.len() == readers.capacity() {
            readers.retain(|reader| reader.upgrade().is_some_and(|reader| reader.is_waiting()));
            let live = readers.len();
            readers.reserve(live);
        }
        readers.push(Arc::downgrade(reader));
    }

    pub(crate) fn readers(&self) -> Vec<Arc<Pending>> {
        lock(&self.readers).iter().filter_map(Weak::upgrade).collect()
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Some(device) = &self.lender {
            let buffer = std::mem::replace(&mut self.buffer, Buffer::new((), 0));
            lock(&device.0.pool).give_back(buffer);
        }
    }
}
