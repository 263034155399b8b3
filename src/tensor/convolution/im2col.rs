//! Images as columns of patches, and back.

use twinsor_core::dtype::{summed, widened};
use twinsor_core::raw::Indices;
use twinsor_core::{bail, ensure};

use crate::tensor::spatial::shapes::positions_fit;
use crate::tensor::spatial::window::{Sliding, Window, Windows};
use crate::{Padding, PerAxis, Result, Tensor};

options! {
    /// The settings of [`Tensor::im2col`] and [`Tensor::col2im`].
    PatchOptions {
        /// The step from one patch to the next. The default is 1.
        stride(impl Into<PerAxis>): PerAxis = 1.into();
        /// The zeros around the image. The default is none.
        padding(impl Into<Padding>): Padding = Padding::Valid;
        /// The step from one element of a patch to the next. The default is 1.
        dilation(impl Into<PerAxis>): PerAxis = 1.into();
    }
}

impl PatchOptions {
    fn windows(self, kernel: PerAxis, sizes: &[usize]) -> Result<Windows> {
        let Self { stride, padding, dilation } = self;
        Sliding { kernel, stride, dilation, padding, ceil_mode: false }.over(sizes)
    }
}

/// # Patches
impl Tensor {
    /// Each patch that [`conv2d`](Self::conv2d) would read, as a column: `[batch, channels, height,
    /// width]` gives `[batch, channels * kernel height * kernel width, patches]`. The batch may be
    /// left out. This is PyTorch's `nn.functional.unfold`.
    ///
    /// # Errors
    /// If a setting is 0 that must not be, or the kernel is larger than the padded image.
    #[doc = example!([[[1, 2, 3]]], "x.im2col([1, 2], PatchOptions::default())?", "[[1 2]\n [2 3]]")]
    #[track_caller]
    pub fn im2col(&self, kernel_size: impl Into<PerAxis>, options: PatchOptions) -> Result<Self> {
        let _call = self.enter("im2col")?;
        let windows = options.windows(kernel_size.into(), self.spatial_sizes(2)?)?;
        let patches = self.windowed(&windows, 0.0)?.transpose(-4, -2)?.transpose(-3, -1)?;
        patches.flatten(-2, -1)?.flatten(-4, -2)
    }

    /// The image of `output_size` to which each column is added as a patch: the transpose of
    /// [`im2col`](Self::im2col), and PyTorch's `nn.functional.fold`. The dtype is that of a
    /// [`sum`](Self::sum).
    ///
    /// # Errors
    /// If the shape is not one that `im2col` gives for such an image.
    #[doc = example!(
        [[1, 2], [2, 3]], "x.col2im([1, 3], [1, 2], PatchOptions::default())?", "[[[1 4 3]]]"
    )]
    #[doc(alias = "fold")]
    #[track_caller]
    pub fn col2im(
        &self,
        output_size: impl Into<PerAxis>,
        kernel_size: impl Into<PerAxis>,
        options: PatchOptions,
    ) -> Result<Self> {
        let _call = self.enter("col2im")?;
        let sizes = output_size.into().sizes("output size", 2, 1)?;
        self.patches_added(&options.windows(kernel_size.into(), &sizes)?)
    }

    fn patches_added(&self, windows: &[Window]) -> Result<Self> {
        let (down, across, shape) = (&windows[0], &windows[1], self.shape());
        let (&[_, length, patches] | &[length, patches]) = shape else {
            bail!(
                Shape,
                "the input {shape:?} is not [batch, elements, patches] or [elements, patches]"
            );
        };
        let taps = down.taps.saturating_mul(across.taps);
        let count = down.count.saturating_mul(across.count);
        ensure!(
            length.is_multiple_of(taps) && patches == count,
            Shape,
            "the input {shape:?} is not {count} patches of {taps} elements to a channel"
        );
        let split = [length / taps, down.taps, across.taps, down.count, across.count];
        // [.., channels, taps down, windows down, taps across, windows across]
        let patches = self.reshaped(&self.shape_ending(2, split))?.transpose(-3, -2)?;
        patches.checked_sums(taps, &|patches| {
            let wide = patches.to_dtype(widened(patches.dtype()));
            let rows = wide.overlaps_added(wide.rank() - 2, across)?;
            let image = rows.overlaps_added(rows.rank() - 3, down)?;
            image.to_dtype(summed(patches.dtype())).checked()
        })
    }

    /// Turns the taps along `axis` and the windows along the next into the places that they cover.
    /// Each place gathers its own terms, so that no two writes meet.
    fn overlaps_added(&self, axis: usize, window: &Window) -> Result<Self> {
        positions_fit(&[window.size + window.before + window.after])?;
        let taps = Self::positions(&[window.taps, 1], self.device())? * window.dilation;
        let start = Self::positions(&[window.size], self.device())? + window.before - taps;
        let index = (&start % window.stride).eq(0).if_else(start.floor_divide(window.stride), -1);

        let mut shape = self.shape().to_vec();
        shape[axis + 1] = window.size;
        let trailing = vec![1; self.rank() - axis - 2];
        let index = index.reshaped(&[index.shape(), &trailing].concat())?.broadcast_to(shape)?;
        self.gathered(axis + 1, &index, Indices::Trusted)?.wrapping_sum(axis)
    }
}
