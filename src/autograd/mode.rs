//! What a thread's ops do beside their own work, for the length of a closure.

use std::cell::Cell;

use twinsor_core::with_local;

use crate::DType;

/// The settings of one thread.
#[derive(Clone, Copy)]
pub(crate) struct Modes {
    pub records: bool,
    /// The dtype that [`autocast`](crate::autocast) runs products in.
    pub autocast: Option<DType>,
    pub detects_nan: bool,
}

thread_local! {
    static MODES: Cell<Modes> =
        const { Cell::new(Modes { records: true, autocast: None, detects_nan: false }) };
}

impl Modes {
    pub fn current() -> Self {
        MODES.get()
    }

    /// Runs `work` with these settings.
    pub fn apply<T>(self, work: impl FnOnce() -> T) -> T {
        with_local(&MODES, self, work)
    }
}

/// Whether ops record gradients now. In a gradient rule, that says whether a second derivative is wanted.
pub(crate) fn is_recording() -> bool {
    Modes::current().records
}

/// Runs `work` without recording gradients on this thread.
///
/// ```
/// # use twinsor::{Device, Tensor, no_grad};
/// let x = Tensor::new([1.0f32], &Device::cpu())?.requires_grad();
/// assert!(x.exp().is_tracked());
/// assert!(!no_grad(|| x.exp()).is_tracked());
/// # Ok::<(), twinsor::Error>(())
/// ```
#[doc(alias = "inference_mode")]
pub fn no_grad<T>(work: impl FnOnce() -> T) -> T {
    Modes { records: false, ..Modes::current() }.apply(work)
}

/// [`no_grad`] for an iteration that may discard NaNs of its own, and checks its result by itself.
pub(crate) fn unobserved<T>(work: impl FnOnce() -> T) -> T {
    Modes { records: false, detects_nan: false, ..Modes::current() }.apply(work)
}

/// Runs `work` with gradients recorded on this thread, within [`no_grad`] too.
///
/// ```
/// # use twinsor::{Device, Tensor, enable_grad, no_grad};
/// let x = Tensor::new([1.0f32], &Device::cpu())?.requires_grad();
/// assert!(no_grad(|| enable_grad(|| x.exp())).is_tracked());
/// # Ok::<(), twinsor::Error>(())
/// ```
pub fn enable_grad<T>(work: impl FnOnce() -> T) -> T {
    Modes { records: true, ..Modes::current() }.apply(work)
}
