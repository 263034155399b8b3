//! The functions of an expression's nodes, on f64 and i64.
//!
//! The caller narrows each result to its dtype. For `+ - * /` and the square root, rounding an f64
//! result gives exactly what f32 arithmetic does. `libm` gives the same bits on every platform.

use crate::DType;
use crate::expr::{Binary, Unary};

use super::Value;

/// `function` on values of `dtype`.
#[inline]
pub fn unary(function: Unary, dtype: DType) -> fn(Value) -> Value {
    macro_rules! real {
        ($function:expr) => {
            |x| $function(x.real()).into()
        };
    }
    match function {
        Unary::Neg if !dtype.is_float() => |x| x.integer().wrapping_neg().into(),
        Unary::Abs if !dtype.is_float() => |x| x.integer().wrapping_abs().into(),
        Unary::Not => |x| (!x.integer()).into(),
        Unary::Neg => |x| (-x.real()).into(),
        Unary::Rsqrt => |x| x.real().sqrt().recip().into(),
        Unary::Abs => real!(f64::abs),
        Unary::IsNan => real!(f64::is_nan),
        Unary::Floor => real!(f64::floor),
        Unary::Ceil => real!(f64::ceil),
        Unary::Round => real!(f64::round_ties_even),
        Unary::Trunc => real!(f64::trunc),
        Unary::Sqrt => real!(f64::sqrt),
        Unary::Exp => real!(libm::exp),
        Unary::Exp2 => real!(libm::exp2),
        Unary::Expm1 => real!(libm::expm1),
        Unary::Log => real!(libm::log),
        Unary::Log2 => real!(libm::log2),
        Unary::Log10 => real!(libm::log10),
        Unary::Log1p => real!(libm::log1p),
        Unary::Sin => real!(libm::sin),
        Unary::Cos => real!(libm::cos),
        Unary::Tan => real!(libm::tan),
        Unary::Asin => real!(libm::asin),
        Unary::Acos => real!(libm::acos),
        Unary::Atan => real!(libm::atan),
        Unary::Sinh => real!(libm::sinh),
        Unary::Cosh => real!(libm::cosh),
        Unary::Tanh => real!(libm::tanh),
        Unary::Asinh => real!(libm::asinh),
        // libm's gives a number for large negative arguments.
        Unary::Acosh => real!(|x: f64| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
        Unary::Atanh => real!(libm::atanh),
        Unary::Erf => real!(libm::erf),
    }
}

/// `function` on values of `dtype`.
#[inline]
pub fn binary(function: Binary, dtype: DType) -> fn(Value, Value) -> Value {
    macro_rules! on {
        ($kind:ident, |$a:ident, $b:ident| $body:expr) => {
            |a, b| {
                let ($a, $b) = (a.$kind(), b.$kind());
                Value::from($body)
            }
        };
    }
    match (function, dtype.is_float()) {
        (Binary::Add, true) => on!(real, |a, b| a + b),
        (Binary::Sub, true) => on!(real, |a, b| a - b),
        (Binary::Mul, true) => on!(real, |a, b| a * b),
        (Binary::Div, _) => on!(real, |a, b| a / b),
        (Binary::FloorDiv, true) => on!(real, |a, b| floor_divide(a, b)),
        (Binary::Rem, true) => on!(real, |a, b| if strays(a % b, b) { a % b + b } else { a % b }),
        (Binary::Fmod, true) => on!(real, |a, b| a % b),
        (Binary::Pow, true) => on!(real, |a, b| libm::pow(a, b)),
        (Binary::Atan2, _) => on!(real, |a, b| libm::atan2(a, b)),
        (Binary::Max, true) => on!(real, |a, b| if a >= b || a.is_nan() { a } else { b }),
        (Binary::Min, true) => on!(real, |a, b| if a <= b || a.is_nan() { a } else { b }),
        (Binary::Eq, true) => on!(real, |a, b| a == b),
        (Binary::Ne, true) => on!(real, |a, b| a != b),
        (Binary::Lt, true) => on!(real, |a, b| a < b),
        (Binary::Le, true) => on!(real, |a, b| a <= b),

        (Binary::Add, false) => on!(integer, |a, b| a.wrapping_add(b)),
        (Binary::Sub, false) => on!(integer, |a, b| a.wrapping_sub(b)),
        (Binary::Mul, false) => on!(integer, |a, b| a.wrapping_mul(b)),
        (Binary::FloorDiv, false) => on!(integer, |a, b| divide_flooring(a, b).0),
        (Binary::Rem, false) => on!(integer, |a, b| divide_flooring(a, b).1),
        (Binary::Fmod, false) => on!(integer, |a, b| a.checked_rem(b).unwrap_or(0)),
        (Binary::Pow, false) => on!(integer, |a, b| power(a, b)),
        (Binary::Max, false) => on!(integer, |a, b| a.max(b)),
        (Binary::Min, false) => on!(integer, |a, b| a.min(b)),
        (Binary::And, _) => on!(integer, |a, b| a & b),
        (Binary::Or, _) => on!(integer, |a, b| a | b),
        (Binary::Xor, _) => on!(integer, |a, b| a ^ b),
        (Binary::Shl, _) => on!(integer, |a, b| if (0..64).contains(&b) { a << b } else { 0 }),
        (Binary::Shr, _) => on!(integer, |a, b| a >> if (0..64).contains(&b) { b } else { 63 }),
        (Binary::Eq, false) => on!(integer, |a, b| a == b),
        (Binary::Ne, false) => on!(integer, |a, b| a != b),
        (Binary::Lt, false) => on!(integer, |a, b| a < b),
        (Binary::Le, false) => on!(integer, |a, b| a <= b),
    }
}

/// Whether a truncated remainder lies on the other side of zero from its divisor.
#[inline]
fn strays<T: PartialOrd + Default>(remainder: T, divisor: T) -> bool {
    let zero = T::default();
    remainder != zero && (remainder < zero) != (divisor < zero)
}

#[inline]
fn floor_divide(a: f64, b: f64) -> f64 {
    if b == 0.0 {
        return a / b;
    }
    let quotient = ((a - a % b) / b).round() - f64::from(strays(a % b, b));
    if quotient == 0.0 { 0f64.copysign(a / b) } else { quotient }
}

/// The quotient rounded down, and what remains.
#[inline]
fn divide_flooring(a: i64, b: i64) -> (i64, i64) {
    if b == 0 {
        return (0, 0);
    }
    let (quotient, remainder) = (a.wrapping_div(b), a.wrapping_rem(b));
    if strays(remainder, b) { (quotient - 1, remainder + b) } else { (quotient, remainder) }
}

#[inline]
fn power(base: i64, exponent: i64) -> i64 {
    if exponent < 0 {
        return if matches!(base, -1 | 1) { base.pow((exponent & 1) as u32) } else { 0 };
    }
    let (high, low) = ((exponent >> 31) as u32, (exponent & i64::from(i32::MAX)) as u32);
    base.wrapping_pow(1 << 31).wrapping_pow(high).wrapping_mul(base.wrapping_pow(low))
}

/// The first word of Philox, from four counter words and two key words.
#[inline]
pub fn random_word(words: [Value; 6]) -> Value {
    let [counter @ .., key_0, key_1] = words.map(|word| word.integer() as u32);
    i64::from(philox(counter, [key_0, key_1])[0]).into()
}

/// Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".
#[inline]
fn philox(mut counter: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let first = u64::from(counter[0]) * 0xD251_1F53;
        let second = u64::from(counter[2]) * 0xCD9E_8D57;
        counter = [
            (second >> 32) as u32 ^ counter[1] ^ key[0],
            second as u32,
            (first >> 32) as u32 ^ counter[3] ^ key[1],
            first as u32,
        ];
        key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
    }
    counter
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn philox_gives_the_known_answers() {
        assert_eq!(philox([0; 4], [0; 2]), [0x6627_E8D5, 0xE169_C58D, 0xBC57_AC4C, 0x9B00_DBD8]);
        assert_eq!(
            philox(
                [0x243F_6A88, 0x85A3_08D3, 0x1319_8A2E, 0x0370_7344],
                [0xA409_3822, 0x299F_31D0]
            ),
            [0xD16C_FE09, 0x94FD_CCEB, 0x5001_E420, 0x2412_6EA1]
        );
    }

    #[test]
    fn functions_are_nan_however_far_outside_their_domain() {
        use Unary::*;
        for function in [Sqrt, Rsqrt, Log, Log2, Log10, Log1p, Asin, Acos, Acosh, Atanh] {
            for x in [-1.5, -7845.35, -1e9, -1e300, f64::NEG_INFINITY] {
                assert!(
                    unary(function, DType::F64)(x.into()).real().is_nan(),
                    "{function:?} of {x}"
                );
            }
        }
    }

    #[test]
    fn integer_edges() {
        assert_eq!(divide_flooring(-7, 2), (-4, 1));
        assert_eq!(divide_flooring(i64::MIN, -1), (i64::MIN, 0));
        assert_eq!([power(-1, -3), power(-1, -2), power(2, -1), power(0, 0)], [-1, 1, 0, 1]);
        assert_eq!([power(3, 4), power(2, 1 << 40), power(-1, i64::MAX)], [81, 0, -1]);
    }
}
