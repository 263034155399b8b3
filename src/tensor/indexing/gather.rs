//! Reading elements by index.

use twinsor_core::raw::{Indices, countable};
use twinsor_core::{Shape, ensure};

use super::gradient;
use crate::args::check_rank;
use crate::{Axis, DType, Result, Tensor};

/// # Indexing
///
/// Indices may have any integer dtype. One that is out of range, as every negative one is, touches
/// no memory. It fails the result and what depends on it, at the latest when that is read or
/// [checked](Self::check).
impl Tensor {
    /// For each element of `index`, the element of this tensor at the same position, except that
    /// along `axis` it is at the index: `out[i][j] = x[i][index[i][j]]` for axis 1.
    ///
    /// # Errors
    /// If `index` has another rank, or is larger along any other axis.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor};
    /// let x = Tensor::new([[1, 2], [3, 4]], &Device::cpu())?;
    /// let index = Tensor::new([[1], [0]], x.device())?;
    /// assert_eq!(x.gather(1, &index)?.to_vec::<i32>()?, [2, 3]);
    /// assert!(x.gather(1, &(index + 1))?.check().is_err());
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "take_along_axis")]
    #[track_caller]
    pub fn gather(&self, axis: impl Axis, index: &Self) -> Result<Self> {
        let _call = self.enter_with("gather", [index])?;
        self.gathered(self.row_axis(axis)?, index, Indices::Checked)
    }

    /// The slices along `axis` that `index` names. The axis is replaced by those of `index`, which
    /// may be any number. One index into a tensor of rank 0 gives rank 0.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor};
    /// let x = Tensor::new([[1, 2], [3, 4]], &Device::cpu())?;
    /// let rows = x.index_select(0, &Tensor::new([1, 1, 0], x.device())?)?;
    /// assert_eq!(rows.to_string(), "[[3 4]\n [3 4]\n [1 2]]");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "take")]
    #[track_caller]
    pub fn index_select(&self, axis: impl Axis, index: &Self) -> Result<Self> {
        let _call = self.enter_with("index_select", [index])?;
        let selected = self.selected(self.row_axis(axis)?, index, Indices::Checked)?;
        if self.rank() == 0 && index.numel() == 1 { selected.reshaped(&[]) } else { Ok(selected) }
    }

    /// The row of `weight`, which is `[rows, features]`, that each of these integers names. The
    /// result has this tensor's shape and then `features`.
    ///
    /// # Errors
    /// If `weight` is no matrix. An index out of range fails as in [`gather`](Self::gather).
    #[doc = example!(
        [1, 0], "x.embedding(&Tensor::new([[1, 2], [3, 4]], x.device())?)?", "[[3 4]\n [1 2]]"
    )]
    #[track_caller]
    pub fn embedding(&self, weight: &Self) -> Result<Self> {
        let _call = self.enter_with("embedding", [weight])?;
        let shape = weight.shape();
        ensure!(shape.len() == 2, Shape, "the weight {shape:?} is not [rows, features]");
        weight.selected(0, self, Indices::Checked)
    }

    /// For each of these integers, a row of i32 with a 1 at that index, along a new last axis of
    /// `classes`. With `None`, that is one more than the largest, which is waited for.
    ///
    /// # Errors
    /// If the tensor is not of integers, or is empty and `classes` is `None`.
    #[doc = example!([2, 0], "x.one_hot(Some(3))?", "[[0 0 1]\n [1 0 0]]")]
    #[track_caller]
    pub fn one_hot(&self, classes: Option<usize>) -> Result<Self> {
        let _call = self.enter("one_hot")?;
        ensure!(
            classes.is_some() || self.numel() > 0,
            Argument,
            "an empty tensor shows no classes"
        );
        let classes = classes.map_or_else(|| self.class_count(), Ok)?;
        let all = Self::positions(&[classes], self.device())?;
        self.verified(classes)?.unsqueeze(-1)?.eq(all).to_dtype(DType::I32).checked()
    }

    /// These indices as i32, failed if one is outside `0..extent`.
    pub(crate) fn verified(&self, extent: usize) -> Result<Self> {
        countable(extent)?;
        Self::positions(&[extent], self.device())?.selected(0, self, Indices::Checked)
    }

    /// `gather`, from indices that may be trusted.
    pub(crate) fn gathered(&self, axis: usize, index: &Self, indices: Indices) -> Result<Self> {
        self.check_index(axis, index)?;
        let (source, places) = (self.with_an_axis()?, index.with_an_axis()?);
        Self::from_raw(source.raw.gather(axis, &places.raw, indices)?)
            .recorded([&source], |_| gradient::gather(&source, axis, &places, indices))
            .reshaped(index.shape())
    }

    /// Refuses indices along `axis` whose shape reaches outside this tensor.
    pub(crate) fn check_index(&self, axis: usize, index: &Self) -> Result<()> {
        let (source, places) = (self.with_an_axis()?, index.with_an_axis()?);
        let mut sizes = source.shape().iter().zip(places.shape()).enumerate();
        ensure!(
            index.numel() == 0
                || source.rank() == places.rank()
                    && sizes.all(|(i, (size, used))| i == axis || used <= size),
            Shape,
            "indices of {:?} do not fit {:?} along the axes other than {axis}",
            index.shape(),
            self.shape()
        );
        Ok(())
    }

    /// `index_select`, from indices that may be trusted.
    pub(crate) fn selected(&self, axis: usize, index: &Self, indices: Indices) -> Result<Self> {
        let source = self.with_an_axis()?;
        let (before, after) = (&source.shape()[..axis], &source.shape()[axis + 1..]);
        let around = |middle: &[usize]| -> Shape { [before, middle, after].concat().into() };
        let shape = around(index.shape());
        check_rank(&shape)?;
        if shape.contains(&0) {
            source.raw.check_indices(axis, &index.raw, indices)?;
        }
        let line = index.laid_along(axis, source.rank())?;
        let spread = line.broadcast_to(&around(&[index.numel()])[..])?;
        source.gathered(axis, &spread, indices)?.reshaped(&shape)
    }

    /// A tensor of rank 0 as `[1]`, and any other as it is.
    pub(crate) fn with_an_axis(&self) -> Result<Self> {
        if self.rank() == 0 { self.reshaped(&[1]) } else { Ok(self.clone()) }
    }
}
