//! A tensor's elements on the host.

use bytemuck::pod_read_unaligned as read;
use half::{bf16, f16};
use twinsor_core::dtype::{Encoding, byte_len};
use twinsor_core::{DType, RawDevice, RawTensor, Result, Scalar};

/// Elements in row-major order, in the bytes that a device holds them in.
#[derive(Clone)]
pub struct Host {
    /// The elements' type.
    pub dtype: DType,
    /// The size of each axis.
    pub shape: Vec<usize>,
    /// The elements.
    pub bytes: Vec<u8>,
}

impl Host {
    /// The bytes of one element.
    pub fn width(&self) -> usize {
        byte_len(self.dtype, 1)
    }

    /// The element at a row-major position. A bool reads as its byte, which must be 0 or 1.
    pub fn get(&self, position: usize) -> Scalar {
        element(&self.bytes, self.dtype, position)
    }

    /// The index along each axis of a row-major position.
    pub fn index(&self, mut position: usize) -> Vec<usize> {
        let mut index = self.shape.clone();
        for size in index.iter_mut().rev() {
            (position, *size) = (position / *size, position % *size);
        }
        index
    }

    /// The elements of `tensor`.
    pub fn download(tensor: &RawTensor) -> Result<Self> {
        Ok(Self { dtype: tensor.dtype(), shape: tensor.shape().into(), bytes: tensor.to_bytes()? })
    }

    /// The elements on `device`.
    pub fn upload(&self, device: &RawDevice) -> Result<RawTensor> {
        RawTensor::from_bytes(&self.bytes, &self.shape, self.dtype, device)
    }

    /// Rounds each of `reals` to `dtype`, which is a float.
    pub fn of_reals(dtype: DType, shape: &[usize], reals: impl Iterator<Item = f64>) -> Self {
        let bytes = match dtype {
            DType::F16 => packed(reals.map(f16::from_f64)),
            DType::BF16 => packed(reals.map(bf16::from_f64)),
            DType::F32 => packed(reals.map(|real| real as f32)),
            _ => packed(reals),
        };
        Self { dtype, shape: shape.into(), bytes }
    }

    /// Wraps each of `integers` into `dtype`, which is not a float.
    pub fn of_integers(dtype: DType, shape: &[usize], integers: impl Iterator<Item = i64>) -> Self {
        let bytes = match dtype.bits() {
            _ if dtype == DType::Bool => integers.map(|integer| integer as u8 & 1).collect(),
            8 => integers.map(|integer| integer as u8).collect(),
            16 => packed(integers.map(|integer| integer as u16)),
            32 => packed(integers.map(|integer| integer as u32)),
            _ => packed(integers),
        };
        Self { dtype, shape: shape.into(), bytes }
    }
}

fn packed<T: bytemuck::Pod>(elements: impl Iterator<Item = T>) -> Vec<u8> {
    bytemuck::cast_slice(&elements.collect::<Vec<_>>()).into()
}

/// The element of `dtype` at `address` in `bytes`.
pub fn element(bytes: &[u8], dtype: DType, address: usize) -> Scalar {
    let bytes = &bytes[byte_len(dtype, address)..][..byte_len(dtype, 1)];
    match Encoding::of(dtype) {
        Encoding::I8 => read::<i8>(bytes).into(),
        Encoding::U16 => read::<u16>(bytes).into(),
        Encoding::I16 => read::<i16>(bytes).into(),
        Encoding::I32 => read::<i32>(bytes).into(),
        Encoding::U32 => read::<u32>(bytes).into(),
        Encoding::I64 => read::<i64>(bytes).into(),
        Encoding::F16 => read::<f16>(bytes).into(),
        Encoding::BF16 => read::<bf16>(bytes).into(),
        Encoding::F32 => read::<f32>(bytes).into(),
        Encoding::F64 => read::<f64>(bytes).into(),
        Encoding::Bool | Encoding::U8 => bytes[0].into(),
    }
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
