//! Whether this thread may block, and how an async call waits without doing so.
//!
//! A browser's thread never may: results arrive only after it has returned to its event loop. Elsewhere a
//! thread may, except while it [begins](without_blocking) an async call. The wait of such a call is made
//! by a [`Waiter`], so it needs no particular executor.

use std::cell::Cell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::thread;

use crate::{Result, Site, ensure, error, lock, with_local};

/// Whether this build is for a browser, which has no threads, files or exit.
pub const IS_BROWSER: bool = cfg!(target_family = "wasm");

thread_local! {
    static MAY_BLOCK: Cell<bool> = const { Cell::new(true) };
}

/// Whether this thread may wait for a device. If not, it runs ahead of every queue.
#[inline]
pub fn may_block() -> bool {
    !IS_BROWSER && MAY_BLOCK.get()
}

/// Refuses a wait for a device, unless this thread [`may_block`].
pub fn ensure_may_block() -> Result<()> {
    ensure!(
        may_block(),
        WouldBlock,
        "this must wait for the device, which a browser or an async call cannot: await \
         `to_vec_async`, `to_scalar_async`, `to_device_async`, `check_async` or \
         `Device::synchronize_async`, and run an op that must see its data on `Device::cpu()`"
    );
    Ok(())
}

/// Runs `work` as a browser would: a wait for a device is an error.
pub fn without_blocking<T>(work: impl FnOnce() -> T) -> T {
    with_local(&MAY_BLOCK, false, work)
}

/// Lets `work` block wherever the system can, even within [`without_blocking`].
pub fn with_blocking<T>(work: impl FnOnce() -> T) -> T {
    with_local(&MAY_BLOCK, true, work)
}

type Job = Box<dyn FnOnce() + Send>;

/// Runs jobs that block, in order, on a thread that lives only while there are any.
#[derive(Clone, Default)]
pub struct Waiter(Arc<Mutex<Jobs>>);

#[derive(Default)]
struct Jobs {
    queued: VecDeque<Job>,
    has_thread: bool,
}

impl Waiter {
    /// What `job` returns. It runs as a part of the call at `site`, and to its end even if the future is dropped.
    pub async fn run<T: Send + 'static>(
        &self,
        site: Option<Site>,
        job: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let slot = Arc::new(Mutex::new((None, Waker::noop().clone())));
        let shared = slot.clone();
        self.push(Box::new(move || {
            let _call = Site::resume(site);
            let outcome = catch_unwind(AssertUnwindSafe(job));
            let (_, waker) =
                std::mem::replace(&mut *lock(&shared), (Some(outcome), Waker::noop().clone()));
            waker.wake();
        }))?;
        let outcome = poll_fn(|context| {
            let (outcome, waker) = &mut *lock(&slot);
            waker.clone_from(context.waker());
            outcome.take().map_or(Poll::Pending, Poll::Ready)
        });
        outcome.await.unwrap_or_else(|panic| resume_unwind(panic))
    }

    fn push(&self, job: Job) -> Result<()> {
        let mut jobs = lock(&self.0);
        if !jobs.has_thread {
            let waiter = self.clone();
            let drain = move || std::iter::from_fn(|| waiter.next_job()).for_each(|job| job());
            let thread = thread::Builder::new().name("twinsor-waiter".into()).spawn(drain);
            thread.map_err(|cause| error!(Unsupported, "cannot start a thread: {cause}"))?;
            jobs.has_thread = true;
        }
        jobs.queued.push_back(job);
        Ok(())
    }

    /// If there is none, the thread that asks has to end.
    fn next_job(&self) -> Option<Job> {
        let mut jobs = lock(&self.0);
        let job = jobs.queued.pop_front();
        jobs.has_thread = job.is_some();
        job
    }
}
