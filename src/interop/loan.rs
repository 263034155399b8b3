//! What the backends' interop has in common: lending a tensor's memory, and devices on users' queues.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use twinsor_core::backend::{Backend, Buffer};
use twinsor_core::device::{Options, Storage};
use twinsor_core::{Layout, RawDevice, ensure, error};

use crate::{DType, Device, Result, Tensor};

/// A tensor's buffer, lent to other code as the handle `H`.
///
/// The work that computes the tensor has been submitted, so what you enqueue on the device's queue
/// comes after it. While the loan lives, the pool does not hand the buffer out again. Enqueue all
/// your work before dropping it; that work need not have finished.
///
/// Element `[i, j, ..]` is number `offset + i * strides[0] + j * strides[1] + ..` of the buffer,
/// whose other bytes are not yours to change. Lend `tensor.contiguous()` to a library that takes no
/// strides; it may still have an offset.
pub struct Loan<'a, H> {
    pub(super) handle: H,
    layout: Layout,
    dtype: DType,
    _held: Arc<Storage>,
    _tensor: PhantomData<&'a Tensor>,
}

impl<'a, H> Loan<'a, H> {
    pub(super) fn new(
        tensor: &'a Tensor,
        handle: impl FnOnce(&Buffer) -> Result<H>,
    ) -> Result<Self> {
        let raw = tensor.raw();
        ensure!(
            tensor.numel() > 0,
            Shape,
            "the shape {:?} is empty, so it has no buffer",
            raw.shape()
        );
        let storage = raw.storage()?;
        // Other code reads the buffer without asking us, so a bad index behind it is reported now.
        raw.verify()?;
        raw.device().flush()?;
        let (handle, layout) = (handle(storage.buffer())?, raw.layout().clone());
        Ok(Self { handle, layout, dtype: raw.dtype(), _held: storage, _tensor: PhantomData })
    }

    pub(super) fn exclusive(
        tensor: &'a mut Tensor,
        handle: impl FnOnce(&Buffer) -> Result<H>,
    ) -> Result<Self> {
        if tensor.numel() > 0 {
            tensor.raw_mut().make_exclusive(false)?;
            tensor.raw().storage()?.forget_mirror();
            tensor.end_tracking("it was lent to other code, which may have written to it");
        }
        Self::new(tensor, handle)
    }

    /// The elements' type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The distance between neighbours along each axis, in elements. It may be 0 or negative.
    pub fn strides(&self) -> &[isize] {
        &self.layout.strides
    }

    /// How many elements of the buffer stand before element `[0, 0, ..]`.
    pub fn offset(&self) -> usize {
        self.layout.offset
    }
}

impl<H: fmt::Debug> fmt::Debug for Loan<'_, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loan")
            .field("handle", &self.handle)
            .field("dtype", &self.dtype)
            .field("layout", &self.layout)
            .finish()
    }
}

/// The backend of `device`, which has to be a `B`: one of `kind`.
pub(super) fn backend<'a, B: Backend>(device: &'a Device, kind: &str) -> Result<&'a B> {
    let backend: &dyn Any = device.raw().backend();
    backend.downcast_ref().ok_or_else(|| error!(Device, "{device} is no {kind} device"))
}

/// A private device on the backend that `open` makes, with the environment's settings.
pub(super) fn device<B: Backend>(open: impl FnOnce(&Options) -> Result<B>) -> Result<Device> {
    let options = Device::default_options()?;
    Ok(Device::from_raw(&RawDevice::new(Box::new(open(&options)?), options)).clone())
}
