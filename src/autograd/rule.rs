//! What gradient rules are written with. Each family of ops has its own, in its `gradient.rs`.
//!
//! A rule is a function that gives the edges from an op's result to its inputs. In all of them `x` is
//! the input, `y` the result and `dy` the result's gradient. An edge need not undo broadcasting or
//! promotion. Where a function has a corner, the slope is PyTorch's.
//!
//! Invariant: a rule is written in tracked ops on tracked values, so running it with recording on gives
//! derivatives of any order. One that cannot be ends in [`first_order`].

use twinsor_core::dtype::{floating, widened};

use super::Edge;
use super::mode::is_recording;
use crate::{DType, Result, Tensor};

/// The edge to each input of an op that is tracked.
pub(crate) type Edges<const N: usize> = [Option<Edge>; N];
/// The same, in a list whose length is no part of its type.
pub(crate) type EdgeList = Vec<Option<Edge>>;

/// The elements as f32 or f64, so that a rule of several ops is rounded once.
pub(crate) fn wide(x: &Tensor) -> Tensor {
    x.to_dtype(widened(floating(x.dtype())))
}

/// The dtype of a value's gradient during a backward pass. Ordinary gradients are too small for f16.
pub(crate) fn gradient_dtype(dtype: DType) -> DType {
    if dtype == DType::F16 { DType::F32 } else { dtype }
}

/// Values of the forward pass that are not tracked. If the backward pass is being recorded, they are computed
/// `again` from the op's inputs, so that a second derivative sees how they depend on those.
pub(crate) fn saved_or<T: Clone>(saved: &T, again: impl FnOnce() -> Result<T>) -> Result<T> {
    if is_recording() { again() } else { Ok(saved.clone()) }
}

/// A `gradient` that has none of its own, for the reason `why`.
pub(crate) fn first_order(gradient: &Tensor, why: &'static str) -> Tensor {
    if is_recording() { gradient.detach().behind_barrier(why) } else { gradient.clone() }
}

/// A gradient as the operand of a product, in the dtype of the forward product.
///
/// For f16 this is loss scaling, with a scale for each tensor: the power of two that brings its largest element near
/// the top of f16's range. So no scale is ever too large, and none has to be searched for or saved.
pub(crate) struct Narrowed {
    pub operand: Tensor,
    scale: Option<Tensor>,
}

impl Narrowed {
    pub fn new(gradient: &Tensor, dtype: DType) -> Result<Self> {
        Self::with_headroom(gradient, dtype, || Ok(None))
    }

    /// One that would still fit the dtype if it grew by the factor that `growth` may give.
    pub fn with_headroom(
        gradient: &Tensor,
        dtype: DType,
        growth: impl FnOnce() -> Result<Option<Tensor>>,
    ) -> Result<Self> {
        if dtype != DType::F16 || gradient.numel() == 0 {
            return Ok(Self { operand: gradient.to_dtype(dtype), scale: None });
        }
        let largest = largest_finite(gradient)?;
        let largest =
            growth()?.map_or_else(|| largest.clone(), |growth| &largest * growth.clamp_min(1));
        let scale = (14.0 - largest.log2().floor()).clamp(-120.0, 120.0).exp2();
        Ok(Self { operand: (wide(gradient) * &scale).to_dtype(dtype), scale: Some(scale) })
    }

    /// The dtype that a product of the operand is to have.
    pub fn sums(&self) -> DType {
        gradient_dtype(self.operand.dtype())
    }

    /// A product of the operand, without the scale.
    pub fn unscaled(&self, product: Tensor) -> Result<Tensor> {
        match &self.scale {
            Some(scale) => (product / scale).checked(),
            None => Ok(product),
        }
    }
}

/// The largest magnitude that is finite, in f32 or better.
pub(crate) fn largest_finite(x: &Tensor) -> Result<Tensor> {
    let size = wide(&x.detach()).abs();
    size.isfinite().if_else(&size, 0).amax(..)
}
