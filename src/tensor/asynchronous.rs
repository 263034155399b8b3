//! The reads that can be awaited.

use twinsor_core::raw::Reading;
use twinsor_core::{RawTensor, Site};

use super::Tensor;
use crate::{Device, Element, Result, enable_grad};

/// # Async reads
///
/// These work on any executor, and are the only way to read from a GPU in a browser. The call enqueues the work and
/// the transfer, as an op would, so the future holds the values of that moment and borrows nothing. It is woken when
/// they have arrived, and may be dropped at any time.
impl Tensor {
    /// [`to_vec`](Self::to_vec), without blocking.
    ///
    /// # Errors
    /// As for [`to_vec`](Self::to_vec).
    ///
    /// ```
    /// # use twinsor::{Device, Tensor};
    /// # pollster::block_on(async {
    /// let x = Tensor::new([1, 2], &Device::best_async().await?)?;
    /// assert_eq!((x * 2).to_vec_async::<i32>().await?, [2, 4]);
    /// # Ok::<(), twinsor::Error>(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn to_vec_async<T: Element>(&self) -> impl Future<Output = Result<Vec<T>>> + Send + use<T> {
        let _call = Site::enter("to_vec_async");
        let stored = Reading::awaited(&|| {
            self.raw.ensure_holds::<T>()?;
            self.raw.begin_read()
        });
        async { stored.await.map(T::from_stored) }
    }

    /// [`to_scalar`](Self::to_scalar), without blocking.
    ///
    /// # Errors
    /// As for [`to_scalar`](Self::to_scalar).
    #[doc(alias = "item_async")]
    #[track_caller]
    pub fn to_scalar_async<T: Element>(&self) -> impl Future<Output = Result<T>> + Send + use<T> {
        let _call = Site::enter("to_scalar_async");
        let single = self.raw.status().and_then(|()| self.ensure_single());
        let elements = single.map(|()| self.to_vec_async::<T>());
        async { Ok(elements?.await?[0]) }
    }

    /// [`to_device`](Self::to_device), without blocking. A backward pass through it does block.
    ///
    /// # Errors
    /// As for [`to_device`](Self::to_device).
    #[track_caller]
    pub fn to_device_async(
        &self,
        device: &Device,
    ) -> impl Future<Output = Result<Self>> + Send + use<> {
        let _call = Site::enter("to_device_async");
        let (site, device) = (Site::current(), device.raw().clone());
        let (shape, dtype) = (self.shape().to_vec(), self.dtype());
        let tracked = self.records().then(|| self.clone());
        let moved = match self.raw.device() == &device {
            true => Err(self.raw.status().map(|()| self.clone())),
            false => Ok(Reading::awaited::<u8>(&|| {
                self.raw.status()?;
                device.require(dtype)?;
                device.admit(self.raw.bytes())?;
                self.raw.begin_read()
            })),
        };
        async move {
            let bytes = match moved {
                Ok(bytes) => bytes.await?,
                Err(same) => return same,
            };
            let _call = Site::resume(site);
            let moved = RawTensor::from_bytes(&bytes, &shape, dtype, &device)?;
            Ok(match tracked {
                Some(source) => enable_grad(|| source.passed_on(moved)),
                None => Self::from_raw(moved),
            })
        }
    }

    /// [`check`](Self::check), without blocking. It always waits for the device, and so also learns of what a
    /// browser reports late, such as a lack of memory.
    ///
    /// # Errors
    /// As for [`check`](Self::check).
    #[track_caller]
    pub fn check_async(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        let _call = Site::enter("check_async");
        let fence = Reading::awaited::<u8>(&|| self.raw.begin_verify());
        async { fence.await.map(drop) }
    }
}
