//! Windows that slide along the last axes of a tensor: how many there are, and a view of them.

use smallvec::SmallVec;
use twinsor_core::{Shape, ensure};

use super::shapes::positions_fit;
use crate::{PadMode, Padding, PerAxis, Result, Tensor};

/// The settings of a sliding window, as the user gave them.
#[derive(Clone, Copy)]
pub(crate) struct Sliding {
    pub kernel: PerAxis,
    pub stride: PerAxis,
    pub dilation: PerAxis,
    pub padding: Padding,
    /// Whether a last window may hang over the padding's end, if it starts inside the input.
    pub ceil_mode: bool,
}

/// The windows along one axis.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    /// The input's size.
    pub size: usize,
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: usize,
    pub after: usize,
    /// How many there are, at least 1.
    pub count: usize,
}

pub(crate) type Windows = SmallVec<[Window; 3]>;

impl Sliding {
    /// The windows over spatial axes of `sizes`.
    pub fn over(self, sizes: &[usize]) -> Result<Windows> {
        let axes = sizes.len();
        let kernel = self.kernel.sizes("kernel size", axes, 1)?;
        let stride = self.stride.sizes("stride", axes, 1)?;
        let dilation = self.dilation.sizes("dilation", axes, 1)?;
        let reach = |axis: usize| (kernel[axis] - 1).saturating_mul(dilation[axis]);
        let padding = match self.padding {
            Padding::Same if stride.iter().all(|&stride| stride == 1) => {
                (0..axes).map(|axis| [reach(axis) / 2, reach(axis).div_ceil(2)]).collect()
            }
            padding => padding.fixed(axes)?,
        };

        let along = |axis: usize| {
            let (size, stride, [before, after]) = (sizes[axis], stride[axis], padding[axis]);
            let overhang = if self.ceil_mode { stride - 1 } else { 0 };
            let room = [before, after, overhang].into_iter().fold(size, usize::saturating_add);
            ensure!(size > 0, Shape, "the spatial sizes {sizes:?} must not be 0");
            ensure!(
                reach(axis) < room,
                Shape,
                "the kernel {kernel:?} with dilation {dilation:?} is larger than the input {sizes:?} \
                 with padding {padding:?}"
            );
            let mut count = (room - reach(axis) - 1) / stride + 1;
            if self.ceil_mode && (count - 1) * stride >= size + before {
                count -= 1;
            }
            let (taps, dilation) = (kernel[axis], dilation[axis]);
            Ok(Window { size, taps, stride, dilation, before, after, count })
        };
        (0..axes).map(along).collect()
    }

    /// [`over`](Self::over) for a pool, whose padding is at most half its kernel.
    pub fn pooling(self, input: &Tensor, axes: usize) -> Result<Windows> {
        let windows = self.over(input.spatial_sizes(axes)?)?;
        ensure!(
            windows.iter().all(|window| window.before <= window.taps / 2),
            Argument,
            "the padding must be at most half the kernel size {:?}",
            self.kernel
        );
        Ok(windows)
    }
}

impl Window {
    /// Where each window starts in the input, which is negative in the padding, as a vector.
    pub fn starts(&self, like: &Tensor) -> Result<Tensor> {
        positions_fit(&[self.covered()])?;
        Ok(Tensor::positions(&[self.count], like.device())? * self.stride - self.before)
    }

    /// The places from the start of the first window to the end of the last.
    fn covered(&self) -> usize {
        (self.count - 1) * self.stride + (self.taps - 1) * self.dilation + 1
    }
}

impl Tensor {
    /// The last axes between borders of `fill`, each given as `[before, after]`.
    pub(crate) fn bordered(
        &self,
        borders: impl DoubleEndedIterator<Item = [usize; 2]>,
        fill: f64,
    ) -> Result<Self> {
        self.pad(borders.rev().flatten().collect::<Shape>(), PadMode::Constant(fill))
    }

    /// `[.., sizes..]` as `[.., counts.., taps..]`: a view, of a copy padded with `fill` if a window
    /// leaves the input.
    pub(crate) fn windowed(&self, windows: &[Window], fill: f64) -> Result<Self> {
        let overhang =
            |window: &Window| window.covered().saturating_sub(window.before + window.size);
        let padded =
            self.bordered(windows.iter().map(|window| [window.before, overhang(window)]), fill)?;
        // Short runs would compute a pending value slowly, and overlapping ones many times.
        padded.realize()?;
        let taps = windows.iter().map(|window| window.taps);
        let counts = windows.iter().map(|window| window.count);
        twinsor_core::layout::element_count(&self.shape_ending(windows.len(), counts.chain(taps)))?;
        padded.viewed(&|layout| {
            let axes = (layout.rank() - windows.len()..).zip(windows);
            Ok(axes.fold(layout.clone(), |layout, (axis, window)| {
                layout.windows(axis, [window.count, window.stride], [window.taps, window.dilation])
            }))
        })
    }
}
