//! What each op may rightly give, element by element.
//!
//! Bounds are drawn around the answers of a *guide*: the reference, or for a first look at a costly
//! op, the second device. A faulty guide puts the other device out of bounds, and the reference is
//! then asked.

use std::cell::OnceCell;

use twinsor_core::RawDevice;
use twinsor_core::dtype::widened;
use twinsor_core::op::{Fused, Map, QuantizedMatmul, Reduce, Reduction, Scan, Sort};

use crate::host::Host;
use crate::interval::{Interval, order, real};
use crate::map_reduce::RowIntervals;
use crate::products::Product;
use crate::sums::Running;
use crate::tolerance::Precision;
use crate::trial::{Answers, Trial};
use crate::{quantized, rules};
use twinsor_core::{DType, Result, Scalar};

/// Nothing is known of a user's own kernel, so its floats may be off by this many units in the last
/// place of the largest of them.
const OWN_KERNEL_ULPS: f64 = 256.0;

/// A device that bounds are drawn around, with its answers.
#[derive(Clone, Copy)]
pub struct Guide<'a> {
    pub device: &'a RawDevice,
    pub answers: &'a Answers,
    /// Whether the devices that are judged may multiply f32 in TF32.
    pub tf32: bool,
    /// Whether it is the reference, which sums in f64.
    pub is_reference: bool,
}

impl Guide<'_> {
    /// The relative error of a term of `dtype`, if its two operands may be cut to TF32's 10 fraction bits.
    pub fn tf32_error(self, dtype: DType) -> f64 {
        if self.tf32 && widened(dtype) == DType::F32 { 1.0 / 512.0 } else { 0.0 }
    }
}

/// How the tolerance intervals of an op's answers are found. An answer that a model does not cover,
/// such as the bytes around an output, must be the guide's.
pub enum Model<'a> {
    /// They are the guide's.
    Exact,
    /// For each answer of floats, how far each element may be from the guide's.
    Near(Vec<Vec<f64>>),
    /// The answers are the outputs of each in turn.
    Maps(&'a [Map]),
    Reduce(&'a Reduce),
    MapReduce(RowIntervals<'a>),
    /// With the tolerance intervals, once they are needed.
    Scan(&'a Scan, OnceCell<Vec<Interval>>),
    Sort(&'a Sort),
    Product(Product<'a>),
    Quantized(&'a QuantizedMatmul),
    /// See [`Model::each`].
    Each(Box<dyn Fn(usize, usize) -> Option<Interval> + 'a>),
}

impl<'a> Model<'a> {
    /// `interval` gives that of an answer's element at a row-major position, or nothing if it must be the guide's.
    pub fn each(interval: impl Fn(usize, usize) -> Option<Interval> + 'a) -> Self {
        Self::Each(Box::new(interval))
    }
}

/// The tolerance intervals of a trial's outputs.
pub struct Bounds<'a> {
    trial: &'a Trial,
    guide: Guide<'a>,
    model: Model<'a>,
}

impl<'a> Bounds<'a> {
    pub fn new(trial: &'a Trial, guide: Guide<'a>) -> Result<Self> {
        Ok(Self { trial, guide, model: rules::of(&trial.op).model(trial, guide)? })
    }

    /// Whether each of `values` may stand at a row-major `position` of the answer of that number.
    pub fn allow(&self, answer: usize, position: usize, values: [Scalar; 2]) -> [bool; 2] {
        let (trial, guided) = (self.trial, &self.guide.answers[answer]);
        let (expected, dtype) = (guided.get(position), guided.dtype);
        let root = |fused: &Fused, number: usize, product| {
            Interval::of_nodes(fused, trial, position, product)
                [usize::from(fused.expr.roots[number])]
        };
        let interval = match &self.model {
            Model::Product(product) => root(product.epilogue, answer, product.interval(position)),
            Model::Quantized(op) => {
                root(&op.epilogue, answer, quantized::interval(op, trial, position))
            }
            Model::Maps(maps) => match rules::output_among(maps, answer) {
                Some((map, output)) => root(&maps[map].values, output, Interval::NOTHING),
                None => Interval::only(expected),
            },
            Model::Reduce(op) => return reduced(op, trial, position, values),
            Model::MapReduce(rows) => {
                rows.interval(answer, position).unwrap_or(Interval::only(expected))
            }
            Model::Scan(op, interval) => interval.get_or_init(|| scanned(op, trial))[position],
            Model::Each(interval) => {
                interval(answer, position).unwrap_or(Interval::only(expected).flushed(dtype))
            }
            Model::Sort(op) if self.ties_by_flushing(op, position) => Interval::anything(dtype),
            Model::Near(error_bound) if dtype.is_float() && answer < error_bound.len() => {
                // The guide's answer has been rounded to a half already, perhaps the other way.
                let rounded = dtype != widened(dtype) && real(expected).is_finite();
                let unit = if rounded { Precision::of(dtype).unit(real(expected)) } else { 0.0 };
                Interval::within([real(expected); 2], error_bound[answer][position] + unit, dtype)
            }
            Model::Exact | Model::Near(_) | Model::Sort(_) => {
                Interval::only(expected).flushed(dtype)
            }
        };
        values.map(|value| interval.contains(value))
    }

    /// Whether the value that belongs at `position` has others in its row that differ from it only
    /// until denormals are flushed.
    fn ties_by_flushing(&self, op: &Sort, position: usize) -> bool {
        let smallest = Precision::of(widened(op.input.dtype)).smallest_normal;
        let magnitude = |position| real(self.guide.answers[0].get(position)).abs();
        let length = op.input.layout.shape[1];
        let mut row = (0..length).map(|i| magnitude(position / length * length + i));
        magnitude(position) < smallest && row.any(|other| other > 0.0 && other < smallest)
    }
}

pub fn own_kernel(answer: &Host) -> Vec<f64> {
    if !answer.dtype.is_float() {
        return Vec::new();
    }
    let count = answer.shape.iter().product();
    let magnitudes = (0..count).map(|position| real(answer.get(position)).abs());
    let largest = magnitudes.filter(|magnitude| magnitude.is_finite()).fold(0.0, f64::max);
    vec![OWN_KERNEL_ULPS * Precision::of(widened(answer.dtype)).unit(largest); count]
}

fn reduced(op: &Reduce, trial: &Trial, position: usize, values: [Scalar; 2]) -> [bool; 2] {
    let length = op.shape.iter().product::<usize>() / op.output.layout.numel();
    let root = op.values.expr.roots[0];
    let terms = (position * length..(position + 1) * length).map(|term| {
        Interval::of_nodes(&op.values, trial, term, Interval::NOTHING)[usize::from(root)]
    });
    if let Reduction::Fold(fold) = op.reduction {
        let mut running = Running::new(fold, op.values.expr.dtype(root));
        terms.for_each(|term| running.push(term));
        let interval = running.interval(op.output.dtype, false);
        return values.map(|value| interval.contains(value));
    }
    let terms: Vec<_> = terms.collect();
    values.map(|value| {
        let Scalar::Integer(index) = value else { return false };
        let index = usize::try_from(index).ok().filter(|&index| index < length);
        index.is_some_and(|index| may_win(&terms, index, op.reduction == Reduction::ArgMax))
    })
}

/// Whether term `index` may be the first NaN, or else the first of the `largest` or the smallest.
fn may_win(terms: &[Interval], index: usize, largest: bool) -> bool {
    if terms[index].nan {
        return terms[..index].iter().all(|earlier| earlier.range.is_some());
    }
    let Some(best) = terms[index].range.map(|ends| ends[usize::from(largest)]) else {
        return false;
    };
    terms.iter().enumerate().all(|(other, term)| {
        term.range.is_some_and(|ends| {
            let lead = order(best, ends[usize::from(!largest)]);
            let lead = if largest { lead } else { lead.reverse() };
            lead.is_gt() || lead.is_eq() && index <= other
        })
    })
}

fn scanned(op: &Scan, trial: &Trial) -> Vec<Interval> {
    let (length, inner) = (op.input.layout.shape[1], op.input.layout.shape[2]);
    let mut interval = vec![Interval::NOTHING; op.input.layout.numel()];
    for lane in 0..interval.len() / length {
        let fresh = || Running::new(op.fold, op.input.dtype);
        let mut running = fresh();
        for position in (0..length).map(|i| (lane / inner * length + i) * inner + lane % inner) {
            if op.restarts.as_ref().is_some_and(|flags| real(trial.get(flags, position)) != 0.0) {
                running = fresh();
            }
            running.push(Interval::only(trial.get(&op.input, position)).flushed(op.input.dtype));
            interval[position] = running.interval(op.output.dtype, true);
        }
    }
    interval
}
