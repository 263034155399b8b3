//! Reading files and syncing folders, whatever the format.
//!
//! Bytes are copied out of a file, never mapped: touching a map of a file that has been cut short
//! kills the process with SIGBUS.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use same_file::Handle;
use twinsor_core::{ensure, error};

use super::staging::Staging;
use crate::{Error, Result};

/// How many of a file's first bytes tell its format. A tar archive's signature comes last.
const SIGNATURE_BYTES: usize = 512;

/// A file that is open for reading. Any number of threads may read it at once.
pub(super) struct Opened {
    pub path: PathBuf,
    pub file: File,
    /// Its length when it was opened.
    pub length: usize,
    /// Its first bytes: enough to tell its format.
    pub start: Vec<u8>,
    modified: Option<SystemTime>,
    staging: Arc<Staging>,
}

pub(super) fn open(path: &Path) -> Result<Arc<Opened>> {
    let (shown, unreadable) = (path.display(), |cause| unreadable(path, cause));
    let kind = fs::metadata(path).map_err(unreadable)?.file_type();
    ensure!(!kind.is_dir(), Io, "{shown} is a folder: name a file in it, like model.safetensors");
    ensure!(kind.is_file(), Io, "{shown} is not a regular file");
    let file = File::open(path).map_err(unreadable)?;
    let facts = file.metadata().map_err(unreadable)?;
    let length = usize::try_from(facts.len()).map_err(io::Error::other).map_err(unreadable)?;
    let (modified, staging) = (facts.modified().ok(), Staging::shared());
    let mut opened =
        Opened { path: path.into(), file, length, start: Vec::new(), modified, staging };
    opened.start = opened.read(0..length.min(SIGNATURE_BYTES))?;
    ensure!(
        !opened.start.starts_with(b"version https://git-lfs"),
        Format,
        "{shown} is a Git LFS pointer, not the file itself: run `git lfs pull` to fetch it"
    );
    Ok(Arc::new(opened))
}

impl Opened {
    /// A header, or something else whose size the caller has bounded.
    pub fn read(&self, range: Range<usize>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; range.len()];
        self.fill(&mut bytes, range.start)?;
        Ok(bytes)
    }

    /// Lends `work` a copy of any part of the file.
    pub fn with_bytes<T>(
        &self,
        range: Range<usize>,
        work: impl FnOnce(&mut [u8]) -> Result<T>,
    ) -> Result<T> {
        let outcome = self.staging.lend(range.len(), |bytes| {
            self.fill(bytes, range.start)?;
            work(bytes)
        });
        outcome.map_err(|cause| unreadable(&self.path, cause))?
    }

    /// Fills `bytes` with the part of the file that begins at `offset`.
    pub fn fill(&self, bytes: &mut [u8], offset: usize) -> Result<()> {
        let outcome = read_exact_at(&self.file, bytes, offset as u64);
        self.require_unchanged()?;
        outcome.map_err(|cause| unreadable(&self.path, cause))
    }

    /// Fails if a program has written into the file, so that what was read may not fit its header.
    pub fn require_unchanged(&self) -> Result<()> {
        let now = self.file.metadata().map_err(|cause| unreadable(&self.path, cause))?;
        let (shown, length) = (self.path.display(), self.length as u64);
        ensure!(now.len() >= length, Format, "{shown} was truncated after it was opened");
        ensure!(
            now.len() == length && now.modified().ok() == self.modified,
            Format,
            "{shown} was modified after it was opened: open it again"
        );
        Ok(())
    }
}

#[cfg(unix)]
fn read_exact_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(windows)]
fn read_exact_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    use std::os::windows::fs::FileExt;

    let mut done = 0;
    while done < bytes.len() {
        match file.seek_read(&mut bytes[done..], offset + done as u64)? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            count => done += count,
        }
    }
    Ok(())
}

/// Whether `path` still leads to `file`, and not to a replacement or to nothing.
pub(super) fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    match Handle::from_path(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(false),
        named => Ok(named? == Handle::from_file(file.try_clone()?)?),
    }
}

/// The folder that `path` is in.
pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes the renames in the folder of `path` survive a power cut. Windows, some network file
/// systems and folders that cannot be listed offer no way to ask for that.
pub(super) fn sync_folder_of(path: &Path) -> io::Result<()> {
    use ErrorKind::{InvalidInput, PermissionDenied, Unsupported};

    match File::open(folder_of(path)).and_then(|folder| folder.sync_all()) {
        Err(cause) if matches!(cause.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            Ok(())
        }
        outcome => outcome,
    }
}

pub(crate) fn unreadable(path: &Path, cause: io::Error) -> Error {
    error!(Io, "cannot read {}: {cause}", path.display())
}

/// Ends a sentence that begins with the name of a file, whose `part` is longer than what is left.
pub(super) fn truncated(part: &str, claimed: impl Into<u128>, held: impl Into<u128>) -> String {
    let (claimed, held) = (claimed.into(), held.into());
    format!("is truncated: its {part} should take {claimed} bytes, but only {held} are there")
}

/// Ends a sentence that begins with the name of a file, which is not of the `format` expected.
pub(super) fn foreign(format: &str, start: &[u8]) -> String {
    let first = start[..start.len().min(16)].escape_ascii();
    packed(start).unwrap_or_else(|| format!("is not {format}: it begins with \"{first}\""))
}

/// Ends such a sentence, if the file begins like a compressed one or a tar archive.
pub(crate) fn packed(start: &[u8]) -> Option<String> {
    let form = match start {
        [0x1F, 0x8B, 8, ..] => "compressed with gzip",
        [b'B', b'Z', b'h', b'1'..=b'9', ..] => "compressed with bzip2",
        [0xFD, b'7', b'z', b'X', b'Z', ..] => "compressed with xz",
        [0x28, 0xB5, 0x2F, 0xFD, ..] => "compressed with zstd",
        _ if matches!(start.get(257..263), Some(b"ustar\0" | b"ustar ")) => "a tar archive",
        _ => return None,
    };
    Some(format!("is {form}: unpack it first"))
}
