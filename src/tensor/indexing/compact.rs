//! Ops whose result's shape depends on the data. Each reads one number back to learn it.

use twinsor_core::ensure;
use twinsor_core::layout::broadcast_shapes;
use twinsor_core::raw::{Indices, countable};

use crate::{Axis, DType, Order, Result, Tensor};

/// What [`Tensor::unique_slices`] finds. All but the values are vectors of i32.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unique {
    /// The distinct slices, in ascending order.
    pub values: Tensor,
    /// Where each of them first stands in the input.
    pub first: Tensor,
    /// For each slice of the input, which of them it is.
    pub inverse: Tensor,
    /// How often each of them occurs.
    pub counts: Tensor,
}

/// # Selecting by value
///
/// These wait for the device, because it alone knows the size of the result. Each fails if an i32
/// cannot count the elements.
impl Tensor {
    /// A vector of the elements where the bool `mask` is true, in row-major order. The two are
    /// broadcast together.
    ///
    /// # Errors
    /// If `mask` is not of bools, or the shapes do not broadcast.
    #[doc = example!([[1, 5], [7, 2]], "x.masked_select(&x.gt(4))?", "[5 7]")]
    #[track_caller]
    pub fn masked_select(&self, mask: &Self) -> Result<Self> {
        let _call = self.enter_with("masked_select", [mask])?;
        ensure!(mask.dtype() == DType::Bool, DType, "the mask must be bool, not {}", mask.dtype());
        let shape = broadcast_shapes(self.shape(), mask.shape())?;
        let chosen = mask.broadcast_to(&shape[..])?.true_positions()?;
        self.broadcast_to(&shape[..])?.flatten(0, -1)?.selected(0, &chosen, Indices::Trusted)
    }

    /// The indices of the elements that are not 0, in row-major order, as i32 of `[count, rank]`.
    #[doc = example!([[0, 5], [7, 0]], "x.nonzero()?", "[[0 1]\n [1 0]]")]
    #[doc(alias = "argwhere")]
    #[track_caller]
    pub fn nonzero(&self) -> Result<Self> {
        let _call = self.enter("nonzero")?;
        let positions = self.to_dtype(DType::Bool).true_positions()?;
        if self.rank() == 0 || positions.numel() == 0 {
            return Self::zeros([positions.numel(), self.rank()], DType::I32, self.device());
        }
        let mut stride = self.numel();
        let index = |&size: &usize| {
            stride /= size;
            positions.floor_divide(stride) % size
        };
        Self::stack(&self.shape().iter().map(index).collect::<Vec<_>>(), 1)
    }

    /// A vector of the distinct elements, in ascending order. Every NaN is distinct.
    #[doc = example!([[3, 1], [3, 2]], "x.unique()?", "[1 2 3]")]
    #[track_caller]
    pub fn unique(&self) -> Result<Self> {
        let _call = self.enter("unique")?;
        let (sorted, _) = self.flatten(0, -1)?.sort(0, Order::Ascending)?;
        sorted.masked_select(&(sorted.ne(sorted.roll(1, 0)?) | sorted.coordinates(0)?.eq(0)))
    }

    /// The distinct slices along `axis`, which are compared like words, with their places and counts. This is PyTorch's
    /// `unique(dim=axis)`. It takes a sort for each element of a slice.
    ///
    /// # Errors
    /// If `axis` is out of range.
    #[doc = example!([[3, 1], [2, 5], [3, 1]], "x.unique_slices(0)?.inverse", "[1 0 1]")]
    #[track_caller]
    pub fn unique_slices(&self, axis: impl Axis) -> Result<Unique> {
        let _call = self.enter("unique_slices")?;
        self.distinct_along(self.axis(axis)?)
    }

    fn distinct_along(&self, axis: usize) -> Result<Unique> {
        let count = self.shape()[axis];
        let rows =
            self.detach().movedim(axis, 0)?.reshaped(&[count, self.numel() / count.max(1)])?;
        let places = Self::positions(&[count], self.device())?;
        let mut order = places.clone();
        for column in rows.unbind(1)?.iter().rev() {
            let sorted = column.index_select(0, &order)?.argsort(0, Order::Ascending)?;
            order = order.index_select(0, &sorted)?;
        }
        let sorted = rows.index_select(0, &order)?;
        let is_new = sorted.ne(sorted.roll(1, 0)?).any(1)? | places.eq(0);
        let starts = is_new.true_positions()?;
        let ends = Self::cat(&[&starts, &Self::full([1], count, DType::I32, self.device())?], 0)?;
        let first = order.index_select(0, &starts)?;
        Ok(Unique {
            values: self.index_select(axis, &first)?,
            first,
            inverse: places.scatter(0, &order, is_new.cumsum(0)? - 1)?,
            counts: ends.diff(0)?,
        })
    }

    /// The row-major positions at which these bools are true, as i32.
    fn true_positions(&self) -> Result<Self> {
        countable(self.numel())?;
        let mask = self.flatten(0, -1)?;
        let seen = mask.cumsum(0)?;
        let count = if mask.numel() == 0 { 0 } else { seen.select(0, -1)?.to_scalar::<i32>()? };
        let found = Self::zeros([count as usize], DType::I32, self.device())?;
        if count == 0 {
            return Ok(found);
        }
        let (slots, positions) = (seen - 1, mask.coordinates(0)?);
        found
            .into_raw()
            .place(0, &slots.raw, &positions.raw, &mask.raw, Indices::Trusted)
            .map(Self::from_raw)
    }
}
