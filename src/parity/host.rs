//! A tensor's elements on the host.

use bytemuck::pod_read_unaligned as read;
use twinsor_core::dtype::byte_len;

use crate::{DType, Scalar, bf16, f16};

/// Elements in row-major order, in the bytes that a device holds them in.
#[derive(Clone)]
pub struct Host {
    pub dtype: DType,
    pub shape: Vec<usize>,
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
}

/// The twin itself needs no tensors.
#[cfg(any(feature = "io", feature = "parity"))]
mod tensors {
    use twinsor_core::RawTensor;

    use super::{Host, byte_len};
    use crate::{Device, Result, Tensor};

    impl Host {
        pub fn download(tensor: &Tensor) -> Result<Self> {
            tensor.check()?;
            let mut bytes = vec![0; byte_len(tensor.dtype(), tensor.numel())];
            tensor.raw().read_into(&mut bytes)?;
            Ok(Self { dtype: tensor.dtype(), shape: tensor.shape().into(), bytes })
        }

        pub fn upload(&self, device: &Device) -> Result<Tensor> {
            RawTensor::from_bytes(&self.bytes, &self.shape, self.dtype, device.raw())
                .map(Tensor::from_raw)
        }
    }
}

/// The element of `dtype` at `address` in `bytes`.
pub fn element(bytes: &[u8], dtype: DType, address: usize) -> Scalar {
    let bytes = &bytes[byte_len(dtype, address)..][..byte_len(dtype, 1)];
    match dtype {
        DType::I8 => read::<i8>(bytes).into(),
        DType::I32 => read::<i32>(bytes).into(),
        DType::U32 => read::<u32>(bytes).into(),
        DType::I64 => read::<i64>(bytes).into(),
        DType::F16 => read::<f16>(bytes).into(),
        DType::BF16 => read::<bf16>(bytes).into(),
        DType::F32 => read::<f32>(bytes).into(),
        DType::F64 => read::<f64>(bytes).into(),
        _ => bytes[0].into(),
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
