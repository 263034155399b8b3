//! How far rounding can take a sum or a product of many terms.

use twinsor_core::dtype::widened;
use twinsor_core::expr::NodeRule;
use twinsor_core::op::Fold;

use crate::interval::{Interval, real};
use crate::tolerance::Precision;
use twinsor_core::DType;

/// What the error of a sum depends on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terms {
    pub count: usize,
    /// The sum of their absolute values.
    pub size: f64,
    /// The largest absolute value that the sum takes on its way.
    pub peak: f64,
}

impl Terms {
    /// The error allowed to a sum of `dtype` values that may add one term after another, or infinity
    /// if it may overflow.
    ///
    /// Roundings of either sign grow like a random walk. Those of like terms all lean one way, each by
    /// at most half a unit of the sum so far, which is a quarter of a unit of its peak on average.
    pub fn error_bound(self, dtype: DType) -> f64 {
        let (count, arithmetic) = (self.count as f64, Precision::of(widened(dtype)));
        if self.size >= arithmetic.largest {
            return f64::INFINITY;
        }
        let [size, peak] = [self.size, self.peak].map(|value| value * arithmetic.epsilon);
        (16.0 + count.sqrt()) * size + count / 4.0 * peak + count * arithmetic.smallest_normal
    }

    /// The relative error allowed to a sum of `count` terms of one sign.
    pub fn relative_error_bound(count: usize, dtype: DType) -> f64 {
        Self { count, size: 1.0, peak: 1.0 }.error_bound(dtype)
    }
}

/// A fold in progress, of terms that each have a tolerance interval.
pub struct Running {
    fold: Fold,
    dtype: DType,
    /// The fold without rounding. Only the infinities and NaNs of a float sum.
    value: Interval,
    terms: Terms,
    /// The lowest and the highest sum of the finite terms, each with what its rounding has lost.
    sums: [(f64, f64); 2],
    /// The products of the factors' magnitudes above 1, and of those between 0 and 1.
    extremes: [f64; 2],
}

impl Running {
    /// A fold of `dtype` values.
    pub fn new(fold: Fold, dtype: DType) -> Self {
        let (terms, sums) = Default::default();
        Self { fold, dtype, value: Interval::NOTHING, terms, sums, extremes: [1.0; 2] }
    }

    pub fn push(&mut self, mut term: Interval) {
        let is_float = self.dtype.is_float();
        if let Some(ends) = term.range.map(|ends| ends.map(real))
            && ends.iter().all(|end| end.is_finite())
            && is_float
        {
            let magnitude = ends[0].abs().max(ends[1].abs());
            if self.fold == Fold::Sum {
                for ((sum, lost), end) in self.sums.iter_mut().zip(ends) {
                    let (addend, before) = (end + *lost, *sum);
                    *sum += addend;
                    *lost = addend - (*sum - before);
                }
                self.terms.size += magnitude;
                self.terms.peak = self.terms.peak.max(self.sums[0].0.abs());
                term.range = Some([0.0.into(); 2]);
            } else if magnitude > 0.0 {
                self.extremes[usize::from(magnitude < 1.0)] *= magnitude;
            }
        }
        let exact = if is_float { DType::F64 } else { widened(self.dtype) };
        self.value = match self.terms.count {
            0 => term,
            _ => {
                let rule = NodeRule::Binary(self.fold.function(), [0; 2]);
                Interval::of_node(rule, exact, &[self.value, term], exact)
            }
        };
        self.terms.count += 1;
    }

    /// What the fold so far may be as `dtype`. Unless it may be taken `in_turn`, a sum's error must
    /// grow much more slowly than its length.
    pub fn interval(&self, dtype: DType, in_turn: bool) -> Interval {
        let Some([low, high]) = self.value.range.map(|ends| ends.map(real)) else {
            return self.value;
        };
        let arithmetic = Precision::of(widened(dtype));
        let rounded = match self.fold {
            Fold::Sum if dtype.is_float() => {
                let peak = if in_turn { self.terms.peak } else { 0.0 };
                let ends = [low + self.sums[0].0, high + self.sums[1].0];
                Interval::within(ends, Terms { peak, ..self.terms }.error_bound(dtype), dtype)
            }
            Fold::Prod if dtype.is_float() => {
                // In some order of the factors, it would overflow or underflow on the way.
                let [large, small] = self.extremes;
                if large >= arithmetic.largest || small < arithmetic.smallest_normal {
                    return Interval::anything(dtype);
                }
                let finite = [low, high].into_iter().filter(|end| end.is_finite());
                let size = finite.fold(0.0, |size, end| end.abs().max(size));
                let error_bound = self.terms.count as f64 * arithmetic.epsilon * size;
                Interval::within([low, high], error_bound, dtype)
            }
            _ => Interval::of_node(NodeRule::Cast(0), self.dtype, &[self.value], dtype),
        };
        Interval { nan: rounded.nan || self.value.nan, ..rounded }
    }
}
