//! NumPy's format for one array: a signature, a header that is a Python literal, and the elements.

use std::io::{self, Write};
use std::path::Path;

use twinsor_core::dtype::byte_len;
use twinsor_core::{Site, bail, ensure, error};

use super::contents::Opened;
use super::disk::{foreign, truncated};
use super::entry::{Container, Entry};
use super::literal::{self, Literal, Value};
use super::{NPY_SIGNATURE, drafts, saved};
use crate::fft::Complex;
use crate::{DType, Device, Result, Tensor};

const DTYPES: [(DType, &str, &str); 11] = [
    (DType::Bool, "bool", "|b1"),
    (DType::U8, "uint8", "|u1"),
    (DType::I8, "int8", "|i1"),
    (DType::U16, "uint16", "<u2"),
    (DType::I16, "int16", "<i2"),
    (DType::I32, "int32", "<i4"),
    (DType::U32, "uint32", "<u4"),
    (DType::I64, "int64", "<i8"),
    (DType::F16, "float16", "<f2"),
    (DType::F32, "float32", "<f4"),
    (DType::F64, "float64", "<f8"),
];
/// The same for complex numbers, by the dtype of their parts.
const COMPLEX: [(DType, &str, &str); 2] =
    [(DType::F32, "complex64", "<c8"), (DType::F64, "complex128", "<c16")];

/// The most bytes before the elements. NumPy too refuses a header of over 10,000.
pub(super) const LONGEST_START: usize = 12 + 10_000;
/// The elements begin at a multiple of this.
const ALIGNMENT: usize = 64;

/// Uploads the array of a `.npy` file, in the dtype that it is stored in.
///
/// An array in Fortran order arrives as a transposed view, with the shape and the values that NumPy
/// shows.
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
    let (entry, shown) = (open(path)?, path.display());
    let dtype = entry.loadable(&shown)?;
    ensure!(
        device.supports(dtype),
        Unsupported,
        "{shown} is stored as {dtype}, which {device} lacks: load it on the CPU and use `to_dtype`"
    );
    entry.upload(dtype, device)
}

/// [`load_npy`] for complex64 or complex128. Real numbers get imaginary parts of 0.
///
/// # Errors
/// As for [`load_npy`].
#[track_caller]
pub fn load_npy_complex(path: impl AsRef<Path>, device: &Device) -> Result<Complex> {
    let _call = Site::enter("io::load_npy_complex");
    open(path.as_ref())?.upload_complex(path.as_ref().display(), device)
}

fn open(path: &Path) -> Result<Entry> {
    let file = Opened::at(path)?;
    let start = file.read(0..file.length.min(LONGEST_START as u64))?;
    read_header(&start, file.length, Container::File(file))
        .map_err(|fault| error!(Format, "{} {fault}", path.display()))
}

/// The array in `container`, which is `length` bytes long and begins with `start`. An error ends a
/// sentence that the container's name begins.
pub(super) fn read_header(
    start: &[u8],
    length: u64,
    container: Container,
) -> Result<Entry, String> {
    let (text, offset) = header_text(start, length)?;
    let Header { stored_dtype, big_endian, column_major, shape } =
        Header::parse(&String::from_utf8_lossy(text)).map_err(invalid)?;
    let dtype = DTYPES.iter().find(|known| known.1 == stored_dtype).map(|known| known.0);

    // An array that cannot be loaded is only described, and a pickled one has no size to check.
    let held = length - offset as u64;
    let count = shape.iter().product::<usize>() as u128;
    let complex =
        COMPLEX.iter().find(|known| known.1 == stored_dtype).map(|known| byte_len(known.0, 2));
    let claimed =
        dtype.map(|dtype| byte_len(dtype, 1)).or(complex).map(|bytes| count * bytes as u128);
    match claimed.unwrap_or(held.into()) {
        claimed if claimed > held.into() => return Err(truncated("elements", claimed, held)),
        claimed if claimed < held.into() => {
            let extra = held - claimed as u64;
            return Err(format!("has {extra} bytes after its array, and may hold several"));
        }
        _ => {}
    }
    let bytes = offset as u64..length;
    Ok(Entry {
        shape,
        dtype,
        format: None,
        stored_dtype,
        big_endian,
        column_major,
        container,
        bytes,
    })
}

/// The header's text, and where the elements begin.
fn header_text(start: &[u8], length: u64) -> Result<(&[u8], usize), String> {
    if start.iter().zip(NPY_SIGNATURE).any(|(byte, expected)| byte != expected) {
        let hint = if start.starts_with(b"PK") { "; `TensorFile` opens an .npz" } else { "" };
        return Err(foreign("an .npy file", start) + hint);
    }
    let (text_start, text_length) = match start.get(NPY_SIGNATURE.len()..) {
        Some(&[1, 0, a, b, ..]) => (10, u32::from_le_bytes([a, b, 0, 0])),
        Some(&[2 | 3, 0, a, b, c, d, ..]) => (12, u32::from_le_bytes([a, b, c, d])),
        Some(&[major, minor, _, _, _, _, ..]) => {
            return Err(invalid(format!("its version is {major}.{minor}, not 1.0, 2.0 or 3.0")));
        }
        _ => return Err(format!("is truncated: it holds only {} bytes", start.len())),
    };
    let end = text_start as u64 + u64::from(text_length);
    if end > LONGEST_START as u64 && end <= length {
        return Err(invalid(format!("it takes {text_length} bytes, and NumPy allows 10000")));
    }
    if end > length {
        return Err(truncated("header", end, length));
    }
    Ok((&start[text_start..end as usize], end as usize))
}

fn invalid(cause: impl std::fmt::Display) -> String {
    format!("has an invalid .npy header: {cause}")
}

struct Header {
    stored_dtype: String,
    big_endian: bool,
    column_major: bool,
    shape: Vec<usize>,
}

impl Header {
    fn parse(text: &str) -> Result<Self, String> {
        let Value::Dict(pairs) = literal::parse(text)?.value else {
            return Err("it is no dictionary".into());
        };
        let field = |name: &str| {
            let is_named = |key: &Literal<'_>| matches!(key.value, Value::String(x) if x == name);
            let pair = pairs.iter().rfind(|[key, _]| is_named(key));
            pair.map(|[_, value]| value).ok_or_else(|| format!("it has no `{name}`"))
        };
        let (descr, order, shape) = (field("descr")?, field("fortran_order")?, field("shape")?);
        let (stored_dtype, big_endian) = match descr.value {
            Value::String(code) => (dtype_name(code), is_big_endian(code)),
            Value::Sequence(_) => (descr.text.into(), false),
            Value::Word | Value::Dict(_) => return Err(format!("{} is no dtype", descr.text)),
        };
        let column_major = match order.text {
            "True" => true,
            "False" => false,
            other => return Err(format!("`fortran_order` is {other}, not True or False")),
        };
        let shape =
            sizes(shape).ok_or_else(|| format!("no array can have the shape {}", shape.text))?;
        Ok(Self { stored_dtype, big_endian, column_major, shape })
    }
}

/// The sizes in a tuple, if their product cannot overflow. Python 2 wrote them as in `(3L, 4L)`.
fn sizes(shape: &Literal<'_>) -> Option<Vec<usize>> {
    let Value::Sequence(items) = &shape.value else { return None };
    let size = |item: &Literal<'_>| item.text.strip_suffix('L').unwrap_or(item.text).parse().ok();
    let sizes: Vec<usize> = items.iter().map(size).collect::<Option<_>>()?;
    sizes.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1)))?;
    Some(sizes)
}

/// Without `<` or `>`, a type code means the reader's own byte order.
fn is_big_endian(code: &str) -> bool {
    code.starts_with('>') || !code.starts_with('<') && cfg!(target_endian = "big")
}

/// What NumPy calls the dtype of a type code such as `<f4`.
fn dtype_name(code: &str) -> String {
    let unordered = code.strip_prefix(['<', '>', '|', '=']).unwrap_or(code);
    let (kind, bytes) = unordered.split_at_checked(1).unwrap_or_default();
    match (kind, bytes.parse::<u8>().map(|bytes| 8 * u32::from(bytes))) {
        ("b", Ok(8)) => "bool".into(),
        ("O", _) => "object".into(),
        ("i", Ok(bits)) => format!("int{bits}"),
        ("u", Ok(bits)) => format!("uint{bits}"),
        ("f", Ok(bits)) => format!("float{bits}"),
        ("c", Ok(bits)) => format!("complex{bits}"),
        _ => code.into(),
    }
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
    drafts::replace(path.as_ref(), |file| array.write(file))
}

/// [`save_npy`] as complex64, or for parts of f64 as complex128.
///
/// # Errors
/// As for [`save_npy`].
#[track_caller]
pub fn save_npy_complex(path: impl AsRef<Path>, numbers: &Complex) -> Result<()> {
    let _call = Site::enter("io::save_npy_complex");
    let (dtype, _, type_code) = COMPLEX[usize::from(numbers.dtype() == DType::F64)];
    let tensor = &numbers.to_interleaved()?.to_dtype(dtype);
    saved::check(&[("", tensor)])?;
    drafts::replace(path.as_ref(), |file| {
        Array { tensor, shape: numbers.shape(), type_code }.write(file)
    })
}

/// A tensor that NumPy can hold.
pub(super) struct Array<'a> {
    tensor: &'a Tensor,
    shape: &'a [usize],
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
        Ok(Self { tensor, shape: tensor.shape(), type_code })
    }

    pub fn write(&self, file: &mut dyn Write) -> io::Result<()> {
        let sizes: Vec<_> = self.shape.iter().map(usize::to_string).collect();
        let (code, shape) = (self.type_code, sizes.join(", "));
        let comma = if sizes.len() == 1 { "," } else { "" };
        let text =
            format!("{{'descr': '{code}', 'fortran_order': False, 'shape': ({shape}{comma}), }}");
        // Version 1.0 has 10 bytes before the text, which is padded and ends in a line feed.
        let width = (10 + text.len() + 1).next_multiple_of(ALIGNMENT) - 10 - 1;
        let text = format!("{text:width$}\n");
        let length = (text.len() as u16).to_le_bytes();
        file.write_all(&[NPY_SIGNATURE, &[1, 0], &length, text.as_bytes()].concat())?;
        saved::write(self.tensor, file)
    }
}
