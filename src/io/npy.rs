//! NumPy's format for one array: a signature, a header that is a Python literal, and the elements.
//!
//! The crate `npyz` reads and writes the header. It trusts what it reads, so lengths and sizes are
//! checked here first.

use std::io::{self, Write};
use std::path::Path;

use npyz::{Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};
use twinsor_core::dtype::byte_len;
use twinsor_core::{Site, bail, ensure, error};

use super::disk::{self, foreign, truncated};
use super::entry::{Container, Entry};
use super::{NPY_SIGNATURE, saved};
use crate::{DType, Device, Result, Tensor};

const DTYPES: [(DType, &str, &str); 9] = [
    (DType::Bool, "bool", "|b1"),
    (DType::U8, "uint8", "|u1"),
    (DType::I8, "int8", "|i1"),
    (DType::I32, "int32", "<i4"),
    (DType::U32, "uint32", "<u4"),
    (DType::I64, "int64", "<i8"),
    (DType::F16, "float16", "<f2"),
    (DType::F32, "float32", "<f4"),
    (DType::F64, "float64", "<f8"),
];

/// The most bytes before the elements. NumPy too refuses a header of over 10,000.
pub(super) const LONGEST_START: usize = 12 + 10_000;
/// The parser's time doubles with each level of brackets.
const DEEPEST_HEADER: i32 = 8;

/// Uploads the array of a `.npy` file, in the dtype that it is stored in.
///
/// An array in Fortran order arrives as a transposed view, with the shape and the values that NumPy
/// shows. No program may write into the file while it is being read.
///
/// # Errors
/// If the file cannot be read, is of another format or is not as long as its header says; if Twinsor
/// or the device lacks its dtype; or if it does not fit.
///
/// ```
/// use twinsor::io::{load_npy, save_npy};
/// use twinsor::{Device, Tensor};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("x.npy");
/// save_npy(&path, &Tensor::new([[1, 2], [3, 4]], &Device::cpu())?)?;
/// assert_eq!(load_npy(&path, &Device::cpu())?.to_vec::<i32>()?, [1, 2, 3, 4]);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[track_caller]
pub fn load_npy(path: impl AsRef<Path>, device: &Device) -> Result<Tensor> {
    load(path.as_ref(), device)
}

#[track_caller]
fn load(path: &Path, device: &Device) -> Result<Tensor> {
    let _call = Site::enter("io::load_npy");
    let ((file, map), shown) = (disk::open(path)?, path.display());
    let entry = read_header(&map, map.len() as u64, Container::File(file))
        .map_err(|fault| error!(Format, "{shown} {fault}"))?;
    let dtype = entry.loadable(&shown)?;
    ensure!(
        device.supports(dtype),
        Unsupported,
        "{shown} is stored as {dtype}, which {device} lacks: load it on the CPU and use `to_dtype`"
    );
    entry.upload(dtype, device)
}

/// The array in `container`, which is `length` bytes long and begins with `start`. An error ends a
/// sentence that the container's name begins.
pub(super) fn read_header(
    start: &[u8],
    length: u64,
    container: Container,
) -> Result<Entry, String> {
    let header = vetted_header(start, length)?;
    let (offset, header) = (header.len(), NpyHeader::from_reader(header).map_err(invalid)?);
    let stored_dtype = dtype_name(&header.dtype());
    let dtype = DTYPES.iter().find(|known| known.1 == stored_dtype).map(|known| known.0);

    // An array that cannot be loaded is only described, and a pickled one has no size to check.
    let held = length - offset as u64;
    let claimed = dtype.map(|dtype| u128::from(header.len()) * byte_len(dtype, 1) as u128);
    match claimed.unwrap_or(held.into()) {
        claimed if claimed > held.into() => return Err(truncated("elements", claimed, held)),
        claimed if claimed < held.into() => {
            let extra = held - claimed as u64;
            return Err(format!("has {extra} bytes after its array, and may hold several"));
        }
        _ => {}
    }
    let size = |size: u64| usize::try_from(size).map_err(invalid);
    Ok(Entry {
        shape: header.shape().iter().copied().map(size).collect::<Result<_, _>>()?,
        dtype,
        stored_dtype,
        big_endian: matches!(header.dtype(), npyz::DType::Plain(ty) if ty.endianness() == Endianness::Big),
        column_major: header.order() == Order::Fortran,
        container,
        bytes: offset..size(length)?,
    })
}

/// All that comes before the elements, if it is safe to parse.
fn vetted_header(start: &[u8], length: u64) -> Result<&[u8], String> {
    if start.iter().zip(NPY_SIGNATURE).any(|(byte, expected)| byte != expected) {
        let hint = if start.starts_with(b"PK") { "; `TensorFile` opens an .npz" } else { "" };
        return Err(foreign("an .npy file", start) + hint);
    }
    let (text_start, text_length) = match start.get(NPY_SIGNATURE.len()..) {
        Some(&[1, _, a, b, ..]) => (10, u32::from_le_bytes([a, b, 0, 0])),
        Some(&[_, _, a, b, c, d, ..]) => (12, u32::from_le_bytes([a, b, c, d])),
        _ => return Err(format!("is truncated: it holds only {} bytes", start.len())),
    };
    let end = text_start as u64 + u64::from(text_length);
    if end > LONGEST_START as u64 && end <= length {
        return Err(invalid(format!("it takes {text_length} bytes, and NumPy allows 10000")));
    }
    let header = start.get(..end.min(LONGEST_START as u64 + 1) as usize);
    let header =
        header.filter(|_| end <= length).ok_or_else(|| truncated("header", end, length))?;
    let text = String::from_utf8_lossy(&header[text_start..]);

    let mut depths = text.chars().scan(0, |depth, sign| {
        *depth += i32::from("([{".contains(sign)) - i32::from(")]}".contains(sign));
        Some(*depth)
    });
    if depths.any(|depth| depth > DEEPEST_HEADER) {
        return Err(invalid(format!("its brackets are nested more than {DEEPEST_HEADER} deep")));
    }
    // The parser multiplies the sizes unchecked.
    let shape = text.rsplit_once("shape").and_then(|(_, rest)| rest.split(['(', ')']).nth(1));
    let shape = shape.unwrap_or_default();
    let mut sizes = shape.split(',').map(str::trim).filter(|size| !size.is_empty());
    match sizes.try_fold(1u64, |count, size| count.checked_mul(size.parse::<u64>().ok()?.max(1))) {
        Some(_) => Ok(header),
        None => Err(invalid(format!("no array can have the shape ({shape})"))),
    }
}

fn invalid(cause: impl std::fmt::Display) -> String {
    format!("has an invalid .npy header: {cause}")
}

/// What NumPy calls a dtype.
fn dtype_name(dtype: &npyz::DType) -> String {
    let npyz::DType::Plain(ty) = dtype else { return dtype.descr() };
    let kind = match ty.type_char() {
        TypeChar::Bool => return "bool".into(),
        TypeChar::Object => return "object".into(),
        TypeChar::Int => "int",
        TypeChar::Uint => "uint",
        TypeChar::Float => "float",
        TypeChar::Complex => "complex",
        _ => return ty.to_string(),
    };
    format!("{kind}{}", 8 * ty.size_field())
}

/// Saves one tensor, from any device and in any layout, as `numpy.save` does. The file is replaced
/// atomically: a save that fails or is cut short leaves the old one whole.
///
/// # Errors
/// If the tensor has failed or holds bf16, which NumPy lacks, or the file cannot be written.
#[track_caller]
pub fn save_npy(path: impl AsRef<Path>, tensor: &Tensor) -> Result<()> {
    let _call = Site::enter("io::save_npy");
    saved::check(&[("", tensor)])?;
    let array = Array::new(tensor, "the tensor")?;
    disk::replace(path.as_ref(), |file| array.write(file))
}

/// A tensor that NumPy can hold.
pub(super) struct Array<'a> {
    tensor: &'a Tensor,
    type_code: &'static str,
}

impl<'a> Array<'a> {
    /// An error calls the tensor `subject`.
    pub fn new(tensor: &'a Tensor, subject: &str) -> Result<Self> {
        let dtype = tensor.dtype();
        let Some(&(_, _, type_code)) = DTYPES.iter().find(|known| known.0 == dtype) else {
            bail!(
                Unsupported,
                "{subject} holds {dtype}, which NumPy lacks: use `to_dtype`, or safetensors"
            );
        };
        Ok(Self { tensor, type_code })
    }

    pub fn write(&self, file: &mut dyn Write) -> io::Result<()> {
        let dtype = npyz::DType::Plain(self.type_code.parse().map_err(io::Error::other)?);
        let shape: Vec<_> = self.tensor.shape().iter().map(|&size| size as u64).collect();
        let header = WriteOptions::new_header_only().dtype(dtype).shape(&shape);
        file.write_all(&header.writer(Vec::new()).write_header_only()?)?;
        saved::write(self.tensor, file)
    }
}
