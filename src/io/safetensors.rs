//! The safetensors format: the header's length in 8 bytes, the header in JSON, and the elements.
//!
//! The crate `safetensors` parses and validates the header. The framing is done here, so that an
//! error can give the lengths, and so that saving can fail between one tensor and the next.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use safetensors::Dtype;
use safetensors::tensor::Metadata;
use serde_json::{Map, Value, json};
use twinsor_core::{Site, bail, ensure, error};

use super::contents::Opened;
use super::disk::{foreign, packed, truncated};
use super::entry::{Container, Entry};
use super::saved::{self, Named};
use super::{TensorFile, drafts};
use crate::fft::Complex;
use crate::stable_sort::StableSort;
use crate::{DType, Result, Tensor};

const DTYPES: [(DType, Dtype); 12] = [
    (DType::Bool, Dtype::BOOL),
    (DType::U8, Dtype::U8),
    (DType::I8, Dtype::I8),
    (DType::U16, Dtype::U16),
    (DType::I16, Dtype::I16),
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

pub(super) fn read(file: &Arc<Opened>) -> Result<TensorFile> {
    let (header, data_start) = read_header(file)?;
    let entries = header.tensors().into_iter().map(|(name, info)| {
        let entry = Entry {
            shape: info.shape.clone(),
            dtype: DTYPES.iter().find(|(_, stored)| *stored == info.dtype).map(|&(dtype, _)| dtype),
            format: None,
            stored_dtype: info.dtype.to_string(),
            big_endian: false,
            column_major: false,
            container: Container::File(file.clone()),
            bytes: data_start + info.data_offsets.0 as u64..data_start + info.data_offsets.1 as u64,
        };
        (name, entry)
    });
    let metadata = header.metadata().clone().into_iter().flatten().collect();
    Ok(TensorFile::new(&file.path, entries.collect(), metadata))
}

/// The header, and where the elements begin.
fn read_header(file: &Opened) -> Result<(Metadata, u64)> {
    let fault = |fault: String| error!(Format, "{} {fault}", file.path.display());
    let Some(&length) = file.start.first_chunk() else {
        return Err(fault(format!("is truncated: it holds only {} bytes", file.length)));
    };
    let length = u64::from_le_bytes(length);
    if length > LONGEST_HEADER as u64
        || file.start.get(8) != Some(&b'{') && packed(&file.start).is_some()
    {
        return Err(fault(foreign("a safetensors file", &file.start)));
    }
    let truncated = |part, claimed: u64, held: u64| fault(truncated(part, claimed, held));
    let data_start = 8 + length;
    let Some(held) = file.length.checked_sub(data_start) else {
        return Err(truncated("header", length, file.length - 8));
    };
    if usize::try_from(held).is_err() {
        return Err(fault("has over 4 GiB, which a 32-bit build reads only as GGUF".into()));
    }
    let header: Metadata = serde_json::from_slice(&file.read(8..data_start)?)
        .map_err(|cause| fault(format!("has an invalid safetensors header: {cause}")))?;
    match held.checked_sub(header.data_len() as u64) {
        Some(0) => Ok((header, data_start)),
        Some(extra) => {
            Err(fault(format!("has {extra} bytes after the tensors that its header lists")))
        }
        None => Err(truncated("tensors", header.data_len() as u64, held)),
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
    let given = Vec::from_iter(tensors);
    let _call = Site::enter("io::save_safetensors");
    save(path.as_ref(), saved::named(&given), metadata)
}

/// [`save_safetensors`] of complex numbers, as the C64 that PyTorch loads as complex64.
///
/// # Errors
/// As for [`save_safetensors`], or if the parts are of f64, which the format lacks.
#[track_caller]
pub fn save_safetensors_complex(
    path: impl AsRef<Path>,
    numbers: impl IntoIterator<Item = (impl AsRef<str>, impl Borrow<Complex>)>,
    metadata: &BTreeMap<String, String>,
) -> Result<()> {
    let (given, _call) = (Vec::from_iter(numbers), Site::enter("io::save_safetensors_complex"));
    let mut pairs = Vec::new();
    for (name, numbers) in given.iter().map(|(name, numbers)| (name.as_ref(), numbers.borrow())) {
        ensure!(
            numbers.dtype() != DType::F64,
            Unsupported,
            "`{name}` has parts of f64, which the format lacks: use .npy"
        );
        pairs.push((name, numbers.to_interleaved()?.to_dtype(DType::F32)));
    }
    let tensors = saved::named(&pairs);
    saved::check(&tensors)?;
    let contents = Contents { header: write_header(&tensors, metadata, true)?, tensors };
    drafts::replace(path.as_ref(), |file| contents.write(file))
}

fn save(path: &Path, tensors: Vec<Named<'_>>, metadata: &BTreeMap<String, String>) -> Result<()> {
    saved::check(&tensors)?;
    let contents = Contents::new(tensors, metadata)?;
    drafts::replace(path, |file| contents.write(file))
}

/// What a file is to hold.
pub(super) struct Contents<'a> {
    header: String,
    pub tensors: Vec<Named<'a>>,
}

impl<'a> Contents<'a> {
    pub fn new(mut tensors: Vec<Named<'a>>, metadata: &BTreeMap<String, String>) -> Result<Self> {
        // With the widest elements first, every tensor is aligned for readers that need it.
        tensors
            .stable_sort_by_key(|&(name, tensor)| (std::cmp::Reverse(tensor.dtype().bits()), name));
        Ok(Self { header: write_header(&tensors, metadata, false)?, tensors })
    }

    pub fn write(&self, file: &mut dyn Write) -> io::Result<()> {
        file.write_all(&(self.header.len() as u64).to_le_bytes())?;
        file.write_all(self.header.as_bytes())?;
        self.tensors.iter().try_for_each(|(_, tensor)| saved::write(tensor, file))
    }
}

fn write_header(
    tensors: &[Named<'_>],
    metadata: &BTreeMap<String, String>,
    are_complex: bool,
) -> Result<String> {
    let (mut header, mut start) = (Map::new(), 0);
    for &(name, tensor) in tensors {
        ensure!(name != METADATA_KEY, Argument, "the format reserves the name `{name}`");
        let Some((_, dtype)) = DTYPES.iter().find(|(dtype, _)| *dtype == tensor.dtype()) else {
            bail!(Unsupported, "`{name}` holds {}, which the format lacks", tensor.dtype());
        };
        let end = start + saved::size(tensor);
        // The last axis of complex numbers holds their two parts.
        let shape = &tensor.shape()[..tensor.rank() - usize::from(are_complex)];
        let dtype = if are_complex { Dtype::C64 } else { *dtype };
        let entry = json!({ "dtype": dtype, "shape": shape, "data_offsets": [start, end] });
        header.insert(name.into(), entry);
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
