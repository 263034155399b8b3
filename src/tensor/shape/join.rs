//! Joining tensors.

use std::borrow::Borrow;

use twinsor_core::{RawTensor, Site, bail, ensure};

use super::gradient;
use crate::{Axis, Result, Tensor};

/// # Joining
impl Tensor {
    /// The tensors, owned or borrowed, one after another along `axis`. Their dtypes are promoted.
    /// As in PyTorch, an empty vector may stand among tensors of any shape.
    ///
    /// # Errors
    /// If there are none, or their shapes differ along any other axis.
    #[doc = example!([1, 2], "Tensor::cat(&[&x, &(&x * 3)], 0)?", "[1 2 3 6]")]
    #[doc(alias = "concat", alias = "concatenate")]
    #[track_caller]
    pub fn cat(tensors: &[impl Borrow<Self>], axis: impl Axis) -> Result<Self> {
        Self::joined(&tensors.iter().map(Borrow::borrow).collect::<Vec<_>>(), axis.signed())
    }

    /// The tensors, owned or borrowed, along a new axis, which is axis `axis` of the result. Their
    /// dtypes are promoted.
    ///
    /// # Errors
    /// If there are none, or their shapes differ.
    #[doc = example!([1, 2], "Tensor::stack(&[&x, &(&x * 3)], 1)?", "[[1 3]\n [2 6]]")]
    #[track_caller]
    pub fn stack(tensors: &[impl Borrow<Self>], axis: impl Axis) -> Result<Self> {
        Self::stacked(&tensors.iter().map(Borrow::borrow).collect::<Vec<_>>(), axis.signed())
    }

    #[track_caller]
    fn stacked(tensors: &[&Self], axis: isize) -> Result<Self> {
        let _call = Site::enter("stack");
        let slices: Vec<_> = tensors.iter().map(|x| x.unsqueeze(axis)).collect::<Result<_>>()?;
        for pair in tensors.windows(2) {
            let (shape, other) = (pair[0].shape(), pair[1].shape());
            ensure!(shape == other, Shape, "the shapes {shape:?} and {other:?} differ");
        }
        Self::cat(&slices, axis)
    }

    #[track_caller]
    fn joined(tensors: &[&Self], axis: isize) -> Result<Self> {
        let _call = Site::enter("cat");
        let [first, rest @ ..] = tensors else { bail!(Argument, "needs at least one tensor") };
        let _call = first.enter_with("cat", rest.iter().copied())?;
        let dtype = rest.iter().fold(first.dtype(), |dtype, other| dtype.promote(other.dtype()));
        let parts: Vec<_> =
            tensors.iter().copied().filter(|tensor| tensor.shape() != [0]).collect();
        let [first, rest @ ..] = &parts[..] else { return first.to_dtype(dtype).checked() };
        let (axis, shape) = (first.axis(axis)?, first.shape());
        for other in rest.iter().map(|tensor| tensor.shape()) {
            let agrees = |i: usize| i == axis || shape[i] == other[i];
            ensure!(
                other.len() == shape.len() && (0..shape.len()).all(agrees),
                Shape,
                "the shapes {shape:?} and {other:?} differ along an axis other than {axis}"
            );
        }
        let rest: Vec<_> = rest.iter().map(|tensor| tensor.raw()).collect();
        let whole = Self::from_raw(RawTensor::concatenate(&first.raw, &rest, axis, dtype)?);
        Ok(whole.recorded(parts.iter().copied(), |_| gradient::joined(&parts, axis)))
    }
}
