//! Switching a sharded checkpoint from its old shards to new ones.
//!
//! A save does that under a [`Lock`], whose file is its journal: it names the index, and the old
//! shards and the new. Wherever the save stops, those of them that the index does not list are
//! garbage. If it is killed, the next to take the lock deletes them.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, BufReader, Seek, Write};
use std::path::{Path, PathBuf};

use super::lock::Lock;
use super::{disk, index};

/// A file's name. Serde takes any only on the systems that have files.
#[cfg(any(unix, windows))]
type Name = std::ffi::OsString;
#[cfg(not(any(unix, windows)))]
type Name = PathBuf;

const SUFFIX: &str = ".twinsor-journal";

/// Makes drafts of shards the checkpoint at `index`. `write_index` is given their names, and returns
/// the draft of an index that lists them.
pub(super) fn commit(
    index: &Path,
    drafts: &[PathBuf],
    write_index: impl FnOnce(&[String]) -> io::Result<PathBuf>,
) -> io::Result<()> {
    // Indexes with one stem choose among the same names, so they share a lock.
    let journal = Lock::acquire(&index.with_file_name(format!(".{}{SUFFIX}", index::stem(index))))?;
    replay(&journal);
    let (old, new) =
        (index::shards(index).unwrap_or_default(), index::free_names(index, drafts.len()));
    let new_index = write_index(&new)?;

    let (mut file, entry) =
        (&journal.file, (index.file_name().map(Name::from), [&old[..], &new].concat()));
    file.set_len(0)?;
    file.rewind()?;
    file.write_all(&serde_json::to_vec(&entry)?)?;
    file.sync_all()?;
    let switch = || {
        for (draft, name) in drafts.iter().zip(&new) {
            fs::rename(draft, index.with_file_name(name))?;
        }
        // A power cut must not keep the new index without its shards,
        disk::sync_folder_of(index)?;
        fs::rename(new_index, index)
    };
    let outcome = switch();
    // nor the old index without its own.
    disk::sync_folder_of(index)?;
    delete_unlisted(index, &entry.1);
    outcome
}

pub(super) fn is_journal(name: &str) -> bool {
    name.starts_with('.') && name.ends_with(SUFFIX)
}

/// Deletes the journal at `path` with its garbage, unless its save is still running.
pub(super) fn recover(path: &Path) {
    if let Some(journal) = Lock::try_acquire(path) {
        replay(&journal);
    }
}

/// A journal that cannot be read is new, or its save was killed before it renamed anything.
fn replay(journal: &Lock) {
    let entry = serde_json::from_reader::<_, (Name, Vec<_>)>(BufReader::new(&journal.file));
    if let Ok((name, shards)) = entry
        && index::is_bare(name.as_ref())
        && disk::sync_folder_of(&journal.path).is_ok()
    {
        delete_unlisted(&journal.path.with_file_name(name), &shards);
    }
}

/// A shard that stays behind takes room, and does no harm. So in doubt, it stays.
fn delete_unlisted(index: &Path, shards: &[String]) {
    let listed = match index::shards(index) {
        Ok(listed) => BTreeSet::from_iter(listed),
        Err(_) if matches!(index.try_exists(), Ok(false)) => BTreeSet::new(),
        Err(_) => return,
    };
    for shard in shards {
        if !listed.contains(shard) && index::is_own_shard(index, shard) {
            let _ = fs::remove_file(index.with_file_name(shard));
        }
    }
}
