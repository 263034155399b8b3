//! Tensors without the public API: a layout over a value that is stored, pending or failed.
//!
//! Methods here take axes that are in range and tensors of one device, which `twinsor` has checked
//! and can word errors about. They keep the promises that [`op`](crate::op) makes to backends, and
//! check dtypes and broadcasting themselves.

mod attention;
mod batch;
mod bindings;
mod checks;
mod conv;
mod custom;
mod distances;
mod elementwise;
pub mod factor;
pub mod fft;
mod foreign;
mod indexing;
mod lanes;
mod lazy_expr;
mod leaf;
mod lineage;
mod matmul;
mod max_pool;
mod pending;
mod product;
mod quantized;
mod read;
mod reduce;
mod replace;
mod retention;
mod row_kernel;
mod scheduler;
mod search_sorted;
pub mod sparse_product;
mod weighted_gather;
mod write;

use std::sync::Arc;

pub use self::attention::Scoring;
pub use self::checks::OpenChecks;
pub use self::custom::Passed;
pub use self::elementwise::Arg;
pub use self::foreign::{Adopted, Foreign};
pub(crate) use self::indexing::Fault;
pub use self::indexing::Indices;
pub(crate) use self::pending::Pending;
pub use self::quantized::QuantizedRows;
pub use self::read::Reading;
pub use self::reduce::countable;
pub use self::replace::Replacement;
pub(crate) use self::retention::Busy;
use crate::backend::Call;
use crate::device::Storage;
use crate::dtype::byte_len;
use crate::layout::element_count;
use crate::op::Operand;
use crate::{DType, Error, Layout, RawDevice, Result, bail, ensure, error};

/// A layout over a value on a device. Cloning shares the value.
#[derive(Clone)]
pub struct RawTensor {
    source: Source,
    layout: Layout,
    dtype: DType,
    device: RawDevice,
}

#[derive(Clone)]
enum Source {
    Stored(Arc<Storage>),
    /// The layout addresses the row-major buffer that the value would be stored in.
    Pending(Arc<Pending>),
    Failed(Error),
}

impl RawTensor {
    /// Uploads elements that stand in row-major order in `bytes`.
    pub fn from_bytes(
        bytes: &[u8],
        shape: &[usize],
        dtype: DType,
        device: &RawDevice,
    ) -> Result<Self> {
        device.require(dtype)?;
        let (count, given) = (element_count(shape)?, bytes.len() / byte_len(dtype, 1));
        ensure!(
            bytes.len() == byte_len(dtype, count),
            Shape,
            "the shape {shape:?} holds {count} elements, but {given} were given"
        );
        retention::note_allocation(bytes.len());
        Ok(Self::stored(device.upload(bytes)?, Layout::contiguous(shape), dtype, device))
    }

    /// A tensor that yields `error`, with the shape, dtype and device of this one.
    pub fn failed(&self, error: Error) -> Self {
        Self { source: Source::Failed(error), ..self.clone() }
    }

    /// New memory with any contents, for an op to fill.
    pub(crate) fn allocate(shape: &[usize], dtype: DType, device: &RawDevice) -> Result<Self> {
        device.require(dtype)?;
        let bytes = byte_len(dtype, element_count(shape)?);
        retention::note_allocation(bytes);
        let storage = device.allocate(bytes)?;
        Ok(Self::stored(storage, Layout::contiguous(shape), dtype, device))
    }

    /// The same memory as elements of `dtype`. If those are narrower they lengthen the last axis, which is dense.
    pub fn reinterpret(&self, dtype: DType) -> Result<Self> {
        self.device.require(dtype)?;
        let (mut layout, each) = (self.layout.clone(), self.dtype.bits() / dtype.bits());
        if each > 1 {
            let last = layout.rank() - 1;
            layout.offset *= each;
            layout.shape[last] *= each;
            layout.strides[..last].iter_mut().for_each(|stride| *stride *= each as isize);
        }
        Ok(Self::stored(self.storage()?, layout, dtype, &self.device))
    }

    fn stored(storage: Arc<Storage>, layout: Layout, dtype: DType, device: &RawDevice) -> Self {
        Self { source: Source::Stored(storage), layout, dtype, device: device.clone() }
    }

    /// An operand of a running op, as a tensor that a composition can work with.
    pub(crate) fn of(operand: &Operand, call: &Call<'_>) -> Self {
        let storage = call.storages[operand.slot].clone();
        Self::stored(storage, operand.layout.clone(), operand.dtype, call.device)
    }

    /// Where the elements stand.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The elements' type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The device that holds the value.
    pub fn device(&self) -> &RawDevice {
        &self.device
    }

    fn is_empty(&self) -> bool {
        self.shape().contains(&0)
    }

    /// The size of the elements, side by side.
    pub fn bytes(&self) -> usize {
        byte_len(self.dtype, self.layout.numel())
    }

    /// Whether the elements stand in row-major order from address 0.
    fn is_dense(&self) -> bool {
        self.layout.offset == 0 && self.layout.is_contiguous()
    }

    /// The error of a failed tensor. This neither runs nor waits for anything.
    pub fn status(&self) -> Result<()> {
        match &self.source {
            Source::Failed(error) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// Refuses `other` as a second operand if it has failed or is on another device.
    pub fn accepts(&self, other: &Self) -> Result<()> {
        other.status()?;
        let (here, there) = (&self.device, &other.device);
        if here != there {
            let private = if here.info().spec == there.info().spec { "a separate " } else { "" };
            bail!(
                Device,
                "tensors are on different devices, {here} and {private}{there}: move one with `to_device`"
            );
        }
        Ok(())
    }

    /// The same value under `layout`, which reaches no address that a layout of it could not.
    pub fn view(&self, layout: Layout) -> Self {
        Self { source: self.source.clone(), layout, dtype: self.dtype, device: self.device.clone() }
    }

    /// A view with the elements repeated to fill `shape`.
    pub fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        element_count(shape)?;
        Ok(self.view(self.layout_broadcast_to(shape)?))
    }

    fn layout_broadcast_to(&self, shape: &[usize]) -> Result<Layout> {
        let misfit =
            || error!(Shape, "the shape {:?} does not broadcast to {shape:?}", self.shape());
        self.layout.broadcast(shape).ok_or_else(misfit)
    }

    /// The same elements under `shape`, which holds as many: a view if there is one, else a copy.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        match self.layout.reshape(shape) {
            Some(layout) => Ok(self.view(layout)),
            None => Ok(self.copy()?.view(Layout::contiguous(shape))),
        }
    }

    /// This tensor if its layout is contiguous, else a copy that is.
    pub fn contiguous(&self) -> Result<Self> {
        if self.layout.is_contiguous() { Ok(self.clone()) } else { self.copy() }
    }

    /// The memory that the layout addresses. A pending value is enqueued now, once.
    pub fn storage(&self) -> Result<Arc<Storage>> {
        match &self.source {
            Source::Stored(storage) => Ok(storage.clone()),
            Source::Pending(pending) => pending.realize(&self.device),
            Source::Failed(error) => Err(error.clone()),
        }
    }

    /// The same view, standing on its memory directly.
    pub fn realized(&self) -> Result<Self> {
        Ok(Self::stored(self.storage()?, self.layout.clone(), self.dtype, &self.device))
    }
}
