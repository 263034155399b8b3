//! Average pooling: sums over a view of the windows.

use twinsor_core::ensure;
use twinsor_core::expr::Binary;

use crate::autograd::Edge;
use crate::tensor::spatial::window::{Sliding, Window};
use crate::{PerAxis, Result, Tensor};

/// The most taps that are added by a map. A reduction would spend longer on finding so few than on adding them.
const FEW_TAPS: usize = 9;

options! {
    /// The settings of [`Tensor::avg_pool2d`] and its siblings.
    AvgPoolOptions {
        /// The step from one window to the next. The default is the kernel size.
        stride(impl Into<PerAxis>): PerAxis = PerAxis::unset();
        /// The zeros on both sides of the input, at most half the kernel size. The default is 0.
        padding(impl Into<PerAxis>): PerAxis = 0.into();
        /// Whether a last window that hangs over the end is kept, if it starts inside the input. The
        /// default is no.
        ceil_mode(bool): bool = false;
        /// Whether the padding's zeros count towards an average. The default is yes.
        count_include_pad(bool): bool = true;
        /// What every sum is divided by, instead of the number of its terms.
        divisor_override(usize): Option<usize> = None;
    }
}

/// Pools that differ only in their name and their number of spatial axes. Each calls `$run` with
/// that number and its own arguments.
macro_rules! pools {
    ($run:ident $arguments:tt -> $result:ty; $($(#[$doc:meta])* $name:ident = $axes:literal;)*) => {
        $(pools!(@one $(#[$doc])* $name, $axes, $run $arguments -> $result);)*
    };
    (@one $(#[$doc:meta])* $name:ident, $axes:literal,
        $run:ident($($argument:ident: $type:ty),*) -> $result:ty
    ) => {
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self, $($argument: $type),*) -> Result<$result> {
            let _call = self.enter(stringify!($name))?;
            self.$run($axes, $($argument.into()),*)
        }
    };
}

pub(crate) use pools;

/// # Average pooling
///
/// An input is `[batch, channels, ..]` or `[channels, ..]`. Bools and integers are taken as f32.
impl Tensor {
    pools! {
        avg_pooled(kernel_size: impl Into<PerAxis>, options: AvgPoolOptions) -> Self;

        /// [`avg_pool2d`](Self::avg_pool2d) along one spatial axis.
        #[doc = example!(
            [[1, 2, 3, 4, 5]],
            "x.avg_pool1d(2, AvgPoolOptions::default().ceil_mode(true))?",
            "[[1.5 3.5 5. ]]"
        )]
        avg_pool1d = 1;

        /// The mean of each window. Along each spatial axis there are
        /// `(size + 2 * padding - kernel_size) / stride + 1`, rounded down unless in ceil mode.
        ///
        /// # Errors
        /// If a setting is out of its range, or the kernel is larger than the padded input.
        #[doc = example!(
            [[[1, 2, 3, 4], [5, 6, 7, 8]]], "x.avg_pool2d(2, AvgPoolOptions::default())?", "[[[3.5 5.5]]]"
        )]
        avg_pool2d = 2;

        /// [`avg_pool2d`](Self::avg_pool2d) along three spatial axes.
        #[doc = example!(
            [[[[1, 2]], [[3, 4]]]], "x.avg_pool3d([2, 1, 2], AvgPoolOptions::default())?", "[[[[2.5]]]]"
        )]
        avg_pool3d = 3;
    }

    fn avg_pooled(&self, axes: usize, kernel: PerAxis, options: AvgPoolOptions) -> Result<Self> {
        let AvgPoolOptions { stride, padding, ceil_mode, count_include_pad, divisor_override } =
            options;
        ensure!(divisor_override != Some(0), Argument, "the divisor must not be 0");
        let (stride, padding) = (stride.or(kernel), padding.into());
        let sliding = Sliding { kernel, stride, dilation: 1.into(), padding, ceil_mode };
        let windows = sliding.pooling(self, axes)?;

        self.windowed(&windows, 0.0)?.in_full_precision(|taps| {
            let sums = taps.tap_sums(axes)?;
            if let Some(divisor) = divisor_override {
                return Ok(sums / divisor);
            }
            let mut divisor = Self::ones([], sums.dtype(), self.device())?;
            for (axis, window) in windows.iter().enumerate() {
                divisor =
                    &divisor * self.terms(window, count_include_pad)?.laid_along(axis, axes)?;
            }
            Ok(sums / divisor)
        })
    }

    /// The sums of these f32 or f64 over the last `axes`.
    fn tap_sums(&self, axes: usize) -> Result<Self> {
        let (shape, first) = (self.shape().to_vec(), self.rank() - axes);
        let count: usize = shape[first..].iter().product();
        if count > FEW_TAPS {
            return self.sum(self.last_axes(axes));
        }
        let tap = |mut number: usize| {
            let layout =
                (first..self.rank()).rev().fold(self.raw().layout().clone(), |layout, axis| {
                    let place = number % shape[axis];
                    number /= shape[axis];
                    layout.select(axis, place)
                });
            self.raw().view(layout)
        };
        let sums =
            (1..count).try_fold(tap(0), |sum, number| sum.with(Binary::Add, &tap(number)))?;
        let spread = move |dy: &Self| {
            dy.reshaped(&[dy.shape(), &[1; 3][..axes]].concat())?.broadcast_to(&shape[..])
        };
        Ok(Self::from_raw(sums).recorded([self], |_| [Edge::to(self, spread)]))
    }

    /// How many taps of each window count: one number if it is the same for all.
    fn terms(&self, window: &Window, with_padding: bool) -> Result<Self> {
        let Window { size, taps, stride, before, after, count, .. } = *window;
        let (first, end) =
            if with_padding { (0, before + size + after) } else { (before, before + size) };
        if first == 0 && (count - 1) * stride + taps <= end {
            return Self::full([], taps, crate::DType::I32, self.device());
        }
        let starts = window.starts(self)? + before;
        Ok((&starts + taps).minimum(end) - starts.maximum(first))
    }
}
