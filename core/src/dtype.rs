//! Element types, the arithmetic that each is computed in, and the promotion rules.

use std::fmt;

use crate::Scalar;

/// The type of a tensor's elements.
///
/// `F16` and `BF16` work on every device: they are stored in 16 bits, computed in f32 and rounded
/// after each op. `I64` and `F64` need a device that has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "lowercase"))]
pub enum DType {
    /// `bool`, stored as one byte.
    Bool,
    /// `u8`.
    U8,
    /// `i8`.
    I8,
    /// `u16`.
    U16,
    /// `i16`.
    I16,
    /// `i32`.
    I32,
    /// `u32`.
    U32,
    /// `i64`.
    I64,
    /// IEEE half precision.
    F16,
    /// The upper half of an `f32`.
    BF16,
    /// `f32`.
    F32,
    /// `f64`.
    F64,
}

impl DType {
    /// Every dtype of this release.
    pub const ALL: &'static [Self] = {
        use DType::*;
        &[Bool, U8, I8, U16, I16, I32, U32, I64, F16, BF16, F32, F64]
    };

    /// The name in lower case, such as `"bf16"`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::U8 => "u8",
            Self::I8 => "i8",
            Self::U16 => "u16",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::U32 => "u32",
            Self::I64 => "i64",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
        }
    }

    /// The bits that one element takes in memory.
    pub const fn bits(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 8,
            Self::U16 | Self::I16 | Self::F16 | Self::BF16 => 16,
            Self::I32 | Self::U32 | Self::F32 => 32,
            Self::I64 | Self::F64 => 64,
        }
    }

    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether this is an integer type. `Bool` is not.
    pub const fn is_integer(self) -> bool {
        !self.is_float() && !matches!(self, Self::Bool)
    }

    /// Whether it has negative values.
    pub const fn is_signed(self) -> bool {
        !matches!(self, Self::Bool | Self::U8 | Self::U16 | Self::U32)
    }

    /// The lowest and the highest value, which for a float are the infinities.
    #[doc(alias = "iinfo")]
    pub fn limits(self) -> [Scalar; 2] {
        match self {
            Self::Bool => [false, true].map(Scalar::from),
            Self::U8 => [u8::MIN, u8::MAX].map(Scalar::from),
            Self::I8 => [i8::MIN, i8::MAX].map(Scalar::from),
            Self::U16 => [u16::MIN, u16::MAX].map(Scalar::from),
            Self::I16 => [i16::MIN, i16::MAX].map(Scalar::from),
            Self::I32 => [i32::MIN, i32::MAX].map(Scalar::from),
            Self::U32 => [u32::MIN, u32::MAX].map(Scalar::from),
            Self::I64 => [i64::MIN, i64::MAX].map(Scalar::from),
            Self::F16 | Self::BF16 | Self::F32 | Self::F64 => {
                [f64::NEG_INFINITY, f64::INFINITY].map(Scalar::from)
            }
        }
    }

    /// The dtype that an op on tensors of these two dtypes computes in.
    ///
    /// The rules are PyTorch's, but an unsigned integer with a signed one that is no wider gives `I32`, or `I64`
    /// for `U32`.
    pub fn promote(self, other: Self) -> Self {
        use DType::*;
        match (self, other) {
            _ if self == other => self,
            (Bool, wider) | (wider, Bool) => wider,
            (float, integer) | (integer, float) if float.is_float() && !integer.is_float() => float,
            (F16, BF16) | (BF16, F16) => F32,
            (U8 | U16, I8) | (I8, U8 | U16) | (U16, I16) | (I16, U16) => I32,
            (U32, I8 | I16 | I32) | (I8 | I16 | I32, U32) => I64,
            _ if self.bits() > other.bits() => self,
            _ => other,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// [`DType`] for a `match` in another of our crates. Users must expect more dtypes, so one on `DType`
/// itself needs a catch-all arm there, and the compiler would not list what a new dtype needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants are those of `DType`")]
pub enum Encoding {
    Bool,
    U8,
    I8,
    U16,
    I16,
    I32,
    U32,
    I64,
    F16,
    BF16,
    F32,
    F64,
}

impl Encoding {
    /// That of `dtype`.
    pub const fn of(dtype: DType) -> Self {
        match dtype {
            DType::Bool => Self::Bool,
            DType::U8 => Self::U8,
            DType::I8 => Self::I8,
            DType::U16 => Self::U16,
            DType::I16 => Self::I16,
            DType::I32 => Self::I32,
            DType::U32 => Self::U32,
            DType::I64 => Self::I64,
            DType::F16 => Self::F16,
            DType::BF16 => Self::BF16,
            DType::F32 => Self::F32,
            DType::F64 => Self::F64,
        }
    }
}

/// The type that a value has between its load and its store.
///
/// A narrow dtype is held in a wider one, and every result is brought back into the dtype's own
/// set of values: integers wrap, floats round to nearest even, and a bool is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arith {
    /// Holds bool, the integers of 8 and 16 bits, and i32.
    I32,
    /// Holds u32.
    U32,
    /// Holds i64.
    I64,
    /// Holds f16, bf16 and f32.
    F32,
    /// Holds f64.
    F64,
}

impl Arith {
    /// The type that `dtype` is computed in.
    pub const fn of(dtype: DType) -> Self {
        match dtype {
            DType::Bool | DType::U8 | DType::I8 | DType::U16 | DType::I16 | DType::I32 => Self::I32,
            DType::U32 => Self::U32,
            DType::I64 => Self::I64,
            DType::F16 | DType::BF16 | DType::F32 => Self::F32,
            DType::F64 => Self::F64,
        }
    }

    /// The dtype that has exactly this type's values.
    pub const fn dtype(self) -> DType {
        match self {
            Self::I32 => DType::I32,
            Self::U32 => DType::U32,
            Self::I64 => DType::I64,
            Self::F32 => DType::F32,
            Self::F64 => DType::F64,
        }
    }
}

/// The bytes that `count` consecutive elements take.
pub const fn byte_len(dtype: DType, count: usize) -> usize {
    count.saturating_mul(dtype.bits() / 8)
}

/// The dtype of a sum or product of `dtype` values: bool and narrow integers give i32.
pub const fn summed(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { widened(dtype) }
}

/// The dtype of a real-valued function of `dtype` values: bool and integers give f32.
pub const fn floating(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { DType::F32 }
}

/// The dtype that `dtype` is computed in.
pub const fn widened(dtype: DType) -> DType {
    Arith::of(dtype).dtype()
}

#[cfg(test)]
mod tests {
    use super::DType::{self, *};

    #[test]
    fn promotion_is_symmetric() {
        for &a in DType::ALL {
            for &b in DType::ALL {
                assert_eq!(a.promote(b), b.promote(a), "{a} with {b}");
            }
        }
    }

    #[test]
    fn promotion_follows_the_table() {
        for (a, b, promoted) in [
            (Bool, U8, U8),
            (U8, I8, I32),
            (U8, I16, I16),
            (I8, U16, I32),
            (U16, I16, I32),
            (I16, U32, I64),
            (U8, U32, U32),
            (I8, U32, I64),
            (I32, U32, I64),
            (U32, I64, I64),
            (I64, F16, F16),
            (F16, BF16, F32),
            (BF16, F64, F64),
        ] {
            assert_eq!(a.promote(b), promoted, "{a} with {b}");
        }
    }
}
