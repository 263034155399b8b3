//! What an op reads and writes, whatever its kind.

use std::ops::Range;

use twinsor_core::Layout;
use twinsor_core::custom::Argument;
use twinsor_core::dtype::byte_len;
use twinsor_core::op::{Fused, Indexed, Input, Op, Operand, Slot};

use super::numerics::Numeric;
use crate::DType;

/// What an op does with an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// It is the start of its buffer, whose earlier contents do not matter.
    Fill,
    /// The rest of its buffer must stay as it was.
    Update,
}

/// One operand of an op.
#[derive(Clone, Debug)]
pub struct Use {
    pub role: &'static str,
    pub access: Access,
    pub operand: Operand,
    /// The extent and the step of an axis along which data picks the elements.
    pub indexed: Option<(usize, isize)>,
}

impl Use {
    /// Every element that the op may touch.
    pub fn reach(&self) -> Layout {
        let layout = &self.operand.layout;
        self.indexed.map_or_else(|| layout.clone(), |(size, step)| layout.insert(0, size, step))
    }

    /// The bytes from the first of those to the last.
    pub fn bytes(&self) -> Range<usize> {
        let (span, dtype) = (self.reach().span(), self.operand.dtype);
        byte_len(dtype, span.start)..byte_len(dtype, span.end)
    }
}

/// The operands of `op`: what it reads, and then its outputs in their own order.
pub fn uses(op: &Op) -> Vec<Use> {
    let mut uses = Vec::new();
    visit(&mut op.clone(), &mut |used| uses.push(used.clone()));
    uses.sort_by_key(|used| used.access != Access::Read);
    uses
}

/// The bytes of `slot` from the first that any of `uses` touches to the last.
pub fn touched(uses: &[Use], slot: Slot) -> Range<usize> {
    let parts = uses.iter().filter(|used| used.operand.slot == slot).map(Use::bytes);
    parts.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
}

/// `op` on buffers that have each lost so many bytes from their start.
pub fn shifted(op: &Op, starts: &[usize]) -> Op {
    let mut op = op.clone();
    visit(&mut op, &mut |Use { operand, .. }| {
        operand.layout.offset -= starts[operand.slot] / byte_len(operand.dtype, 1);
    });
    op
}

/// Whether a backend that takes `max_operands` and has `dtypes` can be given `op`.
pub fn fits(op: &Op, max_operands: usize, dtypes: &[DType]) -> bool {
    let uses = uses(op);
    let inputs = op.fused().into_iter().flat_map(|fused| &fused.inputs);
    let count = uses.len() + inputs.filter(|input| input.slot.is_none()).count();
    let mut nodes = op.fused().into_iter().flat_map(|fused| &fused.expr.nodes);
    (count <= max_operands || matches!(op, Op::Custom(_)))
        && uses.iter().all(|used| dtypes.contains(&used.operand.dtype))
        && nodes.all(|node| dtypes.contains(&node.dtype))
}

/// Lets `change` see and rewrite each operand.
pub fn visit(op: &mut Op, change: &mut dyn FnMut(&mut Use)) {
    use Access::*;
    let mut each = Visitor(change);
    match op {
        Op::Map(op) => {
            each.inputs(&mut op.values);
            each.all("result", Update, &mut op.outputs);
        }
        Op::Reduce(op) => {
            each.inputs(&mut op.values);
            each.all("result", Fill, [&mut op.output]);
        }
        Op::Scan(op) => {
            each.all("input", Read, [&mut op.input].into_iter().chain(&mut op.restarts));
            each.all("result", Fill, [&mut op.output]);
        }
        Op::Sort(op) => {
            each.all("input", Read, [&mut op.input]);
            each.all("sorted values", Fill, [&mut op.values]);
            each.all("indices", Fill, [&mut op.indices]);
        }
        Op::Gather(op) => {
            each.all("result", Fill, [&mut op.output]);
            each.indexed("input", Read, &mut op.source);
        }
        Op::Scatter(op) => {
            each.all("input", Read, [&mut op.values, &mut op.mask]);
            each.indexed("target's memory", Update, &mut op.target);
        }
        Op::Matmul(op) => {
            each.all("input", Read, [&mut op.lhs, &mut op.rhs]);
            each.inputs(&mut op.epilogue);
            each.all("result", Fill, [&mut op.output]);
        }
        Op::Softmax(op) => {
            each.all("input", Read, [&mut op.input]);
            each.all("result", Fill, [&mut op.output]);
        }
        Op::Normalize(op) => {
            each.all("input", Read, [&mut op.input]);
            each.all("input", Read, op.weight.iter_mut().chain(&mut op.bias));
            each.all("result", Fill, [&mut op.output]);
        }
        Op::Conv(op) => {
            each.all("input", Read, [&mut op.input, &mut op.weight]);
            each.inputs(&mut op.epilogue);
            each.all("result", Fill, [&mut op.output]);
        }
        Op::Attention(op) => {
            each.all("input", Read, [&mut op.query, &mut op.key, &mut op.value]);
            each.all("input", Read, &mut op.mask);
            each.all("result", Fill, [&mut op.output]);
        }
        Op::Fft(op) => op.visit(&mut each),
        Op::SparseProduct(op) => op.visit(&mut each),
        Op::Factor(op) => op.visit(&mut each),
        Op::Custom(op) => op.arguments.iter_mut().for_each(|argument| match argument {
            Argument::Input(operand) => each.all("input", Read, [operand]),
            Argument::Output(operand) => each.all("output", Update, [operand]),
            Argument::Value { .. } | Argument::Local(_) | Argument::Absent => {}
        }),
    }
}

/// Shows operands to whoever [`visit`]s an op.
pub struct Visitor<'a>(&'a mut dyn FnMut(&mut Use));

impl Visitor<'_> {
    fn one(&mut self, mut used: Use) -> Operand {
        self.0(&mut used);
        used.operand
    }

    pub fn all<'a>(
        &mut self,
        role: &'static str,
        access: Access,
        operands: impl IntoIterator<Item = &'a mut Operand>,
    ) {
        for operand in operands {
            *operand = self.one(Use { role, access, operand: operand.clone(), indexed: None });
        }
    }

    fn inputs(&mut self, fused: &mut Fused) {
        for input in &mut fused.inputs {
            if let Some(mut operand) = stored(input) {
                self.all("input", Access::Read, [&mut operand]);
                (input.slot, input.layout) = (Some(operand.slot), operand.layout);
            }
        }
    }

    fn indexed(&mut self, role: &'static str, access: Access, op: &mut Indexed) {
        let indexed = Some((op.extent, op.step));
        op.base = self.one(Use { role, access, operand: op.base.clone(), indexed });
        self.all("input", Access::Read, [&mut op.index]);
        self.all("flag for an index out of range", Access::Update, [&mut op.fault]);
    }
}

/// The memory that `input` reads, unless it is a position.
pub fn stored(input: &Input) -> Option<Operand> {
    input.slot.map(|slot| Operand { slot, dtype: input.dtype, layout: input.layout.clone() })
}
