//! The op traits: all that a backend has to implement.
//!
//! A backend is one in-order queue that any thread may use. Work takes effect in the order that
//! the calls return, so a buffer can be handed out again as soon as its last op is enqueued.
//!
//! An op that returns `Ok` takes effect exactly once. One that fails may be run again, so it has
//! changed nothing that it reads, and no part of a tensor that it updates in place. A failure that
//! comes after such a write is therefore not the op's: the backend reports it from a later call. If
//! the op cannot be finished, every later read fails.

use std::any::Any;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Waker;

use crate::device::profile::Clock;
use crate::device::{Counters, DeviceInfo, Options, Platform, Probe, RawDevice, Storage};
use crate::op::{
    Attention, AttentionBackward, Conv, Custom, Dequantize, Distances, Factor, Fft, Gather, Map,
    MapBatch, MapReduce, Matmul, MaxPool, Normalize, Op, QuantizedMatmul, Reduce, Rows, Scan,
    Scatter, ScatterReduce, SearchSorted, Slot, Softmax, Sort, SparseProduct, WeightedGather,
};
use crate::{Result, compose, error};

/// A way to find and open devices.
pub trait Provider: Sync {
    /// What a device spec calls it.
    fn name(&self) -> &'static str;

    /// What is installed, which stays the same for the life of the process. Devices are numbered
    /// through all the platforms, and each one's spec is the provider's name, a colon and its number.
    fn platforms(&self) -> &[Platform];

    /// Does what a browser does only asynchronously, so that the other methods need not wait there.
    fn prepare(&self) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        Box::pin(async {})
    }

    /// Whether [`prepare`](Self::prepare) has run, or need not.
    fn is_prepared(&self) -> bool {
        true
    }

    /// What to tell a user who has no device, and what to install.
    fn advice(&self) -> &'static str;

    /// A new queue on the device of that number. Queues on one device share compiled programs.
    fn open(&self, number: usize, options: &Options) -> Result<Box<dyn Backend>>;
}

/// A device, as the core sees it.
pub trait Backend:
    Memory + Elementwise + Reductions + Indexing + Products + Layers + Numerics + Any
{
    /// What the device is and has.
    fn info(&self) -> &DeviceInfo;

    /// The most operands that the core may give one op, counting an expression's inputs: from 6 to
    /// 12. A backend that binds scratch buffers beside them leaves room for those.
    fn max_operands(&self) -> usize;

    /// Whether the device is known to have failed for good, while its provider may open it anew.
    fn is_lost(&self) -> bool {
        false
    }

    /// How launches are timed. With [`Clock::Device`], the backend tells [`Call::probe`] of each.
    fn clock(&self) -> Result<Clock> {
        Ok(Clock::Host)
    }

    /// Enqueues a user's kernel, once its arguments are found to fit its parameters.
    fn custom(&self, op: &Custom, _call: &Call<'_>) -> Result<()> {
        let (spec, name) = (&self.info().spec, &op.program.name);
        Err(error!(
            Unsupported,
            "the device {spec} runs neither OpenCL C nor WGSL, so not `{name}`"
        ))
    }
}

/// Buffers, transfers and the queue. Sizes and offsets count bytes, and no size is 0.
pub trait Memory: Send + Sync {
    /// A buffer with any contents. `bytes` is a multiple of [`Buffer::GRAIN`], and at most the
    /// device's largest buffer.
    fn allocate(&self, bytes: usize) -> Result<Buffer>;

    /// Overwrites the start of `buffer`, after the work enqueued so far. Bytes after those, up to
    /// the next multiple of 4, may change too.
    fn write(&self, buffer: &Buffer, bytes: &[u8]) -> Result<()>;

    /// Waits for the work enqueued so far, and reads from `buffer`. It means the same as
    /// [`begin_read`](Self::begin_read) and [`Download::finish`], but knows where the bytes go.
    fn read(&self, buffer: &Buffer, offset: usize, bytes: &mut [u8]) -> Result<()>;

    /// Begins to read so many `bytes` of `buffer` after the work enqueued so far, and makes all that start.
    /// This waits for nothing. The default suits a backend whose work is done when its calls return.
    fn begin_read(
        &self,
        buffer: &Buffer,
        offset: usize,
        bytes: usize,
    ) -> Result<Box<dyn Download>> {
        let mut arrived = vec![0; bytes];
        self.read(buffer, offset, &mut arrived)?;
        Ok(Box::new(arrived))
    }

    /// Makes the work enqueued so far start.
    fn flush(&self) -> Result<()>;

    /// Waits for the work enqueued so far.
    fn synchronize(&self) -> Result<()>;

    /// Whether work goes on after the call that enqueues it. If not, nothing ever waits for it.
    fn is_asynchronous(&self) -> bool {
        true
    }

    /// Wakes `task` once, when any [`Download`] may have become done. This is asked only in a browser, which has
    /// no thread that could wait.
    fn wake_on_progress(&self, _task: &Waker) {}
}

/// Bytes on their way to the host. Later writes to their buffer do not change them.
pub trait Download: Send {
    /// Whether [`finish`](Self::finish) would return without a wait.
    fn is_done(&mut self) -> Result<bool>;

    /// Waits if it has to, and copies them to `bytes`, which has their size.
    fn finish(self: Box<Self>, bytes: &mut [u8]) -> Result<()>;
}

impl Download for Vec<u8> {
    fn is_done(&mut self) -> Result<bool> {
        Ok(true)
    }

    fn finish(self: Box<Self>, bytes: &mut [u8]) -> Result<()> {
        bytes.copy_from_slice(&self);
        Ok(())
    }
}

/// Fused expressions.
pub trait Elementwise {
    /// Enqueues a [`Map`].
    fn map(&self, op: &Map, call: &Call<'_>) -> Result<()>;

    /// Enqueues a [`MapBatch`]. This one is optional, as the ops of [`Layers`] are.
    fn map_batch(&self, _op: &MapBatch, _call: &Call<'_>) -> Result<Outcome> {
        Ok(Outcome::Declined)
    }

    /// Whether [`map_batch`](Self::map_batch) would run these `maps`, two or more, in one launch.
    fn fits_one_launch(&self, _maps: &[Map]) -> bool {
        false
    }
}

/// Ops that combine or order the values along an axis.
pub trait Reductions {
    /// Enqueues a [`Reduce`].
    fn reduce(&self, op: &Reduce, call: &Call<'_>) -> Result<()>;
    /// Enqueues a [`Scan`].
    fn scan(&self, op: &Scan, call: &Call<'_>) -> Result<()>;
    /// Enqueues a [`Sort`].
    fn sort(&self, op: &Sort, call: &Call<'_>) -> Result<()>;

    /// Enqueues a [`MapReduce`]. This one is optional, as the ops of [`Layers`] are.
    fn map_reduce(&self, _op: &MapReduce, _call: &Call<'_>) -> Result<Outcome> {
        Ok(Outcome::Declined)
    }

    /// Whether several passes over such `rows` are best made in one launch, which cannot split a
    /// row among work-groups. If not, the core makes each [`MapReduce`] of them a single pass.
    fn takes_whole_rows(&self, _rows: Rows) -> bool {
        false
    }
}

/// Ops whose addresses come from data. All but the first two are optional, as the ops of [`Layers`] are.
pub trait Indexing {
    /// Enqueues a [`Gather`].
    fn gather(&self, op: &Gather, call: &Call<'_>) -> Result<()>;
    /// Enqueues a [`Scatter`].
    fn scatter(&self, op: &Scatter, call: &Call<'_>) -> Result<()>;

    /// Enqueues a [`SearchSorted`].
    fn search_sorted(&self, _op: &SearchSorted, _call: &Call<'_>) -> Result<Outcome> {
        Ok(Outcome::Declined)
    }

    /// Enqueues a [`ScatterReduce`].
    fn scatter_reduce(&self, _op: &ScatterReduce, _call: &Call<'_>) -> Result<Outcome> {
        Ok(Outcome::Declined)
    }

    /// Enqueues a [`WeightedGather`].
    fn weighted_gather(&self, _op: &WeightedGather, _call: &Call<'_>) -> Result<Outcome> {
        Ok(Outcome::Declined)
    }
}

/// Sums of products, with an epilogue.
pub trait Products {
    /// Enqueues a [`Matmul`].
    fn matmul(&self, op: &Matmul, call: &Call<'_>) -> Result<()>;
}

/// Optional ops of networks. A backend may decline any call, and the core then composes the op.
pub trait Layers {
    /// Enqueues a [`Softmax`].
    fn softmax(&self, _op: &Softmax, _call: &Call<'_>) -> Result<Outcome> {
        Ok(Outcome::Declined)
    }

    /// Enqueues a [`Normalize`].
    fn normalize(&self, _op: &Normalize, _call: &Call<'_>) -> Result<Outcome> {
        Ok(Outcome::Declined)
    }

    /// Enqueues a [`Conv`].
    fn conv(&self, _op: &Conv, _call: &Call<'_>) -> Result<Outcome> {
        Ok(Outcome::Declined)
    }

    /// Enqueues a [`MaxPool`].
    fn max_pool(&self, _op: &MaxPool, _call: &Call<'_>) -> Result<Outcome> {
        Ok(Outcome::Declined)
    }

    /// Enqueues an [`Attention`].
    fn attention(&self, _op: &Attention, _call: &Call<'_>) -> Result<Outcome> {
        Ok(Outcome::Declined)
    }

    /// Enqueues an [`AttentionBackward`].
    fn attention_backward(&self, _op: &AttentionBackward, _call: &Call<'_>) -> Result<Outcome> {
        Ok(Outcome::Declined)
    }

    /// Enqueues a [`Dequantize`].
    fn dequantize(&self, _op: &Dequantize, _call: &Call<'_>) -> Result<Outcome> {
        Ok(Outcome::Declined)
    }

    /// Enqueues a [`QuantizedMatmul`].
    fn quantized_matmul(&self, _op: &QuantizedMatmul, _call: &Call<'_>) -> Result<Outcome> {
        Ok(Outcome::Declined)
    }
}

/// Optional ops of scientific computing, which a backend may decline in the same way.
pub trait Numerics {
    /// Enqueues an [`Fft`].
    fn fft(&self, _op: &Fft, _call: &Call<'_>) -> Result<Outcome> {
        Ok(Outcome::Declined)
    }

    /// Enqueues a [`Distances`].
    fn distances(&self, _op: &Distances, _call: &Call<'_>) -> Result<Outcome> {
        Ok(Outcome::Declined)
    }

    /// Enqueues a [`SparseProduct`].
    fn sparse_product(&self, _op: &SparseProduct, _call: &Call<'_>) -> Result<Outcome> {
        Ok(Outcome::Declined)
    }

    /// Enqueues a [`Factor`].
    fn factor(&self, _op: &Factor, _call: &Call<'_>) -> Result<Outcome> {
        Ok(Outcome::Declined)
    }
}

/// What a backend did with an optional op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Outcome {
    /// It is in the queue.
    Enqueued,
    /// Nothing: there is no kernel for it.
    Declined,
}

/// Has the device's backend enqueue `op`. One that it declines is composed.
pub(crate) fn dispatch(op: &Op, call: &Call<'_>) -> Result<()> {
    let backend = call.device.backend();
    match op {
        Op::Map(op) => backend.map(op, call),
        Op::Reduce(op) => backend.reduce(op, call),
        Op::Scan(op) => backend.scan(op, call),
        Op::Sort(op) => backend.sort(op, call),
        Op::Gather(op) => backend.gather(op, call),
        Op::Scatter(op) => backend.scatter(op, call),
        Op::Matmul(op) => backend.matmul(op, call),
        Op::Custom(op) => backend.custom(op, call),
        Op::MapBatch(op) => or_else(backend.map_batch(op, call), || compose::map_batch(op, call)),
        Op::MapReduce(op) => {
            or_else(backend.map_reduce(op, call), || compose::map_reduce(op, call))
        }
        Op::Softmax(op) => or_else(backend.softmax(op, call), || compose::softmax(op, call)),
        Op::Normalize(op) => or_else(backend.normalize(op, call), || compose::normalize(op, call)),
        Op::Conv(op) => or_else(backend.conv(op, call), || compose::conv(op, call)),
        Op::Attention(op) => or_else(backend.attention(op, call), || compose::attention(op, call)),
        Op::AttentionBackward(op) => {
            or_else(backend.attention_backward(op, call), || compose::attention_backward(op, call))
        }
        Op::Dequantize(op) => {
            or_else(backend.dequantize(op, call), || compose::dequantize(op, call))
        }
        Op::QuantizedMatmul(op) => {
            or_else(backend.quantized_matmul(op, call), || compose::quantized_matmul(op, call))
        }
        Op::Fft(op) => or_else(backend.fft(op, call), || compose::fft(op, call)),
        Op::SparseProduct(op) => {
            or_else(backend.sparse_product(op, call), || compose::sparse_product(op, call))
        }
        Op::SearchSorted(op) => {
            or_else(backend.search_sorted(op, call), || compose::search_sorted(op, call))
        }
        Op::ScatterReduce(op) => {
            or_else(backend.scatter_reduce(op, call), || compose::scatter_reduce(op, call))
        }
        Op::WeightedGather(op) => {
            or_else(backend.weighted_gather(op, call), || compose::weighted_gather(op, call))
        }
        Op::MaxPool(op) => or_else(backend.max_pool(op, call), || compose::max_pool(op, call)),
        Op::Distances(op) => or_else(backend.distances(op, call), || compose::distances(op, call)),
        Op::Factor(op) => or_else(backend.factor(op, call), || compose::factor(op, call)),
    }
}

fn or_else(outcome: Result<Outcome>, compose: impl FnOnce() -> Result<()>) -> Result<()> {
    match outcome? {
        Outcome::Enqueued => Ok(()),
        Outcome::Declined => compose(),
    }
}

/// Device memory, of a type that only its backend knows.
pub struct Buffer {
    handle: Box<dyn Any + Send + Sync>,
    bytes: usize,
}

impl Buffer {
    /// Every buffer from the pool is a whole number of these bytes long.
    pub const GRAIN: usize = 256;

    /// Wraps a backend's handle to `bytes` of memory.
    pub fn new(handle: impl Any + Send + Sync, bytes: usize) -> Self {
        Self { handle: Box::new(handle), bytes }
    }

    /// The buffer's size.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The backend's handle.
    ///
    /// # Errors
    /// If another backend made the buffer.
    pub fn handle<T: Any>(&self) -> Result<&T> {
        self.handle.downcast_ref().ok_or_else(|| error!(Device, "a buffer is on another backend"))
    }
}

/// What an op runs with: its buffers, and the device's pool and counters.
pub struct Call<'a> {
    pub(crate) device: &'a RawDevice,
    pub(crate) storages: &'a [Arc<Storage>],
    pub(crate) probe: Option<&'a Probe>,
}

impl Call<'_> {
    /// The buffer in `slot`.
    pub fn buffer(&self, slot: Slot) -> &Buffer {
        self.storages[slot].buffer()
    }

    /// Memory with any contents, to be held until the last launch that uses it is enqueued.
    pub fn scratch(&self, bytes: usize) -> Result<Arc<Storage>> {
        self.device.allocate(bytes)
    }

    /// Gives the pool's idle buffers back and waits, for a second try at one launch of the op.
    pub fn make_room(&self) -> Result<()> {
        self.device.make_room()
    }

    /// What to tell of each launch, while the device is profiled.
    pub fn probe(&self) -> Option<&Probe> {
        self.probe
    }

    /// Where launches and compiles are counted.
    pub fn counters(&self) -> &Counters {
        self.device.counters()
    }
}
