//! Matrix Market files.

mod gzip;
mod header;
mod lines;
mod read;

use std::io::{self, BufWriter, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use twinsor_core::Site;

use self::lines::Lines;
use super::Csr;
use super::host::HostCsr;
use crate::io::drafts;
use crate::real::require_real;
use crate::{DType, Device, Result};

/// Reads a Matrix Market file as f32 or f64: coordinates or an array; real, integer or a pattern, whose
/// entries are 1; general, symmetric or skew-symmetric, whose other half is filled in. Duplicates are
/// summed, and an array's zeros are not stored. The file may be compressed with gzip, as `.mtx.gz` is.
///
/// # Errors
/// If the file cannot be read, is complex, or is short or malformed. The error names the line. A
/// compressed file must not inflate to more than 32 MiB and 100 times its own size.
///
/// ```
/// use twinsor::sparse::load_matrix_market;
/// use twinsor::{DType, Device};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("a.mtx");
/// let text = "%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 1 4\n2 1 -1\n";
/// std::fs::write(&path, text).unwrap();
/// let a = load_matrix_market(&path, DType::F32, &Device::cpu())?;
/// assert_eq!(a.to_dense()?.to_vec::<f32>()?, [4.0, -1.0, -1.0, 0.0]);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[doc(alias = "mmread", alias = "mtx")]
#[track_caller]
pub fn load_matrix_market(path: impl AsRef<Path>, dtype: DType, device: &Device) -> Result<Csr> {
    let _call = Site::enter("sparse::load_matrix_market");
    let [real] = load(path.as_ref(), dtype, device)?;
    real.upload(dtype, device)
}

/// [`load_matrix_market`] for a complex matrix, which may be Hermitian: its real parts and its imaginary parts, in the
/// same places. [`Complex::new`](crate::fft::Complex::new) takes their dense forms.
///
/// # Errors
/// As for [`load_matrix_market`].
#[track_caller]
pub fn load_matrix_market_complex(
    path: impl AsRef<Path>,
    dtype: DType,
    device: &Device,
) -> Result<[Csr; 2]> {
    let _call = Site::enter("sparse::load_matrix_market_complex");
    let [real, imag] = load(path.as_ref(), dtype, device)?;
    Ok([real.upload(dtype, device)?, imag.upload(dtype, device)?])
}

/// Writes `matrix` as a Matrix Market file of general real coordinates, whose values read back exactly.
/// It is compressed if `path` ends in `.gz`. If the save fails, a file that was there stays whole.
///
/// # Errors
/// If the file cannot be written.
#[doc(alias = "mmwrite")]
#[track_caller]
pub fn save_matrix_market(path: impl AsRef<Path>, matrix: &Csr) -> Result<()> {
    let _call = Site::enter("sparse::save_matrix_market");
    save(path.as_ref(), &HostCsr::download(matrix)?, None)
}

/// [`save_matrix_market`] for the real and the imaginary parts of a complex matrix.
///
/// # Errors
/// As for [`save_matrix_market`], or if the parts differ in shape or device.
#[track_caller]
pub fn save_matrix_market_complex(path: impl AsRef<Path>, [real, imag]: [&Csr; 2]) -> Result<()> {
    let _call = Site::enter("sparse::save_matrix_market_complex");
    let places = |part: &Csr| part.with_values(&part.values().zeros_like()?);
    let real = HostCsr::download(&real.add(&places(imag)?)?)?;
    save(path.as_ref(), &real, Some(&HostCsr::download(imag)?))
}

fn load<const PARTS: usize>(
    path: &Path,
    dtype: DType,
    device: &Device,
) -> Result<[HostCsr; PARTS]> {
    require_real(dtype)?;
    device.raw().require(dtype)?;
    read::matrix(&mut Lines::open(path)?, dtype)
}

fn save(path: &Path, matrix: &HostCsr, imag: Option<&HostCsr>) -> Result<()> {
    drafts::replace(path, |file| {
        if !path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gz")) {
            return write(matrix, imag, file);
        }
        let mut packed = GzEncoder::new(file, Compression::default());
        write(matrix, imag, &mut packed)?;
        packed.try_finish()
    })
}

fn write(matrix: &HostCsr, imag: Option<&HostCsr>, file: &mut dyn Write) -> io::Result<()> {
    let (rows, columns, count) = (matrix.rows(), matrix.columns, matrix.values.len());
    let mut text = BufWriter::new(file);
    let field = if imag.is_some() { "complex" } else { "real" };
    writeln!(text, "%%MatrixMarket matrix coordinate {field} general\n{rows} {columns} {count}")?;
    for ([row, column], value) in matrix.entries() {
        write!(text, "{} {} {value:?}", row + 1, column + 1)?;
        imag.iter()
            .try_for_each(|imag| write!(text, " {:?}", imag.get(row as usize, column as usize)))?;
        writeln!(text)?;
    }
    text.flush()
}
