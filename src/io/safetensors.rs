//! The safetensors format: the header's length in 8 bytes, the header in JSON, and the elements.
//!
//! The crate `safetensors` parses and validates the header. The framing is done here, so that an
//! error can give the lengths, and so that saving can fail between one tensor and the next.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use safetensors::Dtype;
use safetensors::tensor::Metadata;
use serde_json::{Map, Value, json};
use twinsor_core::dtype::byte_len;
use twinsor_core::{Site, bail, ensure, error};

use super::{Entry, TensorFile, disk};
use crate::{DType, Result, Tensor};

const DTYPES: [(DType, Dtype); 10] = [
    (DType::Bool, Dtype::BOOL),
    (DType::U8, Dtype::U8),
    (DType::I8, Dtype::I8),
    (DType::I32, Dtype::I32),
    (DType::U32, Dtype::U32),
    (DType::I64, Dtype::I64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
];

/// The format's limit, in bytes.
const LONGEST_HEADER: usize = 100_000_000;
const METADATA_KEY: &str = "__metadata__";

pub(super) fn open(path: &Path) -> Result<TensorFile> {
    let map = Arc::new(disk::map(path)?);
    let (header, data_start) =
        read_header(&map).map_err(|fault| error!(Format, "{} {fault}", path.display()))?;
    let entries = header.tensors().into_iter().map(|(name, info)| {
        let entry = Entry {
            shape: info.shape.clone(),
            dtype: DTYPES.iter().find(|(_, stored)| *stored == info.dtype).map(|&(dtype, _)| dtype),
            stored_dtype: info.dtype.to_string(),
            map: map.clone(),
            bytes: data_start + info.data_offsets.0..data_start + info.data_offsets.1,
        };
        (name, entry)
    });
    let metadata = header.metadata().clone().into_iter().flatten().collect();
    Ok(TensorFile { path: path.into(), entries: entries.collect(), metadata })
}

/// The header, and where the elements begin. An error ends a sentence that the path begins.
fn read_header(file: &[u8]) -> Result<(Metadata, usize), String> {
    let Some((length, rest)) = file.split_first_chunk() else {
        return Err(format!("is truncated: it holds only {} bytes", file.len()));
    };
    let length = usize::try_from(u64::from_le_bytes(*length)).unwrap_or(usize::MAX);
    if length > LONGEST_HEADER || (file.starts_with(b"PK\x03\x04") && !rest.starts_with(b"{")) {
        let start = file[..file.len().min(16)].escape_ascii();
        return Err(format!("is not a safetensors file: it begins with \"{start}\""));
    }
    let truncated = |part, claimed, held| {
        format!("is truncated: its {part} should take {claimed} bytes, but only {held} are there")
    };
    let (header, data) =
        rest.split_at_checked(length).ok_or_else(|| truncated("header", length, rest.len()))?;
    let header: Metadata = serde_json::from_slice(header)
        .map_err(|cause| format!("has an invalid safetensors header: {cause}"))?;
    match data.len().checked_sub(header.data_len()) {
        Some(0) => Ok((header, file.len() - data.len())),
        Some(extra) => Err(format!("has {extra} bytes after the tensors that its header lists")),
        None => Err(truncated("tensors", header.data_len(), data.len())),
    }
}

/// Saves named tensors, from any devices and in any layouts, with `metadata` as free text.
///
/// The file is replaced atomically: a save that fails or is cut short leaves the old one whole.
/// The host holds one tensor at a time, and the same tensors always give the same bytes.
///
/// # Errors
/// If a name stands twice or is `__metadata__`, a tensor has failed, or the file cannot be written.
#[track_caller]
pub fn save_safetensors(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl Borrow<Tensor>)>,
    metadata: &BTreeMap<String, String>,
) -> Result<()> {
    let given: Vec<_> = tensors.into_iter().collect();
    let tensors = given.iter().map(|(name, tensor)| (name.as_ref(), tensor.borrow()));
    save(path.as_ref(), tensors.collect(), metadata)
}

#[track_caller]
fn save(
    path: &Path,
    mut tensors: Vec<(&str, &Tensor)>,
    metadata: &BTreeMap<String, String>,
) -> Result<()> {
    let _call = Site::enter("save_safetensors");
    // With the widest elements first, every tensor is aligned for readers that need it.
    tensors.sort_by_key(|&(name, tensor)| (std::cmp::Reverse(tensor.dtype().bits()), name));
    let header = write_header(&tensors, metadata)?;
    disk::replace(path, |sink| {
        sink(&(header.len() as u64).to_le_bytes())?;
        sink(header.as_bytes())?;
        tensors.iter().try_for_each(|(_, tensor)| sink(&tensor.raw().to_bytes()?))
    })
}

fn write_header(
    tensors: &[(&str, &Tensor)],
    metadata: &BTreeMap<String, String>,
) -> Result<String> {
    let (mut header, mut start) = (Map::new(), 0);
    for &(name, tensor) in tensors {
        ensure!(name != METADATA_KEY, Argument, "the format reserves the name `{name}`");
        tensor.raw().status()?;
        // A broadcast view can stand for more elements than any memory holds.
        tensor.device().raw().admit(stored_size(tensor))?;
        let Some((_, dtype)) = DTYPES.iter().find(|(dtype, _)| *dtype == tensor.dtype()) else {
            bail!(Unsupported, "`{name}` holds {}, which the format lacks", tensor.dtype());
        };
        let end = start + stored_size(tensor);
        let entry =
            json!({ "dtype": dtype, "shape": tensor.shape(), "data_offsets": [start, end] });
        let earlier = header.insert(name.into(), entry);
        ensure!(earlier.is_none(), Argument, "two tensors are named `{name}`");
        start = end;
    }
    if !metadata.is_empty() {
        header.insert(METADATA_KEY.into(), json!(metadata));
    }
    let mut header = Value::Object(header).to_string();
    header += &" ".repeat(header.len().next_multiple_of(8) - header.len());
    ensure!(
        header.len() <= LONGEST_HEADER,
        Argument,
        "names and metadata take {} bytes, and the format allows {LONGEST_HEADER}",
        header.len()
    );
    Ok(header)
}

fn stored_size(tensor: &Tensor) -> usize {
    byte_len(tensor.dtype(), tensor.numel())
}
