//! Reading files and syncing folders, whatever the format.
//!
//! Bytes are copied out of a file, never mapped: touching a map of a file that has been cut short
//! kills the process with SIGBUS.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use same_file::Handle;
use twinsor_core::{ensure, error};

use super::staging::Staging;
use crate::{Error, Result};

/// A file that is open for reading, as it was when it was opened.
pub(super) struct OnDisk {
    pub file: File,
    pub length: u64,
    pub staging: Arc<Staging>,
    modified: Option<SystemTime>,
}

impl OnDisk {
    pub fn open(path: &Path) -> Result<Self> {
        let (shown, unreadable) = (path.display(), |cause| unreadable(path, cause));
        let kind = fs::metadata(path).map_err(unreadable)?.file_type();
        ensure!(
            !kind.is_dir(),
            Io,
            "{shown} is a folder: name a file in it, like model.safetensors"
        );
        ensure!(kind.is_file(), Io, "{shown} is not a regular file");
        let file = File::open(path).map_err(unreadable)?;
        let facts = file.metadata().map_err(unreadable)?;
        Ok(Self {
            file,
            length: facts.len(),
            staging: Staging::shared(),
            modified: facts.modified().ok(),
        })
    }

    /// Fills `bytes` with the part of the file that begins at `offset`. Errors call it `path`.
    pub fn fill(&self, path: &Path, bytes: &mut [u8], offset: u64) -> Result<()> {
        let outcome = read_exact_at(&self.file, bytes, offset);
        self.require_unchanged(path)?;
        outcome.map_err(|cause| unreadable(path, cause))
    }

    /// Fails if a program has written into the file, so that what was read may not fit its header.
    pub fn require_unchanged(&self, path: &Path) -> Result<()> {
        let (now, shown) =
            (self.file.metadata().map_err(|cause| unreadable(path, cause))?, path.display());
        ensure!(now.len() >= self.length, Format, "{shown} was truncated after it was opened");
        ensure!(
            now.len() == self.length && now.modified().ok() == self.modified,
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

#[cfg(not(any(unix, windows)))]
fn read_exact_at(_: &File, _: &mut [u8], _: u64) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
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
