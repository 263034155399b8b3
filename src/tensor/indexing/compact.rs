//! Ops whose result's shape depends on the data. Each reads one number back to learn it.

use twinsor_core::ensure;
use twinsor_core::layout::broadcast_shapes;
use twinsor_core::raw::{Indices, countable};

use crate::{DType, Order, Result, Tensor};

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
            .raw
            .place(0, &slots.raw, &positions.raw, &mask.raw, Indices::Trusted)
            .map(Self::from_raw)
    }
}
