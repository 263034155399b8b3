//! A tensor's elements on the host.

use bytemuck::pod_read_unaligned as read;
use twinsor_core::RawTensor;
use twinsor_core::dtype::byte_len;

use crate::{DType, Device, Result, Scalar, Tensor, bf16, f16};

/// Elements in row-major order, in the bytes that a device holds them in.
#[derive(Clone)]
pub struct Host {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl Host {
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
        let bytes = match dtype {
            DType::Bool => integers.map(|integer| integer as u8 & 1).collect(),
            DType::U8 | DType::I8 => integers.map(|integer| integer as u8).collect(),
            DType::I32 | DType::U32 => packed(integers.map(|integer| integer as u32)),
            _ => packed(integers),
        };
        Self { dtype, shape: shape.into(), bytes }
    }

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

fn packed<T: bytemuck::Pod>(elements: impl Iterator<Item = T>) -> Vec<u8> {
    bytemuck::cast_slice(&elements.collect::<Vec<_>>()).into()
}
