//! What a checkpointed closure read of shared state, so that it reads the same when it runs again.
//!
//! Parameters, modes and generators may all have changed by then. Each of their reads goes through [`taped`].

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

/// For each piece of state, the values that were read of it, in order.
#[derive(Clone, Default)]
pub(super) struct Tape(HashMap<(TypeId, u64), VecDeque<Arc<dyn Any + Send + Sync>>>);

/// One run of a closure.
struct Run {
    tape: Tape,
    is_replay: bool,
}

thread_local! {
    /// Checkpoints nest. The innermost is last.
    static RUNS: RefCell<Vec<Run>> = const { RefCell::new(Vec::new()) };
}

impl Tape {
    /// Runs `work`, and notes what it reads.
    pub fn record<T>(work: impl FnOnce() -> T) -> (T, Self) {
        Run { tape: Self::default(), is_replay: false }.around(work)
    }

    /// Runs `work`, whose reads give what they gave then.
    pub fn replay<T>(&self, work: impl FnOnce() -> T) -> T {
        Run { tape: self.clone(), is_replay: true }.around(work).0
    }
}

impl Run {
    fn around<T>(self, work: impl FnOnce() -> T) -> (T, Tape) {
        struct Pop;

        impl Drop for Pop {
            fn drop(&mut self) {
                RUNS.with_borrow_mut(Vec::pop);
            }
        }

        RUNS.with_borrow_mut(|runs| runs.push(self));
        let _pop = Pop;
        let result = work();
        let tape =
            RUNS.with_borrow_mut(|runs| runs.last_mut().map(|run| std::mem::take(&mut run.tape)));
        (result, tape.unwrap_or_default())
    }
}

/// What `read` gives, or in a replay what it gave. `state` tells the pieces of state that give a `T` apart.
pub(crate) fn taped<T: Clone + Send + Sync + 'static>(state: u64, read: impl FnOnce() -> T) -> T {
    if RUNS.with_borrow(Vec::is_empty) {
        return read();
    }
    let key = (TypeId::of::<T>(), state);
    let earlier = RUNS.with_borrow_mut(|runs| {
        let replay = runs.iter_mut().rfind(|run| run.is_replay)?;
        replay.tape.0.get_mut(&key)?.pop_front()?.downcast_ref::<T>().cloned()
    });
    let value = earlier.unwrap_or_else(read);
    RUNS.with_borrow_mut(|runs| {
        for run in runs.iter_mut().rev().take_while(|run| !run.is_replay) {
            run.tape.0.entry(key).or_default().push_back(Arc::new(value.clone()));
        }
    });
    value
}

/// Whether a closure is running for the second time. Its writes to shared state were made by the first.
pub(crate) fn is_replaying() -> bool {
    RUNS.with_borrow(|runs| runs.iter().any(|run| run.is_replay))
}
