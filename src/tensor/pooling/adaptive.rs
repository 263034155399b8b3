//! Pooling to a given size. Bin `i` of `count` along an axis of `size` holds the elements from
//! `floor(i * size / count)` up to `ceil((i + 1) * size / count)`.

use twinsor_core::raw::Indices;
use twinsor_core::{Shape, ensure};

use super::average::pools;
use crate::tensor::spatial::shapes::positions_fit;
use crate::{DType, PerAxis, Result, Tensor};

/// The most bins of unequal size whose bounds [`Bins::bound`] finds exactly.
const MAX_UNEVEN_BINS: usize = 1 << 26;

/// # Adaptive pooling
///
/// An input is `[batch, channels, ..]` or `[channels, ..]`. Each spatial axis is cut into as many
/// bins as `output_size` says, which overlap by an element where that does not divide its size.
impl Tensor {
    pools! {
        bin_means(output_size: impl Into<PerAxis>) -> Self;

        /// [`adaptive_avg_pool2d`](Self::adaptive_avg_pool2d) along one spatial axis.
        #[doc = example!([[1, 2, 4]], "x.adaptive_avg_pool1d(2)?", "[[1.5 3. ]]")]
        adaptive_avg_pool1d = 1;

        /// The mean of each bin. Bools and integers are taken as f32.
        ///
        /// # Errors
        /// If a spatial size of the input is 0.
        #[doc = example!([[[1, 2], [3, 4]]], "x.adaptive_avg_pool2d(1)?", "[[[2.5]]]")]
        #[doc(alias = "global_average_pool")]
        adaptive_avg_pool2d = 2;

        /// [`adaptive_avg_pool2d`](Self::adaptive_avg_pool2d) along three spatial axes.
        #[doc = example!([[[[1, 2]], [[3, 4]]]], "x.adaptive_avg_pool3d([1, 1, 2])?", "[[[[2. 3.]]]]")]
        adaptive_avg_pool3d = 3;
    }

    pools! {
        bin_maxima(output_size: impl Into<PerAxis>) -> Self;

        /// [`adaptive_max_pool2d`](Self::adaptive_max_pool2d) along one spatial axis.
        #[doc = example!([[1, 2, 4]], "x.adaptive_max_pool1d(2)?", "[[2 4]]")]
        adaptive_max_pool1d = 1;

        /// The largest element of each bin, or NaN if there is one.
        ///
        /// # Errors
        /// If a spatial size of the input is 0.
        #[doc = example!([[[1, 4], [3, 2]]], "x.adaptive_max_pool2d([1, 2])?", "[[[3 4]]]")]
        adaptive_max_pool2d = 2;

        /// [`adaptive_max_pool2d`](Self::adaptive_max_pool2d) along three spatial axes.
        #[doc = example!([[[[1, 2]], [[4, 3]]]], "x.adaptive_max_pool3d(1)?", "[[[[4]]]]")]
        adaptive_max_pool3d = 3;
    }

    pools! {
        bin_maxima_located(output_size: impl Into<PerAxis>) -> (Self, Self);

        /// [`adaptive_max_pool2d_with_indices`](Self::adaptive_max_pool2d_with_indices) along one
        /// spatial axis.
        #[doc = example!([[1, 5, 4]], "x.adaptive_max_pool1d_with_indices(2)?.1", "[[1 1]]")]
        adaptive_max_pool1d_with_indices = 1;

        /// [`adaptive_max_pool2d`](Self::adaptive_max_pool2d), and as i32 the row-major position of
        /// each first maximum within its channel.
        ///
        /// # Errors
        /// If a spatial size of the input is 0, or an i32 cannot count a channel's elements.
        #[doc = example!([[[1, 4], [3, 2]]], "x.adaptive_max_pool2d_with_indices([1, 2])?.1", "[[[2 1]]]")]
        adaptive_max_pool2d_with_indices = 2;

        /// [`adaptive_max_pool2d_with_indices`](Self::adaptive_max_pool2d_with_indices) along three
        /// spatial axes.
        #[doc = example!([[[[1, 2]], [[4, 3]]]], "x.adaptive_max_pool3d_with_indices(1)?.1", "[[[[2]]]]")]
        adaptive_max_pool3d_with_indices = 3;
    }

    pub(crate) fn bin_means(&self, axes: usize, counts: PerAxis) -> Result<Self> {
        let bins = Bins::of(self, axes, counts)?;
        self.binned(&bins, Filler::Zero)?.in_full_precision(|taps| {
            let mut divisor = Self::ones([], taps.dtype(), self.device())?;
            for (axis, bins) in bins.iter().enumerate() {
                divisor = &divisor * bins.lengths(self)?.laid_along(axis, axes)?;
            }
            Ok(taps.sum(taps.last_axes(axes))? / divisor)
        })
    }

    fn bin_maxima(&self, axes: usize, counts: PerAxis) -> Result<Self> {
        self.binned(&Bins::of(self, axes, counts)?, Filler::Last)?.first_maximum(axes)
    }

    fn bin_maxima_located(&self, axes: usize, counts: PerAxis) -> Result<(Self, Self)> {
        let bins = Bins::of(self, axes, counts)?;
        self.binned(&bins, Filler::Last)?.located_maximum(self.spatial_sizes(axes)?, |axis, tap| {
            Ok(bins[axis].bounds(self)?.0.laid_along(axis, axes)? + tap)
        })
    }

    /// `[.., sizes..]` as `[.., counts.., taps..]`, which is a view where bins are of one size.
    fn binned(&self, bins: &[Bins], filler: Filler) -> Result<Self> {
        (self.rank() - bins.len()..).zip(bins).try_fold(self.clone(), |x, (axis, bins)| {
            let Bins { size, count } = *bins;
            if let Some(length) = bins.even_length() {
                return x.viewed(&|layout| Ok(layout.windows(axis, [count, length], [length, 1])));
            }
            let longest = if count == 0 { 1 } else { size.div_ceil(count) + 1 };
            let (starts, ends) = bins.bounds(self)?;
            let ends = ends.unsqueeze(1)?;
            let places = starts.unsqueeze(1)? + Self::positions(&[longest], self.device())?;
            let index = match filler {
                Filler::Zero => places.lt(ends).if_else(&places, -1),
                Filler::Last => places.minimum(ends - 1),
            };
            let mut order: Shape = (0..=x.rank()).collect();
            order[axis + 1..].rotate_left(1);
            x.selected(axis, &index, Indices::Trusted)?.permute(&order[..])
        })
    }
}

/// What fills up a bin that is shorter than others.
#[derive(Clone, Copy)]
enum Filler {
    Zero,
    /// Its last element, which changes neither its maximum nor where that first stands.
    Last,
}

/// The bins along one axis.
#[derive(Clone, Copy)]
struct Bins {
    size: usize,
    count: usize,
}

impl Bins {
    fn of(input: &Tensor, axes: usize, counts: PerAxis) -> Result<Vec<Self>> {
        let (sizes, counts) = (input.spatial_sizes(axes)?, counts.sizes("output size", axes, 0)?);
        ensure!(!sizes.contains(&0), Shape, "the spatial sizes {sizes:?} must not be 0");
        Ok(sizes.iter().zip(&counts).map(|(&size, &count)| Self { size, count }).collect())
    }

    fn even_length(self) -> Option<usize> {
        self.size.is_multiple_of(self.count).then(|| self.size / self.count)
    }

    /// The number of elements in each bin: one number if it is the same for all.
    fn lengths(self, like: &Tensor) -> Result<Tensor> {
        match self.even_length() {
            Some(length) => Tensor::full([], length, DType::F32, like.device()),
            None => self.bounds(like).map(|(starts, ends)| ends - starts),
        }
    }

    /// Where each bin starts, and where it ends.
    fn bounds(self, like: &Tensor) -> Result<(Tensor, Tensor)> {
        positions_fit(&[self.size + 2])?;
        ensure!(
            self.count <= MAX_UNEVEN_BINS || self.even_length().is_some(),
            Argument,
            "an output size above {MAX_UNEVEN_BINS} must divide the input's"
        );
        let bins = Tensor::positions(&[self.count], like.device())?;
        Ok((self.bound(&bins, 0), self.bound(&(bins + 1), self.count.saturating_sub(1))))
    }

    /// `(bin * size + bias) / count`. The product may pass an i32, so the quotient is estimated in
    /// f32, and put right by its remainder, which is small enough to survive wrapping.
    fn bound(self, bin: &Tensor, bias: usize) -> Tensor {
        let count = self.count.max(1);
        let (whole, part) = (self.size / count, self.size % count);
        let estimate = (bin * (part as f64 / count as f64)).to_dtype(DType::I32);
        let remainder = bin * part + bias - &estimate * count;
        bin * whole + estimate + remainder.floor_divide(count)
    }
}
