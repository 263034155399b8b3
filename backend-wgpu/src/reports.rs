//! What wgpu reports about a device after the call that it concerns has returned.
//!
//! A native driver answers an error scope at once. A browser answers only from its event loop, when later work
//! has been built on the buffer or the pipeline that failed. So a late error fails the device for good, as its
//! loss does. Invariant: no read is finished before every scope ahead of it has been answered.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, Wake, Waker};

use twinsor_core::{Result, error, lock};

/// What an error scope, or several, will say of some calls.
pub type Report = Pin<Box<dyn Future<Output = Result<()>> + Send>>;

#[derive(Default)]
pub struct Reports {
    /// Why nothing on the device can be trusted any more, and whether that is a lack of memory.
    failure: OnceLock<(String, bool)>,
    open: Mutex<Open>,
    /// The tasks that wait for any callback of the device's.
    tasks: Mutex<Vec<Waker>>,
}

#[derive(Default)]
struct Open {
    /// Oldest first.
    reports: VecDeque<Report>,
    /// How many there were before those.
    answered: u64,
}

impl Reports {
    pub fn status(&self) -> Result<()> {
        match self.failure.get() {
            None => Ok(()),
            Some((why, true)) => Err(error!(OutOfMemory, "the device was lost: {why}")),
            Some((why, false)) => Err(error!(Driver, "the device was lost: {why}")),
        }
    }

    pub fn lose(self: &Arc<Self>, why: String) {
        self.failure.get_or_init(|| (why, false));
        self.wake_by_ref();
    }

    /// The outcome of `report` if it is known. If not, it is kept for [`have_arrived`](Self::have_arrived).
    pub fn take(self: &Arc<Self>, mut report: Report) -> Result<()> {
        match report.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(outcome) => self.status().and(outcome),
            Poll::Pending => {
                lock(&self.open).reports.push_back(report);
                self.have_arrived(0).map(drop)
            }
        }
    }

    /// How many reports have been kept so far.
    pub fn count(&self) -> u64 {
        let open = lock(&self.open);
        open.answered + open.reports.len() as u64
    }

    /// Whether the first `count` of them have arrived.
    ///
    /// # Errors
    /// If any has told of an error.
    pub fn have_arrived(self: &Arc<Self>, count: u64) -> Result<bool> {
        let mut open = lock(&self.open);
        while let Some(oldest) = open.reports.front_mut()
            && let Poll::Ready(outcome) =
                oldest.as_mut().poll(&mut Context::from_waker(&self.clone().into()))
        {
            if let Err(cause) = outcome {
                let is_memory = matches!(cause, twinsor_core::Error::OutOfMemory(_));
                self.failure.get_or_init(|| (cause.details().message().into(), is_memory));
            }
            open.reports.pop_front();
            open.answered += 1;
        }
        self.status().map(|()| open.answered >= count)
    }

    /// Has the next callback of the device's wake `task`.
    pub fn subscribe(&self, task: &Waker) {
        let mut tasks = lock(&self.tasks);
        if !tasks.iter().any(|known| known.will_wake(task)) {
            tasks.push(task.clone());
        }
    }
}

impl Wake for Reports {
    fn wake(self: Arc<Self>) {
        let tasks = std::mem::take(&mut *lock(&self.tasks));
        tasks.into_iter().for_each(Waker::wake);
    }
}
