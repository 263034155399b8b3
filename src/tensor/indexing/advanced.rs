//! NumPy's advanced indexing: by several index tensors, and by masks.
//!
//! The indexed axes are moved together and flattened, and their indices become one row-major index into that
//! axis. So a read is one gather, and a write one scatter.

use twinsor_core::layout::broadcast_shapes;
use twinsor_core::op::Fold;
use twinsor_core::raw::{Indices, countable};
use twinsor_core::{Shape, bail, ensure};

use crate::args::Value;
use crate::{Combine, DType, Operand, PadMode, Result, Tensor};

const OUTSIDE: Indices = Indices::Guard("an index is negative, or too large for its axis");
const TOO_FEW: Indices =
    Indices::Guard("the source has fewer elements than the mask has true ones");

/// # Advanced indexing
///
/// `indices` has an entry for each leading axis. `None` takes all of it, and integers name places along it. A
/// mask of bools covers as many axes as it has, and is waited for. The entries are broadcast together. Their shape
/// replaces the axes that they index, or goes first if those are not neighbours. An index out of range fails as in
/// [`gather`](Self::gather).
impl Tensor {
    /// The elements that `indices` name. NumPy's `x[:, i, j]` is `x.index(&[None, Some(&i), Some(&j)])`.
    ///
    /// # Errors
    /// If the indices cover more axes than there are or do not broadcast, or a mask is not of its axes' shape.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor};
    /// let x = Tensor::new([[1, 2], [3, 4]], &Device::cpu())?;
    /// let (rows, columns) = (Tensor::new([0, 1], x.device())?, Tensor::new([1, 0], x.device())?);
    /// assert_eq!(x.index(&[Some(&rows), Some(&columns)])?.to_string(), "[2 3]");
    /// assert_eq!(x.index(&[None, Some(&columns.eq(0))])?.to_string(), "[[2]\n [4]]");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "gather_nd", alias = "getitem")]
    #[track_caller]
    pub fn index(&self, indices: &[Option<&Self>]) -> Result<Self> {
        let _call = self.enter_with("index", indices.iter().flatten().copied())?;
        let Flattened { tensor, axis, index, .. } = Flattened::new(self, indices)?;
        tensor.selected(axis, &index, OUTSIDE)
    }

    /// A copy with `values` in place of the elements that `indices` name, or with a [`Combine`], combined with them.
    /// Of several values with one destination, the last wins.
    ///
    /// # Errors
    /// As for [`index`](Self::index), if `values` do not broadcast to its result, or for [`Combine::Mean`].
    ///
    /// ```
    /// # use twinsor::{Combine, Device, Tensor};
    /// let x = Tensor::new([[1, 2], [3, 4]], &Device::cpu())?;
    /// let twice = Tensor::new([1, 1], x.device())?;
    /// assert_eq!(x.index_put(&[Some(&x.gt(2))], 0, None)?.to_string(), "[[1 2]\n [0 0]]");
    /// assert_eq!(x.index_put(&[Some(&twice); 2], 2, Combine::Sum)?.to_string(), "[[1 2]\n [3 8]]");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "scatter_nd")]
    #[track_caller]
    pub fn index_put(
        &self,
        indices: &[Option<&Self>],
        values: impl Operand,
        combine: impl Into<Option<Combine>>,
    ) -> Result<Self> {
        let _call = self.enter_with("index_put", indices.iter().flatten().copied())?;
        self.put(indices, values.value(), combine.into())
    }

    /// A copy with the elements of `source`, in row-major order, where the bool `mask` is true. This does not wait.
    ///
    /// # Errors
    /// If `mask` is not of bools, or does not broadcast to this tensor. A `source` that is too short fails the
    /// result when that is read.
    #[doc = example!([1, 5, 2, 7], "x.masked_scatter(&x.gt(4), &-&x)?", "[ 1 -1  2 -5]")]
    #[track_caller]
    pub fn masked_scatter(&self, mask: &Self, source: &Self) -> Result<Self> {
        let _call = self.enter_with("masked_scatter", [mask, source])?;
        ensure!(mask.dtype() == DType::Bool, DType, "the mask must be bool, not {}", mask.dtype());
        let mask = mask.broadcast_to(self.shape())?;
        // The places that keep their value read a zero in front of the source.
        let ranks = mask.flatten(0, -1)?.cumsum(0)?.reshaped(self.shape())?;
        let padded = source.flatten(0, -1)?.pad([1, 0], PadMode::Constant(0.0))?;
        let taken = padded.selected(0, &mask.if_else(ranks, 0), TOO_FEW)?;
        mask.if_else(taken.to_dtype(self.dtype()), self).checked()
    }

    fn put(
        &self,
        indices: &[Option<&Self>],
        values: Value<'_>,
        combine: Option<Combine>,
    ) -> Result<Self> {
        let fold = match combine {
            None => None,
            Some(Combine::Sum) => Some(Fold::Sum),
            Some(Combine::Prod) => Some(Fold::Prod),
            Some(Combine::Max) => Some(Fold::Max),
            Some(Combine::Min) => Some(Fold::Min),
            Some(Combine::Mean) => bail!(Argument, "only `scatter_reduce` takes means"),
        };
        let Flattened { tensor, axis, index, order } = Flattened::new(self, indices)?;
        let written = tensor.with_slices(axis, &index, values, fold, OUTSIDE)?;
        let moved: Shape = order.iter().map(|&axis| self.shape()[axis]).collect();
        written.reshaped(&moved)?.movedim(Vec::from_iter(0..order.len()), &order[..])
    }
}

/// A tensor whose indexed axes are one.
struct Flattened {
    tensor: Tensor,
    axis: usize,
    /// As i32, and -1 where an index was out of range.
    index: Tensor,
    /// The order of the axes before they were flattened.
    order: Shape,
}

impl Flattened {
    fn new(tensor: &Tensor, indices: &[Option<&Tensor>]) -> Result<Self> {
        let (shape, named) = (tensor.shape(), by_axis(tensor.shape(), indices)?);
        let axes: Shape = named.iter().map(|(axis, _)| *axis).collect();
        let axis = if axes.windows(2).all(|pair| pair[0] + 1 == pair[1]) { axes[0] } else { 0 };
        let others: Shape = (0..shape.len()).filter(|axis| !axes.contains(axis)).collect();
        let order: Shape = [&others[..axis], &axes, &others[axis..]].concat().into();
        let tensor = tensor.permute(&order[..])?.flatten(axis, axis + axes.len() - 1)?;
        countable(tensor.shape()[axis])?;

        let mut index = Tensor::zeros([], DType::I32, tensor.device())?;
        let mut inside = Tensor::ones([], DType::Bool, tensor.device())?;
        for (axis, places) in &named {
            broadcast_shapes(index.shape(), places.shape())?;
            inside = inside & places.ge(0) & places.lt(shape[*axis]);
            index = index * shape[*axis] + places.to_dtype(DType::I32);
        }
        Ok(Self { tensor, axis, index: inside.if_else(index, -1).checked()?, order })
    }
}

/// The integers for each axis of `shape` that `indices` index. There is at least one.
fn by_axis(shape: &[usize], indices: &[Option<&Tensor>]) -> Result<Vec<(usize, Tensor)>> {
    let (mut named, mut next) = (Vec::new(), 0);
    for index in indices {
        let mask = index.filter(|index| index.dtype() == DType::Bool);
        let axes = next..next + mask.map_or(1, Tensor::rank);
        let Some(sizes) = shape.get(axes.clone()) else {
            bail!(Shape, "the indices cover more axes than {shape:?} has");
        };
        next = axes.end;
        if let Some(mask) = mask {
            let given = mask.shape();
            ensure!(
                given == sizes,
                Shape,
                "the mask {given:?} does not fit axes {axes:?} of {shape:?}"
            );
            named.extend(axes.zip(mask.nonzero()?.unbind(1)?));
        } else if let Some(index) = index {
            let dtype = index.dtype();
            ensure!(dtype.is_integer(), DType, "indices must be integers or bools, not {dtype}");
            named.push((axes.start, (*index).clone()));
        }
    }
    ensure!(!named.is_empty(), Argument, "no axis is indexed");
    Ok(named)
}
