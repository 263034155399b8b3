//! One repository's part of the cache that the hub's clients share.
//!
//! | Path | Holds |
//! |---|---|
//! | `blobs/ETAG` | A file's contents, whole. While it is downloaded, its name ends in `.incomplete`. |
//! | `snapshots/COMMIT/NAME` | A link to the blob |
//! | `.no_exist/COMMIT/NAME` | Nothing: that commit has no such file |
//! | `refs/main` | The latest commit that was seen |

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use fs4::FileExt;
use tempfile::NamedTempFile;

#[derive(Debug)]
pub(super) struct Cache {
    folder: PathBuf,
    locks: PathBuf,
}

impl Cache {
    pub fn new(root: &Path, repository: &str) -> Self {
        let name = format!("models--{}", repository.replace('/', "--"));
        Self { folder: root.join(&name), locks: root.join(".locks").join(name) }
    }

    pub fn latest_commit(&self) -> Option<String> {
        fs::read_to_string(self.folder.join("refs/main")).ok().map(|commit| commit.trim().into())
    }

    pub fn set_latest_commit(&self, commit: &str) -> io::Result<()> {
        // A cache that is up to date may be read-only.
        if self.latest_commit().as_deref() == Some(commit) {
            return Ok(());
        }
        let refs = self.folder.join("refs");
        let mut draft = fs::create_dir_all(&refs).and_then(|()| NamedTempFile::new_in(&refs))?;
        draft.write_all(commit.as_bytes())?;
        Ok(draft.persist(refs.join("main")).map(drop)?)
    }

    /// Where the file of that `name` is, or would be.
    pub fn path(&self, commit: &str, name: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit).join(name)
    }

    pub fn blob(&self, etag: &str) -> PathBuf {
        self.folder.join("blobs").join(etag)
    }

    /// Waits until no other program downloads that blob. The turn lasts as long as the file is open.
    pub fn lock(&self, etag: &str) -> io::Result<File> {
        fs::create_dir_all(self.folder.join("blobs")).and(fs::create_dir_all(&self.locks))?;
        let file = File::create(self.locks.join(format!("{etag}.lock")))?;
        FileExt::lock(&file).map(|()| file)
    }

    /// Makes a whole blob the file of that `name`.
    pub fn link(&self, etag: &str, commit: &str, name: &str) -> io::Result<()> {
        let path = self.path(commit, name);
        make_folder_of(&path)?;
        #[cfg(unix)]
        let linked = std::os::unix::fs::symlink(
            format!("{}blobs/{etag}", "../".repeat(2 + name.matches('/').count())),
            path,
        );
        // Windows lets few users make symbolic links.
        #[cfg(not(unix))]
        let linked = fs::hard_link(self.blob(etag), path);
        linked.or_else(
            |error| if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) },
        )
    }

    pub fn note_missing(&self, commit: &str, name: &str) -> io::Result<()> {
        let path = self.folder.join(".no_exist").join(commit).join(name);
        make_folder_of(&path).and_then(|()| fs::write(path, ""))
    }

    pub fn is_missing(&self, commit: &str, name: &str) -> bool {
        self.folder.join(".no_exist").join(commit).join(name).exists()
    }
}

fn make_folder_of(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}
