//! Scatter with equal indices.

use super::validate::{Checked, is, positions, require, terms};
use super::{Described, Fold, Operand};
use crate::dtype::widened;
use crate::{DType, Layout, Shape};

/// Folds a term for each *entry* of the index into the element of the target that it names, in an order that does not
/// vary. A *line* is the entries along `axis`, or the elements of the target that they can name.
///
/// The operands have one shape, except along `axis`. The terms of an element are combined in their arithmetic type, and
/// rounded once.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ScatterReduce {
    /// With none, the last term replaces the element.
    pub fold: Option<Fold>,
    /// The axis that is indexed.
    pub axis: usize,
    /// What is read, and written in place.
    pub target: Operand,
    /// Of any integer dtype.
    pub index: Operand,
    /// The terms, of the target's dtype. Their lines repeat a whole number of times to cover those of the index.
    pub values: Operand,
    /// A factor for each term of a sum of f32 or f64, in the shape of the index. With 0, the term is 0 whatever its value.
    pub weights: Option<Operand>,
    /// One u32. An index outside its line touches no element, and sets this to 1.
    pub fault: Operand,
}

operands!(ScatterReduce { target, index, values, weights, fault, fold: _, axis: _ } => |list| {
    list.reads([values, index]).reads(weights).updates("target", [target]).flags(fault)
});

impl ScatterReduce {
    /// The length of a line of the target, of the index, and of the values.
    pub fn lengths(&self) -> [usize; 3] {
        [&self.target, &self.index, &self.values].map(|it| it.layout.shape[self.axis])
    }

    /// The index with size 1 along the axes on which its lines repeat, so that each is sorted once.
    pub fn distinct_lines(&self) -> Layout {
        let layout = &self.index.layout;
        let repeated = (0..layout.rank()).filter(|&it| it != self.axis && layout.strides[it] == 0);
        repeated.fold(layout.clone(), |once, axis| once.narrow(axis, 0, 1))
    }
}

impl Described for ScatterReduce {
    fn family(&self) -> &str {
        "scatter-reduce"
    }

    fn flops(&self) -> u64 {
        let folds = self.fold.is_some() && self.target.dtype.is_float();
        self.index.times(usize::from(folds) + usize::from(self.weights.is_some()))
    }

    fn validate(&self) -> Checked {
        let Self { fold, axis, target, index, values, weights, fault } = self;
        require!(
            [target, index, values].iter().all(|it| *axis < it.layout.rank()),
            "there is no axis {axis}"
        );
        let ([_, entries, count], dtype) = (self.lengths(), target.dtype);
        let shape = |length| {
            let mut shape = Shape::from_slice(&target.layout.shape);
            shape[*axis] = length;
            shape
        };
        let is_apart = [index, values].into_iter().chain(weights).all(|it| it.slot != target.slot);
        require!(is_apart, "the target shares slot {}", target.slot);
        require!(index.dtype.is_integer(), "indices are integers");
        require!(entries.is_multiple_of(count), "{count} values do not cover {entries} entries");
        positions(entries).and(terms(index, 1))?;
        is(index, index.dtype, &shape(entries))?;
        is(values, dtype, &shape(count))?;
        if let Some(weights) = weights {
            let is_sum = *fold == Some(Fold::Sum) && dtype.is_float() && dtype == widened(dtype);
            require!(is_sum, "only a sum of f32 or f64 has weights");
            is(weights, dtype, &shape(entries))?;
        }
        is(fault, DType::U32, &[])
    }
}
