//! The gradient of every op that records one, written in tensor ops.
//!
//! Each function here gives the edges from an op's result to its inputs. In all of them `x` is the
//! input, `y` the result and `dy` the result's gradient. An edge's rule need not undo broadcasting or
//! promotion. Where a function has a corner, the slope is PyTorch's.

mod elementwise;
mod folds;
mod moves;
mod normalize;
mod products;

use twinsor_core::dtype::{floating, widened};

pub use self::elementwise::{binary, choice, flat, relu, unary};
pub use self::folds::{first_maximum, fold, mean, scan};
pub use self::moves::{assignment, gather, identity, joined, reshape, scatter, view};
pub use self::normalize::{batch_norm, layer_norm, softmax};
pub use self::products::{attention, conv, matmul};
use super::Edge;
use crate::Tensor;

/// The edge to each input of an op that is tracked.
type Edges<const N: usize> = [Option<Edge>; N];
/// The same, in a list whose length is no part of its type.
type EdgeList = Vec<Option<Edge>>;

/// The elements as f32 or f64, so that a rule of several ops is rounded once.
fn wide(x: &Tensor) -> Tensor {
    x.to_dtype(widened(floating(x.dtype())))
}
