//! Mapping a file, and replacing one atomically, whatever its format.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::{Mmap, MmapMut, MmapOptions};
use twinsor_core::{ensure, error};

use crate::{Error, Result};

/// A file that is open for reading.
pub(super) struct Opened {
    pub path: PathBuf,
    pub file: File,
}

/// Opens a file, and maps all of it for a look at its header. The system reads only the bytes that
/// are touched.
pub(super) fn open(path: &Path) -> Result<(Arc<Opened>, Mmap)> {
    let (shown, unreadable) = (path.display(), |cause| unreadable(path, cause));
    let kind = fs::metadata(path).map_err(unreadable)?.file_type();
    ensure!(!kind.is_dir(), Io, "{shown} is a folder: name a file in it, like model.safetensors");
    ensure!(kind.is_file(), Io, "{shown} is not a regular file, so it cannot be mapped");
    let file = File::open(path).map_err(unreadable)?;
    // SAFETY: the map is sound while nobody writes into the file, which `TensorFile` asks of its
    // users. Our own saves replace a file, and never write into one.
    #[allow(unsafe_code)]
    let map = unsafe { Mmap::map(&file) }.map_err(unreadable)?;
    ensure!(
        !map.starts_with(b"version https://git-lfs"),
        Format,
        "{shown} is a Git LFS pointer, not the file itself: run `git lfs pull` to fetch it"
    );
    Ok((Arc::new(Opened { path: path.into(), file }), map))
}

impl Opened {
    /// A map of only these bytes, so that they leave the process's memory with it. Writes to it
    /// do not reach the file.
    pub fn map(&self, bytes: &Range<usize>) -> Result<MmapMut> {
        let (shown, unreadable) = (self.path.display(), |cause| unreadable(&self.path, cause));
        let length = self.file.metadata().map_err(unreadable)?.len();
        ensure!(length >= bytes.end as u64, Format, "{shown} was truncated after it was opened");
        // SAFETY: as in `open`.
        #[allow(unsafe_code)]
        unsafe {
            MmapOptions::new().offset(bytes.start as u64).len(bytes.len()).map_copy(&self.file)
        }
        .map_err(unreadable)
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
    format!("is not {format}: it begins with \"{}\"", start[..start.len().min(16)].escape_ascii())
}

/// Makes `path` hold what `write` produces. If anything fails, or the process dies, the old file
/// stays whole. An [`Error`] that `write` wraps in its own comes out as it is.
pub(crate) fn replace(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    let save = || {
        // A rename is atomic only within one file system, so the draft stands beside its target. It
        // is created like any other file, since a temporary one would be readable by its owner alone.
        let folder = path.parent().unwrap_or(path);
        let mut draft =
            tempfile::Builder::new().make_in(folder, |draft| File::create_new(draft))?;
        if let Ok(old) = fs::metadata(path) {
            draft.as_file().set_permissions(old.permissions())?;
        }
        write(draft.as_file_mut())?;
        draft.as_file().sync_all()?;
        draft.persist(path).map(drop).map_err(io::Error::from)
    };
    let unwritable = |cause| error!(Io, "cannot write {}: {cause}", path.display());
    save().map_err(|cause| cause.downcast().unwrap_or_else(unwritable))
}
