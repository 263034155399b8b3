//! The bytes of a file that is being read, wherever they are: on disk, or all or some of them in memory.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use twinsor_core::{bail, ensure, error};

use super::disk::{self, OnDisk};
use crate::Result;

/// How many of a file's first bytes tell its format. A tar archive's signature comes last.
const SIGNATURE_BYTES: u64 = 512;

/// A file that is open for reading. Any number of threads may read it at once.
pub(super) struct Opened {
    /// Or the name of a file that has none.
    pub path: PathBuf,
    /// Its length when it was opened.
    pub length: u64,
    /// Its first bytes: enough to tell its format.
    pub start: Vec<u8>,
    place: Place,
}

enum Place {
    Disk(OnDisk),
    /// Only these bytes are at hand.
    Memory {
        offset: u64,
        bytes: Vec<u8>,
    },
}

impl Opened {
    pub fn at(path: &Path) -> Result<Arc<Self>> {
        let file = OnDisk::open(path)?;
        Self::identified(path, file.length, Place::Disk(file))
    }

    /// A file of `length`, of which the first `bytes` are at hand.
    pub fn in_memory(name: &str, length: u64, bytes: Vec<u8>) -> Result<Arc<Self>> {
        Self::identified(name.as_ref(), length, Place::Memory { offset: 0, bytes })
    }

    /// The same file, with only the `bytes` from `offset` on at hand.
    pub fn piece(&self, offset: u64, bytes: Vec<u8>) -> Arc<Self> {
        let place = Place::Memory { offset, bytes };
        Arc::new(Self { path: self.path.clone(), length: self.length, start: Vec::new(), place })
    }

    fn identified(path: &Path, length: u64, place: Place) -> Result<Arc<Self>> {
        let mut opened = Self { path: path.into(), length, start: Vec::new(), place };
        opened.start = opened.read(0..length.min(SIGNATURE_BYTES))?;
        ensure!(
            !opened.start.starts_with(b"version https://git-lfs"),
            Format,
            "{} is a Git LFS pointer, not the file itself: run `git lfs pull` to fetch it",
            path.display()
        );
        Ok(Arc::new(opened))
    }

    /// The system's handle, for a file that is `what`, and so has to be on disk.
    pub fn file(&self, what: &str) -> Result<&File> {
        match &self.place {
            Place::Disk(on_disk) => Ok(&on_disk.file),
            Place::Memory { .. } => {
                bail!(
                    Unsupported,
                    "{} is {what}, which opens only by its path",
                    self.path.display()
                )
            }
        }
    }

    /// A header, or something else whose size the caller has bounded.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let length = in_memory(&range)?;
        let mut bytes = bytemuck::allocation::try_zeroed_vec(length)
            .map_err(|()| error!(OutOfMemory, "the host has no room for {length} bytes"))?;
        self.fill(&mut bytes, range.start)?;
        Ok(bytes)
    }

    /// Lends `work` a copy of any part of the file.
    pub fn with_bytes<T>(
        &self,
        range: Range<u64>,
        work: impl FnOnce(&mut [u8]) -> Result<T>,
    ) -> Result<T> {
        let Place::Disk(on_disk) = &self.place else { return work(&mut self.read(range)?) };
        let outcome = on_disk.staging.lend(in_memory(&range)?, |bytes| {
            self.fill(bytes, range.start)?;
            work(bytes)
        });
        outcome.map_err(|cause| disk::unreadable(&self.path, cause))?
    }

    /// Fills `bytes` with the part of the file that begins at `start`.
    pub fn fill(&self, bytes: &mut [u8], start: u64) -> Result<()> {
        match &self.place {
            Place::Disk(on_disk) => on_disk.fill(&self.path, bytes, start),
            Place::Memory { offset, bytes: held } => {
                let skipped = start.checked_sub(*offset).and_then(|it| usize::try_from(it).ok());
                let Some(part) = skipped.and_then(|it| held.get(it..)?.get(..bytes.len())) else {
                    let shown = self.path.display();
                    bail!(WouldBlock, "{shown} is read in pieces: await `TensorFile::fetch` first");
                };
                bytes.copy_from_slice(part);
                Ok(())
            }
        }
    }

    /// Fails if a program has written into the file, so that what was read may not fit its header.
    #[cfg(feature = "numpy")]
    pub fn require_unchanged(&self) -> Result<()> {
        let Place::Disk(on_disk) = &self.place else { return Ok(()) };
        on_disk.require_unchanged(&self.path)
    }
}

/// The length of `range`, if the host could hold it.
pub(super) fn in_memory(range: &Range<u64>) -> Result<usize> {
    let length = range.end - range.start;
    ensure!(length <= isize::MAX as u64, OutOfMemory, "the host has no room for {length} bytes");
    Ok(length as usize)
}
