//! New tensors.

use twinsor_core::{RawTensor, Site};

use crate::args::Sizes;
use crate::{DType, Device, Element, IntoShape, Result, Scalar, Tensor, TensorData};

/// # Creation
///
/// Each of these fails if the device lacks the dtype or cannot hold the tensor, or if the shape
/// has more than 8 axes.
impl Tensor {
    /// Uploads a number, or nested arrays of them. The dtype is the elements' own, so mark floats
    /// as `f32`: a bare `1.0` is an `f64` in Rust.
    ///
    /// ```
    /// # use twinsor::{DType, Device, Tensor};
    /// let x = Tensor::new([[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]], &Device::cpu())?;
    /// assert_eq!((x.shape(), x.dtype()), (&[2, 3][..], DType::F32));
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "tensor", alias = "array")]
    #[track_caller]
    pub fn new(data: impl TensorData, device: &Device) -> Result<Self> {
        let _call = Site::enter("new");
        let mut elements = Vec::new();
        data.flatten(&mut elements);
        Self::from_slice(&elements, &data.shape()[..], device)
    }

    /// Uploads `elements`, which are in row-major order. One size of `shape` may be `..`.
    ///
    /// # Errors
    /// If `shape` does not hold exactly that many elements.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor};
    /// let x = Tensor::from_slice(&[1, 2, 3, 4, 5, 6], (.., 3), &Device::cpu())?;
    /// assert_eq!(x.to_string(), "[[1 2 3]\n [4 5 6]]");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn from_slice<T: Element>(
        elements: &[T],
        shape: impl IntoShape,
        device: &Device,
    ) -> Result<Self> {
        let _call = Site::enter("from_slice");
        Self::from_host(
            bytemuck::cast_slice(elements),
            elements.len(),
            shape.sizes(),
            T::DTYPE,
            device,
        )
    }

    /// A tensor whose elements are all `value`. It takes no memory until an op needs it there.
    ///
    /// # Errors
    /// If `dtype` is an integer type that cannot hold `value`.
    ///
    /// ```
    /// # use twinsor::{DType, Device, Tensor};
    /// assert_eq!(Tensor::full([3], 7, DType::U8, &Device::cpu())?.to_vec::<u8>()?, [7, 7, 7]);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn full(
        shape: impl IntoShape,
        value: impl Into<Scalar>,
        dtype: DType,
        device: &Device,
    ) -> Result<Self> {
        let _call = Site::enter("full");
        RawTensor::full(value.into(), &shape.sizes().known()?, dtype, device.raw())
            .map(Self::from_raw)
    }

    /// A tensor of zeros.
    ///
    /// ```
    /// # use twinsor::{DType, Device, Tensor};
    /// assert_eq!(Tensor::zeros([2], DType::F32, &Device::cpu())?.to_string(), "[0. 0.]");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn zeros(shape: impl IntoShape, dtype: DType, device: &Device) -> Result<Self> {
        let _call = Site::enter("zeros");
        Self::full(shape, 0, dtype, device)
    }

    /// A tensor of ones.
    ///
    /// ```
    /// # use twinsor::{DType, Device, Tensor};
    /// assert_eq!(Tensor::ones([2], DType::I32, &Device::cpu())?.to_string(), "[1 1]");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn ones(shape: impl IntoShape, dtype: DType, device: &Device) -> Result<Self> {
        let _call = Site::enter("ones");
        Self::full(shape, 1, dtype, device)
    }

    /// [`full`](Self::full) with this tensor's shape, dtype and device.
    ///
    /// # Errors
    /// If the dtype is an integer type that cannot hold `value`.
    #[doc = example!([1, 2], "x.full_like(7)?", "[7 7]")]
    #[track_caller]
    pub fn full_like(&self, value: impl Into<Scalar>) -> Result<Self> {
        let _call = self.enter("full_like")?;
        Self::full(self.shape(), value, self.dtype(), self.device())
    }

    /// Zeros with this tensor's shape, dtype and device.
    #[doc = example!([1, 2], "x.zeros_like()?", "[0 0]")]
    #[track_caller]
    pub fn zeros_like(&self) -> Result<Self> {
        let _call = self.enter("zeros_like")?;
        self.full_like(0)
    }

    /// Ones with this tensor's shape, dtype and device.
    #[doc = example!([1, 2], "x.ones_like()?", "[1 1]")]
    #[track_caller]
    pub fn ones_like(&self) -> Result<Self> {
        let _call = self.enter("ones_like")?;
        self.full_like(1)
    }

    fn from_host(
        bytes: &[u8],
        count: usize,
        sizes: Sizes,
        dtype: DType,
        device: &Device,
    ) -> Result<Self> {
        let shape = sizes.holding(&[count])?;
        RawTensor::from_bytes(bytes, &shape, dtype, device.raw()).map(Self::from_raw)
    }
}
