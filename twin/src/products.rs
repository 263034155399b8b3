//! What the sums of a matrix product or a convolution may be, before its epilogue.

use std::cell::OnceCell;
use std::sync::Arc;

use twinsor_core::dtype::widened;
use twinsor_core::expr::{Binary, Expr, Node, NodeRule, Unary};
use twinsor_core::op::{Access, Conv, Fused, Input, Map, Matmul, Op, Operand, QuantizedMatmul};
use twinsor_core::{Layout, Number, RawDevice};

use crate::bounds::Guide;
use crate::host::Host;
use crate::interval::{Interval, real};
use crate::sums::Terms;
use crate::tolerance::Precision;
use crate::trial::{Trial, access, touched};
use twinsor_core::{DType, Result};

/// A product's sums and the sizes of their terms, as a guide has computed them.
pub struct Product<'a> {
    pub epilogue: &'a Fused,
    trial: &'a Trial,
    guide: Guide<'a>,
    /// That of the product's node.
    dtype: DType,
    count: usize,
    sums: Host,
    sizes: Option<Host>,
    weight_is_finite: OnceCell<bool>,
}

impl<'a> Product<'a> {
    /// That of `trial`, whose sums have `count` terms each and go into `epilogue`.
    pub fn new(
        epilogue: &'a Fused,
        count: usize,
        trial: &'a Trial,
        guide: Guide<'a>,
    ) -> Result<Self> {
        let dtype = product_dtype(epilogue).unwrap_or(guide.answers[0].dtype);
        let exact = guide.is_reference && dtype.is_float();
        let bare = bare(trial, if exact { DType::F64 } else { widened(dtype) });
        let sums = bare.run(guide.device)?.swap_remove(0);
        let sizes = dtype.is_float().then(|| of_magnitudes(&bare, &[0, 1], guide.device));
        let (sizes, weight_is_finite) = (sizes.transpose()?, OnceCell::new());
        Ok(Self { epilogue, trial, guide, dtype, count, sums, sizes, weight_is_finite })
    }

    /// What the product's node may be at a row-major position.
    pub fn interval(&self, position: usize) -> Interval {
        let (sum, dtype) = (self.sums.get(position), self.dtype);
        let Some(sizes) = &self.sizes else {
            return Interval::of_node(
                NodeRule::Cast(0),
                widened(dtype),
                &[Interval::only(sum)],
                dtype,
            );
        };
        let size = real(sizes.get(position));
        if !size.is_finite() {
            return match self.guide.is_reference {
                false => Interval::NOTHING,
                true if self.may_differ_in_nan(size) => Interval::anything(dtype),
                // Beside an infinite term, the others may overflow to the opposite one.
                true => Interval { nan: true, ..Interval::only(sum) },
            };
        }
        let peak = self.peak(position).max(real(sum).abs());
        let cut = self.guide.tf32_error(dtype);
        let error_bound = Terms { count: self.count, size, peak }.error_bound(dtype) + cut * size;
        Interval::within([real(sum); 2], error_bound, dtype)
    }

    /// Whether a size that is not finite leaves the sum open: in f64 it may merely have overflowed,
    /// and a convolution may or may not multiply its padding by a weight that is not finite.
    fn may_differ_in_nan(&self, size: f64) -> bool {
        let Op::Conv(op) = &self.trial.op else {
            return self.dtype == DType::F64 && size.is_infinite();
        };
        let finite = |position| real(self.trial.get(&op.weight, position)).is_finite();
        self.dtype == DType::F64 && size.is_infinite()
            || !self.weight_is_finite.get_or_init(|| (0..op.weight.layout.numel()).all(finite))
    }

    /// The largest partial sum of a matrix product, for the few elements that reach the reference.
    fn peak(&self, position: usize) -> f64 {
        let (Op::Matmul(op), true) = (&self.trial.op, self.guide.is_reference) else { return 0.0 };
        let (shape, depth) = (&self.sums.shape, self.count);
        let (rows, columns) = (shape[shape.len() - 2], shape[shape.len() - 1]);
        let (row, column) = (position / columns, position % columns);
        let terms = (0..depth).map(|k| {
            let right = (row / rows * depth + k) * columns + column;
            real(self.trial.get(&op.lhs, row * depth + k)) * real(self.trial.get(&op.rhs, right))
        });
        terms.fold((0.0, 0.0), |(sum, peak): (f64, f64), term| (sum + term, peak.max(sum.abs()))).1
    }
}

/// The dtype of the product's node.
pub fn product_dtype(epilogue: &Fused) -> Option<DType> {
    epilogue.expr.nodes.iter().find(|node| node.rule == NodeRule::Product).map(|node| node.dtype)
}

/// The product of `trial` as `dtype`, without its epilogue.
pub fn bare(trial: &Trial, dtype: DType) -> Trial {
    let mut op = trial.op.clone();
    for epilogue in op.expressions_mut() {
        *epilogue = chain(&[Node { rule: NodeRule::Product, dtype }], Vec::new(), Vec::new());
    }
    if let Op::Matmul(Matmul { extra_outputs, .. })
    | Op::Conv(Conv { extra_outputs, .. })
    | Op::QuantizedMatmul(QuantizedMatmul { extra_outputs, .. }) = &mut op
    {
        extra_outputs.clear();
    }
    let result = op.outputs()[0].slot;
    op.relocate(&mut |operand| {
        operand.dtype = if operand.slot == result { dtype } else { operand.dtype }
    });
    Trial::new(op, trial.buffers.clone())
}

/// The expression whose one root is the last of `nodes`.
pub fn chain(nodes: &[Node], inputs: Vec<Input>, scalars: Vec<Number>) -> Fused {
    let roots = [nodes.len() as u8 - 1].into_iter().collect();
    let sites = vec![None; nodes.len()];
    Fused { expr: Expr { nodes: nodes.into(), roots }, inputs, scalars, sites }
}

/// The first output of `trial` on `device`, with magnitudes in place of the inputs of those
/// numbers, and of any others in the same buffers.
///
/// A magnitude is never so small that a device could lose more than a rounding of it by flushing.
pub fn of_magnitudes(trial: &Trial, inputs: &[usize], device: &RawDevice) -> Result<Host> {
    let storage = |slot: usize| {
        let bytes = touched(&trial.uses, slot).end;
        if access(&trial.uses, slot) != Access::Read {
            return device.allocate(bytes);
        }
        let values = trial.input_on(slot, device)?;
        let mut chosen = inputs.iter().map(|&input| &trial.uses[input]);
        let Some(used) = chosen.find(|used| used.operand.slot == slot) else { return Ok(values) };
        let (dtype, magnitudes) = (used.operand.dtype, device.allocate(bytes)?);
        let arithmetic = Precision::of(widened(dtype));
        let floor = Number::new((arithmetic.smallest_normal / arithmetic.epsilon).into(), dtype)?;
        let nodes = [
            Node { rule: NodeRule::Input(0), dtype },
            Node { rule: NodeRule::Unary(Unary::Abs, 0), dtype },
            Node { rule: NodeRule::Scalar(0), dtype: widened(dtype) },
            Node { rule: NodeRule::Binary(Binary::Max, [1, 2]), dtype },
        ];
        let layout = Layout::contiguous(&[bytes * 8 / dtype.bits()]);
        let input = Input { slot: Some(0), dtype, layout: layout.clone() };
        let outputs = vec![Operand { slot: 1, dtype, layout }];
        let map = Map { values: chain(&nodes, vec![input], vec![floor]), outputs };
        device.execute(&Op::Map(map), &[values, Arc::clone(&magnitudes)])?;
        Ok(magnitudes)
    };
    let storages = (0..trial.buffers.len()).map(storage).collect::<Result<Vec<_>>>()?;
    device.execute(&trial.op, &storages)?;
    Ok(trial.answers(&storages, &vec![0; storages.len()], device.backend())?.swap_remove(0))
}
