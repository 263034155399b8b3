//! A thread that hands launches to the driver, while their caller plans the next ones.
//!
//! On small tensors the host sets the pace, and the driver's share of a launch is about half.
//!
//! Invariants: whatever else goes into the queue calls [`Submitter::catch_up`] first, so work keeps
//! its order. A launch that the driver refuses stays first in line, and its error goes to whoever
//! next catches up, so none is ever lost. An error that follows a launch is deferred by the queue.
//!
//! Without the thread, the backlog still holds the rest of a launch that was refused partway.

use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use twinsor_core::{Result, gate, lock};

use crate::command::LaunchCommand;
use crate::handle::{Handle, Status};
use crate::queue::Queue;

/// A caller that is this many launches ahead catches up itself.
const MOST_WAITING: usize = 120;
/// Waking a thread takes longer than a launch, so it stays awake this long after its last.
const SPIN_TIME: Duration = Duration::from_micros(100);

pub struct Submitter {
    backlog: Arc<Backlog>,
    thread: Option<JoinHandle<()>>,
}

struct Backlog {
    queue: Arc<Queue>,
    commands: Mutex<VecDeque<LaunchCommand>>,
    /// Counts the launch commands, for a thread that should not take their lock just to look.
    waiting: AtomicUsize,
    /// Held from taking a launch command until the driver has it.
    submitting: Mutex<()>,
    /// Whether the first launch command has been refused.
    is_stalled: AtomicBool,
    is_closed: AtomicBool,
}

impl Submitter {
    /// One for `queue`, without a thread.
    pub fn new(queue: &Arc<Queue>) -> Self {
        let (commands, waiting, submitting, is_stalled, is_closed) = Default::default();
        let queue = queue.clone();
        let backlog =
            Arc::new(Backlog { queue, commands, waiting, submitting, is_stalled, is_closed });
        Self { backlog, thread: None }
    }

    /// Starts the thread, if there is one to be had.
    pub fn start(&mut self) {
        let backlog = self.backlog.clone();
        let thread = thread::Builder::new().name("twinsor-opencl".into());
        self.thread = thread.spawn(move || backlog.serve()).ok();
    }

    /// Whether it should be given `command`. A driver finds a kernel unfit, or a buffer too large for
    /// what memory is left, at their first launch, and that error has to reach the caller.
    pub fn takes(&self, command: &LaunchCommand) -> bool {
        let Backlog { is_closed, is_stalled, waiting, .. } = &*self.backlog;
        self.thread.is_some()
            && !(is_closed.load(Relaxed) || is_stalled.load(Relaxed))
            && waiting.load(Relaxed) < MOST_WAITING
            && command.step.program.launched.load(Relaxed)
            && command.buffers().all(Handle::was_launched_with)
    }

    /// # Safety
    /// With its arguments, the launch command's kernel stays inside its buffers.
    pub unsafe fn push(&self, command: LaunchCommand) {
        let mut commands = lock(&self.backlog.commands);
        commands.push_back(command);
        self.backlog.waiting.store(commands.len(), Relaxed);
        drop(commands);
        self.wake();
    }

    /// Returns once the driver has all that was posted.
    pub fn catch_up(&self) -> Result<()> {
        self.backlog.submit_all()
    }

    /// Takes no more launch commands, because code that cannot catch up is about to get the queue.
    pub fn retire(&self) -> Result<()> {
        self.backlog.is_closed.store(true, Relaxed);
        self.wake();
        self.catch_up()
    }

    fn wake(&self) {
        self.thread.iter().for_each(|thread| thread.thread().unpark());
    }
}

impl Drop for Submitter {
    fn drop(&mut self) {
        // Behind a closed gate the thread has stopped or, in a forked child, never was.
        let Some(_inside) = gate::try_enter() else { return mem::forget(self.thread.take()) };
        // No tensor is left to depend on a launch that is refused now.
        let _ = self.retire();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Backlog {
    fn serve(&self) {
        let mut idle_since = Instant::now();
        while !self.is_closed.load(Relaxed) {
            if self.waiting.load(Relaxed) > 0 && !self.is_stalled.load(Relaxed) {
                let Some(_inside) = gate::try_enter() else { return };
                // Whoever next catches up tries a refused launch again, and gets its error.
                let _ = self.submit_all();
                idle_since = Instant::now();
            } else if idle_since.elapsed() < SPIN_TIME {
                std::hint::spin_loop();
            } else {
                thread::park();
            }
        }
    }

    fn submit_all(&self) -> Result<()> {
        let _turn = lock(&self.submitting);
        while let Some(command) = self.next() {
            let submitted = self.submit(&command);
            self.is_stalled.store(submitted.is_err(), Relaxed);
            if submitted.is_err() {
                lock(&self.commands).push_front(command);
                return submitted;
            }
            self.queue.pace(command.step.weight);
        }
        Ok(())
    }

    fn next(&self) -> Option<LaunchCommand> {
        let mut commands = lock(&self.commands);
        let first = commands.pop_front();
        self.waiting.store(commands.len(), Relaxed);
        first
    }

    fn submit(&self, command: &LaunchCommand) -> Result<()> {
        let handle = lock(&command.step.program.kernel);
        command.set_arguments(&handle)?;
        // SAFETY: as whoever posted it promised.
        let status = command.with_grid(|grid| unsafe { self.queue.launch(&handle, grid) });
        status.or_failed_to(format_args!("launch `{}`", command.name()))
    }
}
