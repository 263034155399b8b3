//! The Rust types that a tensor's elements are read and written as.

use std::fmt::Debug;

use half::{bf16, f16};

use crate::{DType, Result, Scalar};

/// A Rust type with a [`DType`]: `bool`, `u8`, `i8`, `u16`, `i16`, `i32`, `u32`, `i64`, `f16`, `bf16`,
/// `f32` or `f64`. The trait is sealed, and what its supertrait `Stored` has or implies is no part of the API.
pub trait Element: Stored + Copy + Into<Scalar> + Debug + PartialEq + Send + Sync {
    /// The dtype of a tensor made from this type.
    const DTYPE: DType;
}

/// How an element stands in memory. Unnameable outside this crate, which seals [`Element`].
#[doc(hidden)]
pub trait Stored: bytemuck::NoUninit {
    /// The same bytes, as a type for which any bytes are valid.
    type Bits: bytemuck::Pod + Send;

    fn from_stored(bits: Vec<Self::Bits>) -> Vec<Self>;

    /// Overwrites `elements` with the bytes that `read` gives.
    fn fill(elements: &mut [Self], read: &dyn Fn(&mut [u8]) -> Result<()>) -> Result<()>;
}

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl Stored for bool {
    type Bits = u8;

    fn from_stored(bits: Vec<u8>) -> Vec<Self> {
        bits.into_iter().map(|byte| byte != 0).collect()
    }

    fn fill(elements: &mut [Self], read: &dyn Fn(&mut [u8]) -> Result<()>) -> Result<()> {
        // A user's kernel may have stored any byte, and most bytes are no bool.
        let mut bytes = vec![0; elements.len()];
        read(&mut bytes)?;
        elements.iter_mut().zip(bytes).for_each(|(element, byte)| *element = byte != 0);
        Ok(())
    }
}

macro_rules! numbers {
    ($($number:ty => $dtype:ident),*) => {$(
        impl Element for $number {
            const DTYPE: DType = DType::$dtype;
        }

        impl Stored for $number {
            type Bits = Self;

            fn from_stored(bits: Vec<Self>) -> Vec<Self> {
                bits
            }

            fn fill(elements: &mut [Self], read: &dyn Fn(&mut [u8]) -> Result<()>) -> Result<()> {
                read(bytemuck::cast_slice_mut(elements))
            }
        }
    )*};
}

numbers!(u8 => U8, i8 => I8, u16 => U16, i16 => I16, i32 => I32, u32 => U32, i64 => I64);
numbers!(f16 => F16, bf16 => BF16, f32 => F32, f64 => F64);
