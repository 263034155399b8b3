//! Reductions fused with each other, and with the maps before, between and after them.

use smallvec::SmallVec;

use super::validate::{Checked, is, layout, require};
use super::{Described, Fused, Input, Operand, Passes};
use crate::dtype::widened;
use crate::expr::{Node, NodeId, NodeRule};
use crate::{DType, Layout, Shape};

/// An expression over rows, whose [`Fold`](NodeRule::Fold) nodes each reduce the row that they
/// stand in: a softmax, a layer norm or its gradient, or several sums with an epilogue.
///
/// A row is all the elements along the trailing axes. No output shares a buffer with anything else.
/// If every output is per row, each fold counts as an operand too, so that a backend can split the
/// rows and bind a scratch buffer for it.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct MapReduce {
    /// The values, with from 1 to [`MAX_FOLDS`](Self::MAX_FOLDS) folds.
    pub values: Fused,
    /// The kept axes, then the reduced ones; at least one of each.
    pub shape: Shape,
    /// How many axes are kept.
    pub kept: usize,
    /// One for each root and of its dtype, with any strides. It has the whole shape, or only the kept
    /// axes if the root is the same all along a row.
    pub outputs: Vec<Operand>,
}

/// All that decides whether a backend does well to give each row to one work-group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rows {
    /// How many there are.
    pub count: usize,
    /// The elements in each.
    pub length: usize,
    /// Whether neighbours in memory belong to one row. If not, they belong to neighbouring rows.
    pub are_innermost: bool,
}

operands!(MapReduce { values, outputs, shape: _, kept: _ } => |list| {
    list.computes(values).updates("result", outputs)
});

impl MapReduce {
    /// The most folds in one op.
    pub const MAX_FOLDS: usize = 8;

    /// The elements in a row.
    pub fn length(&self) -> usize {
        self.shape[self.kept..].iter().product()
    }

    /// Whether `output` has one element for each row.
    pub fn is_per_row(&self, output: &Operand) -> bool {
        output.layout.rank() == self.kept
    }

    /// In which pass over a row each node is computed.
    pub fn passes(&self) -> Passes {
        let is_repeated =
            |input: &Input| input.layout.strides[self.kept..].iter().all(|&it| it == 0);
        let inputs: SmallVec<[_; 12]> = self.values.inputs.iter().map(is_repeated).collect();
        Passes::new(&self.values.expr, &inputs, self.outputs.iter().map(|it| self.is_per_row(it)))
    }

    /// The first half of a split reduction, for an op of one pass: an expression whose roots are the
    /// folds, in their arithmetic types.
    pub fn partial_folds(&self) -> Fused {
        let mut partial = self.values.clone();
        partial.expr.roots = self.values.expr.folds().map(|(id, ..)| id).collect();
        for &root in &partial.expr.roots {
            let dtype = &mut partial.expr.nodes[usize::from(root)].dtype;
            *dtype = widened(*dtype);
        }
        partial.pruned()
    }

    /// The second half: the op that finishes this one from `partials`, which hold the roots of
    /// [`partial_folds`](Self::partial_folds) over the kept axes and then one for the splits.
    pub fn over_partials(&self, partials: &[Operand]) -> Self {
        let (shape, count) = (partials[0].layout.shape.clone(), partials.len());
        let mut values = self.values.clone();
        let kept: Shape = (0..self.kept).collect();
        for Input { layout, .. } in &mut values.inputs {
            *layout = layout.permute(&kept).insert(self.kept, shape[self.kept], 0);
        }

        // The new terms go in front, and every other node moves up.
        let mut next_terms = 0..;
        for Node { rule, .. } in &mut values.expr.nodes {
            rule.operands_mut().iter_mut().for_each(|id| *id += count as NodeId);
            if let NodeRule::Fold(_, terms) = rule {
                *terms = next_terms.next().unwrap_or_default();
            }
        }
        values.expr.roots.iter_mut().for_each(|id| *id += count as NodeId);
        for (id, partial) in partials.iter().enumerate() {
            let rule = NodeRule::Input(values.inputs.len() as u8);
            values.inputs.push(partial.clone().into());
            values.expr.nodes.insert(id, Node { rule, dtype: partial.dtype });
            values.sites.insert(id, None);
        }
        Self { values: values.pruned(), shape, kept: self.kept, outputs: self.outputs.clone() }
    }
}

impl Described for MapReduce {
    fn family(&self) -> &str {
        "reduce"
    }

    fn name(&self) -> String {
        "fused reduction".into()
    }

    fn flops(&self) -> u64 {
        let (passes, elements) = (self.passes(), self.shape.iter().product::<usize>());
        let count = |(id, node): (NodeId, &Node)| match node.rule {
            _ if !node.dtype.is_float() => 0,
            NodeRule::Fold(..) => elements,
            rule if !rule.is_function() => 0,
            _ if passes.is_per_row(id) => elements / self.length(),
            _ => elements,
        };
        (0..).zip(&self.values.expr.nodes).map(|node| count(node) as u64).sum()
    }

    fn validate(&self) -> Checked {
        let Self { values, shape, kept, outputs } = self;
        require!(
            (1..shape.len()).contains(kept) && !outputs.is_empty(),
            "a reduction keeps at least one axis, reduces at least one, and has an output"
        );
        layout(&Layout::repeated(shape), None)?;
        let roots: Vec<DType> = values.validate_with_folds(shape, None, outputs.len())?;
        let folds = values.expr.folds().count();
        require!(
            (1..=Self::MAX_FOLDS).contains(&folds)
                && values.expr.nodes.len() + folds < NodeId::MAX.into(),
            "it has no fold, or too many folds or nodes"
        );
        require!(
            values.pruned().expr.folds().count() == folds,
            "no root depends on one of its folds"
        );
        let passes = self.passes();
        for ((output, dtype), &root) in outputs.iter().zip(roots).zip(&values.expr.roots) {
            let is_per_row = self.is_per_row(output) && passes.is_per_row(root);
            is(output, dtype, if is_per_row { &shape[..*kept] } else { shape })?;
        }
        Ok(())
    }
}
