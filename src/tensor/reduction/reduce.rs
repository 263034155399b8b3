//! The reductions that every backend has.

use twinsor_core::Shape;
use twinsor_core::dtype::summed;
use twinsor_core::op::{Fold, Reduction};
use twinsor_core::raw::Indices;

use super::gradient;
use crate::args::AxisList;
use crate::autocast::Autocast;
use crate::{Axes, DType, Result, Tensor};

/// Reduces a tensor along some of its axes, which stay with size 1.
pub(crate) type Reducer<'a> = &'a dyn Fn(&Tensor, &[usize]) -> Result<Tensor>;

/// # Reductions
///
/// Each takes [`Axes`], which it drops unless they stand in [`Keep`](crate::Keep), and fails if one
/// is out of range or named twice. Floats are combined in f32 or better and rounded once.
impl Tensor {
    /// The sum, which is 0 over nothing. Bools and 8- or 16-bit integers give i32; other integers wrap.
    ///
    /// # Errors
    /// A sum of bools or 8- or 16-bit integers that overflows fails the result, at the latest when that is read.
    #[doc = example!([[1, 2], [3, 4]], "x.sum(0)?", "[4 6]")]
    #[track_caller]
    pub fn sum(&self, axes: impl Axes) -> Result<Self> {
        self.accumulated("sum", &axes.list(), &|x, axes| {
            x.checked_sums(x.count_along(axes), &|x| x.folded(Fold::Sum, axes))
        })
    }

    /// The product, which is 1 over nothing. Its dtype is that of a [`sum`](Self::sum).
    ///
    /// # Errors
    /// A product of 8- or 16-bit integers that overflows fails the result, at the latest when that is read.
    #[doc = example!([[1, 2], [3, 4]], "x.prod(..)?", "24")]
    #[track_caller]
    pub fn prod(&self, axes: impl Axes) -> Result<Self> {
        self.accumulated("prod", &axes.list(), &|x, axes| {
            x.checked_prods(x.count_along(axes), &|x| x.folded(Fold::Prod, axes))
        })
    }

    /// The mean, which is NaN over nothing. Bools and integers are added exactly, and give f32.
    #[doc = example!([[1, 2], [3, 4]], "x.mean(-1)?", "[1.5 3.5]")]
    #[track_caller]
    pub fn mean(&self, axes: impl Axes) -> Result<Self> {
        self.accumulated("mean", &axes.list(), &|x, axes| {
            if !x.dtype().is_float() {
                let count = x.count_along(axes);
                return Ok(x.real_sums(count, &|x| x.folded(Fold::Sum, axes))? / count);
            }
            let mean = Self::from_raw(x.raw.mean(axes)?.cast(x.dtype())?);
            Ok(mean.recorded([x], |mean| gradient::mean(x, mean)))
        })
    }

    /// The largest element, or NaN if there is one.
    ///
    /// # Errors
    /// If one of `axes` has length 0.
    #[doc = example!([[1, 9], [3, 4]], "x.amax(1)?", "[9 4]")]
    #[track_caller]
    pub fn amax(&self, axes: impl Axes) -> Result<Self> {
        self.reduced("amax", &axes.list(), &|x, axes| x.folded(Fold::Max, axes))
    }

    /// The smallest element, or NaN if there is one.
    ///
    /// # Errors
    /// If one of `axes` has length 0.
    #[doc = example!([[1, 9], [3, 4]], "x.amin(1)?", "[1 3]")]
    #[track_caller]
    pub fn amin(&self, axes: impl Axes) -> Result<Self> {
        self.reduced("amin", &axes.list(), &|x, axes| x.folded(Fold::Min, axes))
    }

    /// The index of the largest element, as i32. Ties go to the lowest index, and NaN wins. Over
    /// several axes, the index counts their elements in row-major order.
    ///
    /// # Errors
    /// If one of `axes` has length 0, or an i32 cannot count their elements.
    #[doc = example!([1.0f32, 9.0, 9.0], "x.argmax(0)?", "1")]
    #[track_caller]
    pub fn argmax(&self, axes: impl Axes) -> Result<Self> {
        self.located("argmax", Reduction::ArgMax, &axes.list())
    }

    /// The index of the smallest element, by the rules of [`argmax`](Self::argmax).
    ///
    /// # Errors
    /// If one of `axes` has length 0, or an i32 cannot count their elements.
    #[doc = example!([[5, 2], [0, 7]], "x.argmin(..)?", "2")]
    #[track_caller]
    pub fn argmin(&self, axes: impl Axes) -> Result<Self> {
        self.located("argmin", Reduction::ArgMin, &axes.list())
    }

    /// The largest element and its index, by the rules of [`argmax`](Self::argmax). For the element
    /// alone, as NumPy's `max` gives it, there is [`amax`](Self::amax).
    ///
    /// # Errors
    /// If one of `axes` has length 0, or an i32 cannot count their elements.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor};
    /// let (values, indices) = Tensor::new([[1, 9], [4, 4]], &Device::cpu())?.max(1)?;
    /// assert_eq!([values.to_vec::<i32>()?, indices.to_vec()?], [[9, 4], [1, 0]]);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn max(&self, axes: impl Axes) -> Result<(Self, Self)> {
        self.chosen("max", Reduction::ArgMax, &axes.list())
    }

    /// The smallest element and its index, by the rules of [`argmin`](Self::argmin). For the element
    /// alone there is [`amin`](Self::amin).
    ///
    /// # Errors
    /// If one of `axes` has length 0, or an i32 cannot count their elements.
    #[doc = example!([[5, 2], [0, 7]], "x.min(0)?.0", "[0 2]")]
    #[track_caller]
    pub fn min(&self, axes: impl Axes) -> Result<(Self, Self)> {
        self.chosen("min", Reduction::ArgMin, &axes.list())
    }

    /// The elements that `reduction` locates, and their indices. They are gathered, so that each is
    /// known to be one input element.
    #[track_caller]
    fn chosen(
        &self,
        op: &'static str,
        reduction: Reduction,
        axes: &AxisList,
    ) -> Result<(Self, Self)> {
        let _call = self.enter(op)?;
        let indices = self.located(op, reduction, axes)?;
        let mut along = axes.resolve(self.shape())?;
        along.sort_unstable();
        let values = match along[..] {
            [axis] if axes.keep => self.gathered(axis, &indices, Indices::Trusted)?,
            [axis] => self.gathered(axis, &indices.unsqueeze(axis)?, Indices::Trusted)?,
            _ => {
                let column = indices.laid_along(0, 2)?;
                self.rows_along(&along)?.gathered(1, &column, Indices::Trusted)?
            }
        };
        Ok((values.reshaped(indices.shape())?, indices))
    }

    /// [`sum`](Self::sum), in which integers wrap.
    pub(crate) fn wrapping_sum(&self, axes: impl Axes) -> Result<Self> {
        self.over_axes(&axes.list(), &|x, axes| x.folded(Fold::Sum, axes))
    }

    /// The `fold` along `axes`, which stay with size 1. Integers wrap.
    fn folded(&self, fold: Fold, axes: &[usize]) -> Result<Self> {
        let result = Self::from_raw(self.raw.fold(fold, axes, self.dtype_after(fold))?);
        Ok(result.recorded([self], |result| gradient::fold(fold, self, axes, result)))
    }

    /// The dtype of a `fold` of these elements.
    pub(crate) fn dtype_after(&self, fold: Fold) -> DType {
        match fold {
            Fold::Sum | Fold::Prod => summed(self.dtype()),
            Fold::Max | Fold::Min => self.dtype(),
        }
    }

    #[track_caller]
    fn located(&self, op: &'static str, reduction: Reduction, axes: &AxisList) -> Result<Self> {
        self.reduced(op, axes, &|x, axes| {
            let mut axes = Shape::from_slice(axes);
            axes.sort_unstable();
            x.raw.reduce(reduction, &axes, DType::I32).map(Self::from_raw)
        })
    }

    #[track_caller]
    fn reduced(&self, op: &'static str, axes: &AxisList, reduce: Reducer<'_>) -> Result<Self> {
        let _call = self.enter(op)?;
        self.over_axes(axes, reduce)
    }

    /// [`reduced`](Self::reduced) to a result that may be out of a 16-bit float's range.
    #[track_caller]
    fn accumulated(&self, op: &'static str, axes: &AxisList, reduce: Reducer<'_>) -> Result<Self> {
        let call = self.enter(op)?;
        Autocast::of(&call).widen(self).over_axes(axes, reduce)
    }

    /// A matrix in each of whose rows stand the elements along `axes`, in the order of those.
    pub(crate) fn rows_along(&self, axes: &[usize]) -> Result<Self> {
        let mut order: Shape = (0..self.rank()).filter(|axis| !axes.contains(axis)).collect();
        let shape = [self.count_along(&order), self.count_along(axes)];
        order.extend_from_slice(axes);
        self.permute(&order[..])?.reshaped(&shape)
    }

    pub(crate) fn count_along(&self, axes: &[usize]) -> usize {
        axes.iter().map(|&axis| self.shape()[axis]).product()
    }

    /// Runs `reduce`, and then drops its axes unless they are to be kept.
    pub(crate) fn over_axes(&self, axes: &AxisList, reduce: Reducer<'_>) -> Result<Self> {
        let result = reduce(self, &axes.resolve(self.shape())?)?;
        if axes.keep { result.checked() } else { result.without_unit_axes(axes) }
    }
}
