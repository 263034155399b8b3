//! Finding expressions in a graph.

use std::ops::{Add, Div, Mul, Sub};

use twinsor::DType;

use super::Edges;
use crate::graph::{Constants, Node, Slot};

#[derive(Clone)]
pub enum Pattern {
    /// Any value. Where a name stands twice, the values are the same.
    Any(&'static str),
    /// The same, for a constant.
    Constant(&'static str),
    /// A constant of rank 0, which is this number as its dtype rounds it.
    Number(f64),
    /// The result of this op, whose first inputs are these. Those of `Add` and `Mul` may be swapped.
    Op(&'static str, Vec<Pattern>),
    /// One of these. The first that fits is preferred.
    Either(Vec<Pattern>),
}

impl Pattern {
    /// This as the input of the op `name`.
    pub fn then(&self, name: &'static str) -> Self {
        Self::Op(name, vec![self.clone()])
    }

    /// This with what `step` does to it, or else alone.
    pub fn maybe(&self, step: impl FnOnce(Self) -> Self) -> Self {
        Self::Either(vec![step(self.clone()), self.clone()])
    }
}

impl From<f64> for Pattern {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<&Pattern> for Pattern {
    fn from(pattern: &Pattern) -> Self {
        pattern.clone()
    }
}

macro_rules! operators {
    ($($op:ident $method:ident),*) => {$(
        impl<T: Into<Pattern>> $op<T> for Pattern {
            type Output = Pattern;

            fn $method(self, other: T) -> Pattern {
                Pattern::Op(stringify!($op), vec![self, other.into()])
            }
        }

        impl<T: Into<Pattern>> $op<T> for &Pattern {
            type Output = Pattern;

            fn $method(self, other: T) -> Pattern {
                self.clone().$method(other)
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

/// One way in which a pattern fits.
#[derive(Clone, Default)]
pub struct Match {
    pub named: Vec<(&'static str, Slot)>,
    /// The indices of its nodes, each once.
    pub nodes: Vec<usize>,
}

impl Match {
    pub fn slot(&self, name: &str) -> Option<Slot> {
        self.named.iter().find(|(own, _)| *own == name).map(|&(_, slot)| slot)
    }
}

pub struct Matcher<'a> {
    /// Without those that have been fused.
    pub nodes: &'a [Option<Node>],
    pub edges: &'a Edges,
    pub constants: &'a Constants,
}

impl<'a> Matcher<'a> {
    /// The ways in which `pattern` computes `slot`, and leaves no other result that is read.
    pub fn matches(&self, pattern: &Pattern, slot: Slot) -> impl Iterator<Item = Match> {
        self.extend(pattern, slot, &Match::default()).into_iter().filter(move |found| {
            let reads =
                |slot| self.nodes_of(found).flat_map(Node::reads).filter(|&it| it == slot).count();
            let mut writes = self.nodes_of(found).flat_map(Node::writes);
            let is_named = |slot| found.named.iter().any(|&(_, named)| named == slot);
            let is_inner =
                |slot| self.edges.reads.get(&slot) == Some(&reads(slot)) && !is_named(slot);
            writes.all(|written| written == slot || is_inner(written))
        })
    }

    pub fn nodes_of(&self, found: &Match) -> impl Iterator<Item = &'a Node> {
        found.nodes.iter().filter_map(|&index| self.nodes[index].as_ref())
    }

    /// The ways to go on from `so_far`.
    fn extend(&self, pattern: &Pattern, slot: Slot, so_far: &Match) -> Vec<Match> {
        match pattern {
            Pattern::Constant(_) if self.constants.get(slot).is_none() => Vec::new(),
            Pattern::Any(name) | Pattern::Constant(name)
                if so_far.slot(name).is_none_or(|it| it == slot) =>
            {
                vec![Match {
                    named: [&so_far.named[..], &[(*name, slot)]].concat(),
                    nodes: so_far.nodes.clone(),
                }]
            }
            Pattern::Number(number) if self.is_number(slot, *number) => vec![so_far.clone()],
            Pattern::Any(_) | Pattern::Constant(_) | Pattern::Number(_) => Vec::new(),
            Pattern::Either(choices) => {
                choices.iter().flat_map(|it| self.extend(it, slot, so_far)).collect()
            }
            Pattern::Op(name, operands) => {
                self.extend_by_op(name, operands, slot, so_far).unwrap_or_default()
            }
        }
    }

    fn extend_by_op(
        &self,
        name: &str,
        operands: &[Pattern],
        slot: Slot,
        so_far: &Match,
    ) -> Option<Vec<Match>> {
        let index = *self.edges.writers.get(&slot)?;
        let node = self.nodes[index].as_ref().filter(|node| node.op.name == name)?;
        let mut inputs: Vec<Slot> =
            (0..operands.len()).map(|place| node.input_slot(place)).collect::<Option<_>>()?;
        let mut start = so_far.clone();
        start.nodes.extend((!so_far.nodes.contains(&index)).then_some(index));
        let in_order = |inputs: &[Slot]| {
            operands.iter().zip(inputs).fold(vec![start.clone()], |ways, (operand, &input)| {
                ways.iter().flat_map(|way| self.extend(operand, input, way)).collect()
            })
        };
        let mut ways = in_order(&inputs);
        if matches!(name, "Add" | "Mul") && inputs[0] != inputs[1] {
            inputs.reverse();
            ways.extend(in_order(&inputs));
        }
        Some(ways)
    }

    fn is_number(&self, slot: Slot, number: f64) -> bool {
        let Some((value, tensor)) =
            self.constants.get(slot).and_then(|it| it.single().zip(it.tensor().ok()))
        else {
            return false;
        };
        let precision = match tensor.dtype() {
            DType::BF16 => 2f64.powi(-8),
            DType::F16 => 2f64.powi(-11),
            _ => 2f64.powi(-23),
        };
        tensor.rank() == 0 && (f64::from(value) - number).abs() <= precision * number.abs()
    }
}
