//! [`Tensor`], and its ops by family.
//!
//! A public op begins with [`Tensor::enter`] (or, if it returns no `Result`, runs inside
//! [`Tensor::elementwise`]), which makes every error beneath it carry the op's name and the
//! caller's line. A method of `Tensor` goes by its bare name, and any other function by its type's or
//! its module's too, as in `Csr::matmul` and `linalg::solve`.
//!
//! Few ops reach down to the raw tensor; all others are composed from those, as `Tensor` methods, so
//! that whatever holds for the few holds for them too. A family's `gradient.rs` has the rules of its few.
//! A composition has PyTorch's derivative: a value that a choice discards is kept finite, so that its
//! zero gradient does not turn into NaN. Positions are i32, so that no op needs a dtype that its
//! operands do not have.

mod asynchronous;
mod attention;
mod convert;
mod convolution;
mod creation;
mod display;
mod elementwise;
mod indexing;
mod loss;
mod normalization;
mod pooling;
mod products;
mod quantization;
mod reduction;
mod resampling;
mod shape;
mod sorting;
mod spatial;
mod write;

use std::mem::ManuallyDrop;
use std::sync::Arc;

use twinsor_core::{RawTensor, Scope, Site};

pub use self::attention::{AttentionOptions, Causal, RotaryPairs};
pub use self::convolution::{ConvOptions, ConvTransposeOptions, PatchOptions};
pub use self::creation::{Generator, Replacement};
pub use self::elementwise::Tolerance;
pub use self::indexing::{Combine, ScatterOptions, Unique};
pub use self::loss::{CrossEntropyOptions, KlDivOptions, Reduction};
pub use self::normalization::{LocalResponseOptions, RunningStats};
pub use self::pooling::{AvgPoolOptions, LpPoolOptions, MaxPoolOptions, MaxUnpoolOptions};
pub use self::quantization::{Quantization, QuantizedMatrix, QuantizedOptions};
pub use self::resampling::{
    CropOptions, GridPadding, GridSampleOptions, InterpolateOptions, Interpolation, Resize,
    RoiAlignOptions, ScaleFactor,
};
pub use self::shape::PadMode;
pub use self::sorting::{NmsOptions, Order, Side};
pub use self::spatial::{Padding, PerAxis};
use crate::args::{resolve_axis, resolve_row_axis};
use crate::autograd::Node;
use crate::{Axis, DType, Device, Result};

/// An array of up to 8 axes, of one [`DType`], on one [`Device`].
///
/// **A tensor is a value.** Cloning is cheap, and views share memory, but no write shows through
/// another tensor.
///
/// **Nothing panics.** Elementwise ops and operators return a `Tensor`, and everything else a
/// [`Result`]. An elementwise op that cannot run gives a *failed* tensor, whose error comes out of
/// the next `Result` that depends on it, out of [`check`](Self::check), and in its `Display`.
///
/// **Elementwise ops are fused.** They wait until something needs their result, and then run as one
/// kernel, inside the reduction that reads them or the matmul that feeds them.
///
/// ```
/// # use twinsor::{Device, Tensor};
/// let x = Tensor::new([1.0f32, 2.0], &Device::cpu())?;
/// let y = Tensor::new([1.0f32, 2.0, 3.0], &Device::cpu())?;
/// let error = (x + y).tanh().sum(..).unwrap_err();
/// assert!(error.to_string().starts_with("add: the shapes [2] and [3] do not broadcast"));
/// # Ok::<(), twinsor::Error>(())
/// ```
#[must_use]
pub struct Tensor {
    raw: ManuallyDrop<RawTensor>,
    /// Where the tensor stands in the graph of gradients, if it is tracked.
    node: ManuallyDrop<Option<Arc<Node>>>,
}

// Every `?` and every temporary clones or drops tensors. If that were inlined, or could unwind, it would be a third of
// the code that this crate and its users compile. So each is one call.
impl Clone for Tensor {
    #[inline(never)]
    fn clone(&self) -> Self {
        Self { raw: self.raw.clone(), node: self.node.clone() }
    }
}

impl Drop for Tensor {
    #[inline]
    fn drop(&mut self) {
        #[inline(never)]
        #[expect(unsafe_code, reason = "the compiler's own drop glue cannot be kept out of line")]
        extern "C" fn release(tensor: &mut Tensor) {
            // SAFETY: the tensor is being dropped, so neither field is used again.
            unsafe {
                ManuallyDrop::drop(&mut tensor.raw);
                ManuallyDrop::drop(&mut tensor.node);
            }
        }
        release(self);
    }
}

impl Tensor {
    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.raw.shape()
    }

    /// The size of one axis.
    ///
    /// # Errors
    /// If `axis` is out of range.
    #[track_caller]
    pub fn size(&self, axis: impl Axis) -> Result<usize> {
        let _call = self.enter("size")?;
        Ok(self.shape()[self.axis(axis)?])
    }

    /// The number of axes.
    #[doc(alias = "ndim", alias = "dim")]
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    pub fn numel(&self) -> usize {
        self.raw.layout().numel()
    }

    /// The elements' type.
    pub fn dtype(&self) -> DType {
        self.raw.dtype()
    }

    /// The device that holds the tensor.
    pub fn device(&self) -> &Device {
        Device::from_raw(self.raw.device())
    }

    /// Whether the elements stand one after another, in row-major order.
    pub fn is_contiguous(&self) -> bool {
        self.raw.layout().is_contiguous()
    }

    /// Enqueues the work that the tensor is still waiting for, without waiting for it to end.
    /// Programs need not call this; benchmarks do.
    ///
    /// # Errors
    /// If the tensor has failed, or cannot be computed.
    #[track_caller]
    pub fn realize(&self) -> Result<()> {
        let _call = Site::enter("realize");
        self.raw.storage().map(drop)
    }

    /// [`realize`](Self::realize) for several tensors. Neighbours of one shape share a launch,
    /// which computes what they have in common once.
    ///
    /// # Errors
    /// If a tensor has failed, or cannot be computed.
    #[track_caller]
    pub fn realize_all(tensors: &[&Self]) -> Result<()> {
        let _call = Site::enter("realize_all");
        RawTensor::realize_all(&tensors.iter().map(|tensor| tensor.raw()).collect::<Vec<_>>())
    }

    /// The error that reading the tensor would give, if any. This realizes it, and waits for the
    /// device only if it depends on indices that have not been checked yet.
    ///
    /// # Errors
    /// If the tensor has failed, or depends on an index out of range.
    #[track_caller]
    pub fn check(&self) -> Result<()> {
        let _call = Site::enter("check");
        self.raw.realized()?.verify()
    }

    pub(crate) fn from_raw(raw: RawTensor) -> Self {
        Self { raw: ManuallyDrop::new(raw), node: ManuallyDrop::new(None) }
    }

    /// The same value, tracked as `node`.
    pub(crate) fn at(mut self, node: Arc<Node>) -> Self {
        *self.node = Some(node);
        self
    }

    pub(crate) fn node(&self) -> Option<&Arc<Node>> {
        self.node.as_ref()
    }

    pub(crate) fn raw(&self) -> &RawTensor {
        &self.raw
    }

    pub(crate) fn into_raw(self) -> RawTensor {
        self.raw().clone()
    }

    /// The value, for a write. The caller says what becomes of the gradient.
    pub(crate) fn raw_mut(&mut self) -> &mut RawTensor {
        &mut self.raw
    }

    /// Begins the op named `op`. A failed tensor gives its own error before any that its stand-in
    /// shape could cause.
    #[inline(never)]
    #[track_caller]
    pub(crate) fn enter(&self, op: &'static str) -> Result<Scope> {
        let scope = Site::enter(op);
        self.raw.status()?;
        Ok(scope)
    }

    /// Begins an op that also takes `others`, which must be on this tensor's device.
    #[track_caller]
    pub(crate) fn enter_with<'a>(
        &self,
        op: &'static str,
        others: impl IntoIterator<Item = &'a Self>,
    ) -> Result<Scope> {
        let scope = self.enter(op)?;
        others.into_iter().try_for_each(|other| self.raw.accepts(&other.raw))?;
        Ok(scope)
    }

    /// Runs an op that reports its error as a failed tensor.
    #[track_caller]
    pub(crate) fn elementwise(&self, op: &'static str, run: impl FnOnce() -> Result<Self>) -> Self {
        let result = self.enter(op).and_then(|_call| run());
        result.unwrap_or_else(|error| Self::from_raw(self.raw.failed(error)))
    }

    /// One of this tensor's axes, counted from the start.
    pub(crate) fn axis(&self, axis: impl Axis) -> Result<usize> {
        resolve_axis(axis.signed(), self.rank(), self.shape())
    }

    /// An axis for an op that takes a tensor of rank 0 as one row of one element.
    pub(crate) fn row_axis(&self, axis: impl Axis) -> Result<usize> {
        resolve_row_axis(axis.signed(), self.shape())
    }

    /// The size of a [`row_axis`](Self::row_axis).
    pub(crate) fn row_length(&self, axis: usize) -> usize {
        self.shape().get(axis).copied().unwrap_or(1)
    }

    /// The tensor, or its error if it has failed: how an op that returns a `Result` ends, if its
    /// last step was elementwise. This neither runs nor waits for anything.
    pub(crate) fn checked(self) -> Result<Self> {
        self.raw.status()?;
        Ok(self)
    }
}
