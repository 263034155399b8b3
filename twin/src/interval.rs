//! The values that a correct device may give for one element, and how they pass through an
//! expression.
//!
//! This is interval arithmetic on the reference's own functions. A node is computed at the ends of
//! its operands' ranges and at the points between where a function may turn, and the result is
//! widened by the function's tolerance. So a last bit that tips a comparison makes both outcomes
//! allowed at that element, and at no other.

use std::cmp::Ordering;

use smallvec::SmallVec;
use twinsor_core::dtype::widened;
use twinsor_core::eval::compute;
use twinsor_core::expr::{Binary, Node, NodeId, NodeRule, Unary};
use twinsor_core::op::{Fused, Input};

use crate::host::element;
use crate::tolerance::{Precision, Tolerance};
use crate::trial::Trial;
use twinsor_core::{DType, Scalar};

const CAST: NodeRule = NodeRule::Cast(0);

/// A range of numbers, NaN, or both. Bools are the integers 0 and 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub range: Option<[Scalar; 2]>,
    pub nan: bool,
}

/// `value` as a float.
pub fn real(value: Scalar) -> f64 {
    match value {
        Scalar::Float(real) => real,
        Scalar::Integer(integer) => integer as f64,
        truth => f64::from(truth == Scalar::Bool(true)),
    }
}

/// The order of two numbers, in which the zeros are equal.
pub fn order(a: Scalar, b: Scalar) -> Ordering {
    match (a, b) {
        (Scalar::Integer(a), Scalar::Integer(b)) => a.cmp(&b),
        _ => real(a).partial_cmp(&real(b)).unwrap_or(Ordering::Equal),
    }
}

/// The order of two numbers, in which -0 comes before 0.
fn strict_order(a: &Scalar, b: &Scalar) -> Ordering {
    order(*a, *b).then_with(|| real(*a).total_cmp(&real(*b)))
}

impl Interval {
    pub const NOTHING: Self = Self { range: None, nan: false };

    pub fn only(value: Scalar) -> Self {
        let nan = real(value).is_nan();
        Self { range: (!nan).then_some([value; 2]), nan }
    }

    pub fn anything(dtype: DType) -> Self {
        let ends = [f64::NEG_INFINITY, f64::INFINITY];
        let range = match dtype {
            DType::Bool => [0, 1].map(Scalar::Integer),
            _ => ends.map(|end| compute(CAST, DType::F64, &[end.into()], dtype)),
        };
        Self { range: Some(range), nan: dtype.is_float() }
    }

    /// The floats of `dtype` that round from `low - error_bound` to `high + error_bound`, or from a
    /// flushed denormal. An error bound that is not finite allows anything.
    pub fn within([low, high]: [f64; 2], error_bound: f64, dtype: DType) -> Self {
        if !error_bound.is_finite() {
            return Self::anything(dtype);
        }
        let end = |end: f64| Self::only(compute(CAST, DType::F64, &[end.into()], dtype));
        end(low - error_bound).or(end(high + error_bound)).flushed(dtype)
    }

    /// The smallest set that holds both.
    pub fn or(self, other: Self) -> Self {
        let range = match (self.range, other.range) {
            (Some([a, b]), Some([c, d])) => {
                Some([std::cmp::min_by(a, c, strict_order), std::cmp::max_by(b, d, strict_order)])
            }
            (a, b) => a.or(b),
        };
        Self { range, nan: self.nan || other.nan }
    }

    /// With the zero that a device may put for a value that is denormal in the arithmetic.
    pub fn flushed(self, dtype: DType) -> Self {
        let smallest = Precision::of(widened(dtype)).smallest_normal;
        self.range.into_iter().flatten().fold(self, |interval, end| match end {
            Scalar::Float(end) if end != 0.0 && end.abs() < smallest => {
                interval.or(Self::only(0f64.copysign(end).into()))
            }
            _ => interval,
        })
    }

    pub fn contains(&self, value: Scalar) -> bool {
        if real(value).is_nan() {
            return self.nan;
        }
        self.range
            .is_some_and(|[low, high]| order(low, value).is_le() && order(value, high).is_le())
    }

    /// Whether it holds more than one number.
    fn is_wide(&self) -> bool {
        self.range.is_some_and(|[low, high]| order(low, high).is_ne())
    }

    /// Its ends, those of `marks` that lie between, and NaN if that is allowed.
    fn points(&self, marks: &[Scalar]) -> SmallVec<[Scalar; 4]> {
        let mut points = SmallVec::new();
        if let Some([low, high]) = self.range {
            points.push(low);
            if strict_order(&low, &high).is_ne() {
                points.push(high);
                let inside = |mark: &&Scalar| {
                    strict_order(&low, mark).is_lt() && strict_order(mark, &high).is_lt()
                };
                points.extend(marks.iter().filter(inside).copied());
            }
        }
        points.extend(self.nan.then_some(f64::NAN.into()));
        points
    }

    /// What `rule` may give as `dtype`, from `operands` of which the first has the dtype `from`.
    pub fn of_node(rule: NodeRule, from: DType, operands: &[Self], dtype: DType) -> Self {
        if let (NodeRule::Select(_), [condition, on_true, on_false]) = (rule, operands) {
            let taken = [(1, on_true), (0, on_false)].into_iter();
            let taken = taken.filter(|&(truth, _)| condition.contains(Scalar::Integer(truth)));
            let taken = taken.map(|(_, &branch)| Self::of_node(CAST, dtype, &[branch], dtype));
            return taken.fold(Self::NOTHING, Self::or);
        }
        let is_wide = operands.iter().any(Self::is_wide);
        if is_wide && jumps(rule, from, operands) {
            return Self::anything(dtype);
        }
        let (Tolerance::Ulps(count), true) = (Tolerance::of(rule), dtype.is_float()) else {
            let mut interval = Self::at_points(rule, from, operands, dtype).flushed(dtype);
            // Which zero is the larger one is not laid down.
            if matches!(rule, NodeRule::Binary(Binary::Max | Binary::Min, _))
                && dtype.is_float()
                && operands.iter().all(|operand| operand.contains(0.0.into()))
            {
                interval = interval.or(Self::only(0.0.into())).or(Self::only((-0.0).into()));
            }
            return interval;
        };
        let exact = Self::at_points(rule, from, operands, DType::F64);
        let Some(ends) = exact.range else { return exact };
        // A wave may crest between two points, by this much at most.
        let crest = match (rule, operands[0].range) {
            (NodeRule::Unary(Unary::Sin | Unary::Cos, _), Some([low, high])) if is_wide => {
                ((real(high) - real(low)).powi(2) / 8.0).min(2.0)
            }
            _ => 0.0,
        };
        let computed = Precision::of(widened(dtype));
        ends.map(real).into_iter().fold(Self { range: None, ..exact }, |interval, end| {
            let unit = if end.is_finite() && end != 0.0 { computed.unit(end) } else { 0.0 };
            interval.or(Self::within([end; 2], (f64::from(count) + 0.5) * unit + crest, dtype))
        })
    }

    /// The hull of `rule` at every combination of its operands' telling points.
    fn at_points(rule: NodeRule, from: DType, operands: &[Self], dtype: DType) -> Self {
        let mut marks = SmallVec::<[Scalar; 8]>::new();
        if from.is_float() {
            marks.extend([-1.0, -0.0, 0.0, 1.0].map(Scalar::Float));
        } else {
            marks.push(Scalar::Integer(0));
        }
        if matches!(rule, NodeRule::Binary(Binary::Eq | Binary::Ne, _)) {
            marks.extend(operands.iter().filter_map(|operand| operand.range).flatten());
        }
        let points: SmallVec<[_; 2]> =
            operands.iter().map(|interval| interval.points(&marks)).collect();
        let mut interval = Self::NOTHING;
        for mut combination in 0..points.iter().map(|points| points.len()).product() {
            let mut values = [Scalar::Integer(0); 6];
            for (value, points) in values.iter_mut().zip(&points) {
                (*value, combination) =
                    (points[combination % points.len()], combination / points.len());
            }
            interval = interval.or(Self::only(compute(rule, from, &values, dtype)));
        }
        interval
    }

    /// What each node of `fused` may be at a row-major position, where its product may be `product`.
    pub fn of_nodes(fused: &Fused, trial: &Trial, position: usize, product: Self) -> Vec<Self> {
        let mut nodes = vec![product; fused.expr.nodes.len()];
        for id in 0..nodes.len() {
            Self::update(&mut nodes, id as NodeId, fused, trial, position);
        }
        nodes
    }

    /// Finds what the node `id` of `fused` may be at a row-major position, from the earlier `nodes`. A
    /// product or a fold stays as it is.
    pub fn update(nodes: &mut [Self], id: NodeId, fused: &Fused, trial: &Trial, position: usize) {
        let Node { rule, dtype } = fused.expr.nodes[usize::from(id)];
        nodes[usize::from(id)] = match rule {
            NodeRule::Input(input) => {
                let Input { slot, dtype, layout } = &fused.inputs[usize::from(input)];
                let address = layout.address(position);
                let stored = |slot: usize| element(&trial.buffers[slot].bytes, *dtype, address);
                Self::only(slot.map_or(address.into(), stored)).flushed(*dtype)
            }
            NodeRule::Scalar(scalar) => {
                Self::only(fused.scalars[usize::from(scalar)].scalar()).flushed(dtype)
            }
            NodeRule::Product | NodeRule::Fold(..) => return,
            NodeRule::Cast(_)
            | NodeRule::Unary(..)
            | NodeRule::Binary(..)
            | NodeRule::Select(_)
            | NodeRule::Philox(_) => {
                let ids = rule.operands();
                let operands: SmallVec<[_; 3]> =
                    ids.iter().map(|&id| nodes[usize::from(id)]).collect();
                Self::of_node(rule, fused.expr.dtype(ids[0]), &operands, dtype)
            }
        };
    }
}

/// Whether `rule` may leave, between the telling points of `operands`, the hull of what it gives at
/// them.
fn jumps(rule: NodeRule, from: DType, operands: &[Interval]) -> bool {
    use Binary::*;
    let ends = |index: usize| operands[index].range.map_or([0.0; 2], |ends| ends.map(real));
    match rule {
        NodeRule::Unary(Unary::Tan, _) => {
            let [low, high] = ends(0);
            high - low > 3.0 || low.tan() > high.tan()
        }
        NodeRule::Binary(Rem | Fmod, ids) => {
            let quotient = NodeRule::Binary(FloorDiv, ids);
            !from.is_float() || Interval::at_points(quotient, from, operands, DType::F64).is_wide()
        }
        NodeRule::Binary(Pow, _) => ends(0)[0] < 0.0 && operands[1].is_wide(),
        NodeRule::Binary(And | Or | Xor | Shl | Shr, _) | NodeRule::Philox(_) => {
            from != DType::Bool
        }
        _ => false,
    }
}
