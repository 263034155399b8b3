//! Lock files, which exclude threads and processes alike.
//!
//! The system releases a lock when its process dies. So a lock file that exists and can be locked
//! was left by a save that was killed.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

#[cfg(not(target_family = "wasm"))]
use fs4::FileExt;

use super::disk;

/// A browser opens no file, and so never comes to lock one.
#[cfg(target_family = "wasm")]
struct FileExt;

#[cfg(target_family = "wasm")]
impl FileExt {
    fn lock(_: &File) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    fn try_lock(file: &File) -> Result<(), impl Into<io::Error>> {
        Self::lock(file)
    }

    fn unlock(file: &File) -> io::Result<()> {
        Self::lock(file)
    }
}

/// An exclusive lock on a file, which is deleted when the lock is dropped.
pub(super) struct Lock {
    pub path: PathBuf,
    /// Open for reading and writing. It has what a killed holder wrote into it.
    pub file: File,
}

impl Lock {
    /// Waits for the lock.
    pub fn acquire(path: &Path) -> io::Result<Self> {
        Self::take(path, FileExt::lock)
    }

    /// The lock, unless a running save has it, or there is no telling.
    pub fn try_acquire(path: &Path) -> Option<Self> {
        Self::take(path, |file| FileExt::try_lock(file).map_err(Into::into)).ok()
    }

    fn take(path: &Path, lock: fn(&File) -> io::Result<()>) -> io::Result<Self> {
        let in_the_way = |cause| io::Error::other(format!("{}: {cause}", path.display()));
        loop {
            let (file, is_new) = match File::create_new(path) {
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => match reopen(path) {
                    Err(cause) if cause.kind() == ErrorKind::NotFound => continue,
                    file => (file.map_err(in_the_way)?, false),
                },
                file => (file?, true),
            };
            match lock(&file) {
                Ok(()) => {}
                Err(cause) if cause.kind() == ErrorKind::Interrupted => continue,
                // On a file system without locks, whoever created the file has the lock.
                Err(cause) if is_new && cause.kind() != ErrorKind::WouldBlock => {}
                Err(cause) => return Err(in_the_way(cause)),
            }
            // The last holder deletes the file, and a lock on a deleted file excludes nobody.
            if disk::is_at(&file, path)? {
                return Ok(Self { path: path.into(), file });
            }
        }
    }
}

/// Follows no symbolic link, since the file may be written to.
fn reopen(path: &Path) -> io::Result<File> {
    match fs::symlink_metadata(path)?.is_file() {
        true => File::options().read(true).write(true).open(path),
        false => Err(io::Error::other("it is not a regular file")),
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A file that stays is cleared by a later save.
        let _ = fs::remove_file(&self.path);
        // Closing would not unlock it if a forked child had a copy of the descriptor.
        let _ = FileExt::unlock(&self.file);
    }
}
