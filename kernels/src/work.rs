//! How long an op keeps a device busy, within a small factor.
//!
//! A desktop resets a GPU that spends about two seconds on one submission, so a backend cuts longer
//! work into pieces. Every op is estimated, so this is a few multiplications and no more. Each
//! op's own estimate stands beside its planner.

use twinsor_core::DType;
use twinsor_core::op::{Described, Fused, Operand};

/// Moving an element to or from memory takes as long as this many multiply-adds.
pub(crate) const MOVE: usize = 32;
/// The same for a node of an expression, which may be a sum or a sine.
const NODE: usize = 8;
/// The same for a multiply-add in f64, which most GPUs have few units for.
const DOUBLE: usize = 16;

/// An op whose time can be estimated.
pub trait Work {
    /// The number of multiply-adds in f32 that take about as long.
    fn work(&self) -> u64;
}

pub(crate) fn total(elements: usize, each: usize) -> u64 {
    (elements as u64).saturating_mul(each as u64)
}

pub(crate) fn over(operand: &Operand, each: usize) -> u64 {
    total(operand.layout.numel(), each)
}

/// `count` operations on the elements of `operand`.
fn arithmetic(operand: &Operand, count: usize) -> usize {
    count.saturating_mul(if operand.dtype == DType::F64 { DOUBLE } else { 1 })
}

/// One element of an expression, and of its `output`.
pub(crate) fn element(values: &Fused, output: &Operand) -> usize {
    (values.inputs.len() + values.expr.roots.len()) * MOVE
        + arithmetic(output, values.expr.nodes.len() * NODE)
}

/// Each element of `output` is a sum of `terms` products, and then goes through `epilogue`.
pub(crate) fn product(output: &Operand, terms: usize, epilogue: &Fused) -> u64 {
    over(output, arithmetic(output, terms).saturating_add(element(epilogue, output)))
}

/// An op by its arithmetic alone, for kernels that come nowhere near the speed of a product.
pub(crate) fn described(op: &impl Described) -> u64 {
    op.flops().saturating_mul(NODE as u64)
}
