//! The types that a model declares.

use std::fmt;

use twinsor::{DType, Tensor};

use crate::Result;
use crate::proto::{DimensionProto, ValueInfoProto};

/// ONNX's element types, by their numbers from 1 on.
const ELEMENT_TYPES: [Result<DType, &str>; 26] = {
    use DType::*;
    [
        Ok(F32),
        Ok(U8),
        Ok(I8),
        Ok(U16),
        Ok(I16),
        Ok(I32),
        Ok(I64),
        Err("string"),
        Ok(Bool),
        Ok(F16),
        Ok(F64),
        Ok(U32),
        Err("uint64"),
        Err("complex64"),
        Err("complex128"),
        Ok(BF16),
        Err("float8e4m3fn"),
        Err("float8e4m3fnuz"),
        Err("float8e5m2"),
        Err("float8e5m2fnuz"),
        Err("uint4"),
        Err("int4"),
        Err("float4e2m1"),
        Err("float8e8m0"),
        Err("uint2"),
        Err("int2"),
    ]
};

/// The dtype of ONNX's element type `number`.
pub(crate) fn dtype_of(number: i64) -> Result<DType> {
    let place = usize::try_from(number).ok().and_then(|number| number.checked_sub(1));
    match place.and_then(|place| ELEMENT_TYPES.get(place)) {
        Some(Ok(dtype)) => Ok(*dtype),
        Some(Err(name)) => bail!(Unsupported, "the element type {name} is not supported"),
        None => bail!(Unsupported, "the element type {number} is not known"),
    }
}

/// The size of one axis, as a model declares it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Dim {
    /// This one.
    Fixed(usize),
    /// Any. The name says what it counts, and is not checked: exporters give one name to sizes that differ.
    Named(String),
    /// Any.
    Any,
}

/// An input or an output of a model. It prints as `ids: i64 [batch, 128]`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ValueInfo {
    /// Its name in the graph.
    pub name: String,
    /// Its dtype, if the model declares it.
    pub dtype: Option<DType>,
    /// Its shape, if the model declares it.
    pub shape: Option<Vec<Dim>>,
}

impl ValueInfo {
    /// Fails for anything but a tensor of one of our dtypes.
    pub(crate) fn new(proto: &ValueInfoProto) -> Result<Self> {
        let (name, declared) = (proto.name.clone(), proto.r#type.clone().unwrap_or_default());
        let others = [declared.sequence_type, declared.map_type, declared.optional_type];
        ensure!(
            others.iter().all(Option::is_none),
            Unsupported,
            "`{name}` is a sequence, a map or an optional, and only tensors pass in and out of a model"
        );
        let tensor = declared.tensor_type.unwrap_or_default();
        let dtype = (tensor.elem_type != 0).then(|| dtype_of(tensor.elem_type.into()));
        let dtype = dtype.transpose().map_err(|error| error.about(format_args!("`{name}`")))?;
        let dim = |dim: DimensionProto| match dim.dim_value.map(usize::try_from) {
            Some(Ok(size)) => Dim::Fixed(size),
            _ if dim.dim_param.is_empty() => Dim::Any,
            _ => Dim::Named(dim.dim_param),
        };
        let shape = tensor.shape.map(|shape| shape.dim.into_iter().map(dim).collect());
        Ok(Self { name, dtype, shape })
    }

    /// Whether `tensor` is one. On a device without i64, i32 stands for that.
    pub(crate) fn admits(&self, tensor: &Tensor, has_i64: bool) -> bool {
        let (dtype, sizes) = (tensor.dtype(), tensor.shape());
        let is_narrowed = |wanted| !has_i64 && (wanted, dtype) == (DType::I64, DType::I32);
        let fits = |(dim, size): (&Dim, &usize)| !matches!(dim, Dim::Fixed(fixed) if fixed != size);
        self.dtype.is_none_or(|wanted| wanted == dtype || is_narrowed(wanted))
            && self
                .shape
                .as_ref()
                .is_none_or(|dims| dims.len() == sizes.len() && dims.iter().zip(sizes).all(fits))
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(f),
            Self::Named(name) => name.escape_debug().fmt(f),
            Self::Any => f.write_str("?"),
        }
    }
}

impl fmt::Display for ValueInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name.escape_debug(), self.dtype.map_or("any dtype", DType::name))?;
        match &self.shape {
            Some(dims) => {
                write!(f, " [{}]", Vec::from_iter(dims.iter().map(Dim::to_string)).join(", "))
            }
            None => f.write_str(" of any shape"),
        }
    }
}
