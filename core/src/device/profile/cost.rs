//! What an op has to do, whichever kernels do it: the numerators of a profile's rates.

use crate::dtype::byte_len;
use crate::expr::Rule;
use crate::op::{Described, Op, Operand};
use crate::{DType, Layout, Site};

/// The name of an op that is no kernel.
pub fn family(op: &Op) -> &str {
    match op {
        Op::Map(_) => "map",
        Op::Reduce(_) => "reduce",
        Op::Scan(_) => "scan",
        Op::Sort(_) => "sort",
        Op::Gather(_) => "gather",
        Op::Scatter(_) => "scatter",
        Op::Matmul(_) => "matmul",
        Op::Softmax(_) => "softmax",
        Op::Normalize(_) => "normalize",
        Op::Conv(_) => "conv",
        Op::Attention(_) => "attention",
        Op::Fft(op) => op.name(),
        Op::SparseProduct(op) => op.name(),
        Op::Factor(op) => op.name(),
        Op::Custom(op) => &op.program.name,
    }
}

/// The public functions whose work `op` does, in the order that they were called.
pub fn callers(op: &Op) -> Vec<&'static str> {
    let fused = op.fused().into_iter().flat_map(|fused| fused.sites.iter().copied());
    let mut names = Vec::new();
    for site in fused.chain([Site::current()]).flatten() {
        if !names.contains(&site.op) {
            names.push(site.op);
        }
    }
    names
}

/// The bytes of the operands. An element that is repeated counts once, and an output of a user's
/// kernel only as written.
pub fn bytes(op: &Op) -> u64 {
    let (mut operands, outputs) = (op.inputs(), op.outputs());
    // The layout of an indexed operand leaves out the indexed axis, so the values stand for it.
    match op {
        Op::Gather(op) => operands.extend([&op.output; 2]),
        Op::Scatter(op) => operands.push(&op.values),
        _ => operands.extend(outputs),
    }
    let operands = operands.into_iter().map(|it| size(it.dtype, &it.layout));
    let inputs = op.fused().into_iter().flat_map(|fused| &fused.inputs);
    let inputs = inputs.filter(|it| it.slot.is_some()).map(|it| size(it.dtype, &it.layout));
    operands.chain(inputs).sum()
}

/// One for each float function of an expression, however hard; two for each term of a product.
pub fn flops(op: &Op) -> u64 {
    let nodes = op.fused().map_or(0, |fused| {
        let is_function = |rule| matches!(rule, Rule::Unary(..) | Rule::Binary(..));
        fused.expr.nodes.iter().filter(|it| it.dtype.is_float() && is_function(it.rule)).count()
    });
    let floats = |operand: &Operand, each: usize| if operand.dtype.is_float() { each } else { 0 };
    let (elements, each) = match op {
        Op::Fft(op) => return op.flops(),
        Op::SparseProduct(op) => return op.flops(),
        Op::Factor(op) => return op.flops(),
        Op::Custom(op) => return op.flops,
        Op::Sort(_) | Op::Gather(_) | Op::Scatter(_) => return 0,
        Op::Map(op) => (op.outputs[0].layout.numel(), 0),
        Op::Reduce(op) => (op.shape.iter().product(), floats(&op.output, 1)),
        Op::Scan(op) => (op.output.layout.numel(), floats(&op.output, 1)),
        // The largest, the difference, its exponential, the sum and the quotient.
        Op::Softmax(op) => (op.output.layout.numel(), 5),
        Op::Normalize(op) => {
            let affine = op.weight.iter().chain(&op.bias).count();
            (op.output.layout.numel(), 3 + 2 * usize::from(op.centre) + affine)
        }
        Op::Matmul(op) => {
            let depth = op.lhs.layout.shape[op.lhs.layout.rank() - 1];
            (op.output.layout.numel(), floats(&op.lhs, 2 * depth))
        }
        Op::Conv(op) => {
            let terms: usize = op.weight.layout.shape[2..].iter().product();
            (op.output.layout.numel(), floats(&op.input, 2 * terms))
        }
        Op::Attention(op) => {
            let (keys, width) = (op.value.layout.shape[2], op.value.layout.shape[3]);
            let queries = op.output.layout.numel() / width;
            (queries.saturating_mul(keys), 2 * (op.query.layout.shape[3] + width))
        }
    };
    (elements as u64).saturating_mul((each + nodes) as u64)
}

fn size(dtype: DType, layout: &Layout) -> u64 {
    let moving = layout.axes().filter(|&(_, stride)| stride != 0).map(|(size, _)| size);
    byte_len(dtype, moving.product::<usize>().min(layout.span().len())) as u64
}
