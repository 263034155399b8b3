//! The disk cache of program binaries.
//!
//! An entry is one file, named by a hash of all that its binary depends on. It holds [`MAGIC`], a
//! checksum of the name and the binary, and the binary. Drivers crash on a damaged binary, so nothing
//! is loaded unchecked; and files appear by renaming, so processes can share a folder. The cache only
//! ever saves time: a file that is missing, damaged, of another version or unwritable is no error.
//!
//! A file's modification time is that of its latest use, and the least recently used are evicted.

use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};
use std::{env, fs, io};

use xxhash_rust::xxh3::Xxh3Default;

const MAGIC: &[u8; 16] = b"twinsor-opencl-1";

/// The most that the entries take together.
const MOST_BYTES: u64 = 256 << 20;
/// Listing the folder is slow, so a process trims it at its first store, and then each time that it
/// has stored this much. Trimming leaves that much room.
const HEADROOM: u64 = MOST_BYTES / 8;
/// A file takes whole blocks of about this size.
const BLOCK: u64 = 4096;
/// A draft of this age was left by a process that was killed.
const ABANDONED: Duration = Duration::from_secs(600);

/// The place of one binary.
pub struct Entry {
    key: u128,
    /// `None` if the user has no cache folder.
    folder: Option<PathBuf>,
}

impl Entry {
    /// The entry for what is built from `parts`, in the user's cache.
    pub fn new(parts: &[&str]) -> Self {
        static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
            let chosen = env::var_os("TWINSOR_CACHE_DIR").filter(|folder| !folder.is_empty());
            let root =
                chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("twinsor")));
            root.map(|root| root.join("opencl"))
        });
        Self::within(FOLDER.clone(), parts)
    }

    fn within(folder: Option<PathBuf>, parts: &[&str]) -> Self {
        Self { key: hash(parts.iter().map(|part| part.as_bytes())), folder }
    }

    /// The binary, if it is there and whole.
    pub fn load(&self) -> Option<Vec<u8>> {
        let path = self.path(self.folder.as_ref()?);
        let file = fs::read(&path).ok()?;
        let opened = fs::File::options().write(true).open(&path);
        let _ = opened.and_then(|file| file.set_modified(SystemTime::now()));
        let (checksum, binary) = file.strip_prefix(MAGIC)?.split_first_chunk()?;
        (*checksum == self.checksum(binary)).then(|| binary.to_vec())
    }

    /// Saves what `binary` gives. That can take a driver long, so it is not asked in vain.
    pub fn store(&self, binary: impl FnOnce() -> Option<Vec<u8>>) {
        let Some(folder) = &self.folder else { return };
        // The crate tempfile would be a twentieth of the build.
        let draft = folder.join(format!("{:016x}.tmp", RandomState::new().hash_one(self.key)));
        let write = || {
            fs::create_dir_all(folder)?;
            let mut file = fs::File::create_new(&draft)?;
            let binary = binary().ok_or_else(|| io::Error::other("the driver has no binary"))?;
            let contents = [&MAGIC[..], &self.checksum(&binary), &binary].concat();
            make_room(folder, contents.len() as u64);
            file.write_all(&contents)?;
            fs::rename(&draft, self.path(folder))
        };
        if let Err(error) = write() {
            let _ = fs::remove_file(&draft);
            tracing::debug!(%error, ?folder, "a program was not cached");
        }
    }

    fn path(&self, folder: &Path) -> PathBuf {
        folder.join(format!("{:032x}.bin", self.key))
    }

    fn checksum(&self, binary: &[u8]) -> [u8; 16] {
        hash([&self.key.to_le_bytes(), binary]).to_le_bytes()
    }
}

/// Keeps the folder within its bound, as a file of `bytes` is added.
fn make_room(folder: &Path, bytes: u64) {
    static STORED: AtomicU64 = AtomicU64::new(HEADROOM);
    let bytes = bytes.next_multiple_of(BLOCK);
    if STORED.fetch_add(bytes, Relaxed) + bytes > HEADROOM {
        STORED.store(0, Relaxed);
        trim(folder, (MOST_BYTES - HEADROOM).saturating_sub(bytes));
    }
}

/// Removes abandoned drafts, and the least recently used entries until the rest take at most `room`.
/// Files that the cache would not have named so are the user's.
fn trim(folder: &Path, mut room: u64) {
    let mut entries = Vec::new();
    for file in fs::read_dir(folder).into_iter().flatten().flatten() {
        let (name, Ok(about)) = (file.file_name(), file.metadata()) else { continue };
        let (Some(name), Ok(used)) = (name.to_str(), about.modified()) else { continue };
        match name.trim_start_matches(|digit: char| digit.is_ascii_hexdigit()) {
            ".bin" if name.len() == 32 + 4 => entries.push((used, about.len(), file.path())),
            ".tmp" if name.len() == 16 + 4 && used.elapsed().is_ok_and(|age| age > ABANDONED) => {
                let _ = fs::remove_file(file.path());
            }
            _ => {}
        }
    }
    entries.sort_unstable();
    while let Some((_, bytes, _)) = entries.last()
        && let Some(left) = room.checked_sub(bytes.max(&1).next_multiple_of(BLOCK))
    {
        room = left;
        entries.pop();
    }
    for (.., path) in entries {
        let _ = fs::remove_file(path);
    }
}

pub fn hash<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> u128 {
    let mut hasher = Xxh3Default::new();
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.digest128()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_file_under_its_own_key_is_loaded() {
        let folder = tempfile::tempdir().unwrap();
        let entry = |parts: &[&str]| Entry::within(Some(folder.path().into()), parts);
        let (ours, other) = (entry(&["driver", "source"]), entry(&["drivers", "ource"]));
        ours.store(|| Some(b"binary".to_vec()));
        assert_eq!((ours.load(), other.load()), (Some(b"binary".to_vec()), None));

        let path = ours.path(folder.path());
        let whole = fs::read(&path).unwrap();
        fs::write(other.path(folder.path()), &whole).unwrap();
        assert_eq!(other.load(), None);
        for position in 0..whole.len() {
            let mut garbled = whole.clone();
            garbled[position] ^= 1;
            for damaged in [&whole[..position], &garbled] {
                fs::write(&path, damaged).unwrap();
                assert_eq!(ours.load(), None, "damage at byte {position}");
            }
        }
    }

    #[test]
    fn a_folder_that_cannot_be_made_is_no_error() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let entry = Entry::within(Some(file.path().join("cache")), &["source"]);
        entry.store(|| Some(b"binary".to_vec()));
        assert_eq!(entry.load(), None);
    }
}
