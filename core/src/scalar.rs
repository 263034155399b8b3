//! Single numbers: as the user gives them, and as a kernel takes them.

use std::fmt;
use std::hash::{Hash, Hasher};

use half::{bf16, f16};

use crate::{Arith, DType, Result, bail};

/// A number on the host, with no dtype of its own. Every primitive number converts into one.
///
/// Beside a tensor it promotes only along bool < integer (i32) < float (f32), so `x * 0.5` keeps
/// the dtype of any float tensor.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Scalar {
    /// A truth value.
    Bool(bool),
    /// An integer. It is an error to compute with one in an integer dtype that cannot hold it,
    /// but any may be compared.
    Integer(i128),
    /// A floating-point number.
    Float(f64),
}

impl From<bool> for Scalar {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

macro_rules! scalars {
    ($variant:ident: $($number:ty),* => $convert:expr) => {$(
        impl From<$number> for Scalar {
            fn from(value: $number) -> Self {
                Self::$variant($convert(value))
            }
        }
    )*};
}

scalars!(Integer: u8, i8, u16, i16, u32, i32, u64, i64 => i128::from);
scalars!(Integer: usize, isize => |value| value as i128);
scalars!(Float: f16, bf16, f32, f64 => f64::from);

/// The nearest f64. A bool gives 0 or 1.
impl From<Scalar> for f64 {
    fn from(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Bool(value) => value.into(),
            Scalar::Integer(value) => value as f64,
            Scalar::Float(value) => value,
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
        }
    }
}

/// A scalar in the exact type that a kernel takes it as.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "the variants are those of `Arith`")]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "lowercase"))]
pub enum Number {
    I32(i32),
    U32(u32),
    I64(i64),
    F32(#[cfg_attr(feature = "serde", serde(with = "as_text"))] f32),
    F64(#[cfg_attr(feature = "serde", serde(with = "as_text"))] f64),
}

/// Floats are stored as text, since JSON's numbers have no NaN and no infinity.
#[cfg(feature = "serde")]
mod as_text {
    use std::fmt::{Debug, Display};
    use std::str::FromStr;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(value: &impl Debug, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&format_args!("{value:?}"))
    }

    pub fn deserialize<'a, T: FromStr<Err: Display>, D: Deserializer<'a>>(
        from: D,
    ) -> Result<T, D::Error> {
        String::deserialize(from)?.parse().map_err(D::Error::custom)
    }
}

/// By its bits.
impl Hash for Number {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.arith(), self.bytes()).hash(state);
    }
}

impl Number {
    /// `scalar` as an operand beside values of `dtype`. It is not rounded to f16 or bf16.
    ///
    /// # Errors
    /// If `dtype` is an integer type that cannot hold the scalar, its fraction aside.
    pub fn new(scalar: Scalar, dtype: DType) -> Result<Self> {
        let (real, whole) = match scalar {
            Scalar::Bool(value) => (f64::from(value), i128::from(value)),
            Scalar::Integer(value) => (value as f64, value),
            Scalar::Float(value) if value.is_nan() => (value, i128::MAX),
            Scalar::Float(value) => (value, value as i128),
        };
        let number = match dtype {
            DType::Bool => Some(Self::I32(i32::from(real != 0.0))),
            DType::U8 => u8::try_from(whole).ok().map(|value| Self::I32(value.into())),
            DType::I8 => i8::try_from(whole).ok().map(|value| Self::I32(value.into())),
            DType::U16 => u16::try_from(whole).ok().map(|value| Self::I32(value.into())),
            DType::I16 => i16::try_from(whole).ok().map(|value| Self::I32(value.into())),
            DType::I32 => whole.try_into().ok().map(Self::I32),
            DType::U32 => whole.try_into().ok().map(Self::U32),
            DType::I64 => whole.try_into().ok().map(Self::I64),
            DType::F16 | DType::BF16 | DType::F32 => Some(Self::F32(match scalar {
                // By way of f64, a large integer would be rounded twice.
                Scalar::Integer(value) => value as f32,
                _ => real as f32,
            })),
            DType::F64 => Some(Self::F64(real)),
        };
        let Some(number) = number else { bail!(DType, "the scalar {scalar} does not fit {dtype}") };
        Ok(number)
    }

    /// The number's exact value.
    pub fn scalar(self) -> Scalar {
        match self {
            Self::I32(value) => value.into(),
            Self::U32(value) => value.into(),
            Self::I64(value) => value.into(),
            Self::F32(value) => value.into(),
            Self::F64(value) => value.into(),
        }
    }

    /// The number's type.
    pub fn arith(self) -> Arith {
        match self {
            Self::I32(_) => Arith::I32,
            Self::U32(_) => Arith::U32,
            Self::I64(_) => Arith::I64,
            Self::F32(_) => Arith::F32,
            Self::F64(_) => Arith::F64,
        }
    }

    /// The number's bytes, in the host's order.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::I32(value) => bytemuck::bytes_of(value),
            Self::U32(value) => bytemuck::bytes_of(value),
            Self::I64(value) => bytemuck::bytes_of(value),
            Self::F32(value) => bytemuck::bytes_of(value),
            Self::F64(value) => bytemuck::bytes_of(value),
        }
    }
}
