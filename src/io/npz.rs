//! NumPy's format for several arrays: a zip archive with an `.npy` member for each.
//!
//! The length that an archive gives for a compressed member is only a claim. Memory for a member
//! grows as its bytes arrive.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::sync::{Arc, Mutex};

use twinsor_core::{Site, ensure, error, lock};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::contents::Opened;
use super::disk::{self, truncated};
use super::entry::{Container, Entry};
use super::npy::{self, Array};
use super::saved::{self, Named};
use super::{TensorFile, drafts};
use crate::{Result, Tensor};

/// The most bytes that deflate makes of one.
const GREATEST_RATIO: u64 = 1032;

struct Archive {
    file: Arc<Opened>,
    zip: Mutex<ZipArchive<BufReader<File>>>,
}

/// One member of an open archive.
#[derive(Clone)]
pub(super) struct Member {
    archive: Arc<Archive>,
    index: usize,
    name: String,
}

pub(super) fn open(opened: &Arc<Opened>) -> Result<TensorFile> {
    let (path, shown) = (&opened.path, opened.path.display());
    let damaged = |cause| error!(Format, "{shown} is a truncated or damaged zip archive: {cause}");
    let file =
        opened.file("a zip archive")?.try_clone().map_err(|cause| disk::unreadable(path, cause))?;
    let zip = ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    ensure!(!zip.has_duplicate_names(), Format, "{shown} holds two members of one name");
    let names = zip.file_names().map(|name| name.map(String::from).map_err(damaged));
    let names = names.collect::<Result<Vec<_>>>()?;
    ensure!(
        names.is_empty() || names.iter().any(|name| name.ends_with(".npy")),
        Format,
        "{shown} is a zip archive without .npy members. If `torch.save` wrote it, it is a pickle: \
         save it with `safetensors.torch.save_file` instead"
    );

    let archive = Arc::new(Archive { file: opened.clone(), zip: Mutex::new(zip) });
    let mut entries = BTreeMap::new();
    for (index, name) in names.iter().enumerate() {
        let Some(name) = name.strip_suffix(".npy") else { continue };
        let member = Member { archive: archive.clone(), index, name: name.into() };
        let entry = member.describe().map_err(|fault| member.fault(&fault))?;
        entries.insert(member.name, entry);
    }
    Ok(TensorFile::new(path, entries, BTreeMap::new()))
}

impl Member {
    /// Reads the header.
    fn describe(&self) -> Result<Entry, String> {
        let mut zip = lock(&self.archive.zip);
        let mut member = zip.by_index(self.index).map_err(unreadable)?;
        let (claimed, packed) = (member.size(), member.compressed_size());
        let ratio =
            if member.compression() == CompressionMethod::Stored { 1 } else { GREATEST_RATIO };
        let most = packed.min(self.archive.file.length).saturating_mul(ratio);
        if claimed > most {
            return Err(truncated("contents", claimed, most));
        }
        let start = read(&mut member, claimed.min(npy::LONGEST_START as u64))?;
        npy::read_header(&start, claimed, Container::Member(self.clone()))
    }

    /// All the `length` bytes that the member claims to have.
    pub fn extract(&self, length: usize) -> Result<Vec<u8>> {
        let mut zip = lock(&self.archive.zip);
        let mut extract = || {
            let mut member = zip.by_index(self.index).map_err(unreadable)?;
            let bytes = read(&mut member, length as u64)?;
            // The checksum is compared when a read meets the end.
            match member.read(&mut [0]).map_err(unreadable)? {
                0 => Ok(bytes),
                _ => Err(format!("is longer than the {length} bytes that it claims")),
            }
        };
        let outcome = extract();
        self.archive.file.require_unchanged()?;
        outcome.map_err(|fault| self.fault(&fault))
    }

    fn fault(&self, fault: &str) -> crate::Error {
        error!(Format, "`{}` in {} {fault}", self.name, self.archive.file.path.display())
    }
}

/// The first `length` bytes of a member. Room is made in steps, for about eight times what has
/// arrived.
fn read(member: &mut impl Read, length: u64) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    for end in (0..=length.max(1).ilog(8)).rev().map(|step| length >> (3 * step)) {
        let more = end - bytes.len() as u64;
        bytes.try_reserve_exact(usize::try_from(more).map_err(unreadable)?).map_err(unreadable)?;
        member.by_ref().take(more).read_to_end(&mut bytes).map_err(unreadable)?;
        if (bytes.len() as u64) < end {
            return Err(truncated("contents", length, bytes.len() as u64));
        }
    }
    Ok(bytes)
}

fn unreadable(cause: impl std::fmt::Display) -> String {
    format!("cannot be unpacked: {cause}")
}

/// Saves named tensors, from any devices and in any layouts, as `numpy.savez` does.
/// [`TensorFile`] reads them back.
///
/// The file is replaced atomically: a save that fails or is cut short leaves the old one whole.
/// The host holds one tensor at a time, and the same tensors always give the same bytes.
///
/// # Errors
/// If a name stands twice, a tensor has failed or holds bf16, which NumPy lacks, or the file cannot
/// be written.
///
/// ```
/// use twinsor::io::{TensorFile, save_npz};
/// use twinsor::{Device, Tensor};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("data.npz");
/// let cpu = Device::cpu();
/// save_npz(&path, [("x", Tensor::new([0.5f32], &cpu)?), ("y", Tensor::new([7], &cpu)?)])?;
/// assert_eq!(TensorFile::open(&path)?.load("y", &cpu)?.to_vec::<i32>()?, [7]);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[track_caller]
pub fn save_npz(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl Borrow<Tensor>)>,
) -> Result<()> {
    let given = Vec::from_iter(tensors);
    let _call = Site::enter("io::save_npz");
    save(path.as_ref(), &saved::named(&given), CompressionMethod::Stored)
}

/// [`save_npz`] with each tensor deflated, as `numpy.savez_compressed` does.
///
/// # Errors
/// As for [`save_npz`].
#[track_caller]
pub fn save_npz_compressed(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl Borrow<Tensor>)>,
) -> Result<()> {
    let given = Vec::from_iter(tensors);
    let _call = Site::enter("io::save_npz_compressed");
    save(path.as_ref(), &saved::named(&given), CompressionMethod::Deflated)
}

fn save(path: &Path, tensors: &[Named<'_>], method: CompressionMethod) -> Result<()> {
    saved::check(tensors)?;
    let mut arrays = BTreeMap::new();
    for &(name, tensor) in tensors {
        // Python would cut the name short there.
        ensure!(!name.contains('\0'), Argument, "the name {name:?} holds a NUL byte");
        arrays.insert(name, Array::new(tensor, &format!("`{name}`"))?);
    }
    let options = SimpleFileOptions::default().compression_method(method).large_file(true);
    drafts::replace(path, |file| {
        let mut zip = ZipWriter::new(file);
        for (name, array) in &arrays {
            zip.start_file(format!("{name}.npy"), options)?;
            array.write(&mut zip)?;
        }
        zip.finish().map(drop).map_err(io::Error::from)
    })
}
