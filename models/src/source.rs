//! Where a model's files are.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;

#[cfg(all(feature = "hub", not(target_family = "wasm")))]
use crate::hub::Repository;
use crate::{Error, Result, read_config};

/// Where a model's files are.
#[derive(Debug)]
#[non_exhaustive]
pub enum Source {
    /// On this machine.
    Folder(PathBuf),
    /// On the Hugging Face hub.
    #[cfg(all(feature = "hub", not(target_family = "wasm")))]
    Hub(Box<Repository>),
}

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

impl Source {
    /// The repository of that `name` on the hub, as [`Repository::new`] finds it.
    ///
    /// # Errors
    /// If that is no repository's name.
    #[cfg(all(feature = "hub", not(target_family = "wasm")))]
    pub fn hub(name: &str) -> Result<Self> {
        Ok(Self::Hub(Box::new(Repository::new(name)?)))
    }

    /// The path of a file, which is downloaded first if need be.
    ///
    /// # Errors
    /// If there is no such file, or it cannot be downloaded.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        self.optional_file(name)?.ok_or_else(|| Error::File(format!("{self} has no {name}")))
    }

    /// The same, for a file that a model need not have.
    ///
    /// # Errors
    /// If there is no such folder, or the file cannot be downloaded.
    pub fn optional_file(&self, name: &str) -> Result<Option<PathBuf>> {
        match self {
            Self::Folder(folder) if !folder.is_dir() => {
                Err(Error::File(format!("{self} is not a folder")))
            }
            Self::Folder(folder) => Ok(Some(folder.join(name)).filter(|path| path.exists())),
            #[cfg(all(feature = "hub", not(target_family = "wasm")))]
            Self::Hub(repository) => repository.fetch(name),
        }
    }

    /// The safetensors checkpoint, with any shards beside it. As in transformers, one file comes before an index.
    ///
    /// # Errors
    /// As for [`file`](Self::file).
    pub fn checkpoint(&self) -> Result<PathBuf> {
        if let Some(whole) = self.optional_file("model.safetensors")? {
            return Ok(whole);
        }
        let Some(index) = self.optional_file("model.safetensors.index.json")? else {
            return Err(Error::File(format!("{self} has no model.safetensors")));
        };
        let shards: BTreeSet<_> = read_config::<Index>(&index)?.weight_map.into_values().collect();
        shards.iter().try_for_each(|shard| self.file(shard).map(drop))?;
        Ok(index)
    }

    /// A GGUF file, with the other parts of a split one beside it.
    ///
    /// # Errors
    /// As for [`file`](Self::file).
    pub fn gguf(&self, name: &str) -> Result<PathBuf> {
        let split = || {
            let (start, count) = name.strip_suffix(".gguf")?.rsplit_once("-of-")?;
            Some((
                start.rsplit_once('-')?.0,
                count.parse::<u16>().ok().filter(|_| count.len() == 5)?,
            ))
        };
        if let Some((stem, count)) = split() {
            (1..=count).try_for_each(|part| {
                self.file(&format!("{stem}-{part:05}-of-{count:05}.gguf")).map(drop)
            })?;
        }
        self.file(name)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(f),
            #[cfg(all(feature = "hub", not(target_family = "wasm")))]
            Self::Hub(repository) if repository.is_offline() => {
                write!(f, "the cached copy of {}", repository.name())
            }
            #[cfg(all(feature = "hub", not(target_family = "wasm")))]
            Self::Hub(repository) => f.write_str(repository.name()),
        }
    }
}
