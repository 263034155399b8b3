//! Max pooling, the positions of the maxima, and putting values back at those positions.

use twinsor_core::op::{Fold, PoolWindow};
use twinsor_core::raw::Indices;
use twinsor_core::{Shape, ensure, error};

use super::average::pools;
use super::gradient;
use crate::tensor::spatial::shapes::positions_fit;
use crate::tensor::spatial::window::{Sliding, Window};
use crate::{DType, PerAxis, Result, Tensor};

options! {
    /// The settings of [`Tensor::max_pool2d`] and its siblings.
    MaxPoolOptions {
        /// The step from one window to the next. The default is the kernel size.
        stride(impl Into<PerAxis>): PerAxis = PerAxis::unset();
        /// The places on both sides of the input that windows may cover and that never win, at most
        /// half the kernel size. The default is 0.
        padding(impl Into<PerAxis>): PerAxis = 0.into();
        /// The step from one tap of a window to the next. The default is 1.
        dilation(impl Into<PerAxis>): PerAxis = 1.into();
        /// Whether a last window that hangs over the end is kept, if it starts inside the input. The
        /// default is no.
        ceil_mode(bool): bool = false;
    }
}

options! {
    /// The settings of [`Tensor::max_unpool2d`] and its siblings.
    MaxUnpoolOptions {
        /// The pool's stride. The default is the kernel size.
        stride(impl Into<PerAxis>): PerAxis = PerAxis::unset();
        /// The pool's padding. The default is 0.
        padding(impl Into<PerAxis>): PerAxis = 0.into();
        /// The result's spatial sizes, for an input that the windows did not cover exactly.
        output_size(impl Into<PerAxis>): PerAxis = PerAxis::unset();
    }
}

/// # Max pooling
///
/// An input is `[batch, channels, ..]` or `[channels, ..]`, of any dtype. NaN wins, and ties go to
/// the lowest position.
impl Tensor {
    pools! {
        max_pooled(kernel_size: impl Into<PerAxis>, options: MaxPoolOptions) -> Self;

        /// [`max_pool2d`](Self::max_pool2d) along one spatial axis.
        #[doc = example!(
            [[1, 3, 2, 0]], "x.max_pool1d(2, MaxPoolOptions::default().stride(1))?", "[[3 3 2]]"
        )]
        max_pool1d = 1;

        /// The largest element of each window. Along each spatial axis there are
        /// `(size + 2 * padding - dilation * (kernel_size - 1) - 1) / stride + 1`, rounded down
        /// unless in ceil mode.
        ///
        /// # Errors
        /// If a setting is out of its range, or the kernel is larger than the padded input.
        #[doc = example!(
            [[[1, 2, 9, 4], [5, 6, 7, 8]]], "x.max_pool2d(2, MaxPoolOptions::default())?", "[[[6 9]]]"
        )]
        max_pool2d = 2;

        /// [`max_pool2d`](Self::max_pool2d) along three spatial axes.
        #[doc = example!(
            [[[[1, 4]], [[3, 2]]]], "x.max_pool3d([2, 1, 1], MaxPoolOptions::default())?", "[[[[3 4]]]]"
        )]
        max_pool3d = 3;
    }

    pools! {
        max_located(kernel_size: impl Into<PerAxis>, options: MaxPoolOptions) -> (Self, Self);

        /// [`max_pool2d_with_indices`](Self::max_pool2d_with_indices) along one spatial axis.
        #[doc = example!(
            [[1, 3, 2, 0]], "x.max_pool1d_with_indices(2, MaxPoolOptions::default())?.1", "[[1 2]]"
        )]
        max_pool1d_with_indices = 1;

        /// [`max_pool2d`](Self::max_pool2d), and as i32 the row-major position of each maximum
        /// within its channel.
        ///
        /// # Errors
        /// As for `max_pool2d`, or if an i32 cannot count a channel's elements.
        #[doc = example!(
            [[[1, 2, 9, 4], [5, 6, 7, 8]]],
            "x.max_pool2d_with_indices(2, MaxPoolOptions::default())?.1",
            "[[[5 2]]]"
        )]
        max_pool2d_with_indices = 2;

        /// [`max_pool2d_with_indices`](Self::max_pool2d_with_indices) along three spatial axes.
        #[doc = example!(
            [[[[1, 4]], [[3, 2]]]],
            "x.max_pool3d_with_indices([2, 1, 1], MaxPoolOptions::default())?.1",
            "[[[[2 1]]]]"
        )]
        max_pool3d_with_indices = 3;
    }

    pools! {
        max_unpooled(indices: &Self, kernel_size: impl Into<PerAxis>, options: MaxUnpoolOptions) -> Self;

        /// [`max_unpool2d`](Self::max_unpool2d) along one spatial axis.
        #[doc = example!(
            [[1, 2]], "x.max_unpool1d(&x, 2, MaxUnpoolOptions::default())?", "[[0 1 2 0]]"
        )]
        max_unpool1d = 1;

        /// Zeros, with each element at the position that
        /// [`max_pool2d_with_indices`](Self::max_pool2d_with_indices) gave for it. Unless the options
        /// give it, a spatial size is `(size - 1) * stride + kernel_size - 2 * padding`.
        ///
        /// # Errors
        /// If `indices` has another shape, or one of them is outside its channel.
        ///
        /// ```
        /// # use twinsor::{Device, Tensor};
        /// let x = Tensor::new([[[1, 2], [4, 3]]], &Device::cpu())?;
        /// let (maxima, indices) = x.max_pool2d_with_indices(2, Default::default())?;
        /// let back = maxima.max_unpool2d(&indices, 2, Default::default())?;
        /// assert_eq!(back.to_vec::<i32>()?, [0, 0, 4, 0]);
        /// # Ok::<(), twinsor::Error>(())
        /// ```
        max_unpool2d = 2;

        /// [`max_unpool2d`](Self::max_unpool2d) along three spatial axes.
        #[doc = example!(
            [[[[2]]]], "x.max_unpool3d(&x, [1, 1, 3], MaxUnpoolOptions::default())?", "[[[[0 0 2]]]]"
        )]
        max_unpool3d = 3;
    }

    fn max_pooled(&self, axes: usize, kernel: PerAxis, options: MaxPoolOptions) -> Result<Self> {
        Ok(self.window_maxima(axes, kernel, options, false)?.0)
    }

    fn max_located(
        &self,
        axes: usize,
        kernel: PerAxis,
        options: MaxPoolOptions,
    ) -> Result<(Self, Self)> {
        let (maxima, positions) = self.window_maxima(axes, kernel, options, true)?;
        Ok((maxima, positions.ok_or_else(|| error!(Device, "the positions were not found"))?))
    }

    /// The maxima, and their positions if it `locates` or the gradient needs them.
    fn window_maxima(
        &self,
        axes: usize,
        kernel: PerAxis,
        options: MaxPoolOptions,
        locates: bool,
    ) -> Result<(Self, Option<Self>)> {
        let MaxPoolOptions { stride, padding, dilation, ceil_mode } = options;
        let (stride, padding) = (stride.or(kernel), padding.into());
        let windows =
            Sliding { kernel, stride, dilation, padding, ceil_mode }.pooling(self, axes)?;
        let locates = locates || self.records();
        if locates {
            positions_fit(self.spatial_sizes(axes)?)?;
        }
        let along = |&Window { taps, stride, dilation, before, count, .. }: &Window| {
            // A step that is never taken may be of any size.
            let [stride, dilation] =
                [(stride, count), (dilation, taps)].map(|(step, n)| if n > 1 { step } else { 1 });
            let window = PoolWindow { taps, stride, dilation, padding: before };
            positions_fit(&[window.covered(count)]).map(|()| (window, count))
        };
        let windows = windows.iter().map(along).collect::<Result<Vec<_>>>()?;
        let (maxima, positions) = self.raw().max_pool(&windows, locates)?;
        let positions = positions.map(Self::from_raw);
        let overlap = windows.iter().any(|&(it, count)| count > 1 && it.covered(1) > it.stride);
        let edge = |positions| gradient::max_pool(self, axes, positions, overlap);
        Ok((Self::from_raw(maxima).recorded([self], |_| positions.as_ref().map(edge)), positions))
    }

    /// The largest element over the last `axes`. It stands for the one element that `argmax` finds,
    /// where [`amax`](Self::amax) stands for all that tie, so their gradients differ.
    pub(crate) fn first_maximum(&self, axes: usize) -> Result<Self> {
        let largest = self.raw().fold(Fold::Max, &self.last_axes(axes), self.dtype())?;
        let largest = Self::from_raw(largest).reshaped(&self.shape_ending(axes, []))?;
        Ok(largest.recorded([self], |_| gradient::first_maximum(self, axes)))
    }

    /// The maximum over these taps, and its row-major position in spatial axes of `sizes`. `place`
    /// says where along an axis the given tap of each window stands.
    pub(crate) fn located_maximum(
        &self,
        sizes: &[usize],
        place: impl Fn(usize, Self) -> Result<Self>,
    ) -> Result<(Self, Self)> {
        positions_fit(sizes)?;
        let axes = sizes.len();
        let (winner, kernel) =
            (self.argmax(self.last_axes(axes))?, &self.shape()[self.rank() - axes..]);
        let mut position = Self::zeros([], DType::I32, self.device())?;
        for axis in 0..axes {
            let tap =
                winner.floor_divide(kernel[axis + 1..].iter().product::<usize>()) % kernel[axis];
            position = position * sizes[axis] + place(axis, tap)?;
        }
        Ok((self.first_maximum(axes)?, position.checked()?))
    }

    fn max_unpooled(
        &self,
        axes: usize,
        indices: &Self,
        kernel: PerAxis,
        options: MaxUnpoolOptions,
    ) -> Result<Self> {
        self.raw().accepts(indices.raw())?;
        let (counts, shape, given) = (self.spatial_sizes(axes)?, self.shape(), indices.shape());
        ensure!(
            given == shape,
            Shape,
            "the indices {given:?} are not of the input's shape {shape:?}"
        );
        let stride = options.stride.or(kernel).sizes("stride", axes, 1)?;
        let padding = options.padding.sizes("padding", axes, 0)?;
        let kernel = kernel.sizes("kernel size", axes, 1)?;
        let covered = |axis: usize| {
            let spread = counts[axis].saturating_sub(1).saturating_mul(stride[axis]);
            spread.saturating_add(kernel[axis]).saturating_sub(2 * padding[axis])
        };
        let covered: Shape = (0..axes).map(covered).collect();
        let sizes = options.output_size.or(covered[..].into()).sizes("output size", axes, 1)?;

        let result = Self::zeros(
            &self.shape_ending(axes, sizes.iter().copied())[..],
            self.dtype(),
            self.device(),
        )?;
        let plane = self.rank() - axes;
        let [target, index, values] = [&result, indices, self].map(|x| x.flatten(plane, -1));
        target?
            .scattered(plane, &index?, &values?, None, Indices::Checked)?
            .reshaped(result.shape())
    }
}
