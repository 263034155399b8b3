//! The backend-agnostic engine of Twinsor.
//!
//! **This crate is internal.** It changes with every release; depend on `twinsor` instead.
//!
//! Each layer of modules stands only on those before it:
//!
//! 1. [`mod@error`] with its [`Site`], the [`gate`] through which backends call their drivers, [`wait`] and [`memo`].
//! 2. [`dtype`], [`Scalar`], [`layout`] and the quantized [`blocks`].
//! 3. [`expr`], the nodes of an expression, and [`eval`], their arithmetic on the host.
//! 4. [`op`]: what runs, as plain data, with one description for each kind.
//! 5. The runtime, whose modules call each other. [`raw`] has tensors as layouts over stored or pending
//!    values, and fusion. [`device`] has the one function that every op passes through, and the memory
//!    behind it. [`backend`] has the traits that carry an op out. Where a backend declines an optional op,
//!    `compose` builds it from raw tensors again.

pub mod backend;
pub mod blocks;
mod compose;
pub mod device;
pub mod dtype;
mod element;
pub mod error;
pub mod eval;
mod exit;
pub mod expr;
pub mod gate;
pub mod layout;
mod local;
pub mod memo;
pub mod op;
mod plan_cache;
pub mod raw;
mod scalar;
mod site;
mod threads;
pub mod wait;

pub use device::RawDevice;
pub use dtype::{Arith, DType};
pub use element::Element;
pub use error::{Error, Result};
pub use exit::at_exit;
pub use layout::{Layout, Shape};
pub use local::with_local;
pub use memo::Memo;
pub use plan_cache::PlanCache;
pub use raw::RawTensor;
pub use scalar::{Number, Scalar};
pub use site::{Label, Scope, Site};
pub use threads::{cores, on_threads};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex` even if a thread panicked while holding it, so that one thread's panic does not
/// spread. State behind such a lock must be valid between any two statements.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
