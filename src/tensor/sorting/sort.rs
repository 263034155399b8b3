//! Sorting, and what follows from an order.
//!
//! Each sorted value is one input element, so its gradient is that of a gather by the indices.

use twinsor_core::ensure;
use twinsor_core::raw::{Indices, countable};

use crate::tensor::indexing::gradient;
use crate::{Axis, Result, Tensor, s};

/// Of an axis this long, one element in [`FEW`] or fewer is found without sorting it. On a shorter
/// one, the launches that this takes would cost more than they save.
const LONG: usize = 1 << 14;
const FEW: usize = 64;

/// The direction of a sort.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Order {
    /// The smallest element first, and NaN last.
    Ascending,
    /// NaN first, and then the largest element.
    Descending,
}

/// # Sorting
///
/// NaN is the largest value, and equal elements keep their order in either direction. Indices are
/// i32. Each op fails if `axis` is out of range, or longer than an i32 can count.
impl Tensor {
    /// The elements in order along `axis`, and the index that each had.
    #[doc = example!([3, 1, 2], "x.sort(0, Order::Ascending)?.0", "[1 2 3]")]
    #[track_caller]
    pub fn sort(&self, axis: impl Axis, order: Order) -> Result<(Self, Self)> {
        let _call = self.enter("sort")?;
        let axis = self.row_axis(axis)?;
        self.leading(self.row_length(axis), axis, order)
    }

    /// The indices that put the elements in order along `axis`.
    #[doc = example!([5, 9, 5], "x.argsort(0, Order::Descending)?", "[1 0 2]")]
    #[track_caller]
    pub fn argsort(&self, axis: impl Axis, order: Order) -> Result<Self> {
        let _call = self.enter("argsort")?;
        self.ranking(self.row_axis(axis)?, order)
    }

    /// The `k` largest elements along `axis`, the largest first, and their indices.
    ///
    /// # Errors
    /// If the axis has fewer.
    #[doc = example!([3, 1, 4, 2], "x.topk(2, 0)?.0", "[4 3]")]
    #[track_caller]
    pub fn topk(&self, k: usize, axis: impl Axis) -> Result<(Self, Self)> {
        let _call = self.enter("topk")?;
        self.leading(k, self.row_axis(axis)?, Order::Descending)
    }

    /// The `k` smallest elements along `axis`, the smallest first, and their indices. This is
    /// PyTorch's `topk` with `largest=False`.
    ///
    /// # Errors
    /// If the axis has fewer.
    #[doc = example!([3, 1, 4, 2], "x.bottomk(2, 0)?.1", "[1 3]")]
    #[track_caller]
    pub fn bottomk(&self, k: usize, axis: impl Axis) -> Result<(Self, Self)> {
        let _call = self.enter("bottomk")?;
        self.leading(k, self.row_axis(axis)?, Order::Ascending)
    }

    /// The `k`th smallest element along `axis`, counted from 1, and its index. The axis is dropped.
    ///
    /// # Errors
    /// If `k` is 0, or the axis has fewer elements.
    #[doc = example!([30, 10, 20], "x.kthvalue(2, 0)?.0", "20")]
    #[track_caller]
    pub fn kthvalue(&self, k: usize, axis: impl Axis) -> Result<(Self, Self)> {
        let _call = self.enter("kthvalue")?;
        ensure!(k > 0, Argument, "k counts from 1");
        let axis = self.row_axis(axis)?;
        let (values, indices) = self.with_an_axis()?.leading(k, axis, Order::Ascending)?;
        Ok((values.select(axis, -1)?, indices.select(axis, -1)?))
    }

    /// The first `count` elements in `order`, and their indices.
    fn leading(&self, count: usize, axis: usize, order: Order) -> Result<(Self, Self)> {
        let (shape, length) = (self.shape(), self.row_length(axis));
        ensure!(
            count <= length,
            Argument,
            "axis {axis} of {shape:?} has fewer than {count} elements"
        );
        if count == length && self.rank() > 0 {
            let (values, indices) = self.raw.sort(axis, order == Order::Descending)?;
            let indices = Self::from_raw(indices);
            let rule = |_: &Self| gradient::gather(self, axis, &indices, Indices::Trusted);
            return Ok((Self::from_raw(values).recorded([self], rule), indices));
        }
        let indices = if length >= LONG && (1..=length / FEW).contains(&count) {
            self.sifted(count, axis, order)?
        } else if self.rank() > 0 {
            self.ranking(axis, order)?.narrow(axis, 0, count)?
        } else {
            self.ranking(axis, order)?
        };
        Ok((self.gathered(axis, &indices, Indices::Trusted)?, indices))
    }

    /// The indices of the first `count` elements in `order`, without sorting the axis. Cut into
    /// blocks, it has them all in the `count` blocks whose own first elements lead, or in what is left
    /// over. So two sorts of about `sqrt(length * count)` elements do.
    fn sifted(&self, count: usize, axis: usize, order: Order) -> Result<Self> {
        let length = self.shape()[axis];
        countable(length)?;
        let width = (length / count).isqrt();
        let (rows, cut) = (self.rows_along(&[axis])?, length - length % width);
        let blocks = rows.narrow(1, 0, cut)?.unflatten(1, [length / width, width])?;
        let firsts = match order {
            Order::Descending => blocks.amax(2)?,
            Order::Ascending if self.dtype().is_float() => {
                let nan = blocks.isnan();
                nan.all(2)?.if_else(f64::NAN, nan.if_else(f64::INFINITY, &blocks).amin(2)?)
            }
            Order::Ascending => blocks.amin(2)?,
        };
        let leaders = |x: &Self| x.ranking(1, order)?.narrow(1, 0, count);

        // Candidates stand in the order of the axis, which settles ties.
        let (chosen, _) = leaders(&firsts)?.sort(1, Order::Ascending)?;
        let inside = chosen.unsqueeze(2)? * width + blocks.coordinates(2)?;
        let left_over = rows.coordinates(1)?.slice(s![.., cut..])?.stretched(0, rows.shape()[0])?;
        let candidates = Self::cat(&[inside.flatten(1, 2)?, left_over], 1)?;
        let places = leaders(&rows.gathered(1, &candidates, Indices::Trusted)?)?;

        let shape = [&self.shape()[..axis], &self.shape()[axis + 1..], &[count]].concat();
        candidates.gathered(1, &places, Indices::Trusted)?.reshaped(&shape)?.movedim(-1, axis)
    }

    fn ranking(&self, axis: usize, order: Order) -> Result<Self> {
        Ok(Self::from_raw(self.raw.sort(axis, order == Order::Descending)?.1))
    }
}
