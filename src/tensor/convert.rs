//! To another dtype, to another device, and to the host.

use twinsor_core::dtype::{floating, widened};
use twinsor_core::{RawTensor, ensure};

use super::Tensor;
use super::shape::gradient;
use crate::args::Value;
use crate::{DType, Device, Element, Result};

/// # Conversion
impl Tensor {
    /// The elements as `dtype`. Floats round to nearest even. Integers wrap. Float to integer is
    /// Rust's `as`: it truncates, saturates, and takes NaN to 0. Anything but 0 is true.
    ///
    /// The result fails if the device lacks `dtype`.
    #[doc = example!([-1.5f32, 2.9, 300.0], "x.to_dtype(DType::U8)", "[  0   2 255]")]
    #[doc(alias = "cast", alias = "astype")]
    #[track_caller]
    pub fn to_dtype(&self, dtype: DType) -> Self {
        // Composed ops ask for the dtype that they have at nearly every step.
        if dtype == self.dtype() && self.node().is_none() {
            return self.clone();
        }
        self.elementwise("to_dtype", || Ok(self.passed_on(self.raw.cast(dtype)?)))
    }

    /// The bits of each element as one of `dtype`, which is as wide. This is PyTorch's `view(dtype)`, and has no gradient.
    ///
    /// # Errors
    /// If the widths differ, or the device lacks `dtype`. Bytes cannot be viewed as bools: use `ne(0)`.
    #[doc = example!([1.0f32, -0.0], "x.view_dtype(DType::U32)?", "[1065353216 2147483648]")]
    #[doc(alias = "bitcast", alias = "reinterpret")]
    #[track_caller]
    pub fn view_dtype(&self, dtype: DType) -> Result<Self> {
        let (_call, own) = (self.enter("view_dtype")?, self.dtype());
        if own == dtype {
            return Ok(self.clone());
        }
        ensure!(own.bits() == dtype.bits(), DType, "{own} and {dtype} differ in width");
        ensure!(dtype != DType::Bool, DType, "most bytes are no bool: use `ne(0)`");
        let viewed = Self::from_raw(self.raw.realized()?.reinterpret(dtype)?);
        Ok(viewed.without_gradient(&[self], "`view_dtype` is not differentiable"))
    }

    /// The same elements on `device`. They pass through the host, unless they are there already.
    ///
    /// # Errors
    /// If `device` lacks the dtype or the memory.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor};
    /// let x = Tensor::new([1, 2], &Device::best()?)?.to_device(&Device::cpu())?;
    /// assert_eq!(x.device(), &Device::cpu());
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        let _call = self.enter("to_device")?;
        Ok(self.passed_on(self.raw.to_device(device.raw())?))
    }

    /// Waits for the elements, and downloads them in row-major order.
    ///
    /// # Errors
    /// If `T` is not the tensor's dtype, or the tensor has failed.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor};
    /// let x = Tensor::new([[1, 2], [3, 4]], &Device::cpu())?;
    /// assert_eq!(x.transpose(0, 1)?.to_vec::<i32>()?, [1, 3, 2, 4]);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "tolist")]
    #[track_caller]
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let _call = self.enter("to_vec")?;
        self.raw.to_vec()
    }

    /// Waits for the tensor's one element, and downloads it.
    ///
    /// # Errors
    /// If there are more or fewer, `T` is not the tensor's dtype, or the tensor has failed.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor};
    /// assert_eq!(Tensor::new([1, 2], &Device::cpu())?.sum(..)?.to_scalar::<i32>()?, 3);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "item")]
    #[track_caller]
    pub fn to_scalar<T: Element>(&self) -> Result<T> {
        let _call = self.enter("to_scalar")?;
        self.ensure_single()?;
        Ok(self.to_vec()?[0])
    }

    pub(super) fn ensure_single(&self) -> Result<()> {
        ensure!(self.numel() == 1, Shape, "needs one element, not the shape {:?}", self.shape());
        Ok(())
    }

    /// A `result` that holds this tensor's elements, perhaps cast, broadcast or on another device.
    pub(super) fn passed_on(&self, result: RawTensor) -> Self {
        let result = Self::from_raw(result);
        let kind = |x: &Self| (x.dtype(), x.device() == self.device(), x.shape() == self.shape());
        match self.node() {
            // A leaf that nothing was done to is still that leaf.
            Some(node) if self.records() && kind(&result) == kind(self) => result.at(node.clone()),
            _ => result.recorded([self], |_| gradient::identity(self)),
        }
    }

    /// `value` with this tensor's dtype, on its device. A number has rank 0.
    pub(crate) fn alike(&self, value: Value<'_>) -> Result<Self> {
        match value {
            Value::Scalar(scalar) => Self::full([], scalar, self.dtype(), self.device()),
            Value::Tensor(tensor) => {
                self.raw.accepts(&tensor.raw)?;
                tensor.to_dtype(self.dtype()).checked()
            }
        }
    }

    /// A real-valued `function` composed of several ops, rounded once: it is given the elements as
    /// f32 or f64, and its result is cast to this tensor's dtype, or to f32 if that is no float.
    pub(crate) fn in_full_precision(
        &self,
        function: impl FnOnce(&Self) -> Result<Self>,
    ) -> Result<Self> {
        let dtype = floating(self.dtype());
        function(&self.to_dtype(widened(dtype)))?.to_dtype(dtype).checked()
    }
}
