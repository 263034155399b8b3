//! Running a fused op again, node by node, to find the one at fault.
//!
//! Each node runs on both devices from the same operands: those that the blamed device computed
//! itself. So the first node that differs is wrong in its own right, and if none does and the blamed
//! device arrives at its fused answer again, that answer was allowed after all.

use std::sync::Arc;

use twinsor_core::dtype::byte_len;
use twinsor_core::expr::{Node, NodeId, NodeRule};
use twinsor_core::op::{Fused, Input, Map, MapReduce, Op, Operand, Reduce, Reduction};
use twinsor_core::{DType, Layout, Scalar, Site};

use crate::disagreement::Disagreement;
use crate::host::Host;
use crate::judge::{Comparison, Panel};
use crate::products::{bare, chain};
use crate::trial::{Contents, Trial};
use crate::words::describe;
use twinsor_core::Result;

/// An expression over more elements is not stored node by node. A reduction may be over any number.
const MOST_ELEMENTS: usize = 1 << 26;

/// What running an op node by node showed.
pub enum Traced {
    /// It was not run, since it has only one, or is too large.
    Whole,
    Node(Disagreement),
    OnlyFused,
    Allowed,
}

/// Looks for the cause of the wrong elements of `comparison`.
pub fn trace(
    panel: &Panel,
    trial: &Trial,
    comparison: &Comparison<'_>,
    site: Option<Site>,
) -> Result<Traced> {
    let Some(fused) = trial.op.fused() else { return Ok(Traced::Whole) };
    let shape = match &trial.op {
        Op::Reduce(Reduce { shape, .. }) | Op::MapReduce(MapReduce { shape, .. }) => &shape[..],
        _ => &comparison.answers[0][0].shape,
    };
    let computed = fused.expr.nodes.iter().filter(|node| !is_leaf(node)).count();
    let count = computed + usize::from(matches!(trial.op, Op::Reduce(_)));
    if count < 2 || shape.iter().product::<usize>() > MOST_ELEMENTS {
        return Ok(Traced::Whole);
    }

    for side in [0, 1] {
        let mut wrong =
            comparison.wrong.iter().filter(|mismatch| !mismatch.allowed[side]).peekable();
        if wrong.peek().is_none() {
            continue;
        }
        let mut steps = Steps { trial: trial.clone(), fused, shape, values: Vec::new() };
        let mut done = 0;
        let mut run = |step: Trial, site: Option<Site>| {
            let answers = [step.run(comparison.devices[0])?, step.run(comparison.devices[1])?];
            let mut alone = panel.compare(&step, comparison.devices, answers)?;
            done += 1;
            Result::Ok(if alone.wrong.is_empty() {
                Ok(alone.answers[side].swap_remove(0))
            } else {
                let note = format!("it is node {done} of {count} in {}", describe(trial));
                Err(Disagreement::new(&step, &alone, site, Some(note)))
            })
        };
        for (id, node) in fused.expr.nodes.iter().enumerate() {
            let value = match steps.alone(*node) {
                None => None,
                Some(step) => match run(step, fused.sites[id].or(site))? {
                    Ok(value) => Some(value),
                    Err(disagreement) => return Ok(Traced::Node(disagreement)),
                },
            };
            steps.keep(value);
        }
        let reduced = match &trial.op {
            Op::Reduce(op) => match run(steps.reduction(op), site)? {
                Ok(value) => Some(value),
                Err(disagreement) => return Ok(Traced::Node(disagreement)),
            },
            _ => None,
        };
        let again = |answer: usize, position: usize| match &reduced {
            Some(value) => Some(value.get(position)),
            None => steps.root(answer, &comparison.answers[side][answer], position),
        };
        // As text, a NaN equals another.
        let text = |value: Option<_>| format!("{value:?}");
        if !wrong.all(|at| text(again(at.answer, at.position)) == text(Some(at.values[side]))) {
            return Ok(Traced::OnlyFused);
        }
    }
    Ok(Traced::Allowed)
}

fn is_leaf(node: &Node) -> bool {
    matches!(node.rule, NodeRule::Input(_) | NodeRule::Scalar(_))
}

/// A fused op, with the values of its first nodes stored in buffers after its own.
struct Steps<'a> {
    trial: Trial,
    fused: &'a Fused,
    shape: &'a [usize],
    /// For each node so far that is no leaf, where it is stored.
    values: Vec<Option<Operand>>,
}

impl Steps<'_> {
    /// Keeps the value of the next node. That of a fold has only the kept axes.
    fn keep(&mut self, value: Option<Host>) {
        let stored = value.map(|Host { dtype, shape, bytes }| {
            self.trial.buffers.push(Arc::new(Contents::new(bytes)));
            let mut layout = Layout::repeated(self.shape);
            layout.strides[..shape.len()].copy_from_slice(&Layout::contiguous(&shape).strides);
            Operand { slot: self.trial.buffers.len() - 1, dtype, layout }
        });
        self.values.push(stored);
    }

    /// What the steps gave for a `position` of `answer`, which has that number. It may have one
    /// element for each row.
    fn root(&self, number: usize, answer: &Host, position: usize) -> Option<Scalar> {
        let value = self.values[usize::from(*self.fused.expr.roots.get(number)?)].as_ref()?;
        let row_length: usize = self.shape[answer.shape.len()..].iter().product();
        Some(self.trial.get(value, position * row_length))
    }

    /// The op that computes `node` and nothing else, unless it is a leaf.
    fn alone(&self, mut node: Node) -> Option<Trial> {
        if node.rule == NodeRule::Product {
            return Some(bare(&self.trial, node.dtype));
        } else if is_leaf(&node) {
            return None;
        } else if let (NodeRule::Fold(fold, terms), Op::MapReduce(op)) = (node.rule, &self.trial.op)
        {
            let (values, shape) = (self.leaves(&[terms]), op.shape.clone());
            return Some(self.with_output(node.dtype, &op.shape[..op.kept], |output| {
                Op::Reduce(Reduce { reduction: Reduction::Fold(fold), values, shape, output })
            }));
        }
        let ids = node.rule.operands_mut();
        let mut values = self.leaves(ids);
        (0..).zip(ids).for_each(|(leaf, id)| *id = leaf);
        values.expr.nodes.push(node);
        let values = chain(&values.expr.nodes, values.inputs, values.scalars);
        Some(self.with_output(node.dtype, self.shape, |output| {
            Op::Map(Map { values, outputs: vec![output] })
        }))
    }

    /// The op that `build` makes around a new output.
    fn with_output(
        &self,
        dtype: DType,
        shape: &[usize],
        build: impl FnOnce(Operand) -> Op,
    ) -> Trial {
        let (mut buffers, layout) = (self.trial.buffers.clone(), Layout::contiguous(shape));
        buffers.push(Arc::new(Contents::blank(byte_len(dtype, layout.numel()))));
        Trial::new(build(Operand { slot: buffers.len() - 1, dtype, layout }), buffers)
    }

    /// `op` on the stored values of its prologue.
    fn reduction(&self, op: &Reduce) -> Trial {
        let op = Reduce { values: self.leaves(&op.values.expr.roots), ..op.clone() };
        Trial::new(Op::Reduce(op), self.trial.buffers.clone())
    }

    /// An expression with one leaf for each of the nodes `ids`.
    fn leaves(&self, ids: &[NodeId]) -> Fused {
        let (mut nodes, mut inputs, mut scalars) = (Vec::new(), Vec::new(), Vec::new());
        for &id in ids {
            let Node { rule, dtype } = self.fused.expr.nodes[usize::from(id)];
            match (rule, &self.values[usize::from(id)]) {
                (NodeRule::Scalar(scalar), _) => {
                    scalars.push(self.fused.scalars[usize::from(scalar)])
                }
                (NodeRule::Input(input), _) => {
                    inputs.push(self.fused.inputs[usize::from(input)].clone())
                }
                (_, value) => inputs.extend(value.clone().map(Input::from)),
            }
            let rule = match rule {
                NodeRule::Scalar(_) => NodeRule::Scalar(scalars.len() as u8 - 1),
                _ => NodeRule::Input(inputs.len() as u8 - 1),
            };
            nodes.push(Node { rule, dtype });
        }
        chain(&nodes, inputs, scalars)
    }
}
