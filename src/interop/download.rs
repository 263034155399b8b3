//! Reading a tensor while the device and the host go on with other work.

use std::cell::Cell;
use std::fmt;

use twinsor_core::raw::Reading;
use twinsor_core::{Site, ensure};

use crate::{DType, Element, Result, Tensor};

/// A tensor's elements on their way to the host, through pinned memory where the device has any.
///
/// The transfer takes its place in the device's queue when it begins, so it waits for no work that is enqueued
/// later. Any thread may finish it.
///
/// ```
/// # use twinsor::interop::Download;
/// # use twinsor::{Device, Tensor};
/// let mut x = Tensor::new([1, 2], &Device::best()?)?;
/// let download = Download::begin(&x)?;
/// x += 10;
/// let mut elements = [0; 2];
/// download.finish(&mut elements)?;
/// assert_eq!(elements, [1, 2]);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[must_use]
pub struct Download {
    reading: Reading,
    dtype: DType,
    numel: usize,
}

impl Download {
    /// Enqueues the transfer, and makes the work before it start. This waits for nothing.
    ///
    /// # Errors
    /// If the tensor has failed, or cannot be computed.
    #[doc(alias = "non_blocking")]
    #[track_caller]
    pub fn begin(tensor: &Tensor) -> Result<Self> {
        let _call = tensor.enter("Download::begin")?;
        Ok(Self {
            reading: tensor.raw().begin_read()?,
            dtype: tensor.dtype(),
            numel: tensor.numel(),
        })
    }

    /// Waits if it has to, and copies the elements to `elements` in row-major order.
    ///
    /// # Errors
    /// If `elements` differ from the tensor's in type or number, the tensor depends on an index out of range, or
    /// the device fails.
    #[track_caller]
    pub fn finish<T: Element>(self, elements: &mut [T]) -> Result<()> {
        let _call = Site::enter("Download::finish");
        let Self { reading, dtype, numel } = self;
        let (given, room) = (T::DTYPE, elements.len());
        ensure!(dtype == given, DType, "the tensor holds {dtype}, but the slice {given}");
        ensure!(numel == room, Shape, "the tensor holds {numel} elements, but the slice {room}");
        let reading = Cell::new(Some(reading));
        T::fill(elements, &|bytes| reading.take().map_or(Ok(()), |reading| reading.finish(bytes)))
    }
}

impl fmt::Debug for Download {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Download({} of {})", self.numel, self.dtype)
    }
}
