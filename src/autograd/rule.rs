//! What gradient rules are written with. Each family of ops has its own, in its `gradient.rs`.
//!
//! A rule is a function that gives the edges from an op's result to its inputs. In all of them `x` is
//! the input, `y` the result and `dy` the result's gradient. An edge need not undo broadcasting or
//! promotion. Where a function has a corner, the slope is PyTorch's.

use twinsor_core::dtype::{floating, widened};

use super::Edge;
use crate::Tensor;

/// The edge to each input of an op that is tracked.
pub(crate) type Edges<const N: usize> = [Option<Edge>; N];
/// The same, in a list whose length is no part of its type.
pub(crate) type EdgeList = Vec<Option<Edge>>;

/// The elements as f32 or f64, so that a rule of several ops is rounded once.
pub(crate) fn wide(x: &Tensor) -> Tensor {
    x.to_dtype(widened(floating(x.dtype())))
}
