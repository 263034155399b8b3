//! A model's small files, which are read by their names wherever they are.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use serde::de::DeserializeOwned;

use crate::settings::{read, unreadable};
use crate::{Result, Source, parse_config};

/// The contents of a model's small files, by their names in its folder, such as `1_Pooling/config.json`.
pub type Files = BTreeMap<String, Vec<u8>>;

/// Where the files are.
#[derive(Clone, Copy)]
pub(crate) enum Folder<'a> {
    Path(&'a Path),
    #[cfg_attr(
        not(feature = "text"),
        expect(dead_code, reason = "only tokenizers are read from one")
    )]
    Source(&'a Source),
    Memory(&'a Files),
}

/// A file's contents, with what errors call it.
pub(crate) struct File<'a> {
    pub name: String,
    pub bytes: Cow<'a, [u8]>,
}

impl<'a> Folder<'a> {
    /// The file of that `name`, if there is one.
    pub fn file(self, name: &str) -> Result<Option<File<'a>>> {
        let path = match self {
            Self::Path(folder) => {
                Some(folder.join(name)).filter(|it| it.symlink_metadata().is_ok())
            }
            Self::Source(source) => source.optional_file(name)?,
            Self::Memory(files) => {
                return Ok(files
                    .get(name)
                    .map(|bytes| File { name: name.into(), bytes: bytes.into() }));
            }
        };
        path.map(|path| Ok(File { name: path.display().to_string(), bytes: read(&path)?.into() }))
            .transpose()
    }

    /// The settings in a JSON file that a model need not have.
    pub fn optional<T: DeserializeOwned>(self, name: &str) -> Result<Option<T>> {
        self.file(name)?.map(|file| parse_config(&file.name, &file.bytes)).transpose()
    }

    /// The same for one that it must have.
    pub fn required<T: DeserializeOwned>(self, name: &str) -> Result<T> {
        match self {
            Self::Path(folder) => crate::read_config(folder.join(name)),
            Self::Source(source) => crate::read_config(source.file(name)?),
            Self::Memory(_) => {
                self.optional(name)?.ok_or_else(|| unreadable(name, "it is not among the files"))
            }
        }
    }
}
