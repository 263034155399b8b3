//! A backend with its pool and counters, and the one function that every op passes through:
//! `RawDevice::enqueue`, beneath [`RawDevice::execute`].

mod bounds_checks;
mod hook;
mod info;
mod options;
mod pool;
pub mod profile;
mod provenance;
mod retry;
mod stats;
mod storage;

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};

pub use self::bounds_checks::Failure;
use self::bounds_checks::FaultBuffers;
pub(crate) use self::bounds_checks::{CheckSet, FENCE_BYTES, WORDS};
pub use self::hook::OpHook;
pub use self::info::{DeviceInfo, DeviceKind, Platform};
pub use self::options::{KernelFamily, Options};
use self::pool::Pool;
pub use self::profile::Probe;
use self::profile::Profiler;
pub use self::stats::{Counters, Stats};
pub use self::storage::Storage;
use crate::backend::{Backend, Buffer, Call, Download, Memory, dispatch};
use crate::op::{Op, Operand};
use crate::raw::Busy;
use crate::wait::{Waiter, with_blocking};
use crate::{DType, Error, Result, ensure, lock};

/// The buffers that an op is run with, by slot.
pub type Storages = smallvec::SmallVec<[Arc<Storage>; 6]>;

/// A device without the public API. Clones are the same device, and only they compare equal.
#[derive(Clone)]
pub struct RawDevice(Arc<Shared>);

struct Shared {
    // Buffers are released before the backend that made them.
    pool: Mutex<Pool>,
    faults: Mutex<FaultBuffers>,
    backend: Box<dyn Backend>,
    options: Options,
    counters: Counters,
    profiler: Profiler,
    waiter: Waiter,
    hook: Option<Box<dyn OpHook>>,
}

impl RawDevice {
    /// A device of its own on `backend`.
    pub fn new(backend: Box<dyn Backend>, options: Options) -> Self {
        Self::hooked(backend, options, None)
    }

    /// A device of its own on `backend`, whose ops pass through `hook`.
    pub fn hooked(
        backend: Box<dyn Backend>,
        options: Options,
        hook: Option<Box<dyn OpHook>>,
    ) -> Self {
        let pool = Mutex::new(Pool::new(backend.info().largest_buffer, options.memory_limit));
        let (faults, counters, profiler, waiter) = Default::default();
        Self(Arc::new(Shared { pool, faults, backend, options, counters, profiler, waiter, hook }))
    }

    /// The backend. Ops go through [`execute`](Self::execute), never straight to it.
    pub fn backend(&self) -> &dyn Backend {
        &*self.0.backend
    }

    /// What the device is and has.
    pub fn info(&self) -> &DeviceInfo {
        self.hook().map_or_else(|| self.backend().info(), OpHook::info)
    }

    /// What watches its ops.
    pub fn hook(&self) -> Option<&dyn OpHook> {
        self.0.hook.as_deref()
    }

    /// The settings that it was made with.
    pub fn options(&self) -> &Options {
        &self.0.options
    }

    /// What it has done, and what it holds.
    pub fn stats(&self) -> Stats {
        self.counters().stats(lock(&self.0.pool).usage())
    }

    pub(crate) fn counters(&self) -> &Counters {
        &self.0.counters
    }

    /// What waits for the device on behalf of async calls.
    pub(crate) fn waiter(&self) -> &Waiter {
        &self.0.waiter
    }

    /// Refuses a dtype that the device lacks.
    pub fn require(&self, dtype: DType) -> Result<()> {
        ensure!(self.info().dtypes.contains(&dtype), Unsupported, "{self} has no {dtype}");
        Ok(())
    }

    /// Refuses a tensor of `bytes` that the device could never hold.
    pub fn admit(&self, bytes: usize) -> Result<()> {
        lock(&self.0.pool).admit(bytes)
    }

    /// Gives the pool's idle buffers back to the driver.
    pub fn release_idle(&self) {
        lock(&self.0.pool).shrink_to(0);
    }

    /// Memory for `bytes`, with any contents.
    pub fn allocate(&self, bytes: usize) -> Result<Arc<Storage>> {
        self.allocate_by(Pool::take, bytes)
    }

    fn allocate_by(
        &self,
        take: fn(&mut Pool, usize, &dyn Memory) -> Result<Buffer>,
        bytes: usize,
    ) -> Result<Arc<Storage>> {
        if bytes == 0 {
            return Ok(Storage::empty());
        }
        let buffer = take(&mut lock(&self.0.pool), bytes, self.backend())?;
        let storage = Storage::new(buffer, bytes, Some(self.clone()));
        if self.options().poison {
            self.backend().write(storage.buffer(), &vec![0xFF; storage.buffer().bytes()])?;
        }
        Ok(storage)
    }

    /// New memory that holds `bytes`.
    pub fn upload(&self, bytes: &[u8]) -> Result<Arc<Storage>> {
        let storage = self.allocate(bytes.len())?;
        self.overwrite(&storage, bytes)?;
        Ok(storage)
    }

    /// The same for a model's weights, which stay too long to gain by a size that others could reuse.
    pub(crate) fn upload_lasting(&self, bytes: &[u8]) -> Result<Arc<Storage>> {
        let storage = self.allocate_by(Pool::take_exactly, bytes.len())?;
        self.overwrite(&storage, bytes)?;
        Ok(storage)
    }

    /// Puts `bytes` at the start of `storage`, whose other contents no longer matter.
    pub(crate) fn overwrite(&self, storage: &Storage, bytes: &[u8]) -> Result<()> {
        storage.forget_mirror();
        if !bytes.is_empty() {
            self.retrying([storage], || self.backend().write(storage.buffer(), bytes))?;
            self.counters().uploaded(bytes.len());
        }
        storage.forget_checks();
        Ok(())
    }

    /// Reads from `storage`.
    pub(crate) fn download(
        &self,
        storage: &Storage,
        offset: usize,
        bytes: &mut [u8],
    ) -> Result<()> {
        if !bytes.is_empty() {
            self.ensure_may_wait()?;
            self.retrying([storage], || self.backend().read(storage.buffer(), offset, bytes))?;
            self.counters().downloaded(bytes.len());
        }
        Ok(())
    }

    /// Begins to read from `storage`, and closes the round of bounds checks if the read `has_checks`.
    pub(crate) fn begin_download(
        &self,
        storage: &Storage,
        range: Range<usize>,
        has_checks: bool,
    ) -> Result<Box<dyn Download>> {
        let mut download: Box<dyn Download> = Box::new(Vec::new());
        if has_checks {
            self.request_checks()?;
        }
        if !range.is_empty() {
            let begin = || self.backend().begin_read(storage.buffer(), range.start, range.len());
            self.retrying([storage], || begin().map(|begun| download = begun))?;
            self.counters().downloaded(range.len());
        }
        Ok(download)
    }

    /// Begins a transfer that is done when all the work so far is. The checks that are returned are settled with
    /// the last of those before it, and never fail.
    pub(crate) fn begin_fence(&self) -> Result<(Box<dyn Download>, CheckSet)> {
        let mut fence = (Box::new(Vec::new()) as _, CheckSet::default());
        self.retrying([], || lock(&self.0.faults).fence(self.backend()).map(|it| fence = it))?;
        Ok(fence)
    }

    /// Waits for the outcomes of the open bounds checks, in order, until that `is_enough`.
    pub(crate) fn settle(&self, is_enough: &dyn Fn() -> bool) -> Result<()> {
        if let Err(refusal) = self.ensure_may_wait() {
            self.poll_checks()?;
            return if is_enough() { Ok(()) } else { Err(refusal) };
        }
        self.retrying([], || lock(&self.0.faults).settle(self.backend(), is_enough))
    }

    /// Begins the transfer of the open bounds checks' outcomes.
    pub(crate) fn request_checks(&self) -> Result<()> {
        self.retrying([], || lock(&self.0.faults).close(self.backend()))
    }

    /// Learns the outcomes that have arrived, without a wait.
    pub(crate) fn poll_checks(&self) -> Result<()> {
        lock(&self.0.faults).poll(self.backend())
    }

    /// Lends `read` each fault buffer that `checks` wait for, with their set of its words, while no round can
    /// be settled.
    pub(crate) fn with_open_words<T>(
        &self,
        checks: &CheckSet,
        read: impl FnOnce(Vec<(Arc<Storage>, u128)>) -> T,
    ) -> T {
        let faults = lock(&self.0.faults);
        read(faults.open_words(checks))
    }

    /// Enqueues `op`, whose results then depend on the bounds checks behind what it reads.
    pub fn execute(&self, op: &Op, storages: &[Arc<Storage>]) -> Result<()> {
        let traced = provenance::trace(op, storages)?;
        self.enqueue(op, storages)?;
        provenance::record(op, storages, traced);
        Ok(())
    }

    /// Every op on every device passes through here.
    pub(crate) fn enqueue(&self, op: &Op, storages: &[Arc<Storage>]) -> Result<()> {
        let _busy = Busy::enter();
        let enqueue = || {
            self.0.profiler.observe(op, |probe| {
                let call = Call { device: self, storages, probe };
                self.retrying(storages.iter().map(Arc::as_ref), || dispatch(op, &call))
            })
        };
        match self.hook() {
            None => enqueue(),
            // A twin waits for each op.
            Some(hook) => with_blocking(|| hook.watch(op, storages, self.backend(), &enqueue)),
        }
    }

    /// Executes the op that `build` makes around a fault word. If the op sets the word, what
    /// depends on its output fails with `error`; with no error, its indices are trusted.
    pub(crate) fn execute_indexed(
        &self,
        mut storages: Storages,
        error: Option<Error>,
        build: impl FnOnce(Operand) -> Op,
    ) -> Result<()> {
        let mut faults = lock(&self.0.faults);
        let (words, fault, checks) =
            faults.take_word(self.backend(), storages.len(), error, self.runs_ahead())?;
        storages.push(words);
        let op = build(fault);
        for output in op.outputs() {
            storages[output.slot].depend_on(&checks)?;
        }
        self.execute(&op, &storages)
    }
}

impl PartialEq for RawDevice {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for RawDevice {}

impl fmt::Display for RawDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.info().spec, self.info().name)
    }
}
