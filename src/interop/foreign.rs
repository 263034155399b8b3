//! Memory that the user owns, whichever backend it is of.

use std::fmt;

use twinsor_core::layout::Strides;
use twinsor_core::raw::Foreign;
use twinsor_core::{Shape, Site};

use crate::{DType, Device, IntoShape, Result, Tensor};

/// Where elements stand in a buffer of yours. Element `[i, j, ..]` is number
/// `offset + i * strides[0] + j * strides[1] + ..` of the buffer.
///
/// ```
/// # use twinsor::{DType, ForeignLayout};
/// // 480 rows of 640 pixels, with 768 from one row to the next.
/// let padded = ForeignLayout::new([480, 640], DType::U8).strides(&[768, 1]);
/// ```
#[derive(Clone, Debug)]
#[must_use]
#[cfg_attr(
    not(any(all(feature = "opencl", not(target_family = "wasm")), feature = "wgpu-31")),
    allow(dead_code)
)]
pub struct ForeignLayout {
    shape: Result<Shape>,
    dtype: DType,
    strides: Option<Strides>,
    offset: usize,
}

impl ForeignLayout {
    /// Row-major order from the start of the buffer. It is checked when a buffer is wrapped.
    #[track_caller]
    pub fn new(shape: impl IntoShape, dtype: DType) -> Self {
        let _call = Site::enter("ForeignLayout::new");
        Self { shape: shape.sizes().known(), dtype, strides: None, offset: 0 }
    }

    /// The distance between neighbours along each axis, in elements. It may be 0 or negative.
    pub fn strides(self, strides: &[isize]) -> Self {
        Self { strides: Some(strides.into()), ..self }
    }

    /// How many elements of the buffer stand before element `[0, 0, ..]`.
    pub fn offset(self, offset: usize) -> Self {
        Self { offset, ..self }
    }

    #[cfg(any(all(feature = "opencl", not(target_family = "wasm")), feature = "wgpu-31"))]
    pub(super) fn over(
        self,
        buffer: twinsor_core::raw::Adopted,
        device: &Device,
    ) -> Result<ForeignBuffer> {
        let mut layout = twinsor_core::Layout::contiguous(&self.shape?);
        layout.strides = self.strides.unwrap_or(layout.strides);
        layout.offset = self.offset;
        Foreign::new(buffer, layout, self.dtype, device.raw()).map(ForeignBuffer)
    }
}

/// Elements in a buffer that you own, which [`interop`](crate::interop) has wrapped.
///
/// Unlike a tensor it is a place, not a value: [`write`](Self::write) always stores into your
/// buffer, and clones are the same place. The buffer is retained while this, or any tensor that
/// stands on it, lives. It never enters the pool, and no tensor's `assign` or `+=` changes it.
///
/// All that Twinsor does with it is ordered on the device's queue. Work of yours on that same queue
/// needs no more synchronisation than these methods describe.
#[derive(Clone)]
pub struct ForeignBuffer(Foreign);

impl ForeignBuffer {
    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.0.view().shape()
    }

    /// The elements' type.
    pub fn dtype(&self) -> DType {
        self.0.view().dtype()
    }

    /// The device that it was wrapped for.
    pub fn device(&self) -> &Device {
        Device::from_raw(self.0.view().device())
    }

    /// The elements as a tensor, without a copy.
    ///
    /// # Safety
    /// A tensor is a value, and Twinsor reads it whenever it needs to, from any thread. So until
    /// [`reclaim`](Self::reclaim) or [`write`](Self::write) is called, nothing else may write the
    /// buffer; and after that, this tensor and its views and clones are not used again. (`reshape`,
    /// `contiguous` and `to_dtype` give a view where they can.) Tensors computed from it keep their
    /// values.
    #[expect(unsafe_code, reason = "the caller answers for writes that we cannot see")]
    pub unsafe fn as_tensor(&self) -> Tensor {
        Tensor::from_raw(self.0.view().clone())
    }

    /// A copy of the elements, made on the device. It has been submitted, so work that you enqueue
    /// next may change the buffer.
    ///
    /// # Errors
    /// If the device lacks the memory.
    #[track_caller]
    pub fn to_tensor(&self) -> Result<Tensor> {
        let _call = Site::enter("ForeignBuffer::to_tensor");
        self.0.copy().map(Tensor::from_raw)
    }

    /// Stores `value`, cast and broadcast, and leaves the rest of the buffer alone. A pending
    /// elementwise value is computed straight into the buffer, unless it reads it. The work has been
    /// submitted, so work that you enqueue next sees the result.
    ///
    /// # Errors
    /// If `value` is on another device, does not broadcast, has failed or depends on an index out of
    /// range; or if the buffer is read-only or its layout repeats elements. The buffer is then as it was.
    #[track_caller]
    pub fn write(&self, value: &Tensor) -> Result<()> {
        let _call = Site::enter("ForeignBuffer::write");
        self.0.write(value.raw())
    }

    /// Submits all that is still waiting to read the buffer through [`as_tensor`](Self::as_tensor),
    /// so that work that you enqueue next may change it.
    ///
    /// # Errors
    /// If that work cannot be enqueued.
    #[track_caller]
    pub fn reclaim(&self) -> Result<()> {
        let _call = Site::enter("ForeignBuffer::reclaim");
        self.0.reclaim()
    }

    pub(crate) fn raw(&self) -> &Foreign {
        &self.0
    }
}

impl fmt::Debug for ForeignBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ForeignBuffer({:?}, {}, {})", self.shape(), self.dtype(), self.device())
    }
}
