//! One element between its load and its store.

use crate::{DType, Number};
use half::{bf16, f16};

/// An f64 if its dtype is a float, else an i64. The dtype is known from the op.
#[derive(Clone, Copy, Default)]
pub struct Value(u64);

impl From<f64> for Value {
    #[inline]
    fn from(real: f64) -> Self {
        Self(real.to_bits())
    }
}

impl From<i64> for Value {
    #[inline]
    fn from(integer: i64) -> Self {
        Self(integer as u64)
    }
}

impl From<bool> for Value {
    #[inline]
    fn from(truth: bool) -> Self {
        Self(truth.into())
    }
}

impl From<Number> for Value {
    #[inline]
    fn from(number: Number) -> Self {
        match number {
            Number::I32(value) => i64::from(value).into(),
            Number::U32(value) => i64::from(value).into(),
            Number::I64(value) => value.into(),
            Number::F32(value) => f64::from(value).into(),
            Number::F64(value) => value.into(),
        }
    }
}

impl Value {
    /// The value of a float dtype.
    #[inline]
    pub fn real(self) -> f64 {
        f64::from_bits(self.0)
    }

    /// The value of any other dtype.
    #[inline]
    pub fn integer(self) -> i64 {
        self.0 as i64
    }

    /// Whether a bool or an integer is not 0.
    #[inline]
    pub fn is_true(self) -> bool {
        self.0 != 0
    }

    /// The value brought into `dtype`: wrapped, or rounded to nearest even.
    #[inline]
    pub fn narrow(self, dtype: DType) -> Self {
        match dtype {
            DType::Bool => self.is_true().into(),
            DType::U8 => i64::from(self.0 as u8).into(),
            DType::I8 => i64::from(self.0 as i8).into(),
            DType::U16 => i64::from(self.0 as u16).into(),
            DType::I16 => i64::from(self.0 as i16).into(),
            DType::I32 => i64::from(self.0 as i32).into(),
            DType::U32 => i64::from(self.0 as u32).into(),
            DType::F16 => f16::from_f32(self.real() as f32).to_f64().into(),
            DType::BF16 => bf16::from_f32(self.real() as f32).to_f64().into(),
            DType::F32 => f64::from(self.real() as f32).into(),
            DType::I64 | DType::F64 => self,
        }
    }

    /// This value of dtype `from` as one that narrows to its cast to `to`.
    #[inline]
    pub fn convert(self, from: DType, to: DType) -> Self {
        let (real, integer) = (self.real(), self.integer());
        if from.is_float() == to.is_float() {
            return self;
        }
        match to {
            DType::F64 => (integer as f64).into(),
            DType::F16 | DType::BF16 | DType::F32 => f64::from(integer as f32).into(),
            DType::Bool => (real != 0.0).into(),
            DType::U8 => i64::from(real as u8).into(),
            DType::I8 => i64::from(real as i8).into(),
            DType::U16 => i64::from(real as u16).into(),
            DType::I16 => i64::from(real as i16).into(),
            DType::I32 => i64::from(real as i32).into(),
            DType::U32 => i64::from(real as u32).into(),
            DType::I64 => (real as i64).into(),
        }
    }
}
