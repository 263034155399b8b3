//! A buffer on loan from the pool, with what the core has to know about its contents.

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use super::RawDevice;
use super::provenance::Provenance;
use crate::backend::Buffer;
use crate::lock;
use crate::raw::Pending;

/// A buffer that goes back to its pool when it is dropped.
pub struct Storage {
    buffer: Buffer,
    /// How much of the buffer was asked for.
    bytes: usize,
    /// `None` for a buffer that no pool lent.
    pub(super) lender: Option<RawDevice>,
    /// The bounds checks that the contents depend on.
    pub(super) provenance: Mutex<Provenance>,
    /// Pending values that will read the contents, and must do so before those change.
    readers: Mutex<Vec<Weak<Pending>>>,
    /// How many of the references to this storage are theirs.
    lazy_holds: AtomicUsize,
    /// Whether it is the copy that a write to a window had to make, because the original was shared.
    is_contended: AtomicBool,
    /// An [`OpHook`](super::OpHook)'s copy of the contents, until they change.
    pub(super) mirror: Mutex<Option<Arc<dyn Any + Send + Sync>>>,
}

impl Storage {
    /// The first `bytes` of a buffer from the pool of `lender`.
    pub(super) fn new(buffer: Buffer, bytes: usize, lender: Option<RawDevice>) -> Arc<Self> {
        let (provenance, readers, lazy_holds, is_contended, mirror) = Default::default();
        Arc::new(Self {
            buffer,
            bytes,
            lender,
            provenance,
            readers,
            lazy_holds,
            is_contended,
            mirror,
        })
    }

    pub(super) fn unpooled(buffer: Buffer) -> Arc<Self> {
        let bytes = buffer.bytes();
        Self::new(buffer, bytes, None)
    }

    /// What an empty tensor stands on. No op is ever run with it.
    pub(crate) fn empty() -> Arc<Self> {
        Self::unpooled(Buffer::new((), 0))
    }

    /// The memory.
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// The size of the contents, which the buffer may exceed.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The device whose pool lent the memory.
    pub(crate) fn lender(&self) -> Option<&RawDevice> {
        self.lender.as_ref()
    }

    /// Whether a pool lent the memory, which is then the core's to write.
    pub(crate) fn is_pooled(&self) -> bool {
        self.lender.is_some()
    }

    pub(crate) fn is_contended(&self) -> bool {
        self.is_contended.load(Relaxed)
    }

    pub(crate) fn mark_contended(&self) {
        self.is_contended.store(true, Relaxed);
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
            let storage = Self::unpooled(buffer);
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

    /// The readers that are still waiting.
    pub(crate) fn readers(&self) -> Vec<Arc<Pending>> {
        let mut waiting = Vec::new();
        lock(&self.readers).retain(|reader| {
            let before = waiting.len();
            waiting.extend(reader.upgrade().filter(|reader| reader.is_waiting()));
            waiting.len() > before
        });
        waiting
    }

    /// Notes that a value that has yet to be computed now has a reference to this storage.
    pub(crate) fn hold_lazily(&self) {
        self.lazy_holds.fetch_add(1, Relaxed);
    }

    /// Undoes [`hold_lazily`](Self::hold_lazily).
    pub(crate) fn release_lazily(&self) {
        self.lazy_holds.fetch_sub(1, Relaxed);
    }

    /// How many references pending values have, if there are only `others` beside theirs.
    pub(crate) fn lazy_holds_beside(self: &Arc<Self>, others: usize) -> Option<usize> {
        let holds = self.lazy_holds.load(Relaxed);
        (holds > 0 && Arc::strong_count(self) == holds + others).then_some(holds)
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
