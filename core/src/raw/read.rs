//! Reading tensors: at once, or as a beginning and a finish with other work between them, which can be awaited.

use std::future::poll_fn;
use std::task::Poll;

use bytemuck::Pod;

use super::{OpenChecks, RawTensor};
use crate::backend::Download;
use crate::device::FENCE_BYTES;
use crate::dtype::byte_len;
use crate::wait::{IS_BROWSER, without_blocking};
use crate::{Element, RawDevice, Result, Site, ensure, error};

/// The elements of a tensor on their way to the host, with the outcome of the bounds checks behind them.
pub struct Reading {
    download: Box<dyn Download>,
    bytes: usize,
    checks: Option<OpenChecks>,
    device: RawDevice,
}

impl Reading {
    /// Whether [`finish`](Self::finish) would return without a wait.
    pub fn is_done(&mut self) -> Result<bool> {
        self.device.poll_checks()?;
        Ok(self.download.is_done()? && self.checks.as_ref().is_none_or(OpenChecks::is_settled))
    }

    /// Waits if it has to, and copies the elements in row-major order to `bytes`.
    ///
    /// # Errors
    /// If they depend on an index out of range, or `bytes` does not have their size.
    pub fn finish(mut self, bytes: &mut [u8]) -> Result<()> {
        let (size, room) = (self.bytes, bytes.len());
        ensure!(size == room, Shape, "the elements take {size} bytes, not {room}");
        if let Err(refusal) = self.device.ensure_may_wait()
            && !self.is_done()?
        {
            return Err(refusal);
        }
        self.checks.as_ref().map_or(Ok(()), OpenChecks::wait)?;
        self.download.finish(bytes)
    }

    /// Calls `begin` now, without blocking, and gives the elements that it reads as `T`s once they have arrived.
    /// Errors name the call that is in progress now.
    pub fn awaited<T: Pod + Send>(
        begin: &dyn Fn() -> Result<Self>,
    ) -> impl Future<Output = Result<Vec<T>>> + Send + use<T> {
        Self::arrival(without_blocking(begin), Site::current())
    }

    async fn arrival<T: Pod + Send>(begun: Result<Self>, site: Option<Site>) -> Result<Vec<T>> {
        let mut reading = begun?;
        let is_done = poll_fn(|context| {
            let _call = Site::resume(site);
            match reading.is_done() {
                Ok(false) if IS_BROWSER => {
                    reading.device.backend().wake_on_progress(context.waker());
                    Poll::Pending
                }
                is_done => Poll::Ready(is_done),
            }
        });
        if is_done.await? {
            let _call = Site::resume(site);
            return reading.into_vec();
        }
        reading.device.waiter().clone().run(site, || reading.into_vec()).await
    }

    fn into_vec<T: Pod>(self) -> Result<Vec<T>> {
        let mut elements = zeroed(self.bytes / size_of::<T>())?;
        // The checks' transfer is ahead of this one, so no op finds them locked for the length of a wait.
        self.download.finish(bytemuck::cast_slice_mut(&mut elements))?;
        self.checks.as_ref().map_or(Ok(()), OpenChecks::wait).map(|()| elements)
    }
}

fn zeroed<T: Pod>(count: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(count).map_err(|()| {
        error!(OutOfMemory, "the host has no room for {} bytes", count * size_of::<T>())
    })
}

impl RawDevice {
    /// Begins a read of nothing that matters, which is done when all the work so far is, and its bounds checks are
    /// settled.
    pub fn begin_synchronize(&self) -> Result<Reading> {
        let (download, checks) = self.begin_fence()?;
        let checks = Some(OpenChecks::new(checks, self));
        Ok(Reading { download, bytes: FENCE_BYTES, checks, device: self.clone() })
    }
}

impl RawTensor {
    /// Begins to download the elements. This waits for nothing, and later writes do not change them.
    pub fn begin_read(&self) -> Result<Reading> {
        let dense = self.contiguous()?;
        let (storage, bytes) = (dense.storage()?, self.bytes());
        let (checks, start) =
            (OpenChecks::behind(&[&dense])?, byte_len(self.dtype, dense.layout.offset));
        let download =
            self.device.begin_download(&storage, start..start + bytes, checks.is_some())?;
        Ok(Reading { download, bytes, checks, device: self.device.clone() })
    }

    /// Downloads the elements in row-major order. `bytes` has exactly their size.
    pub fn read_into(&self, bytes: &mut [u8]) -> Result<()> {
        let dense = self.contiguous()?;
        let storage = dense.storage()?;
        dense.verify()?;
        self.device.download(&storage, byte_len(self.dtype, dense.layout.offset), bytes)
    }

    /// Downloads the elements' bytes in row-major order.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.download(self.bytes())
    }

    /// Downloads the elements in row-major order.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.ensure_holds::<T>()?;
        self.download(self.layout.numel()).map(T::from_stored)
    }

    /// Refuses to be read as another dtype's elements.
    pub fn ensure_holds<T: Element>(&self) -> Result<()> {
        self.status()?;
        let (held, asked) = (self.dtype, T::DTYPE);
        ensure!(held == asked, DType, "the tensor holds {held}, not {asked}: use `to_dtype` first");
        Ok(())
    }

    /// Computes the elements, and begins a read of nothing that matters, which fails if they depend on an index out
    /// of range.
    pub fn begin_verify(&self) -> Result<Reading> {
        let checks = OpenChecks::behind(&[&self.realized()?])?;
        Ok(Reading { checks, ..self.device.begin_synchronize()? })
    }

    /// Downloads the elements as `count` of `T`, which have exactly their size.
    fn download<T: Pod>(&self, count: usize) -> Result<Vec<T>> {
        // The device refuses an absurd size before the host tries to allocate it.
        let dense = self.contiguous()?;
        dense.storage()?;
        let mut elements = zeroed(count)?;
        dense.read_into(bytemuck::cast_slice_mut(&mut elements))?;
        Ok(elements)
    }

    /// The same elements on `device`, moved through the host.
    pub fn to_device(&self, device: &RawDevice) -> Result<Self> {
        if *device == self.device {
            return Ok(self.clone());
        }
        device.require(self.dtype)?;
        device.admit(self.bytes())?;
        Self::from_bytes(&self.to_bytes()?, self.shape(), self.dtype, device)
    }
}
