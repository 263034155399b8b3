//! Replacing a file atomically, whatever its format: a draft is written beside it and renamed.
//!
//! A save with the random name `ID` writes the drafts `.twinsor-ID.0`, `.twinsor-ID.1` and so on.
//! Invariant: it holds the [`Lock`] `.twinsor-ID.lock` for as long as it needs them, so whoever can
//! take that lock may delete them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use twinsor_core::{error, lock};

use super::lock::Lock;
use super::{disk, journal};
use crate::Result;

const PREFIX: &str = ".twinsor-";
/// A save lists about this many files at most, on average, in search of what killed saves left.
/// Listing a large folder every time would make it quadratic to fill one.
const LISTED_PER_SAVE: usize = 1024;

/// Makes `path` hold what `write` produces. If anything fails, or the process dies, the old file
/// stays whole. An [`Error`](crate::Error) that `write` wraps in its own comes out as it is.
pub(crate) fn replace(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    with_drafts(path, |drafts| {
        // Unlike `MoveFileEx`, which tempfile calls, this replaces an open file on Windows too.
        fs::rename(drafts.write(path, write)?, path)?;
        disk::sync_folder_of(path)
    })
}

/// Runs a save to `target`, and then deletes the drafts that it has not renamed.
pub(super) fn with_drafts(
    target: &Path,
    save: impl FnOnce(&mut Drafts) -> io::Result<()>,
) -> Result<()> {
    let unwritable = |cause| error!(Io, "cannot write {}: {cause}", target.display());
    let outcome = Drafts::beside(target).and_then(|mut drafts| save(&mut drafts));
    outcome.map_err(|cause| cause.downcast().unwrap_or_else(unwritable))
}

/// The drafts of one save.
pub(super) struct Drafts {
    lock: Lock,
    count: usize,
}

impl Drafts {
    /// A rename is atomic only within one file system, so drafts stand in their target's folder.
    fn beside(target: &Path) -> io::Result<Self> {
        if twinsor_core::wait::IS_BROWSER {
            return Err(io::Error::other("a browser has no files"));
        }
        if fs::metadata(target).is_ok_and(|old| !old.is_file()) {
            return Err(io::Error::other("it exists, and is not a regular file"));
        }
        let folder = disk::folder_of(target);
        // This comes first, since the new file may need the room.
        clear_leftovers(folder);
        let id = RandomState::new().hash_one(std::process::id());
        Ok(Self { lock: Lock::acquire(&folder.join(format!("{PREFIX}{id:016x}.lock")))?, count: 0 })
    }

    /// Writes and syncs one more draft, with the permissions of the file `like`, if there is one.
    pub fn write(
        &mut self,
        like: &Path,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<PathBuf> {
        let path = self.path(self.count);
        let mut file = File::create_new(&path)?;
        self.count += 1;
        if let Ok(old) = fs::metadata(like) {
            file.set_permissions(old.permissions())?;
        }
        write(&mut file)?;
        file.sync_all()?;
        Ok(path)
    }

    fn path(&self, number: usize) -> PathBuf {
        self.lock.path.with_extension(number.to_string())
    }
}

impl Drop for Drafts {
    fn drop(&mut self) {
        for number in 0..self.count {
            let _ = fs::remove_file(self.path(number));
        }
    }
}

/// Deletes what killed saves left in `folder`. What cannot be deleted does no harm to this save.
fn clear_leftovers(folder: &Path) {
    /// For each large folder, how many more saves pass it over.
    static PAUSES: Mutex<BTreeMap<PathBuf, usize>> = Mutex::new(BTreeMap::new());

    if let Some(pause @ 1..) = lock(&PAUSES).get_mut(folder) {
        *pause -= 1;
        return;
    }
    let mut listed = 0;
    for entry in fs::read_dir(folder).into_iter().flatten().map_while(io::Result::ok) {
        listed += 1;
        let Ok(name) = entry.file_name().into_string() else { continue };
        if journal::is_journal(&name) {
            journal::recover(&entry.path());
        } else if is_of_a_save(&name)
            && let Some(lock) = Lock::try_acquire(&entry.path().with_extension("lock"))
            && lock.path != entry.path()
        {
            let _ = fs::remove_file(entry.path());
        }
    }
    if listed >= LISTED_PER_SAVE {
        lock(&PAUSES).insert(folder.into(), listed / LISTED_PER_SAVE);
    }
}

/// Whether `name` is that of a draft or of its lock.
fn is_of_a_save(name: &str) -> bool {
    name.strip_prefix(PREFIX).and_then(|rest| rest.split_once('.')).is_some_and(|(id, end)| {
        let is_id = id.len() == 16 && id.bytes().all(|digit| digit.is_ascii_hexdigit());
        is_id && (end == "lock" || end.parse::<usize>().is_ok())
    })
}
