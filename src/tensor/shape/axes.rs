//! Views that move, split and cut axes, composed from the basic ones.

use twinsor_core::{Shape, ensure};

use crate::{Axes, Axis, IntoShape, Result, Tensor};

/// # More views
///
/// These copy nothing. Each fails if an axis is out of range.
impl Tensor {
    /// Swaps the last two axes, as PyTorch's `mT` does. A vector or a number stays as it is.
    #[doc = example!([[1, 2], [3, 4]], "x.t()?", "[[1 3]\n [2 4]]")]
    #[doc(alias = "mT", alias = "T")]
    #[track_caller]
    pub fn t(&self) -> Result<Self> {
        let _call = self.enter("t")?;
        if self.rank() < 2 { Ok(self.clone()) } else { self.transpose(-2, -1) }
    }

    /// Moves the axes `from` to the places `to`. The others keep their order.
    ///
    /// # Errors
    /// If the two differ in length, or either names an axis twice.
    #[doc = example!([[[1, 2]], [[3, 4]]], "x.movedim(0, -1)?", "[[[1 3]\n  [2 4]]]")]
    #[doc(alias = "moveaxis")]
    #[track_caller]
    pub fn movedim(&self, from: impl Axes, to: impl Axes) -> Result<Self> {
        let _call = self.enter("movedim")?;
        let (from, to) = (from.list().resolve(self.shape())?, to.list().resolve(self.shape())?);
        ensure!(from.len() == to.len(), Axis, "the axes {from:?} cannot move to the places {to:?}");
        let mut others = (0..self.rank()).filter(|axis| !from.contains(axis));
        let moved = |place| to.iter().position(|&to| to == place).map(|i| from[i]);
        let order: Shape =
            (0..self.rank()).filter_map(|place| moved(place).or_else(|| others.next())).collect();
        self.permute(&order[..])
    }

    /// Splits `axis` into axes of `sizes`, of which one may be `..`.
    ///
    /// # Errors
    /// If their product is not the size of the axis.
    #[doc = example!([1, 2, 3, 4], "x.unflatten(0, (2, ..))?", "[[1 2]\n [3 4]]")]
    #[track_caller]
    pub fn unflatten(&self, axis: impl Axis, sizes: impl IntoShape) -> Result<Self> {
        let _call = self.enter("unflatten")?;
        let (axis, old) = (self.axis(axis)?, self.shape());
        let shape =
            [&old[..axis], &sizes.sizes().holding(&[old[axis]])?, &old[axis + 1..]].concat();
        self.reshape(shape)
    }

    /// Pieces of `size` elements along `axis`. The last may be shorter, and an empty axis gives
    /// one.
    ///
    /// # Errors
    /// If `size` is 0 and the axis is not empty.
    #[doc = example!([1, 2, 3, 4, 5], "x.split(2, 0)?[2]", "[5]")]
    #[track_caller]
    pub fn split(&self, size: usize, axis: impl Axis) -> Result<Vec<Self>> {
        let _call = self.enter("split")?;
        let axis = self.axis(axis)?;
        let length = self.shape()[axis];
        ensure!(size > 0 || length == 0, Argument, "pieces of 0 cannot make up {length} elements");
        let count = length.div_ceil(size.max(1)).max(1);
        pieces(count, |i| self.narrow(axis, i * size, size.min(length - i * size)))
    }

    /// One piece along `axis` for each of `sizes`.
    ///
    /// # Errors
    /// If they do not add up to the size of the axis.
    #[doc = example!([1, 2, 3, 4], "x.split_with_sizes([1, 3], 0)?[1]", "[2 3 4]")]
    #[track_caller]
    pub fn split_with_sizes(
        &self,
        sizes: impl AsRef<[usize]>,
        axis: impl Axis,
    ) -> Result<Vec<Self>> {
        let _call = self.enter("split_with_sizes")?;
        let (axis, sizes, shape) = (self.axis(axis)?, sizes.as_ref(), self.shape());
        let total = sizes.iter().copied().fold(0, usize::saturating_add);
        ensure!(total == shape[axis], Shape, "{sizes:?} do not add up to axis {axis} of {shape:?}");
        let mut end = 0;
        pieces(sizes.len(), |i| {
            end += sizes[i];
            self.narrow(axis, end - sizes[i], sizes[i])
        })
    }

    /// At most `count` pieces along `axis`: all but the last have its size over `count`, rounded
    /// up.
    ///
    /// # Errors
    /// If `count` is 0.
    #[doc = example!([1, 2, 3, 4, 5], "x.chunk(2, 0)?[0]", "[1 2 3]")]
    #[track_caller]
    pub fn chunk(&self, count: usize, axis: impl Axis) -> Result<Vec<Self>> {
        let _call = self.enter("chunk")?;
        ensure!(count > 0, Argument, "there must be at least one chunk");
        match self.size(axis)? {
            0 => pieces(count, |_| Ok(self.clone())),
            length => self.split(length.div_ceil(count), axis),
        }
    }

    /// Every slice along `axis`, each without that axis.
    #[doc = example!([[1, 2], [3, 4]], "x.unbind(1)?[0]", "[1 3]")]
    #[doc(alias = "unstack")]
    #[track_caller]
    pub fn unbind(&self, axis: impl Axis) -> Result<Vec<Self>> {
        let _call = self.enter("unbind")?;
        pieces(self.size(axis)?, |index| self.select(axis, index))
    }
}

/// `count` views. An empty or broadcast tensor can have more than the host has room for.
fn pieces(count: usize, mut piece: impl FnMut(usize) -> Result<Tensor>) -> Result<Vec<Tensor>> {
    let mut pieces = Vec::new();
    ensure!(
        pieces.try_reserve_exact(count).is_ok(),
        OutOfMemory,
        "there is no room for {count} pieces"
    );
    for index in 0..count {
        pieces.push(piece(index)?);
    }
    Ok(pieces)
}
