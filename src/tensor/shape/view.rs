//! Views: the same memory under another layout.

use twinsor_core::layout::element_count;
use twinsor_core::{Layout, Shape, ensure};

use super::gradient;
use crate::args::{AxisList, check_rank, resolve_axis, resolve_row_axis, sliced};
use crate::{Axes, Axis, IntoShape, Result, Slice, Tensor};

/// # Views
///
/// These copy nothing and launch nothing, except where they say so. Each fails if an axis is out of
/// range, or the result would have more than 8.
impl Tensor {
    /// The same elements in the same row-major order, under `shape`, of which one size may be `..`.
    /// It is a view if strides can describe it, and otherwise a copy.
    ///
    /// # Errors
    /// If `shape` does not hold exactly as many elements.
    #[doc = example!([1, 2, 3, 4], "x.reshape((2, ..))?", "[[1 2]\n [3 4]]")]
    #[doc(alias = "view")]
    #[track_caller]
    pub fn reshape(&self, shape: impl IntoShape) -> Result<Self> {
        let _call = self.enter("reshape")?;
        self.reshaped(&shape.sizes().holding(self.shape())?)
    }

    /// Joins the axes from `first` to `last`, both included, into one, as
    /// [`reshape`](Self::reshape) would. A tensor of rank 0 becomes a vector.
    ///
    /// # Errors
    /// If `first` comes after `last`.
    #[doc = example!([[1, 2], [3, 4]], "x.flatten(0, -1)?", "[1 2 3 4]")]
    #[doc(alias = "ravel")]
    #[track_caller]
    pub fn flatten(&self, first: impl Axis, last: impl Axis) -> Result<Self> {
        let _call = self.enter("flatten")?;
        let (first, last, x) = (self.row_axis(first)?, self.row_axis(last)?, self.with_an_axis()?);
        let shape = x.shape();
        ensure!(first <= last, Axis, "axis {first} of {shape:?} comes after axis {last}");
        let joined = shape[first..=last].iter().product();
        x.reshaped(&[&shape[..first], &[joined], &shape[last + 1..]].concat())
    }

    /// Sliding windows of `size` elements along `axis`, each `step` after the one before. That axis
    /// counts the windows, and a new last axis runs through each.
    ///
    /// # Errors
    /// If `size` is larger than the axis, or `step` is 0.
    #[doc = example!([1, 2, 3, 4, 5], "x.unfold(0, 3, 2)?", "[[1 2 3]\n [3 4 5]]")]
    #[doc(alias = "sliding_window_view")]
    #[track_caller]
    pub fn unfold(&self, axis: impl Axis, size: usize, step: usize) -> Result<Self> {
        let _call = self.enter("unfold")?;
        let axis = self.row_axis(axis)?;
        let (shape, length) = (self.shape(), self.row_length(axis));
        ensure!(step > 0, Argument, "the step must not be 0");
        ensure!(
            size <= length,
            Argument,
            "a window of {size} does not fit axis {axis} of {shape:?}"
        );
        self.viewed(&|layout| {
            let Some(&stride) = layout.strides.get(axis) else {
                return Ok(layout.insert(0, size, 0));
            };
            let starts =
                layout.slice(axis, 0, (length - size) / step + 1, step.min(length) as isize);
            Ok(starts.insert(layout.rank(), size, stride))
        })
    }

    /// Swaps two axes.
    #[doc = example!([[1, 2], [3, 4]], "x.transpose(0, 1)?", "[[1 3]\n [2 4]]")]
    #[doc(alias = "swapaxes")]
    #[track_caller]
    pub fn transpose(&self, a: impl Axis, b: impl Axis) -> Result<Self> {
        let _call = self.enter("transpose")?;
        let a = resolve_row_axis(a.signed(), self.shape())?;
        let b = resolve_row_axis(b.signed(), self.shape())?;
        self.viewed(&|layout| Ok(if a == b { layout.clone() } else { layout.transpose(a, b) }))
    }

    /// Reorders the axes: axis `i` of the result is axis `order[i]` of this tensor.
    ///
    /// # Errors
    /// If `order` does not name each axis once.
    #[doc = example!([[[1, 2]], [[3, 4]]], "x.permute([1, 2, 0])?", "[[[1 3]\n  [2 4]]]")]
    #[track_caller]
    pub fn permute(&self, order: impl Axes) -> Result<Self> {
        let _call = self.enter("permute")?;
        let (shape, order) = (self.shape(), order.list().resolve(self.shape())?);
        ensure!(
            order.len() == shape.len(),
            Axis,
            "{order:?} does not name every axis of {shape:?}"
        );
        self.viewed(&|layout| Ok(layout.permute(&order)))
    }

    /// Reverses the order of the elements along `axes`.
    #[doc = example!([1, 2, 3], "x.flip(0)?", "[3 2 1]")]
    #[track_caller]
    pub fn flip(&self, axes: impl Axes) -> Result<Self> {
        let _call = self.enter("flip")?;
        let axes = axes.list().resolve(self.shape())?;
        self.viewed(&|layout| {
            Ok(axes.iter().fold(layout.clone(), |layout, &axis| layout.flip(axis)))
        })
    }

    /// Drops those of `axes` that have size 1; `squeeze(..)` drops every such axis.
    #[doc = example!([[1], [2]], "x.squeeze(..)?", "[1 2]")]
    #[track_caller]
    pub fn squeeze(&self, axes: impl Axes) -> Result<Self> {
        let _call = self.enter("squeeze")?;
        self.without_unit_axes(&axes.list())
    }

    /// Adds an axis of size 1, which is axis `axis` of the result.
    #[doc = example!([1, 2], "x.unsqueeze(-1)?", "[[1]\n [2]]")]
    #[doc(alias = "expand_dims")]
    #[track_caller]
    pub fn unsqueeze(&self, axis: impl Axis) -> Result<Self> {
        let _call = self.enter("unsqueeze")?;
        let axis = resolve_axis(axis.signed(), self.rank() + 1, self.shape())?;
        self.viewed(&|layout| Ok(layout.insert(axis, 1, 0)))
    }

    /// Repeats the elements along new leading axes and along axes of size 1, to give `shape`. A
    /// `..` in it keeps that axis as it is.
    ///
    /// # Errors
    /// If the tensor does not broadcast to `shape`.
    #[doc = example!([1, 2], "x.broadcast_to((2, ..))?", "[[1 2]\n [1 2]]")]
    #[doc(alias = "expand")]
    #[track_caller]
    pub fn broadcast_to(&self, shape: impl IntoShape) -> Result<Self> {
        let _call = self.enter("broadcast_to")?;
        let sizes = shape.sizes();
        let own =
            |axis: usize| Some(self.shape()[(axis + self.rank()).checked_sub(sizes.0.len())?]);
        Ok(self.passed_on(self.raw.broadcast(&sizes.filled(own)?)?))
    }

    /// The `length` elements of `axis` from `start` on. A negative `start` counts from the end.
    ///
    /// # Errors
    /// If they are not all inside the axis.
    #[doc = example!([1, 2, 3, 4], "x.narrow(0, 1, 2)?", "[2 3]")]
    #[track_caller]
    pub fn narrow(&self, axis: impl Axis, start: impl Axis, length: usize) -> Result<Self> {
        let _call = self.enter("narrow")?;
        self.narrowed(self.axis(axis)?, start.signed(), length)
    }

    /// The elements at `index` along `axis`, without that axis.
    ///
    /// # Errors
    /// If `index` is outside the axis.
    #[doc = example!([[1, 2], [3, 4]], "x.select(1, -1)?", "[2 4]")]
    #[track_caller]
    pub fn select(&self, axis: impl Axis, index: impl Axis) -> Result<Self> {
        let _call = self.enter("select")?;
        let mut slices = vec![Slice::from(..); self.axis(axis)?];
        slices.push(index.into());
        self.slice(slices)
    }

    /// The part that `slices` pick, written with [`s!`](crate::s).
    ///
    /// # Errors
    /// If there are more slices than axes, an index is outside its axis, or a step is 0.
    #[doc = example!([[1, 2, 3], [4, 5, 6]], "x.slice(s![-1, ..;2])?", "[4 6]")]
    #[doc(alias = "getitem")]
    #[track_caller]
    pub fn slice(&self, slices: impl AsRef<[Slice]>) -> Result<Self> {
        let _call = self.enter("slice")?;
        self.viewed(&|layout| sliced(layout, slices.as_ref()))
    }

    /// This tensor if it [is contiguous](Self::is_contiguous), and otherwise a copy that is. No op
    /// needs this, but a copy that is read many times can be quicker than a view.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor};
    /// let columns = Tensor::new([[1, 2], [3, 4]], &Device::cpu())?.transpose(0, 1)?;
    /// assert!(!columns.is_contiguous() && columns.contiguous()?.is_contiguous());
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn contiguous(&self) -> Result<Self> {
        let _call = self.enter("contiguous")?;
        Ok(self.passed_on(self.raw.contiguous()?))
    }

    /// The view that `view` makes of any layout of this shape.
    pub(crate) fn viewed(&self, view: &dyn Fn(&Layout) -> Result<Layout>) -> Result<Self> {
        self.raw.status()?;
        let layout = view(self.raw.layout())?;
        check_rank(&layout.shape)?;
        element_count(&layout.shape)?;
        Ok(Self::from_raw(self.raw.part(layout)?).recorded([self], |_| gradient::view(self, view)))
    }

    /// [`viewed`](Self::viewed) for a view that is known to be valid, and must never be a copy.
    pub(crate) fn aliased(&self, view: &dyn Fn(&Layout) -> Layout) -> Self {
        let raw = self.raw.view(view(self.raw.layout()));
        Self::from_raw(raw).recorded([self], |_| gradient::view(self, &|layout| Ok(view(layout))))
    }

    /// `reshape` to a shape that is known to hold the elements.
    pub(crate) fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        self.raw.status()?;
        Ok(Self::from_raw(self.raw.reshape(shape)?).recorded([self], |_| gradient::reshape(self)))
    }

    /// All the elements along `axis` of a tensor whose other axes, `rank` in all, have size 1.
    pub(crate) fn laid_along(&self, axis: usize, rank: usize) -> Result<Self> {
        let size = |other| if other == axis { self.numel() } else { 1 };
        self.reshaped(&(0..rank).map(size).collect::<Shape>())
    }

    /// The one element of `axis`, `size` times.
    pub(crate) fn stretched(&self, axis: usize, size: usize) -> Result<Self> {
        let mut shape = Shape::from_slice(self.shape());
        shape[axis] = size;
        self.broadcast_to(&shape[..])
    }

    pub(crate) fn without_unit_axes(&self, axes: &AxisList) -> Result<Self> {
        let axes = axes.resolve(self.shape())?;
        let stays = |axis: &usize| self.shape()[*axis] != 1 || !axes.contains(axis);
        let kept: Shape = (0..self.rank()).filter(stays).collect();
        self.viewed(&|layout| Ok(layout.permute(&kept)))
    }

    fn narrowed(&self, axis: usize, start: isize, length: usize) -> Result<Self> {
        let (shape, size) = (self.shape(), self.shape()[axis]);
        let first = if start < 0 { size.wrapping_add_signed(start) } else { start as usize };
        ensure!(
            first <= size && length <= size - first,
            Index,
            "{length} elements from {start} on do not fit axis {axis} of {shape:?}"
        );
        self.viewed(&|layout| Ok(layout.narrow(axis, first, length)))
    }
}
