//! What each result of a fused reduction may be.
//!
//! The tolerance intervals of a row's terms give those of its folds, pass by pass, and those go on
//! through the nodes that follow.

use std::cell::RefCell;
use std::collections::HashMap;

use twinsor_core::expr::{NodeId, NodeRule};
use twinsor_core::op::{MapReduce, Passes};

use crate::interval::Interval;
use crate::sums::Running;
use crate::trial::Trial;

/// The tolerance intervals of an op, found row by row as they are asked for.
pub struct RowIntervals<'a> {
    op: &'a MapReduce,
    trial: &'a Trial,
    passes: Passes,
    /// For each pass, the nodes that differ along a row.
    varying: Vec<Vec<NodeId>>,
    /// For each row so far, the nodes, of which those that are per row are right.
    rows: RefCell<HashMap<usize, Vec<Interval>>>,
}

impl<'a> RowIntervals<'a> {
    pub fn new(op: &'a MapReduce, trial: &'a Trial) -> Self {
        let passes = op.passes();
        let of_pass = |pass| passes.needed_in(pass).filter(|&id| !passes.is_per_row(id)).collect();
        let varying = (0..=passes.folding()).map(of_pass).collect();
        Self { op, trial, passes, varying, rows: RefCell::default() }
    }

    /// What may stand at a row-major `position` of the output of that number, if there is such.
    pub fn interval(&self, output: usize, position: usize) -> Option<Interval> {
        let is_per_row = *self.passes.per_row_outputs().get(output)?;
        let row = if is_per_row { position } else { position / self.op.length() };
        let mut rows = self.rows.borrow_mut();
        let nodes = rows.entry(row).or_insert_with(|| self.fold_row(row));
        if !is_per_row {
            self.evaluate(nodes, self.passes.folding(), position);
        }
        Some(nodes[usize::from(self.op.values.expr.roots[output])])
    }

    fn fold_row(&self, row: usize) -> Vec<Interval> {
        let (fused, length) = (&self.op.values, self.op.length());
        let mut nodes = vec![Interval::NOTHING; fused.expr.nodes.len()];
        for pass in 0..=self.passes.folding() {
            for id in self.passes.known_after(pass) {
                Interval::update(&mut nodes, id, fused, self.trial, row * length);
            }
            let begin = |id: NodeId| {
                let NodeRule::Fold(fold, terms) = fused.expr.nodes[usize::from(id)].rule else {
                    return None;
                };
                Some((id, terms, Running::new(fold, fused.expr.dtype(terms))))
            };
            let mut folds: Vec<_> = self.passes.folds_of(pass).filter_map(begin).collect();
            if folds.is_empty() {
                break;
            }
            for position in row * length..(row + 1) * length {
                self.evaluate(&mut nodes, pass, position);
                folds.iter_mut().for_each(|(_, terms, it)| it.push(nodes[usize::from(*terms)]));
            }
            for (id, _, running) in folds {
                nodes[usize::from(id)] = running.interval(fused.expr.dtype(id), false);
            }
        }
        nodes
    }

    fn evaluate(&self, nodes: &mut [Interval], pass: usize, position: usize) {
        for &id in &self.varying[pass] {
            Interval::update(nodes, id, &self.op.values, self.trial, position);
        }
    }
}
