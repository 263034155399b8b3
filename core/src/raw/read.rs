//! Reading tensors: at once, or as a beginning and a finish with other work between them.

use super::{OpenChecks, RawTensor};
use crate::backend::Download;
use crate::dtype::byte_len;
use crate::{Element, RawDevice, Result, bail, ensure};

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
    pub fn finish(self, bytes: &mut [u8]) -> Result<()> {
        let (size, room) = (self.bytes, bytes.len());
        ensure!(size == room, Shape, "the elements take {size} bytes, not {room}");
        self.checks.as_ref().map_or(Ok(()), OpenChecks::wait)?;
        self.download.finish(bytes)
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
        self.status()?;
        let (held, asked) = (self.dtype, T::DTYPE);
        ensure!(held == asked, DType, "the tensor holds {held}, not {asked}: use `to_dtype` first");
        self.download(self.layout.numel()).map(T::from_stored)
    }

    /// Downloads the elements as `count` of `T`, which have exactly their size.
    fn download<T: bytemuck::Pod>(&self, count: usize) -> Result<Vec<T>> {
        // The device refuses an absurd size before the host tries to allocate it.
        let dense = self.contiguous()?;
        dense.storage()?;
        let Ok(mut elements) = bytemuck::allocation::try_zeroed_vec(count) else {
            bail!(OutOfMemory, "the host has no room for {} bytes", count * size_of::<T>());
        };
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
