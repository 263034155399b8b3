//! Pending values that would keep too much memory alive.
//!
//! A pending value holds what it reads. Once no tensor holds that memory too, the value alone keeps
//! it from the pool, and a small score may so keep a whole batch. Each value that reads much more
//! than it would take is therefore watched, and stored if that frees the memory.
//!
//! Time is the number of bytes that a thread has allocated, and each thread watches the values that
//! it made. So a value is left alone while ops are only being fused onto it, the cost of looking is
//! spread over the allocations, and one thread never changes what another one launches.

use std::cell::{Cell, RefCell};
use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use super::Pending;
use crate::lock;

/// However many values are watched, a thread looks at one again for so many bytes that it allocates.
const BYTES_PER_LOOK: usize = 4096;

/// The most that a pending value of `bytes` may keep alive.
pub(super) fn allowance(bytes: usize) -> usize {
    bytes.saturating_mul(3).saturating_add(4096)
}

thread_local! {
    static CLOCK: Cell<u64> = const { Cell::new(0) };
    static IS_BUSY: Cell<bool> = const { Cell::new(false) };
    static WATCHED: RefCell<Watchlist> = RefCell::default();
}

/// What threads were watching when they ended, for the next thread that allocates.
static ABANDONED: Mutex<Vec<Entry>> = Mutex::new(Vec::new());
static ANY_ABANDONED: AtomicBool = AtomicBool::new(false);

/// The bytes that this thread has allocated.
pub(super) fn now() -> u64 {
    CLOCK.get()
}

/// Watches `value`, of `bytes`, which reads `bytes_read` and whose oldest part was made at `born`.
pub(super) fn watch(value: &Arc<Pending>, bytes: usize, bytes_read: usize, born: u64) {
    // The op that is about to consume the value may allocate a smaller result first.
    let due = born.saturating_add(allowance(bytes) as u64).max(now() + bytes as u64 / 2 + 1);
    push(Entry { due, bytes_read, value: Arc::downgrade(value) });
}

/// Notes that `bytes` are about to be allocated, after [`release_before`].
pub(super) fn note_allocation(bytes: usize) {
    release_before(bytes);
    CLOCK.set(now().saturating_add(bytes as u64));
}

/// Stores the values that keep too much, of those whose turn comes within `bytes` from now.
pub(super) fn release_before(bytes: usize) {
    if IS_BUSY.get() {
        return;
    }
    let (_busy, horizon) = (Busy::enter(), now().saturating_add(bytes as u64));
    if ANY_ABANDONED.load(Relaxed) && ANY_ABANDONED.swap(false, Relaxed) {
        let abandoned = std::mem::take(&mut *lock(&ABANDONED));
        abandoned.into_iter().for_each(|entry| push(Entry { due: 0, ..entry }));
    }
    while let Ok(Some((entry, others))) =
        WATCHED.try_with(|list| list.borrow_mut().pop_due(horizon))
    {
        if entry.value.upgrade().is_some_and(|value| value.stays_pending_unless_wasteful()) {
            // Its inputs may be dropped at any time, and should go before they are allocated anew.
            let wait = (entry.bytes_read / 2).max((others + 1) * BYTES_PER_LOOK);
            push(Entry { due: horizon.saturating_add(wait as u64), ..entry });
        }
    }
}

fn push(entry: Entry) {
    // A thread that is ending has no list any more.
    let _ = WATCHED.try_with(|list| list.borrow_mut().push(entry));
}

/// While one is alive, this thread holds a lock that computing another value may need, and so stores
/// nothing that it was not asked to.
pub(crate) struct Busy(bool);

impl Busy {
    pub fn enter() -> Self {
        Self(IS_BUSY.replace(true))
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        IS_BUSY.set(self.0);
    }
}

#[derive(Default)]
struct Watchlist(BinaryHeap<Entry>);

impl Watchlist {
    fn push(&mut self, entry: Entry) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|entry| entry.value.strong_count() > 0);
            self.0.reserve(self.0.len());
        }
        self.0.push(entry);
    }

    /// An entry that is due by `time`, and the number of the others.
    fn pop_due(&mut self, time: u64) -> Option<(Entry, usize)> {
        self.0.peek().filter(|entry| entry.due <= time)?;
        Some((self.0.pop()?, self.0.len()))
    }
}

impl Drop for Watchlist {
    fn drop(&mut self) {
        let alive = self.0.drain().filter(|entry| entry.value.strong_count() > 0);
        let mut abandoned = lock(&ABANDONED);
        abandoned.extend(alive);
        ANY_ABANDONED.store(!abandoned.is_empty(), Relaxed);
    }
}

/// The greatest entry is the one that is due first.
struct Entry {
    due: u64,
    bytes_read: usize,
    value: Weak<Pending>,
}

impl Ord for Entry {
    fn cmp(&self, other: &Self) -> Ordering {
        other.due.cmp(&self.due)
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.due == other.due
    }
}

impl Eq for Entry {}
