//! A thread that hands launches to the driver, while their caller plans the next ones.
//!
//! On small tensors the host sets the pace, and the driver's share of a launch is about half.
//!
//! Invariants: whatever else goes into the queue calls [`Courier::catch_up`] first, so work keeps its
//! order. A launch that the driver refuses stays first in line, and its error goes to whoever next
//! catches up, so none is ever lost. An error that follows a launch is deferred by the queue.
//!
//! Without the thread, the line still holds the rest of a launch that was refused partway.

use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use twinsor_core::{Result, gate, lock};

use crate::handle::{Handle, Status};
use crate::parcel::Parcel;
use crate::queue::Queue;

/// A caller that is this many launches ahead catches up itself.
const MOST_WAITING: usize = 120;
/// Waking a thread takes longer than a launch, so it stays awake this long after its last.
const VIGIL: Duration = Duration::from_micros(100);

pub struct Courier {
    line: Arc<Line>,
    thread: Option<JoinHandle<()>>,
}

struct Line {
    queue: Arc<Queue>,
    parcels: Mutex<VecDeque<Parcel>>,
    /// Counts the parcels, for a thread that should not take their lock just to look.
    waiting: AtomicUsize,
    /// Held from taking a parcel until the driver has it.
    delivering: Mutex<()>,
    /// Whether the first parcel has been refused.
    is_stalled: AtomicBool,
    is_closed: AtomicBool,
}

impl Courier {
    /// One for `queue`, without a thread.
    pub fn new(queue: &Arc<Queue>) -> Self {
        let (parcels, waiting, delivering, is_stalled, is_closed) = Default::default();
        let queue = queue.clone();
        let line = Arc::new(Line { queue, parcels, waiting, delivering, is_stalled, is_closed });
        Self { line, thread: None }
    }

    /// Starts the thread, if there is one to be had.
    pub fn start(&mut self) {
        let line = self.line.clone();
        let thread = thread::Builder::new().name("twinsor-opencl".into());
        self.thread = thread.spawn(move || line.serve()).ok();
    }

    /// Whether it should be given `parcel`. A driver finds a kernel unfit, or a buffer too large for
    /// what memory is left, at their first launch, and that error has to reach the caller.
    pub fn takes(&self, parcel: &Parcel) -> bool {
        let Line { is_closed, is_stalled, waiting, .. } = &*self.line;
        self.thread.is_some()
            && !(is_closed.load(Relaxed) || is_stalled.load(Relaxed))
            && waiting.load(Relaxed) < MOST_WAITING
            && parcel.program.launched.load(Relaxed)
            && parcel.buffers().all(Handle::was_launched_with)
    }

    /// # Safety
    /// With its arguments, the parcel's kernel stays inside its buffers.
    pub unsafe fn post(&self, parcel: Parcel) {
        let mut parcels = lock(&self.line.parcels);
        parcels.push_back(parcel);
        self.line.waiting.store(parcels.len(), Relaxed);
        drop(parcels);
        self.wake();
    }

    /// Returns once the driver has all that was posted.
    pub fn catch_up(&self) -> Result<()> {
        self.line.deliver_all()
    }

    /// Takes no more parcels, because code that cannot catch up is about to get the queue.
    pub fn retire(&self) -> Result<()> {
        self.line.is_closed.store(true, Relaxed);
        self.wake();
        self.catch_up()
    }

    fn wake(&self) {
        self.thread.iter().for_each(|thread| thread.thread().unpark());
    }
}

impl Drop for Courier {
    fn drop(&mut self) {
        // Behind a closed gate the thread has stopped or, in a forked child, never was.
        let Some(_inside) = gate::try_enter() else { return mem::forget(self.thread.take()) };
        // No tensor is left to depend on a launch that is refused now.
        let _ = self.retire();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Line {
    fn serve(&self) {
        let mut idle_since = Instant::now();
        while !self.is_closed.load(Relaxed) {
            if self.waiting.load(Relaxed) > 0 && !self.is_stalled.load(Relaxed) {
                let Some(_inside) = gate::try_enter() else { return };
                // Whoever next catches up tries a refused launch again, and gets its error.
                let _ = self.deliver_all();
                idle_since = Instant::now();
            } else if idle_since.elapsed() < VIGIL {
                std::hint::spin_loop();
            } else {
                thread::park();
            }
        }
    }

    fn deliver_all(&self) -> Result<()> {
        let _turn = lock(&self.delivering);
        while let Some(parcel) = self.next() {
            let delivered = self.deliver(&parcel);
            self.is_stalled.store(delivered.is_err(), Relaxed);
            if delivered.is_err() {
                lock(&self.parcels).push_front(parcel);
                return delivered;
            }
            self.queue.pace(parcel.weight);
        }
        Ok(())
    }

    fn next(&self) -> Option<Parcel> {
        let mut parcels = lock(&self.parcels);
        let first = parcels.pop_front();
        self.waiting.store(parcels.len(), Relaxed);
        first
    }

    fn deliver(&self, parcel: &Parcel) -> Result<()> {
        let handle = lock(&parcel.program.kernel);
        parcel.set_arguments(&handle)?;
        // SAFETY: as whoever posted it promised.
        let status = parcel.with_grid(|grid| unsafe { self.queue.launch(&handle, grid) });
        status.or_failed_to(format_args!("launch `{}`", parcel.name))
    }
}
