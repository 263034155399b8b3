//! Comparing two results, element by element.

use approx::abs_diff_eq;
use twinsor_core::dtype::widened;
use twinsor_core::expr::{Binary, Rule, Unary};

use super::host::Host;
use crate::{DType, Scalar, bf16, f16};

/// How far a float may be from the right one. Integers and bools must always be equal.
///
/// The counts are of units in the last place of the arithmetic, f32 or f64. Where one is allowed,
/// an f16 or bf16 may also have been rounded the other way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tolerance {
    Exact,
    /// Of the value itself.
    Ulps(u32),
    /// Of the value or of 1, whichever is larger: for what is a difference of values near 1.
    Near(u32),
    /// Of the size of its terms, which is the same call on the inputs' absolute values.
    Terms(u32),
}

/// The worst error of `found`, in units in the last place of its dtype, or else its first wrong
/// element. `terms` is as [`Tolerance::Terms`] describes it.
pub fn compare(
    found: &Host,
    expected: &Host,
    tolerance: Tolerance,
    terms: Option<&Host>,
) -> Result<f64, String> {
    let kind = |host: &Host| format!("{} {:?}", host.dtype, host.shape);
    if (found.dtype, &found.shape) != (expected.dtype, &expected.shape) {
        return Err(format!("it is {}, not {}", kind(found), kind(expected)));
    }
    let (mut worst, mut first, mut wrong) = (0.0, None, 0);
    for position in unequal(found, expected) {
        let error = match (found.get(position), expected.get(position)) {
            (Scalar::Float(value), Scalar::Float(right)) => {
                let terms = terms.map(|terms| terms.get(position));
                tolerance.error(value, right, terms, found.dtype)
            }
            (value, right) => (value == right).then_some(0.0),
        };
        match error {
            Some(error) => worst = error.max(worst),
            None => (first, wrong) = (first.or(Some(position)), wrong + 1),
        }
    }
    let Some(position) = first else { return Ok(worst) };
    Err(format!(
        "element {:?} of {} is {}, not {} ({wrong} of {} are wrong, at {tolerance:?})",
        found.index(position),
        kind(found),
        shown(found.get(position), found.dtype),
        shown(expected.get(position), found.dtype),
        found.bytes.len() / found.width(),
    ))
}

/// The positions at which two results of one shape and dtype have different bits.
pub fn unequal(a: &Host, b: &Host) -> impl Iterator<Item = usize> {
    const BLOCK: usize = 64;
    let width = a.width();
    let blocks = a.bytes.chunks(BLOCK * width).zip(b.bytes.chunks(BLOCK * width));
    blocks.enumerate().filter(|(_, (a, b))| a != b).flat_map(move |(block, (a, b))| {
        let elements = (block * BLOCK..).zip(a.chunks(width).zip(b.chunks(width)));
        elements.filter(|(_, (a, b))| a != b).map(|(position, _)| position)
    })
}

/// An element in the fewest digits that tell it from its neighbours.
pub fn shown(value: Scalar, dtype: DType) -> String {
    match value {
        Scalar::Float(value) if dtype == DType::F64 => format!("{value:?}"),
        Scalar::Float(value) => format!("{:?}", value as f32),
        integer => integer.to_string(),
    }
}

impl Tolerance {
    /// That of one node of an expression: what OpenCL C allows its own functions.
    pub fn of(rule: Rule) -> Self {
        use {Binary::*, Unary::*};
        Self::Ulps(match rule {
            Rule::Unary(Rsqrt | Log1p, _) => 2,
            Rule::Unary(Sqrt | Exp | Exp2 | Expm1 | Log | Log2 | Log10, _) => 3,
            Rule::Unary(Sin | Cos | Asin | Acos | Sinh | Cosh | Asinh | Acosh, _) => 4,
            Rule::Unary(Tan | Atan | Tanh | Atanh, _) => 5,
            Rule::Binary(Div | FloorDiv, _) => 3,
            Rule::Binary(Atan2, _) => 6,
            Rule::Unary(Erf, _) | Rule::Binary(Pow, _) => 16,
            _ => return Self::Exact,
        })
    }

    /// The error of a float in units in the last place of `dtype`, if it is allowed.
    pub fn error(
        self,
        found: f64,
        expected: f64,
        terms: Option<Scalar>,
        dtype: DType,
    ) -> Option<f64> {
        if found == expected || found.is_nan() && expected.is_nan() {
            return Some(0.0);
        }
        let (stored, computed) = (Precision::of(dtype), Precision::of(widened(dtype)));
        if found == 0.0 && expected.abs() < computed.smallest_normal
            || expected == 0.0 && found.abs() < computed.smallest_normal
        {
            return Some(0.0);
        }
        let (count, size) = match (self, terms) {
            _ if !found.is_finite() || !expected.is_finite() => return None,
            (Self::Exact, _) => return None,
            (Self::Near(count), _) => (count, expected.abs().max(1.0)),
            (Self::Terms(count), Some(Scalar::Float(terms))) if terms.is_finite() => {
                (count, expected.abs().max(terms.abs()))
            }
            (Self::Ulps(count) | Self::Terms(count), _) => (count, expected.abs()),
        };
        let rounding = if dtype == widened(dtype) { 0.0 } else { stored.unit(expected) };
        let allowed = f64::from(count) * computed.unit(size) + rounding;
        abs_diff_eq!(found, expected, epsilon = allowed)
            .then(|| (found - expected).abs() / stored.unit(size))
    }
}

/// The limits of a float dtype.
pub struct Precision {
    pub epsilon: f64,
    pub smallest_normal: f64,
    pub largest: f64,
}

impl Precision {
    pub fn of(dtype: DType) -> Self {
        let [epsilon, smallest_normal, largest] = match dtype {
            DType::F16 => [f16::EPSILON, f16::MIN_POSITIVE, f16::MAX].map(f64::from),
            DType::BF16 => [bf16::EPSILON, bf16::MIN_POSITIVE, bf16::MAX].map(f64::from),
            DType::F32 => [f32::EPSILON, f32::MIN_POSITIVE, f32::MAX].map(f64::from),
            _ => [f64::EPSILON, f64::MIN_POSITIVE, f64::MAX],
        };
        Self { epsilon, smallest_normal, largest }
    }

    /// The distance from `value` to the next number away from 0.
    pub fn unit(&self, value: f64) -> f64 {
        const EXPONENT: u64 = f64::INFINITY.to_bits();
        f64::from_bits(value.to_bits() & EXPONENT).max(self.smallest_normal) * self.epsilon
    }
}

#[cfg(test)]
mod tests {
    use super::Tolerance::*;
    use super::*;

    fn agree(dtype: DType, found: f64, expected: f64, tolerance: Tolerance) -> bool {
        let host = |value| Host::of_reals(dtype, &[1], [value].into_iter());
        compare(&host(found), &host(expected), tolerance, Some(&host(1024.0))).is_ok()
    }

    #[test]
    fn a_tolerance_ends_at_its_count() {
        let unit = f64::from(f32::EPSILON);
        for (tolerance, expected, allowed) in [
            (Exact, 1.0, 0.0),
            (Ulps(3), 1.5, 3.0 * unit),
            (Near(3), 0.001, 3.0 * unit),
            (Terms(3), 1.0, 3.0 * 1024.0 * unit),
        ] {
            assert!(agree(DType::F32, expected + allowed * 0.99, expected, tolerance));
            assert!(!agree(DType::F32, expected + allowed + unit, expected, tolerance));
        }
    }

    #[test]
    fn a_half_may_round_the_other_way_unless_it_is_exact() {
        assert!(agree(DType::F16, 1025.0, 1024.0, Ulps(16)));
        assert!(!agree(DType::F16, 1026.0, 1024.0, Ulps(16)));
        assert!(!agree(DType::F16, 1025.0, 1024.0, Exact));
    }

    #[test]
    fn nan_and_infinity_match_only_themselves() {
        let values = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f32::MAX.into(), 0.0];
        for (i, found) in values.into_iter().enumerate() {
            for (j, expected) in values.into_iter().enumerate() {
                assert_eq!(agree(DType::F32, found, expected, Terms(16)), i == j);
            }
        }
    }

    #[test]
    fn only_what_is_denormal_in_the_arithmetic_may_be_flushed() {
        assert!(agree(DType::F32, 0.0, 1e-40, Exact));
        assert!(!agree(DType::F32, 0.0, 1e-37, Ulps(16)));
        assert!(!agree(DType::F16, 0.0, 1e-6, Ulps(16)));
    }

    #[test]
    fn integers_are_compared_in_all_their_bits() {
        let host = |value| Host::of_integers(DType::I64, &[1], [value].into_iter());
        assert!(compare(&host(i64::MAX - 1), &host(i64::MAX), Ulps(16), None).is_err());
    }
}
