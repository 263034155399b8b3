//! What each op may legally give, element by element.
//!
//! Bounds are drawn around the answers of a *guide*: the reference, or for a first look at a costly
//! op, the second device. A faulty guide puts the other device out of bounds, and the reference is
//! then asked.

use std::cell::OnceCell;

use twinsor_core::RawDevice;
use twinsor_core::dtype::widened;
use twinsor_core::op::{Fused, Op, Reduce, Reduction, Scan, Sort};

use super::legal::{Legal, order, real};
use super::products::Product;
use super::sums::Running;
use super::trial::{Answers, Trial};
use super::{attention, numerics, rows};
use crate::parity::host::Host;
use crate::parity::tolerance::Precision;
use crate::{DType, Result, Scalar};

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
    /// The relative error of a term of `dtype`, if its two factors may be cut to TF32's 10 fraction bits.
    pub fn tf32_error(self, dtype: DType) -> f64 {
        if self.tf32 && widened(dtype) == DType::F32 { 1.0 / 512.0 } else { 0.0 }
    }
}

/// The legal values of a trial's outputs.
pub struct Bounds<'a> {
    trial: &'a Trial,
    guide: Guide<'a>,
    product: Option<Product<'a>>,
    /// How far each element may be from the guide's, for the ops that are judged in that way.
    slack: Vec<Vec<f64>>,
    scanned: OnceCell<Vec<Legal>>,
}

impl<'a> Bounds<'a> {
    pub fn new(trial: &'a Trial, guide: Guide<'a>) -> Result<Self> {
        let slack = match &trial.op {
            Op::Softmax(op) => vec![rows::softmax(op, &guide.answers[0])],
            Op::Normalize(op) => vec![rows::normalize(op, trial)],
            Op::Attention(op) => vec![attention::slack(op, trial, guide)?],
            Op::Custom(_) => guide.answers.iter().map(own_kernel).collect(),
            op => numerics::of(op).map_or(Ok(Vec::new()), |op| op.slack(trial, guide))?,
        };
        let product = Product::of(trial, guide)?;
        Ok(Self { trial, guide, product, slack, scanned: OnceCell::new() })
    }

    /// Whether each of `values` may stand at a row-major `position` of the answer of that number.
    pub fn allow(&self, answer: usize, position: usize, values: [Scalar; 2]) -> [bool; 2] {
        let (trial, guided) = (self.trial, &self.guide.answers[answer]);
        let (expected, dtype) = (guided.get(position), guided.dtype);
        let root = |fused: &Fused, product| {
            Legal::of_nodes(fused, trial, position, product)[usize::from(fused.expr.roots[answer])]
        };
        let legal = match (&trial.op, &self.product, self.slack.get(answer)) {
            (_, Some(product), _) => root(product.epilogue, product.legal(position)),
            (Op::Map(op), ..) if answer < op.outputs.len() => root(&op.values, Legal::NOTHING),
            (Op::Reduce(op), ..) => return reduced(op, trial, position, values),
            (Op::Scan(op), ..) => self.scanned.get_or_init(|| scanned(op, trial))[position],
            (Op::Sort(op), ..) if self.ties_by_flushing(op, position) => Legal::anything(dtype),
            (.., Some(slack)) if dtype.is_float() => {
                // The guide's answer has been rounded to a half already, perhaps the other way.
                let rounded = dtype != widened(dtype) && real(expected).is_finite();
                let unit = if rounded { Precision::of(dtype).unit(real(expected)) } else { 0.0 };
                Legal::within([real(expected); 2], slack[position] + unit, dtype)
            }
            _ => Legal::only(expected).flushed(dtype),
        };
        values.map(|value| legal.contains(value))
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

fn own_kernel(answer: &Host) -> Vec<f64> {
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
    let terms = (position * length..(position + 1) * length)
        .map(|term| Legal::of_nodes(&op.values, trial, term, Legal::NOTHING)[usize::from(root)]);
    if let Reduction::Fold(fold) = op.reduction {
        let mut running = Running::new(fold, op.values.expr.dtype(root));
        terms.for_each(|term| running.push(term));
        let legal = running.legal(op.output.dtype, false);
        return values.map(|value| legal.contains(value));
    }
    let terms: Vec<_> = terms.collect();
    values.map(|value| {
        let Scalar::Integer(index) = value else { return false };
        let index = usize::try_from(index).ok().filter(|&index| index < length);
        index.is_some_and(|index| may_win(&terms, index, op.reduction == Reduction::ArgMax))
    })
}

/// Whether term `index` may be the first NaN, or else the first of the `largest` or the smallest.
fn may_win(terms: &[Legal], index: usize, largest: bool) -> bool {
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

fn scanned(op: &Scan, trial: &Trial) -> Vec<Legal> {
    let (length, inner) = (op.input.layout.shape[1], op.input.layout.shape[2]);
    let mut legal = vec![Legal::NOTHING; op.input.layout.numel()];
    for lane in 0..legal.len() / length {
        let fresh = || Running::new(op.fold, op.input.dtype);
        let mut running = fresh();
        for position in (0..length).map(|i| (lane / inner * length + i) * inner + lane % inner) {
            if op.restarts.as_ref().is_some_and(|flags| real(trial.get(flags, position)) != 0.0) {
                running = fresh();
            }
            running.push(Legal::only(trial.get(&op.input, position)).flushed(op.input.dtype));
            legal[position] = running.legal(op.output.dtype, true);
        }
    }
    legal
}
