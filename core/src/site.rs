//! Which public function the user called, and from which line.
//!
//! A public function opens a [`Scope`]. While it is open, scopes opened on the same thread change
//! nothing, so an op composed of other ops reports its own name and its caller's line, however
//! deep the fault lies and through however many closures.
//!
//! In an interpreter every op comes from the same few lines. A [`Label`] tells them apart.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::num::NonZeroU64;
use std::panic::Location;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use crate::{lock, with_local};

thread_local! {
    static CURRENT: Cell<Option<Site>> = const { Cell::new(None) };
    static CALLS: Cell<u64> = const { Cell::new(0) };
    static LABEL: Cell<Option<NonZeroU64>> = const { Cell::new(None) };
}

/// The text of each label that is alive. A site holds only its number, and so stays cheap to copy.
static LABELS: Mutex<BTreeMap<NonZeroU64, Arc<str>>> = Mutex::new(BTreeMap::new());

/// A call of a public function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    /// The function's name.
    pub op: &'static str,
    /// Where it was called.
    pub location: &'static Location<'static>,
    label: Option<NonZeroU64>,
}

impl Site {
    /// Notes that `op` was called, unless a call is already in progress.
    #[track_caller]
    pub fn enter(op: &'static str) -> Scope {
        let outer = CURRENT.get();
        CALLS.set(CALLS.get() + u64::from(outer.is_none()));
        CURRENT.set(outer.or(Some(Self { op, location: Location::caller(), label: LABEL.get() })));
        Scope { outer, on_this_thread: PhantomData }
    }

    /// The same call under another name.
    #[must_use]
    pub fn renamed(self, op: &'static str) -> Self {
        Self { op, ..self }
    }

    /// The text of the label that the call was made under, unless that has been dropped since.
    pub fn label(&self) -> Option<Arc<str>> {
        self.label.and_then(|number| lock(&LABELS).get(&number).cloned())
    }

    /// The call in progress on this thread.
    pub fn current() -> Option<Self> {
        CURRENT.get()
    }

    /// How many calls this thread has begun, which tells two calls from one line apart.
    pub(crate) fn calls() -> u64 {
        CALLS.get()
    }

    /// Makes `site` the call in progress: for work that an earlier call put off, and, with `None`,
    /// for calling back into the user's code.
    pub fn resume(site: Option<Self>) -> Scope {
        Scope { outer: CURRENT.replace(site), on_this_thread: PhantomData }
    }
}

/// Keeps a [`Site`] current until it is dropped.
#[must_use = "the call ends when the scope is dropped"]
#[derive(Debug)]
pub struct Scope {
    outer: Option<Site>,
    on_this_thread: PhantomData<*const ()>,
}

impl Scope {
    /// Whether the call is the user's own, and no step of another.
    pub fn is_outermost(&self) -> bool {
        self.outer.is_none()
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        CURRENT.set(self.outer);
    }
}

/// A name for some calls that is made at run time, such as that of a node of a model. Their errors, their rows in a
/// profile and a twin's reports show it, for as long as it lives.
#[derive(Debug)]
pub struct Label(NonZeroU64);

impl Label {
    /// A label with this text.
    pub fn new(text: impl Into<Arc<str>>) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let number = NonZeroU64::MIN.saturating_add(MADE.fetch_add(1, Ordering::Relaxed));
        lock(&LABELS).insert(number, text.into());
        Self(number)
    }

    /// Gives the label to the calls that `work` begins on this thread. It follows their work, however much
    /// later that runs.
    pub fn apply<T>(&self, work: impl FnOnce() -> T) -> T {
        with_local(&LABEL, Some(self.0), work)
    }
}

impl Drop for Label {
    fn drop(&mut self) {
        lock(&LABELS).remove(&self.0);
    }
}
