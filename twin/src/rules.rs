//! How each kind of op is judged. Every kind says so here, or in a file of its own if that is long.

use std::cell::OnceCell;

use twinsor_core::Result;
use twinsor_core::expr::NodeRule;
use twinsor_core::op::{
    Attention, AttentionBackward, Conv, Custom, Dequantize, Fold, Fused, Gather, Map, MapBatch,
    MapReduce, Matmul, Normalize, Op, QuantizedMatmul, Reduce, Reduction, Scan, Scatter, Softmax,
    Sort,
};

use crate::bounds::{Guide, Model, own_kernel};
use crate::map_reduce::RowIntervals;
use crate::products::Product;
use crate::tolerance::Tolerance;
use crate::trial::{Answers, Trial};
use crate::{attention, rows};

/// What the last rounding of a sum may be off by.
pub const SUM: Tolerance = Tolerance::Ulps(8);

/// What the twin asks of a kind of op.
pub trait Judged {
    /// What the answer of that number may be off by, whatever the op's inputs are.
    fn last_rounding(&self, answer: usize) -> Tolerance;

    /// How the tolerance intervals of the answers to `trial`, which is of this op, are found.
    fn model<'a>(&'a self, trial: &'a Trial, guide: Guide<'a>) -> Result<Model<'a>>;

    /// Whether the reference is so slow at the op that the second device guides a first look.
    fn is_costly(&self) -> bool {
        false
    }

    /// Whether one device's `answers` are right, for an op whose right answers may be far apart, and
    /// which is therefore judged as a whole and not by its model.
    fn accepts(&self, _trial: &Trial, _answers: &Answers) -> Option<bool> {
        None
    }

    /// Checks what the inputs of a valid op from a file hold, where a backend relies on that.
    #[cfg(feature = "replay")]
    fn validate_contents(&self, _trial: &Trial) -> twinsor_core::op::Checked {
        Ok(())
    }
}

pub fn of(op: &Op) -> &dyn Judged {
    match op {
        Op::Map(op) => op,
        Op::Reduce(op) => op,
        Op::Scan(op) => op,
        Op::Sort(op) => op,
        Op::Gather(op) => op,
        Op::Scatter(op) => op,
        Op::Matmul(op) => op,
        Op::MapBatch(op) => op,
        Op::MapReduce(op) => op,
        Op::Softmax(op) => op,
        Op::Normalize(op) => op,
        Op::Conv(op) => op,
        Op::Attention(op) => op,
        Op::AttentionBackward(op) => op,
        Op::Dequantize(op) => op,
        Op::QuantizedMatmul(op) => op,
        Op::Fft(op) => op,
        Op::SparseProduct(op) => op,
        Op::Factor(op) => op,
        Op::SearchSorted(op) => op,
        Op::ScatterReduce(op) => op,
        Op::WeightedGather(op) => op,
        Op::MaxPool(op) => op,
        Op::Distances(op) => op,
        Op::Custom(op) => op,
    }
}

/// The rounding of the root that makes an answer. The bytes around the outputs have none.
fn of_root(Fused { expr, .. }: &Fused, answer: usize) -> Tolerance {
    match expr.roots.get(answer).map(|&root| expr.nodes[usize::from(root)].rule) {
        Some(NodeRule::Product) => SUM,
        Some(rule) => Tolerance::of(rule),
        None => Tolerance::Exact,
    }
}

impl Judged for Map {
    fn last_rounding(&self, answer: usize) -> Tolerance {
        of_root(&self.values, answer)
    }

    fn model<'a>(&'a self, _: &'a Trial, _: Guide<'a>) -> Result<Model<'a>> {
        Ok(Model::Maps(std::slice::from_ref(self)))
    }
}

impl Judged for MapBatch {
    fn last_rounding(&self, answer: usize) -> Tolerance {
        let output = output_among(&self.maps, answer);
        output.map_or(Tolerance::Exact, |(map, output)| self.maps[map].last_rounding(output))
    }

    fn model<'a>(&'a self, _: &'a Trial, _: Guide<'a>) -> Result<Model<'a>> {
        Ok(Model::Maps(&self.maps))
    }
}

/// Which of `maps` makes an answer, and which of its outputs that is.
pub fn output_among(maps: &[Map], answer: usize) -> Option<(usize, usize)> {
    let outputs = |(number, map): (usize, &Map)| (0..map.outputs.len()).map(move |it| (number, it));
    maps.iter().enumerate().flat_map(outputs).nth(answer)
}

impl Judged for Reduce {
    fn last_rounding(&self, _: usize) -> Tolerance {
        if self.reduction == Reduction::Fold(Fold::Sum) { SUM } else { Tolerance::Exact }
    }

    fn model<'a>(&'a self, _: &'a Trial, _: Guide<'a>) -> Result<Model<'a>> {
        Ok(Model::Reduce(self))
    }
}

impl Judged for MapReduce {
    fn last_rounding(&self, answer: usize) -> Tolerance {
        let sums = self.values.expr.folds().any(|(_, fold, _)| fold == Fold::Sum);
        if sums && answer < self.outputs.len() { SUM } else { of_root(&self.values, answer) }
    }

    fn model<'a>(&'a self, trial: &'a Trial, _: Guide<'a>) -> Result<Model<'a>> {
        Ok(Model::MapReduce(RowIntervals::new(self, trial)))
    }
}

impl Judged for Scan {
    fn last_rounding(&self, _: usize) -> Tolerance {
        if self.fold == Fold::Sum { SUM } else { Tolerance::Exact }
    }

    fn model<'a>(&'a self, _: &'a Trial, _: Guide<'a>) -> Result<Model<'a>> {
        Ok(Model::Scan(self, OnceCell::new()))
    }
}

impl Judged for Sort {
    fn last_rounding(&self, _: usize) -> Tolerance {
        Tolerance::Exact
    }

    fn model<'a>(&'a self, _: &'a Trial, _: Guide<'a>) -> Result<Model<'a>> {
        Ok(Model::Sort(self))
    }
}

impl Judged for Gather {
    fn last_rounding(&self, _: usize) -> Tolerance {
        Tolerance::Exact
    }

    fn model<'a>(&'a self, _: &'a Trial, _: Guide<'a>) -> Result<Model<'a>> {
        Ok(Model::Exact)
    }
}

impl Judged for Scatter {
    fn last_rounding(&self, _: usize) -> Tolerance {
        Tolerance::Exact
    }

    fn model<'a>(&'a self, _: &'a Trial, _: Guide<'a>) -> Result<Model<'a>> {
        Ok(Model::Exact)
    }
}

impl Judged for Matmul {
    fn last_rounding(&self, answer: usize) -> Tolerance {
        of_root(&self.epilogue, answer)
    }

    fn model<'a>(&'a self, trial: &'a Trial, guide: Guide<'a>) -> Result<Model<'a>> {
        Product::new(&self.epilogue, self.terms(), trial, guide).map(Model::Product)
    }

    fn is_costly(&self) -> bool {
        true
    }
}

impl Judged for Conv {
    fn last_rounding(&self, answer: usize) -> Tolerance {
        of_root(&self.epilogue, answer)
    }

    fn model<'a>(&'a self, trial: &'a Trial, guide: Guide<'a>) -> Result<Model<'a>> {
        Product::new(&self.epilogue, self.terms(), trial, guide).map(Model::Product)
    }

    fn is_costly(&self) -> bool {
        true
    }
}

impl Judged for Dequantize {
    fn last_rounding(&self, _: usize) -> Tolerance {
        Tolerance::Exact
    }

    fn model<'a>(&'a self, _: &'a Trial, _: Guide<'a>) -> Result<Model<'a>> {
        Ok(Model::Exact)
    }
}

impl Judged for QuantizedMatmul {
    fn last_rounding(&self, answer: usize) -> Tolerance {
        of_root(&self.epilogue, answer)
    }

    fn model<'a>(&'a self, _: &'a Trial, _: Guide<'a>) -> Result<Model<'a>> {
        Ok(Model::Quantized(self))
    }

    fn is_costly(&self) -> bool {
        true
    }
}

impl Judged for Softmax {
    fn last_rounding(&self, _: usize) -> Tolerance {
        SUM
    }

    fn model<'a>(&'a self, _: &'a Trial, guide: Guide<'a>) -> Result<Model<'a>> {
        Ok(Model::Near(vec![rows::softmax(self, &guide.answers[0])]))
    }
}

impl Judged for Normalize {
    fn last_rounding(&self, _: usize) -> Tolerance {
        SUM
    }

    fn model<'a>(&'a self, trial: &'a Trial, _: Guide<'a>) -> Result<Model<'a>> {
        Ok(Model::Near(vec![rows::normalize(self, trial)]))
    }
}

impl Judged for Attention {
    fn last_rounding(&self, _: usize) -> Tolerance {
        SUM
    }

    fn model<'a>(&'a self, trial: &'a Trial, guide: Guide<'a>) -> Result<Model<'a>> {
        Ok(Model::Near(vec![attention::error_bound(self, trial, guide)?]))
    }

    fn is_costly(&self) -> bool {
        true
    }
}

impl Judged for AttentionBackward {
    fn last_rounding(&self, _: usize) -> Tolerance {
        SUM
    }

    fn model<'a>(&'a self, trial: &'a Trial, guide: Guide<'a>) -> Result<Model<'a>> {
        attention::error_bounds_backward(self, trial, guide).map(Model::Near)
    }

    fn is_costly(&self) -> bool {
        true
    }
}

impl Judged for Custom {
    fn last_rounding(&self, _: usize) -> Tolerance {
        Tolerance::Exact
    }

    fn model<'a>(&'a self, _: &'a Trial, guide: Guide<'a>) -> Result<Model<'a>> {
        Ok(Model::Near(guide.answers.iter().map(own_kernel).collect()))
    }

    fn is_costly(&self) -> bool {
        true
    }
}
