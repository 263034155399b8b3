//! Transfers between memory that the host and the device already have.

use twinsor_core::ensure;

use crate::{Element, Result, Tensor};

/// # Transfers into existing memory
impl Tensor {
    /// Replaces the elements with `elements`, which are in row-major order. The tensor keeps its
    /// memory, unless another tensor shares it or it is not contiguous; nothing is copied either way.
    ///
    /// # Errors
    /// If the elements differ from the tensor's in type or number.
    ///
    /// ```
    /// # use twinsor::{DType, Device, Tensor};
    /// let mut frame = Tensor::zeros([2], DType::F32, &Device::cpu())?;
    /// let mut shown = [0.0f32; 2];
    /// for time in [1.0f32, 2.0] {
    ///     frame.upload(&[time, -time])?;
    ///     (&frame * 10.0).read_into(&mut shown)?;
    /// }
    /// assert_eq!(shown, [20.0, -20.0]);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn upload<T: Element>(&mut self, elements: &[T]) -> Result<()> {
        let _call = self.enter("upload")?;
        self.fits(elements)?;
        self.raw_mut().upload(bytemuck::cast_slice(elements))?;
        *self = self.detach();
        Ok(())
    }

    /// Waits for the elements, and downloads them into `elements` in row-major order.
    ///
    /// # Errors
    /// If `elements` differ from the tensor's in type or number, or the tensor has failed.
    #[track_caller]
    pub fn read_into<T: Element>(&self, elements: &mut [T]) -> Result<()> {
        let _call = self.enter("read_into")?;
        self.fits(elements)?;
        T::fill(elements, &|bytes| self.raw().read_into(bytes))
    }

    fn fits<T: Element>(&self, elements: &[T]) -> Result<()> {
        let (held, given) = (self.dtype(), T::DTYPE);
        ensure!(held == given, DType, "the tensor holds {held}, but the slice {given}");
        let (shape, held, given) = (self.shape(), self.numel(), elements.len());
        ensure!(
            held == given,
            Shape,
            "the shape {shape:?} holds {held} elements, but the slice {given}"
        );
        Ok(())
    }
}
