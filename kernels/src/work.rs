//! How long an op keeps a device busy, within a small factor.
//!
//! A desktop resets a GPU that spends about two seconds on one submission, so a backend cuts longer
//! work into pieces. Every op is estimated, so this is a few multiplications and no more.

use twinsor_core::DType;
use twinsor_core::op::{
    Attention, Conv, Described, Factor, Fft, Fused, Gather, Map, MapBatch, MapReduce, Matmul,
    Normalize, Operand, Reduce, Scan, Scatter, Softmax, Sort, SparseProduct,
};

/// Moving an element to or from memory takes as long as this many multiply-adds.
const MOVE: usize = 32;
/// The same for a node of an expression, which may be a sum or a sine.
const NODE: usize = 8;
/// The same for a multiply-add in f64, which most GPUs have few units for.
const DOUBLE: usize = 16;

/// An op whose time can be estimated.
pub trait Work {
    /// The number of multiply-adds in f32 that take about as long.
    fn work(&self) -> u64;
}

fn total(elements: usize, each: usize) -> u64 {
    (elements as u64).saturating_mul(each as u64)
}

fn over(operand: &Operand, each: usize) -> u64 {
    total(operand.layout.numel(), each)
}

/// `count` operations on the elements of `operand`.
fn arithmetic(operand: &Operand, count: usize) -> usize {
    count.saturating_mul(if operand.dtype == DType::F64 { DOUBLE } else { 1 })
}

/// One element of an expression, and of its `output`.
fn element(values: &Fused, output: &Operand) -> usize {
    (values.inputs.len() + values.expr.roots.len()) * MOVE
        + arithmetic(output, values.expr.nodes.len() * NODE)
}

/// Each element of `output` is a sum of `terms` products, and then goes through `epilogue`.
fn product(output: &Operand, terms: usize, epilogue: &Fused) -> u64 {
    over(output, arithmetic(output, terms).saturating_add(element(epilogue, output)))
}

macro_rules! estimates {
    ($($($kind:ty),+: |$op:ident| $work:expr;)*) => {$($(
        impl Work for $kind {
            fn work(&self) -> u64 {
                let $op = self;
                $work
            }
        }
    )+)*};
}

estimates! {
    Map: |op| over(&op.outputs[0], element(&op.values, &op.outputs[0]));
    MapBatch: |op| op.maps.iter().map(Work::work).fold(0, u64::saturating_add);
    Reduce: |op| total(op.shape.iter().product(), element(&op.values, &op.output));
    MapReduce: |op| {
        let each = element(&op.values, &op.outputs[0]) * op.values.expr.folds().count();
        total(op.shape.iter().product(), each)
    };
    Scan, Softmax, Normalize: |op| over(&op.output, 4 * MOVE);
    Sort: |op| over(&op.input, 4 * MOVE * op.input.layout.shape[1].max(2).ilog2() as usize);
    // An element in an odd place costs a whole line of the cache.
    Gather: |op| over(&op.output, 16 * MOVE);
    Scatter: |op| over(&op.values, 16 * MOVE);
    Matmul: |op| product(&op.output, op.terms(), &op.epilogue);
    Conv: |op| product(&op.output, op.terms(), &op.epilogue);
    Attention: |op| {
        let keys = op.key.layout.shape[2];
        over(&op.query, keys).saturating_add(over(&op.output, keys))
    };
    Fft, SparseProduct, Factor: |op| described(op);
}

/// Such kernels come nowhere near the speed of a product.
fn described(op: &impl Described) -> u64 {
    op.flops().saturating_mul(NODE as u64)
}
