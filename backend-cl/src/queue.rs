//! An in-order command queue that neither grows without bound nor outlives the process with work in it.
//!
//! Invariant: once a command is known to have failed, every later read fails too. OpenCL leaves open
//! whether the commands after it run, and tensors count on its result.
//!
//! A launch that the driver has accepted will run, so nothing that fails after it may fail its op.
//! Such an error is deferred, and the next call reports it before it enqueues anything.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Once, OnceLock, Weak};

use opencl3::command_queue as cl;
use opencl3::error_codes::{
    CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, CL_SUCCESS, DLOPEN_FUNCTION_NOT_AVAILABLE,
};
use opencl3::event::{CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS, get_event_info};
use opencl3::memory::CL_MEM_READ_WRITE;
use opencl3::types::{cl_event, cl_int, cl_map_flags};
use twinsor_core::{Error, Result, error, gate, lock, wait};

use crate::context::Context;
use crate::handle::{Handle, Status, or_lost};

/// The weight of the launches in one submission. The host runs at most two ahead of the device.
pub const WEIGHT_PER_MARK: usize = 448;

const COMMAND_FAILED: &str = "OpenCL says that a command failed";

/// The queues to drain when the process exits.
static LIVE: Mutex<Vec<Weak<Queue>>> = Mutex::new(Vec::new());

pub struct Queue {
    handle: Handle,
    /// Something to read when all that is wanted is to wait.
    probe: Handle,
    /// The weight of all launches so far.
    weight: AtomicUsize,
    /// That of the launches which the host has waited for.
    finished_weight: AtomicUsize,
    failure: OnceLock<Error>,
    deferred: Mutex<Option<Error>>,
    /// Whether there is such an error, for ops that should not take its lock just to look.
    has_deferred: AtomicBool,
    runs_ahead: AtomicBool,
    /// Completes with the launches before the latest mark.
    mark: Mutex<Option<Event>>,
    /// PoCL can return a bad pointer when two threads map and unmap the same bytes at once.
    mapping: Mutex<()>,
}

/// The work-items of a launch. The lists are equally long.
#[derive(Clone, Copy)]
pub struct Grid<'a> {
    /// The number of the first along each dimension, unless all are 0.
    pub first: Option<&'a [usize]>,
    /// How many there are along each dimension.
    pub items: &'a [usize],
    /// Those of a group, unless the driver is to choose.
    pub group: Option<&'a [usize]>,
}

impl Grid<'_> {
    /// The three lists, as the driver takes them.
    pub fn pointers(self) -> [*const usize; 3] {
        [self.first, Some(self.items), self.group]
            .map(|list| list.map_or(ptr::null(), <[_]>::as_ptr))
    }
}

/// A command in the queue.
pub struct Event(Handle);

impl Event {
    /// # Safety
    /// An enqueue call has just returned `event`.
    pub unsafe fn new(event: Result<cl_event, cl_int>, what: &str) -> Result<Self> {
        // SAFETY: an enqueue call gives its caller one reference.
        Ok(Self(unsafe { Handle::new(event.or_failed_to(what)?, opencl3::event::release_event) }))
    }

    pub fn raw(&self) -> cl_event {
        self.0.raw()
    }

    /// Whether the command has completed or failed.
    pub fn has_ended(&self) -> Result<bool> {
        let status = get_event_info(self.raw(), CL_EVENT_COMMAND_EXECUTION_STATUS);
        Ok(status.or_failed_to("tell how far its work is")?.to_int() <= CL_COMPLETE)
    }

    pub fn has_succeeded(&self) -> bool {
        let status = get_event_info(self.raw(), CL_EVENT_COMMAND_EXECUTION_STATUS);
        status.is_ok_and(|status| status.to_int() == CL_COMPLETE)
    }

    fn has_failed(&self) -> bool {
        let status = get_event_info(self.raw(), CL_EVENT_COMMAND_EXECUTION_STATUS);
        status.is_ok_and(|status| status.to_int() < 0)
    }
}

impl Queue {
    pub fn new(context: &Context) -> Result<Arc<Self>> {
        Self::on(context.create_queue(0)?, context)
    }

    /// On a queue of `context` that is in order.
    pub fn on(handle: Handle, context: &Context) -> Result<Arc<Self>> {
        let probe = context.create_buffer(4, CL_MEM_READ_WRITE)?;
        let queue = Arc::new(Self {
            handle,
            probe,
            weight: AtomicUsize::new(0),
            finished_weight: AtomicUsize::new(0),
            failure: OnceLock::new(),
            deferred: Mutex::default(),
            has_deferred: AtomicBool::new(false),
            runs_ahead: AtomicBool::new(false),
            mark: Mutex::default(),
            mapping: Mutex::default(),
        });
        static HOOK: Once = Once::new();
        HOOK.call_once(|| gate::drain_at_exit(&drain_all));
        let mut live = lock(&LIVE);
        live.retain(|queue| queue.strong_count() > 0);
        live.push(Arc::downgrade(&queue));
        Ok(queue)
    }

    pub fn raw(&self) -> *mut c_void {
        self.handle.raw()
    }

    /// Enqueues a kernel.
    ///
    /// # Safety
    /// The kernel's arguments are set, and with them it stays inside its buffers.
    pub unsafe fn launch(&self, kernel: &Handle, grid: Grid<'_>) -> Result<(), cl_int> {
        // opencl3 would make an event for each launch, which costs as much as the launch itself.
        let driver = cl3::load_library().as_ref().map_err(|_| DLOPEN_FUNCTION_NOT_AVAILABLE)?;
        let [first, items, group] = grid.pointers();
        let status = driver.clEnqueueNDRangeKernel(
            self.raw(),
            kernel.raw(),
            grid.items.len() as u32,
            first,
            items,
            group,
            0,
            ptr::null(),
            ptr::null_mut(),
        );
        match status.unwrap_or(DLOPEN_FUNCTION_NOT_AVAILABLE) {
            CL_SUCCESS => Ok(()),
            code => Err(code),
        }
    }

    /// An event that completes with all that is in the queue now.
    pub fn marker(&self) -> Result<Event> {
        // SAFETY: the wait list is empty.
        unsafe {
            Event::new(
                cl::enqueue_marker_with_wait_list(self.raw(), 0, ptr::null()),
                "mark its queue",
            )
        }
    }

    /// Waits for a command of this queue.
    pub fn wait(&self, event: &Event) -> Result<()> {
        match self.noting(opencl3::event::wait_for_events(&[event.raw()]))? {
            // Some drivers return the failed command's own code.
            Err(_) if event.has_failed() => Err(self.fail(COMMAND_FAILED)),
            status => status.or_failed_to("finish its work"),
        }
    }

    /// Passes on the `status` of a call that may have waited, unless it tells of a failed command.
    fn noting<T>(&self, status: Result<T, cl_int>) -> Result<Result<T, cl_int>> {
        match status {
            Err(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) => Err(self.fail(COMMAND_FAILED)),
            status => Ok(status),
        }
    }

    /// Makes every later read fail, with the error that is returned.
    pub fn fail(&self, cause: &str) -> Error {
        self.failure.get_or_init(|| error!(Driver, "queued work was lost: {cause}")).clone()
    }

    /// Fails if a command ever has.
    pub fn status(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Takes the `outcome` of flushing or waiting after a launch, and defers its error. Where memory
    /// ran out, a drain does the same job without any.
    pub fn after_launch(&self, outcome: Result<()>) {
        let outcome = match outcome {
            Err(Error::OutOfMemory(_)) => self.drain(),
            outcome => outcome,
        };
        if let Err(error) = outcome {
            let mut deferred = lock(&self.deferred);
            deferred.get_or_insert(error);
            self.has_deferred.store(true, Ordering::Relaxed);
        }
    }

    /// Fails with the first error that has been deferred since the last such call.
    pub fn report_deferred(&self) -> Result<()> {
        if !self.has_deferred.load(Ordering::Relaxed) {
            return Ok(());
        }
        let mut deferred = lock(&self.deferred);
        self.has_deferred.store(false, Ordering::Relaxed);
        deferred.take().map_or(Ok(()), Err)
    }

    /// Counts a launch of `weight`, from 1 for a short one. Now and then this submits the work so
    /// far, and waits for the device to come within reach, unless the host [runs ahead](Self::run_ahead).
    pub fn pace(&self, weight: usize) {
        let before = self.weight.fetch_add(weight, Ordering::Relaxed);
        if before % WEIGHT_PER_MARK + weight >= WEIGHT_PER_MARK {
            self.after_launch(self.submit_batch());
        }
    }

    /// Runs `wait`, which waits for all that is in the queue.
    pub fn finishing(&self, wait: impl FnOnce() -> Result<()>) -> Result<()> {
        let weight = self.weight.load(Ordering::Relaxed);
        wait().map(|()| self.finished_weight.store(weight, Ordering::Relaxed))
    }

    /// Whether nothing has been launched since the last such wait.
    pub fn is_idle(&self) -> bool {
        self.finished_weight.load(Ordering::Relaxed) == self.weight.load(Ordering::Relaxed)
    }

    /// Has [`pace`](Self::pace) never wait.
    pub fn run_ahead(&self) {
        self.runs_ahead.store(true, Ordering::Relaxed);
    }

    fn submit_batch(&self) -> Result<()> {
        if self.runs_ahead.load(Ordering::Relaxed) || !wait::may_block() {
            return self.flush();
        }
        let mark = self.marker()?;
        self.flush()?;
        let earlier = lock(&self.mark).replace(mark);
        earlier.map_or(Ok(()), |earlier| self.wait(&earlier))
    }

    /// Enqueues a copy of `bytes` from `source` to `buffer` at `offset`.
    ///
    /// # Safety
    /// Those bytes stay valid and unchanged until the event completes, as it has on return if `wait`.
    pub unsafe fn write(
        &self,
        buffer: &Handle,
        offset: usize,
        source: *const u8,
        bytes: usize,
        wait: bool,
    ) -> Result<Event> {
        // SAFETY: the caller answers for the host's side, and the driver checks the buffer's.
        unsafe {
            let event = cl::enqueue_write_buffer(
                self.raw(),
                buffer.raw(),
                wait.into(),
                offset,
                bytes,
                source.cast(),
                0,
                ptr::null(),
            );
            Event::new(self.noting(event)?, "write a buffer")
        }
    }

    /// Enqueues a copy of `bytes` from `buffer` at `offset` to `target`.
    ///
    /// # Safety
    /// Those bytes stay valid and untouched until the event completes, as it has on return if `wait`.
    pub unsafe fn read(
        &self,
        buffer: &Handle,
        offset: usize,
        target: *mut u8,
        bytes: usize,
        wait: bool,
    ) -> Result<Event> {
        // SAFETY: the caller answers for the host's side, and the driver checks the buffer's.
        unsafe {
            let event = cl::enqueue_read_buffer(
                self.raw(),
                buffer.raw(),
                wait.into(),
                offset,
                bytes,
                target.cast(),
                0,
                ptr::null(),
            );
            Event::new(self.noting(event)?, "read a buffer")
        }
    }

    /// Waits for the queue, and maps `bytes` of `buffer` from `offset` for `access`.
    pub fn map(
        &self,
        buffer: &Handle,
        offset: usize,
        bytes: usize,
        access: cl_map_flags,
    ) -> Result<*mut u8> {
        self.begin_map(buffer, offset, bytes, access, true).map(|(mapped, _)| mapped)
    }

    /// The same for a mapping that may be used once its event completes, as it has on return if `wait`.
    pub fn begin_map(
        &self,
        buffer: &Handle,
        offset: usize,
        bytes: usize,
        access: cl_map_flags,
        wait: bool,
    ) -> Result<(*mut u8, Event)> {
        let mut mapped = ptr::null_mut();
        // SAFETY: the driver checks the range, and the wait list is empty.
        let event = unsafe {
            let event = cl::enqueue_map_buffer(
                self.raw(),
                buffer.raw(),
                wait.into(),
                access,
                offset,
                bytes,
                &mut mapped,
                0,
                ptr::null(),
            );
            Event::new(self.noting(event)?, "map a buffer")?
        };
        Ok((mapped.cast(), event))
    }

    /// Calls `copy` with a [mapping](Self::map) that lasts only that long.
    pub fn while_mapped(
        &self,
        buffer: &Handle,
        offset: usize,
        bytes: usize,
        access: cl_map_flags,
        copy: impl FnOnce(*mut u8),
    ) -> Result<()> {
        let _alone = lock(&self.mapping);
        let mapped = self.map(buffer, offset, bytes, access)?;
        copy(mapped);
        // SAFETY: this is the mapping, and `copy` has returned.
        self.wait(&unsafe { self.unmap(buffer, mapped) }?)
    }

    /// Gives up a mapping, after the commands that are in the queue.
    ///
    /// # Safety
    /// [`map`](Self::map) returned `mapped` for `buffer`, and the host no longer uses it.
    pub unsafe fn unmap(&self, buffer: &Handle, mapped: *mut u8) -> Result<Event> {
        // SAFETY: as the caller promises.
        unsafe {
            let event = cl::enqueue_unmap_mem_object(
                self.raw(),
                buffer.raw(),
                mapped.cast(),
                0,
                ptr::null(),
            );
            Event::new(event, "unmap a buffer")
        }
    }

    pub fn flush(&self) -> Result<()> {
        cl::flush(self.raw()).or_failed_to("start its work")
    }

    /// Waits for all that is in the queue. A blocking read does so on every driver; Rusticl's
    /// `clFinish` returns early after a flush.
    ///
    /// That takes no memory, so a device that has no resources for it twice has been lost.
    pub fn drain(&self) -> Result<()> {
        let mut byte = 0;
        // SAFETY: the read waits, so `byte` outlives it.
        let mut read = || unsafe { self.read(&self.probe, 0, &raw mut byte, 1, true) }.map(drop);
        match read() {
            Err(Error::OutOfMemory(_)) => read().map_err(|error| or_lost(error, &|| true)),
            outcome => outcome,
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if let Some(_inside) = gate::try_enter() {
            let _ = self.drain();
        }
    }
}

/// Drivers for CPUs compile and run kernels on their own threads, and crash if that goes on while
/// their compiler's statics are destroyed.
fn drain_all() {
    let live = lock(&LIVE).clone();
    for queue in live.iter().filter_map(Weak::upgrade) {
        // Nobody is left to hear of a failure.
        let _ = queue.drain();
    }
}
