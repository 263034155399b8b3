//! Pooling to a given size. Bin `i` of `count` along an axis of `size` holds the elements from
//! `floor(i * size / count)` up to `ceil((i + 1) * size / count)`.

use twinsor_core::dtype::{floating, widened};
use twinsor_core::raw::Indices;
use twinsor_core::{Shape, ensure};

use super::average::pools;
use crate::tensor::spatial::shapes::positions_fit;
use crate::{DType, PerAxis, Result, Tensor};

/// The most bins of unequal size whose bounds [`bounds`] finds exactly.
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
        let (mut bins, dtype) = (Bins::of(self, axes, counts)?, floating(self.dtype()));
        let mut divisor = Self::ones([], widened(dtype), self.device())?;
        let mut sums = self.to_dtype(dtype).checked()?;
        for (axis, bins) in bins.iter_mut().enumerate() {
            divisor = &divisor * bins.lengths(self)?.laid_along(axis, axes)?;
            if let Some([places, ends]) =
                bins.places()?.filter(|_| sums.numel() > 0 && bins.count > 0)
            {
                let axis = self.rank() - axes + axis;
                let index = places.lt(ends).if_else(&places, -1).t()?;
                let shape =
                    [&vec![1; axis], index.shape(), &vec![1; self.rank() - 1 - axis]].concat();
                let ones = Self::ones(&shape[..], widened(dtype), self.device())?;
                sums =
                    sums.weighted_gather(axis, [&index.reshaped(&shape)?, &ones], widened(dtype))?;
                *bins = Bins { size: bins.count, uneven: None, ..*bins };
            }
        }
        let means = |taps: &Self| Ok(taps.sum(taps.last_axes(axes))? / divisor);
        sums.binned(&bins)?.in_full_precision(means)?.to_dtype(dtype).checked()
    }

    fn bin_maxima(&self, axes: usize, counts: PerAxis) -> Result<Self> {
        self.binned(&Bins::of(self, axes, counts)?)?.first_maximum(axes)
    }

    fn bin_maxima_located(&self, axes: usize, counts: PerAxis) -> Result<(Self, Self)> {
        let bins = Bins::of(self, axes, counts)?;
        self.binned(&bins)?.located_maximum(self.spatial_sizes(axes)?, |axis, tap| {
            Ok(bins[axis].starts(self)?.laid_along(axis, axes)? + tap)
        })
    }

    /// `[.., sizes..]` as `[.., counts.., taps..]`, which is a view where bins are of one size. A shorter bin repeats its
    /// last element, which changes neither its maximum nor where that first stands.
    fn binned(&self, bins: &[Bins]) -> Result<Self> {
        (self.rank() - bins.len()..).zip(bins).try_fold(self.clone(), |x, (axis, bins)| {
            let Some([places, ends]) = bins.places()? else {
                let (count, length) = (bins.count, bins.size / bins.count);
                return x.viewed(&|layout| Ok(layout.windows(axis, [count, length], [length, 1])));
            };
            let mut order: Shape = (0..=x.rank()).collect();
            order[axis + 1..].rotate_left(1);
            x.selected(axis, &places.minimum(ends - 1), Indices::Trusted)?.permute(&order[..])
        })
    }
}

/// The bins along one axis.
struct Bins {
    size: usize,
    count: usize,
    /// Where each starts and where it ends, unless all are of one size.
    uneven: Option<[Tensor; 2]>,
}

impl Bins {
    fn of(input: &Tensor, axes: usize, counts: PerAxis) -> Result<Vec<Self>> {
        let (sizes, counts) = (input.spatial_sizes(axes)?, counts.sizes("output size", axes, 0)?);
        ensure!(!sizes.contains(&0), Shape, "the spatial sizes {sizes:?} must not be 0");
        let along = |(&size, &count): (&usize, &usize)| {
            let uneven = (!size.is_multiple_of(count)).then(|| bounds(size, count, input));
            Ok(Self { size, count, uneven: uneven.transpose()? })
        };
        let bins = sizes.iter().zip(&counts).map(along).collect::<Result<Vec<_>>>()?;
        // One launch finds them all.
        Tensor::realize_all(&Vec::from_iter(bins.iter().flat_map(|it| &it.uneven).flatten()))?;
        Ok(bins)
    }

    /// The number of elements in each bin: one number if it is the same for all.
    fn lengths(&self, like: &Tensor) -> Result<Tensor> {
        match &self.uneven {
            None => Tensor::full([], self.size / self.count, DType::F32, like.device()),
            Some([starts, ends]) => Ok(ends - starts),
        }
    }

    fn starts(&self, like: &Tensor) -> Result<Tensor> {
        match &self.uneven {
            None => Ok(Tensor::positions(&[self.count], like.device())? * (self.size / self.count)),
            Some([starts, _]) => Ok(starts.clone()),
        }
    }

    /// For bins of unequal size: `[count, taps]` of the places from each one's start on, and `[count, 1]` of their ends.
    fn places(&self) -> Result<Option<[Tensor; 2]>> {
        let Some([starts, ends]) = &self.uneven else { return Ok(None) };
        let longest = if self.count == 0 { 1 } else { self.size.div_ceil(self.count) + 1 };
        let places = starts.unsqueeze(1)? + Tensor::positions(&[longest], starts.device())?;
        Ok(Some([places, ends.unsqueeze(1)?]))
    }
}

/// Where each of `count` bins of unequal size starts, and where it ends.
fn bounds(size: usize, count: usize, like: &Tensor) -> Result<[Tensor; 2]> {
    positions_fit(&[size + 2])?;
    ensure!(
        count <= MAX_UNEVEN_BINS,
        Argument,
        "an output size above {MAX_UNEVEN_BINS} must divide the input's"
    );
    let (bins, count) = (Tensor::positions(&[count], like.device())?, count.max(1));
    let (whole, part) = (size / count, size % count);
    // `(bin * size + bias) / count`. The product may pass an i32, so the quotient is estimated in
    // f32, and put right by its remainder, which is small enough to survive wrapping.
    let bound = |bin: &Tensor, bias: usize| {
        let estimate = (bin * (part as f64 / count as f64)).to_dtype(DType::I32);
        let remainder = bin * part + bias - &estimate * count;
        bin * whole + estimate + remainder.floor_divide(count)
    };
    Ok([bound(&bins, 0), bound(&(&bins + 1), count - 1)])
}
