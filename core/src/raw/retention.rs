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
static ABANDONED: Mutex<Vec<Weak<Pending>>> = Mutex::new(Vec::new());
static ANY_ABANDONED: AtomicBool = AtomicBool::new(false);

/// The bytes that this thread has allocated.
pub(super) fn now() -> u64 {
    CLOCK.get()
}

/// Watches `value`, of `bytes`, whose oldest part has been pending since `born`.
pub(super) fn watch(value: &Arc<Pending>, bytes: usize, born: u64) {
    // The op that is about to consume the value may allocate a smaller result first.
    let due = born.saturating_add(allowance(bytes) as u64).max(now() + bytes as u64 / 2 + 1);
    push(Entry { due, born, value: Arc::downgrade(value) });
}

/// Notes that `bytes` are about to be allocated, and stores the values that have kept too much for
/// too long.
pub(super) fn release_before(bytes: usize) {
    let now = now().saturating_add(bytes as u64);
    CLOCK.set(now);
    if IS_BUSY.get() {
        return;
    }
    let _busy = Busy::enter();
    if ANY_ABANDONED.load(Relaxed) && ANY_ABANDONED.swap(false, Relaxed) {
        let abandoned = std::mem::take(&mut *lock(&ABANDONED));
        abandoned.into_iter().for_each(|value| push(Entry { due: now, born: now, value }));
    }
    while let Ok(Some(entry)) = WATCHED.try_with(|list| list.borrow_mut().pop_due(now)) {
        let Some(value) = entry.value.upgrade() else { continue };
        if value.stays_pending_unless_wasteful() {
            // Looking again at twice the age keeps the total of all looks small.
            push(Entry { due: now.saturating_add((now - entry.born).max(1)), ..entry });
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

    fn pop_due(&mut self, now: u64) -> Option<Entry> {
        self.0.peek().filter(|entry| entry.due <= now)?;
        self.0.pop()
    }
}

impl Drop for Watchlist {
    fn drop(&mut self) {
        let alive =
            self.0.drain().map(|entry| entry.value).filter(|value| value.strong_count() > 0);
        let mut abandoned = lock(&ABANDONED);
        abandoned.extend(alive);
        ANY_ABANDONED.store(!abandoned.is_empty(), Relaxed);
    }
}

/// The greatest entry is the one that is due first.
struct Entry {
    due: u64,
    born: u64,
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
