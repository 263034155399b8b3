//! The passes that a [`MapReduce`](super::MapReduce) makes over each row.
//!
//! A fold needs a whole pass, and what depends on it has to wait for that to end. Folds that do not
//! depend on each other share a pass. If an output has every element, a last pass stores it.

use smallvec::SmallVec;

use crate::expr::{Expr, NodeId, NodeRule};

/// When each node of an expression with folds is computed. This holds no sizes, so it can be part of
/// a kernel's key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Passes {
    nodes: Vec<Timing>,
    /// For each root, whether its output has one element for each row.
    per_row_outputs: SmallVec<[bool; 8]>,
    folding: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Timing {
    is_per_row: bool,
    is_fold: bool,
    /// How many passes have to end before the value is known.
    after: u8,
    /// A bit for each pass that needs the value at every element.
    needed_in: u16,
}

impl Passes {
    /// `per_row_inputs` says of each input whether it is the same all along a row.
    pub(super) fn new(
        expr: &Expr,
        per_row_inputs: &[bool],
        per_row_outputs: impl Iterator<Item = bool>,
    ) -> Self {
        let mut nodes = Vec::<Timing>::with_capacity(expr.nodes.len());
        for node in &expr.nodes {
            let operands = || node.rule.operands().iter().map(|&id| nodes[usize::from(id)]);
            let is_fold = matches!(node.rule, NodeRule::Fold(..));
            let is_per_row = match node.rule {
                NodeRule::Input(input) => per_row_inputs[usize::from(input)],
                _ => is_fold || operands().all(|operand| operand.is_per_row),
            };
            let after = operands().fold(0, |latest, it| it.after.max(latest)) + u8::from(is_fold);
            nodes.push(Timing { is_per_row, is_fold, after, needed_in: 0 });
        }
        let folding = usize::from(nodes.iter().fold(0, |latest, node| node.after.max(latest)));

        let per_row_outputs: SmallVec<[bool; 8]> = per_row_outputs.collect();
        for (&root, _) in expr.roots.iter().zip(&per_row_outputs).filter(|(_, per_row)| !**per_row)
        {
            nodes[usize::from(root)].needed_in |= 1 << folding;
        }
        for (id, node) in expr.nodes.iter().enumerate().rev() {
            let passes = match nodes[id] {
                Timing { is_fold: true, after, .. } => 1 << (after - 1),
                Timing { is_per_row: true, .. } => 0,
                Timing { needed_in, .. } => needed_in,
            };
            node.rule.operands().iter().for_each(|&id| nodes[usize::from(id)].needed_in |= passes);
        }
        Self { nodes, per_row_outputs, folding }
    }

    /// How many passes have folds. They come first.
    pub fn folding(&self) -> usize {
        self.folding
    }

    /// Whether a pass follows those, to store outputs that have every element.
    pub fn stores_elements(&self) -> bool {
        self.per_row_outputs.contains(&false)
    }

    /// How many passes there are in all.
    pub fn count(&self) -> usize {
        self.folding + usize::from(self.stores_elements())
    }

    /// For each root, whether its output has one element for each row.
    pub fn per_row_outputs(&self) -> &[bool] {
        &self.per_row_outputs
    }

    /// Whether the value of `node` is the same all along a row.
    pub fn is_per_row(&self, node: NodeId) -> bool {
        self.nodes[usize::from(node)].is_per_row
    }

    /// The passes that need the value of `node` at every element.
    pub fn needing(&self, node: NodeId) -> impl Iterator<Item = usize> {
        let passes = self.nodes[usize::from(node)].needed_in;
        (0..=self.folding).filter(move |pass| passes >> pass & 1 == 1)
    }

    /// The nodes whose values `pass` needs at every element. Those that are per row are known by then.
    pub fn needed_in(&self, pass: usize) -> impl Iterator<Item = NodeId> {
        self.select(move |node| node.needed_in >> pass & 1 == 1)
    }

    /// The folds of `pass`.
    pub fn folds_of(&self, pass: usize) -> impl Iterator<Item = NodeId> {
        self.select(move |node| node.is_fold && usize::from(node.after) == pass + 1)
    }

    /// The per-row nodes, folds included, that become known once so many passes have `ended`.
    pub fn known_after(&self, ended: usize) -> impl Iterator<Item = NodeId> {
        self.select(move |node| node.is_per_row && usize::from(node.after) == ended)
    }

    fn select(&self, wanted: impl Fn(&Timing) -> bool) -> impl Iterator<Item = NodeId> {
        (0..).zip(&self.nodes).filter(move |(_, node)| wanted(node)).map(|(id, _)| id)
    }
}
