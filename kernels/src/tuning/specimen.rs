//! The ops that variants are tried on.

use twinsor_core::dtype::widened;
use twinsor_core::expr::NodeRule;
use twinsor_core::op::{Attention, Conv, Fold, Input, Matmul, Op, Operand, Reduce, Reduction};
use twinsor_core::{DType, Layout, Number, Shape};

use crate::Plan;
use crate::plan::{single_node, viewed};

/// An op of a user's, with its sizes and layouts but without its expression. On small multiples of an eighth, every
/// variant must then give exactly the same sums, in whatever order it adds them.
pub struct Specimen {
    /// Its inputs are in the first slots, and its one output in the last.
    pub op: Op,
    /// A part of it on the same inputs, which is small enough for the reference.
    pub sample: Op,
    /// Where the results of `sample` stand among those of `op`.
    pub window: Layout,
    /// How far two right results may differ.
    pub tolerance: f64,
    plan: Box<dyn Fn(&mut Plan) + Send + Sync>,
}

fn in_slot(slot: usize, operand: &Operand) -> Operand {
    Operand { slot, ..operand.clone() }
}

fn result(slot: usize, dtype: DType, shape: &[usize]) -> Operand {
    Operand { slot, dtype, layout: Layout::contiguous(shape) }
}

/// `layout` with at most `most` positions along each of `axes`, evenly spread and ending with the last.
fn thinned(layout: &Layout, axes: impl IntoIterator<Item = usize>, most: usize) -> Layout {
    axes.into_iter().fold(layout.clone(), |layout, axis| {
        let (size, count) = (layout.shape[axis], layout.shape[axis].min(most));
        let step = (size - 1) / (count - 1).max(1);
        layout.slice(axis, size - 1 - step * (count - 1), count, step.max(1) as isize)
    })
}

impl Specimen {
    pub(crate) fn matmul(op: &Matmul) -> Self {
        let (sum, row_axis) = (widened(op.lhs.dtype), op.output.layout.rank() - 2);
        let with = |lhs: Layout, rhs: Layout, shape: &[usize]| Matmul {
            lhs: in_slot(0, &viewed(&op.lhs, lhs)),
            rhs: in_slot(1, &viewed(&op.rhs, rhs)),
            epilogue: single_node(NodeRule::Product, sum, Vec::new()),
            output: result(2, sum, shape),
            extra_outputs: Vec::new(),
        };
        let some = |layout: &Layout, lines: &[usize]| {
            thinned(&thinned(layout, 0..row_axis, 1), lines.iter().copied(), 11)
        };
        let (lhs, rhs, shape) = (&op.lhs.layout, &op.rhs.layout, &op.output.layout.shape);
        let window = some(&Layout::contiguous(shape), &[row_axis, row_axis + 1]);
        let sample = with(some(lhs, &[row_axis]), some(rhs, &[row_axis + 1]), &window.shape);
        Self::new(Op::Matmul, Plan::matmul, [with(lhs.clone(), rhs.clone(), shape), sample], window)
    }

    pub(crate) fn conv(op: &Conv) -> Self {
        let sum = widened(op.input.dtype);
        let with = |input: Layout, weight: Layout, shape: &[usize]| Conv {
            input: in_slot(0, &viewed(&op.input, input)),
            weight: in_slot(1, &viewed(&op.weight, weight)),
            geometries: op.geometries,
            epilogue: single_node(NodeRule::Product, sum, Vec::new()),
            output: result(2, sum, shape),
            extra_outputs: Vec::new(),
        };
        let (input, weight, shape) = (&op.input.layout, &op.weight.layout, &op.output.layout.shape);
        let window = thinned(&thinned(&Layout::contiguous(shape), 0..2, 1), [2], 2);
        let filters = thinned(&thinned(weight, [0], 1), [1], 2);
        let sample = with(thinned(input, 0..2, 1), filters, &window.shape);
        Self::new(
            Op::Conv,
            Plan::conv,
            [with(input.clone(), weight.clone(), shape), sample],
            window,
        )
    }

    pub(crate) fn attention(op: &Attention) -> Self {
        let (dtype, shape) = (op.query.dtype, &op.output.layout.shape);
        let whole = Attention {
            query: in_slot(0, &op.query),
            key: in_slot(1, &op.key),
            value: in_slot(2, &op.value),
            mask: None,
            seeds: None,
            threshold: 0,
            diagonal: op.diagonal,
            scale: if dtype == DType::F64 { Number::F64(0.125) } else { Number::F32(0.125) },
            output: result(3, dtype, shape),
        };
        // The last queries of the last head.
        let skipped = shape[2].saturating_sub(16);
        let head = |operand: &Operand| viewed(operand, thinned(&operand.layout, 0..2, 1));
        let last = |operand: &Operand| {
            viewed(operand, head(operand).layout.narrow(2, skipped, shape[2] - skipped))
        };
        let (window, keys) = (last(&whole.output).layout, op.key.layout.shape[2] as isize);
        let sample = Attention {
            query: last(&whole.query),
            key: head(&whole.key),
            value: head(&whole.value),
            diagonal: op.diagonal.map(|at| at + skipped as isize).filter(|&at| at < keys - 1),
            output: result(3, dtype, &window.shape),
            ..whole.clone()
        };
        // The weights may be rounded to the dtype, and the results, which are at most 1, are.
        let tolerance = if dtype == DType::BF16 {
            1.2e-2
        } else if dtype == DType::F16 {
            1.5e-3
        } else {
            1e-5
        };
        Self { tolerance, ..Self::new(Op::Attention, Plan::attention, [whole, sample], window) }
    }

    /// It sums the largest input.
    pub(crate) fn reduce(op: &Reduce) -> Self {
        let (kept, dtype) =
            (op.output.layout.rank(), op.values.expr.dtype(op.values.expr.roots[0]));
        let stored = op.values.inputs.iter().filter(|input| input.slot.is_some());
        let largest = stored.map(|input| &input.layout).max_by_key(|layout| layout.span().len());
        let terms = largest.cloned().unwrap_or_else(|| Layout::contiguous(&op.shape));
        let over = |layout: Layout| {
            let (shape, output) = (
                Shape::from_slice(&layout.shape),
                result(1, widened(dtype), &layout.shape[..kept]),
            );
            let values = single_node(
                NodeRule::Input(0),
                dtype,
                vec![Input { slot: Some(0), dtype, layout }],
            );
            Reduce { reduction: Reduction::Fold(Fold::Sum), values, shape, output }
        };
        let window = thinned(&Layout::contiguous(&op.output.layout.shape), 0..kept, 3);
        Self::new(
            Op::Reduce,
            Plan::reduce,
            [over(terms.clone()), over(thinned(&terms, 0..kept, 3))],
            window,
        )
    }

    /// Adds its launches to `plan`.
    pub fn plan(&self, plan: &mut Plan) {
        (self.plan)(plan);
    }

    /// One of the kind of op that `wrap` and `add` are for.
    fn new<T: Clone + Send + Sync + 'static>(
        wrap: fn(T) -> Op,
        add: fn(&mut Plan, &T),
        [op, sample]: [T; 2],
        window: Layout,
    ) -> Self {
        let (whole, sample) = (wrap(op.clone()), wrap(sample));
        Self {
            op: whole,
            sample,
            window,
            tolerance: 0.0,
            plan: Box::new(move |plan| add(plan, &op)),
        }
    }
}
