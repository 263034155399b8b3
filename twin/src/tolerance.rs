//! How far one float may be from another.

use approx::abs_diff_eq;
use twinsor_core::dtype::widened;
use twinsor_core::expr::{Binary, NodeRule, Unary};

use half::{bf16, f16};
use twinsor_core::{DType, Scalar};

/// How far a float may be from the right one. Integers and bools must always be equal.
///
/// The counts are of units in the last place of the arithmetic, f32 or f64. Where one is allowed,
/// an f16 or bf16 may also have been rounded the other way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tolerance {
    /// None.
    Exact,
    /// Of the value itself.
    Ulps(u32),
    /// Of the value or of 1, whichever is larger: for what is a difference of values near 1.
    Near(u32),
    /// Of the size of its terms, which is the same call on the inputs' absolute values.
    Terms(u32),
}

impl Tolerance {
    /// That of one node of an expression: what OpenCL C allows its own functions. The error of a
    /// product or a fold is bounded by its terms instead.
    pub fn of(rule: NodeRule) -> Self {
        use {Binary::*, Unary::*};
        Self::Ulps(match rule {
            NodeRule::Unary(Rsqrt | Log1p, _) => 2,
            NodeRule::Unary(Sqrt | Exp | Exp2 | Expm1 | Log | Log2 | Log10, _) => 3,
            NodeRule::Unary(Sin | Cos | Asin | Acos | Sinh | Cosh | Asinh | Acosh, _) => 4,
            NodeRule::Unary(Tan | Atan | Tanh | Atanh, _) => 5,
            NodeRule::Binary(Div | FloorDiv, _) => 3,
            NodeRule::Binary(Atan2, _) => 6,
            NodeRule::Unary(Erf, _) | NodeRule::Binary(Pow, _) => 16,
            NodeRule::Unary(Neg | Abs | Not | IsNan | Floor | Ceil | Round | Trunc, _)
            | NodeRule::Binary(
                Add | Sub | Mul | Rem | Fmod | Max | Min | And | Or | Xor | Shl | Shr,
                _,
            )
            | NodeRule::Binary(Eq | Ne | Lt | Le, _)
            | NodeRule::Input(_)
            | NodeRule::Scalar(_)
            | NodeRule::Product
            | NodeRule::Cast(_)
            | NodeRule::Select(_)
            | NodeRule::Fold(..)
            | NodeRule::Philox(_) => return Self::Exact,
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
pub(crate) struct Precision {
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
