//! The op traits: each op is prepared by the [`Planner`], and then enqueued.

use std::hash::Hash;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::{ptr, thread};

use opencl3::command_queue::CL_QUEUE_PROFILING_ENABLE;
use opencl3::memory::{CL_MAP_READ, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE};
use twinsor_core::backend::{Backend, Buffer, Call, Download, Memory, Outcome};
use twinsor_core::device::profile::Clock;
use twinsor_core::device::{DeviceInfo, DeviceKind, KernelFamily, Options, Storage};
use twinsor_core::op::Custom;
use twinsor_core::{Error, Result, gate, lock};
use twinsor_kernels::{FIRST_SCRATCH, Plan, Traits, Tunable, Work, planned_ops};

use crate::command::LaunchCommand;
use crate::context::Context;
use crate::download::Downloads;
use crate::handle::{Handle, Status, or_lost};
use crate::planner::{Planner, Prepared, Step};
use crate::program::Program;
use crate::queue::{Grid, Queue};
use crate::staging::Staging;
use crate::submitter::Submitter;
use crate::uploads::Uploads;

/// Below this size a read gains nothing from pinned memory, and no transfer from a mapping.
const LARGE_TRANSFER: usize = 1 << 16;

/// One queue on an OpenCL device.
pub struct ClBackend {
    /// First, so that it has submitted all before the rest is dropped.
    pub(crate) submitter: Submitter,
    /// Where the device does not share the host's memory, or is to be tested as if it did not.
    staging: Option<Staging>,
    /// Where there is no staging.
    uploads: Uploads,
    downloads: Downloads,
    /// The queue for timed launches, from the first profile on.
    timed: OnceLock<Handle>,
    /// The user's buffers that are wrapped.
    pub(crate) foreign: Mutex<Vec<Weak<Storage>>>,
    pub(crate) queue: Arc<Queue>,
    pub(crate) context: Arc<Context>,
    pub(crate) planner: Planner,
}

impl ClBackend {
    pub(crate) fn new(queue: Arc<Queue>, planner: Planner, options: &Options) -> Self {
        if options.runs_ahead {
            queue.run_ahead();
        }
        let context = planner.context.clone();
        let staged = !context.info.unified_memory || options.kernels == KernelFamily::Gpu;
        let staging = staged.then(|| Staging::new(context.clone(), queue.clone()));
        let (submitter, (timed, foreign)) = (Submitter::new(&queue), Default::default());
        let (uploads, downloads) = (Uploads::new(queue.clone()), Downloads::default());
        Self { submitter, staging, uploads, downloads, timed, foreign, queue, context, planner }
    }

    /// With the submission thread, if that has a core to itself or is to be tested. The queue is
    /// not a user's.
    pub(crate) fn with_submission_thread(mut self, options: &Options) -> Self {
        let has_cores = thread::available_parallelism().is_ok_and(|cores| cores.get() >= 4);
        let pays = self.context.info.kind != DeviceKind::Cpu && has_cores;
        let is_wanted = pays || options.kernels == KernelFamily::Gpu;
        if is_wanted {
            self.submitter.start();
        }
        self
    }

    /// Runs `work`, which calls the driver, inside the [`gate`].
    pub(crate) fn in_driver<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _inside = gate::enter()?;
        work().map_err(|error| {
            or_lost(error, &|| matches!(self.queue.drain(), Err(Error::Driver(_))))
        })
    }

    /// As [`in_driver`](Self::in_driver), once the driver has every launch so far.
    fn in_order<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.in_driver(|| {
            self.submitter.catch_up()?;
            self.queue.report_deferred()?;
            work()
        })
    }

    /// As [`in_order`](Self::in_order), for work that waits for the whole queue.
    fn waiting(&self, wait: impl FnOnce() -> Result<()>) -> Result<()> {
        self.in_order(|| self.queue.finishing(wait).map(|()| self.uploads.release()))
    }

    fn traits(&self) -> Traits {
        self.planner.traits
    }

    /// Enqueues what `plan` makes of `op`, which is declined if that is nothing.
    ///
    /// An op that updates a tensor in place is one launch, so any other may fail after its first.
    fn run<T: Work + Tunable + Hash + 'static>(
        &self,
        plan: fn(&mut Plan, &T),
        op: &T,
        call: &Call<'_>,
    ) -> Result<Outcome> {
        self.run_prepared(&|| self.planner.prepared(plan, op, call.counters()), call)
    }

    fn run_prepared(
        &self,
        prepared: &dyn Fn() -> Result<Arc<Prepared>>,
        call: &Call<'_>,
    ) -> Result<Outcome> {
        // Passing the gate again costs next to nothing while this is held.
        let mut inside = Some(gate::enter()?);
        let planned = self.in_driver(prepared)?;
        if planned.steps.is_empty() {
            return Ok(Outcome::Declined);
        }
        // The pool is locked only outside the gate.
        inside.take_if(|_| !planned.scratch.is_empty());
        let scratch = planned.scratch.iter().map(|&bytes| call.scratch(bytes));
        let scratch = scratch.collect::<Result<Vec<_>>>()?;
        let buffer = |slot: usize| {
            let own = slot.checked_sub(FIRST_SCRATCH).map(|number| scratch[number].buffer());
            own.unwrap_or_else(|| call.buffer(slot)).handle().cloned()
        };
        self.in_driver(|| {
            self.queue.report_deferred()?;
            for step in &planned.steps {
                self.enqueue(step, LaunchCommand::new(step.clone(), buffer)?, call)?;
            }
            Ok(Outcome::Enqueued)
        })
    }

    fn enqueue(&self, step: &Step, mut command: LaunchCommand, call: &Call<'_>) -> Result<()> {
        let Step { program, pieces, weight, .. } = step;
        if call.probe().is_none() && pieces.len() == 1 && self.submitter.takes(&command) {
            // SAFETY: the core keeps an op's operands inside their buffers, and a plan touches only
            // those and its scratch.
            unsafe { self.submitter.push(command) };
            call.counters().launched();
            return Ok(());
        }
        let mut is_refused = false;
        for piece in pieces {
            command.items = piece.clone();
            if !is_refused {
                let set_arguments = |kernel: &_| command.set_arguments(kernel);
                // SAFETY: as above.
                match command.with_grid(|grid| unsafe {
                    self.launch(command.name(), program, set_arguments, grid, *weight, call)
                }) {
                    Ok(()) => continue,
                    Err(error) if command.items.start == 0 => return Err(error),
                    Err(_) => is_refused = true,
                }
            }
            // The earlier pieces may have written in place, so the op can no longer fail. The rest
            // wait in line, and a refusal that lasts is the error of the next call.
            // SAFETY: as above.
            unsafe { self.submitter.push(command.clone()) };
            call.counters().launched();
        }
        command.buffers().for_each(Handle::note_launch);
        Ok(())
    }

    /// Enqueues a kernel, built in or the user's, of that [`weight`](Planner::weight). It fails only if
    /// the kernel will not run.
    ///
    /// # Safety
    /// As for [`Queue::launch`], once `set_arguments` has been called.
    pub(crate) unsafe fn launch(
        &self,
        name: &str,
        program: &Program,
        set_arguments: impl FnOnce(&Handle) -> Result<()>,
        grid: Grid<'_>,
        weight: usize,
        call: &Call<'_>,
    ) -> Result<()> {
        self.submitter.catch_up()?;
        // A driver may finish compiling a kernel at its first launch.
        let first = (!program.launched.load(Ordering::Relaxed)).then(gate::loading).transpose()?;
        let kernel = lock(&program.kernel);
        set_arguments(&kernel)?;
        // SAFETY: as the caller promises.
        unsafe {
            match call.probe().zip(self.timed.get()) {
                None => self
                    .queue
                    .launch(&kernel, grid)
                    .or_failed_to(format_args!("launch `{name}`"))?,
                Some((probe, timed)) => {
                    probe.launched(name, self.queue.launch_timed(timed, name, &kernel, grid)?)
                }
            }
        }
        drop(kernel);
        call.counters().launched();

        if first.is_some() {
            program.launched.store(true, Ordering::Relaxed);
            // One for a CPU does so on a thread of its own.
            if self.context.info.kind == DeviceKind::Cpu {
                self.queue.after_launch(self.queue.drain());
            }
        }
        self.queue.pace(weight);
        Ok(())
    }
}

impl Backend for ClBackend {
    fn info(&self) -> &DeviceInfo {
        &self.context.info
    }

    fn max_operands(&self) -> usize {
        10
    }

    fn clock(&self) -> Result<Clock> {
        if self.timed.get().is_none() {
            let timed = self.in_driver(|| self.context.create_queue(CL_QUEUE_PROFILING_ENABLE))?;
            let _ = self.timed.set(timed);
        }
        Ok(Clock::Device)
    }

    fn custom(&self, op: &Custom, call: &Call<'_>) -> Result<()> {
        self.in_order(|| self.run_custom(op, call))
    }
}

impl Memory for ClBackend {
    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        // Without the flag, such a GPU may map a buffer by copying it.
        let is_mapped = self.context.info.kind == DeviceKind::IntegratedGpu;
        let flags = CL_MEM_READ_WRITE | if is_mapped { CL_MEM_ALLOC_HOST_PTR } else { 0 };
        Ok(Buffer::new(self.in_driver(|| self.context.create_buffer(bytes, flags))?, bytes))
    }

    fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()> {
        let buffer = buffer.handle()?;
        self.in_order(|| match &self.staging {
            Some(staging) => staging.write(buffer, bytes),
            None => self.uploads.write(buffer, bytes, bytes.len() >= LARGE_TRANSFER),
        })
    }

    fn read(&self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()> {
        self.queue.status()?;
        let (buffer, size) = (buffer.handle()?, bytes.len());
        self.waiting(|| match &self.staging {
            Some(staging) if size >= LARGE_TRANSFER => staging.read(buffer, offset, bytes),
            None if size >= LARGE_TRANSFER => {
                // SAFETY: the mapping is this long.
                let copy = |mapped: *mut u8| unsafe { ptr::copy(mapped, bytes.as_mut_ptr(), size) };
                self.queue.while_mapped(buffer, offset, size, CL_MAP_READ, copy)
            }
            _ => {
                // SAFETY: the read waits, so the slice outlives it.
                unsafe { self.queue.read(buffer, offset, bytes.as_mut_ptr(), size, true) }.map(drop)
            }
        })?;
        // Another thread may have learnt of a failed command meanwhile.
        self.queue.status()
    }

    fn begin_read(
        &self,
        buffer: &Buffer,
        offset: usize,
        bytes: usize,
    ) -> Result<Box<dyn Download>> {
        self.queue.status()?;
        let begin =
            || self.downloads.begin(&self.context, &self.queue, buffer.handle()?, offset, bytes);
        Ok(Box::new(self.in_order(begin)?))
    }

    fn flush(&self) -> Result<()> {
        self.in_order(|| self.queue.flush())
    }

    fn synchronize(&self) -> Result<()> {
        self.waiting(|| self.queue.drain()).and(self.queue.status())
    }
}

planned_ops!(for ClBackend);
