//! Decoding tensors. Nothing is allocated before the file has shown that it holds that many elements.

use std::borrow::Cow;

use bytemuck::{Pod, cast_slice, pod_collect_to_vec};
use prost::Message;
use twinsor::{DType, Device, Element, Tensor, bf16, f16};

use super::external::{EXTERNAL, External};
use crate::Result;
use crate::proto::{SparseTensorProto, TensorProto};
use crate::signature::dtype_of;
use crate::value::{MOST_KNOWN, Value, held_as, upload};

/// The most elements in a sparse tensor, which is made dense.
const LARGEST_SPARSE: usize = 1 << 28;

/// Decodes a `TensorProto`, as the `.pb` files of ONNX's test data hold.
///
/// # Errors
/// If the bytes are no such message, or `device` lacks the dtype or the memory.
pub fn decode_tensor(bytes: &[u8], device: &Device) -> Result<Tensor> {
    let proto = TensorProto::decode(bytes)
        .map_err(|cause| error!(Invalid, "this is no ONNX tensor: {cause}"))?;
    Decoder { external: External::Absent, device }.decode(&proto, device)
}

/// The bits of the elements of `proto` and the dtype that holds them, if several share a byte.
fn packing(proto: &TensorProto) -> Option<(usize, DType)> {
    match proto.data_type {
        21 => Some((4, DType::U8)),
        22 => Some((4, DType::I8)),
        25 => Some((2, DType::U8)),
        26 => Some((2, DType::I8)),
        _ => None,
    }
}

pub fn is_packed(proto: &TensorProto) -> bool {
    packing(proto).is_some()
}

/// The bits of each element of `proto`, and the dtype that holds them.
fn elements(proto: &TensorProto) -> Result<(usize, DType)> {
    packing(proto).map_or_else(|| dtype_of(proto.data_type.into()).map(|it| (it.bits(), it)), Ok)
}

/// The bytes that the elements of `proto` take.
pub fn stored_length(proto: &TensorProto) -> Result<usize> {
    let bits = shape_of(&proto.dims)?.1 as u128 * elements(proto)?.0 as u128;
    Ok(bits.div_ceil(8).try_into().unwrap_or(usize::MAX))
}

pub struct Decoder<'a> {
    pub external: External<'a>,
    pub device: &'a Device,
}

impl Decoder<'_> {
    pub fn dense(&self, proto: &TensorProto) -> Result<Value> {
        if let External::Fetched(fetched) = self.external
            && let Some(value) = fetched.get(proto)
        {
            return Ok(value.clone());
        }
        let is_narrowed = dtype_of(proto.data_type.into())
            .is_ok_and(|dtype| held_as(dtype, self.device) != dtype);
        if is_narrowed || shape_of(&proto.dims)?.1 <= MOST_KNOWN {
            return self.place(self.decode(proto, &Device::cpu())?);
        }
        self.decode(proto, self.device).map(Value::from)
    }

    pub fn sparse(&self, proto: &SparseTensorProto) -> Result<Value> {
        let (Some(values), Some(indices), host) = (&proto.values, &proto.indices, &Device::cpu())
        else {
            bail!(Invalid, "a sparse tensor needs values and indices");
        };
        let (values, indices, (shape, count)) =
            (self.decode(values, host)?, self.decode(indices, host)?, shape_of(&proto.dims)?);
        ensure!(count <= LARGEST_SPARSE, Unsupported, "a sparse tensor has at most 2^28 elements");
        // Its indices are positions in row-major order, or rows of coordinates.
        let (columns, indexed) = match indices.rank() {
            1 => (vec![indices], vec![count]),
            _ => (indices.unbind(1)?, shape.clone()),
        };
        let zeros = Tensor::zeros(indexed, values.dtype(), host)?;
        self.place(
            zeros
                .index_put(&Vec::from_iter(columns.iter().map(Some)), values, None)?
                .reshape(shape)?,
        )
    }

    /// A constant that is on the host, where it belongs.
    pub fn place(&self, host: Tensor) -> Result<Value> {
        if host.numel() <= MOST_KNOWN {
            Value::known(host)
        } else {
            upload(&host, self.device).map(Value::from)
        }
    }

    fn decode(&self, proto: &TensorProto, device: &Device) -> Result<Tensor> {
        let (shape, count) = shape_of(&proto.dims)?;
        let ((bits, dtype), length) = (elements(proto)?, stored_length(proto)?);
        let mut bytes = self.bytes(proto, dtype, length)?;
        ensure!(
            bytes.len() == length,
            Invalid,
            "the shape {shape:?} takes {length} bytes, not {}",
            bytes.len()
        );
        if bits < 8 {
            let element = |index: usize| {
                let high = bytes[index / (8 / bits)] << (8 - bits - index % (8 / bits) * bits);
                if dtype.is_signed() {
                    (high.cast_signed() >> (8 - bits)).cast_unsigned()
                } else {
                    high >> (8 - bits)
                }
            };
            bytes = (0..count).map(element).collect();
        }
        fn made<T: Element + Pod>(
            bytes: &[u8],
            shape: &[usize],
            device: &Device,
        ) -> twinsor::Result<Tensor> {
            let elements = bytemuck::try_cast_slice(bytes)
                .map_or_else(|_| pod_collect_to_vec::<u8, T>(bytes).into(), Cow::Borrowed);
            Tensor::from_slice(&elements, shape, device)
        }
        let made = match dtype {
            DType::Bool => |bytes: &[u8], shape: &[usize], device: &Device| {
                Tensor::from_slice(
                    &Vec::from_iter(bytes.iter().map(|&byte| byte != 0)),
                    shape,
                    device,
                )
            },
            DType::U8 => made::<u8>,
            DType::I8 => made::<i8>,
            DType::U16 => made::<u16>,
            DType::I16 => made::<i16>,
            DType::U32 => made::<u32>,
            DType::I32 => made::<i32>,
            DType::I64 => made::<i64>,
            DType::F16 => made::<f16>,
            DType::BF16 => made::<bf16>,
            DType::F32 => made::<f32>,
            DType::F64 => made::<f64>,
            other => bail!(Unsupported, "{other} is not supported"),
        };
        Ok(made(&bytes, &shape, device)?)
    }

    /// The elements' bytes, from whichever field has them.
    fn bytes<'a>(
        &self,
        proto: &'a TensorProto,
        dtype: DType,
        length: usize,
    ) -> Result<Cow<'a, [u8]>> {
        let words = || proto.int32_data.iter();
        Ok(match dtype {
            _ if proto.data_location == EXTERNAL => match self.external {
                External::Folder(folder) => folder.read(&proto.external_data, length)?.into(),
                External::Fetched(_) => bail!(Unsupported, "it is sparse, and has external data"),
                External::Absent => bail!(
                    Unsupported,
                    "it has external data, so the model must be opened by its path or by `open_async`"
                ),
            },
            _ if !proto.raw_data.is_empty() => proto.raw_data[..].into(),
            DType::F32 => cast_slice(&proto.float_data).into(),
            DType::F64 => cast_slice(&proto.double_data).into(),
            DType::I64 => cast_slice(&proto.int64_data).into(),
            DType::U32 => {
                proto.uint64_data.iter().flat_map(|&word| (word as u32).to_le_bytes()).collect()
            }
            _ => words()
                .flat_map(|word| word.to_le_bytes().into_iter().take(dtype.bits() / 8))
                .collect(),
        })
    }
}

/// The shape, and the number of its elements.
fn shape_of(dims: &[i64]) -> Result<(Vec<usize>, usize)> {
    ensure!(dims.len() <= 8, Unsupported, "a tensor has at most 8 axes, not {}", dims.len());
    let shape = dims.iter().map(|&size| usize::try_from(size).ok()).collect::<Option<Vec<_>>>();
    let count = shape
        .as_ref()
        .and_then(|shape| shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size)));
    shape.zip(count).ok_or_else(|| error!(Invalid, "no tensor has the shape {dims:?}"))
}
