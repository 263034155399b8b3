//! Checks that run on the device.

use twinsor_core::ensure;
use twinsor_core::raw::Indices;

use crate::{DType, Result, Tensor};

impl Tensor {
    /// This tensor, which fails with `message` if any of the bools `holds` is false. Like an index out of range, that is
    /// found on the device without a wait, and reported at the latest when a result that depends on it is read.
    ///
    /// # Errors
    /// If `holds` is not of bools, or does not broadcast to this tensor.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor};
    /// let x = Tensor::new([4.0f32, -1.0], &Device::cpu())?;
    /// let roots = x.assert(&x.ge(0), "a variance is negative")?.sqrt();
    /// assert!(roots.to_vec::<f32>().unwrap_err().to_string().contains("a variance is negative"));
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "assert_async", alias = "checkify")]
    #[track_caller]
    pub fn assert(&self, holds: &Self, message: &'static str) -> Result<Self> {
        let _call = self.enter_with("assert", [holds])?;
        ensure!(holds.dtype() == DType::Bool, DType, "needs bools, not {}", holds.dtype());
        // Each element is gathered from a column of its own, where only the index 0 is in range.
        let row = [1, self.numel()];
        let index = (!holds).to_dtype(DType::U8).broadcast_to(self.shape())?.reshaped(&row)?;
        self.reshaped(&row)?.gathered(0, &index, Indices::Guard(message))?.reshaped(self.shape())
    }
}
