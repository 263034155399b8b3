//! Pooling by a norm of each window.

use twinsor_core::ensure;

use super::average::pools;
use crate::tensor::spatial::window::Sliding;
use crate::{PerAxis, Result, Tensor};

options! {
    /// The settings of [`Tensor::lp_pool2d`] and its siblings.
    LpPoolOptions {
        /// The step from one window to the next. The default is the kernel size.
        stride(impl Into<PerAxis>): PerAxis = PerAxis::unset();
        /// The zeros on both sides of the input, at most half the kernel size. The default is 0.
        padding(impl Into<PerAxis>): PerAxis = 0.into();
        /// Whether a last window that hangs over the end is kept, and filled with zeros. The default is no.
        ceil_mode(bool): bool = false;
    }
}

/// # Pooling by norms
///
/// An input is `[batch, channels, ..]` or `[channels, ..]`. Bools and integers are taken as f32.
impl Tensor {
    pools! {
        lp_pooled(p: impl Into<f64>, kernel_size: impl Into<PerAxis>, options: LpPoolOptions) -> Self;

        /// [`lp_pool2d`](Self::lp_pool2d) along one spatial axis.
        #[doc = example!([[1, -2, 3, 4]], "x.lp_pool1d(1, 2, LpPoolOptions::default())?", "[[3. 7.]]")]
        lp_pool1d = 1;

        /// The `p`-[norm](Self::norm) of each window, of which there are as many as in [`avg_pool2d`](Self::avg_pool2d).
        /// It is that of the magnitudes, as in ONNX, where PyTorch raises negative elements as they are.
        ///
        /// # Errors
        /// If `p` is not positive, a setting is out of its range, or the kernel is larger than the padded input.
        #[doc = example!([[[1, 2], [2, 4]]], "x.lp_pool2d(2, 2, LpPoolOptions::default())?", "[[[5.]]]")]
        lp_pool2d = 2;

        /// [`lp_pool2d`](Self::lp_pool2d) along three spatial axes.
        #[doc = example!([[[[3]], [[4]]]], "x.lp_pool3d(2, [2, 1, 1], LpPoolOptions::default())?", "[[[[5.]]]]")]
        lp_pool3d = 3;
    }

    fn lp_pooled(
        &self,
        axes: usize,
        p: f64,
        kernel: PerAxis,
        options: LpPoolOptions,
    ) -> Result<Self> {
        ensure!(p > 0.0, Argument, "p must be positive, not {p}");
        let LpPoolOptions { stride, padding, ceil_mode } = options;
        let (stride, padding) = (stride.or(kernel), padding.into());
        let sliding = Sliding { kernel, stride, dilation: 1.into(), padding, ceil_mode };
        let taps = self.windowed(&sliding.pooling(self, axes)?, 0.0)?;
        taps.norm(p, taps.last_axes(axes))
    }
}
