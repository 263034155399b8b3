//! Which public function the user called, and from which line.
//!
//! A public function opens a [`Scope`]. While it is open, scopes opened on the same thread change
//! nothing, so an op composed of other ops reports its own name and its caller's line, however
//! deep the fault lies and through however many closures.

use std::cell::Cell;
use std::marker::PhantomData;
use std::panic::Location;

thread_local! {
    static CURRENT: Cell<Option<Site>> = const { Cell::new(None) };
    static CALLS: Cell<u64> = const { Cell::new(0) };
}

/// A call of a public function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    /// The function's name.
    pub op: &'static str,
    /// Where it was called.
    pub location: &'static Location<'static>,
}

impl Site {
    /// Notes that `op` was called, unless a call is already in progress.
    #[track_caller]
    pub fn enter(op: &'static str) -> Scope {
        let outer = CURRENT.get();
        CALLS.set(CALLS.get() + u64::from(outer.is_none()));
        CURRENT.set(outer.or(Some(Self { op, location: Location::caller() })));
        Scope { outer, on_this_thread: PhantomData }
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

impl Drop for Scope {
    fn drop(&mut self) {
        CURRENT.set(self.outer);
    }
}
