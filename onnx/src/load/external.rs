//! Tensors whose elements stand in files beside the model.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use super::Fetched;
use crate::Result;
use crate::proto::StringStringEntryProto;

/// The `data_location` of a tensor that has external data.
pub const EXTERNAL: i32 = 1;

/// How a model gets its external data.
#[derive(Clone, Copy)]
pub enum External<'a> {
    Absent,
    Folder(&'a Folder),
    Fetched(&'a Fetched),
}

/// The file and the offset that the `entries` of a tensor of `length` bytes point at.
pub fn locate(entries: &[StringStringEntryProto], length: usize) -> Result<(&str, u64)> {
    let entry =
        |key: &str| entries.iter().find(|entry| entry.key == key).map(|entry| &*entry.value);
    let number = |key: &str| {
        let parse = |text: &str| {
            text.parse::<u64>().map_err(|_| error!(Invalid, "its {key} {text:?} is no number"))
        };
        entry(key).map(parse).transpose()
    };
    let (location, offset) =
        (entry("location").unwrap_or_default(), number("offset")?.unwrap_or(0));
    if let Some(stated) = number("length")?.filter(|&stated| stated != length as u64) {
        bail!(Invalid, "its shape takes {length} bytes, and its external data has {stated}");
    }
    Ok((location, offset))
}

/// Where a model's external data may be on disk.
pub struct Folder {
    /// That which the model was named in.
    named: PathBuf,
    /// That which it really is in. In a hub's cache, it and its data are links into one folder of blobs.
    real: PathBuf,
}

impl Folder {
    pub fn of(model: &Path) -> Result<Self> {
        let find = || {
            let parent = |path: PathBuf| path.parent().map(Path::to_owned).unwrap_or_default();
            let named = parent(std::path::absolute(model)?).canonicalize()?;
            io::Result::Ok(Self { named, real: parent(model.canonicalize()?) })
        };
        find().map_err(|cause| error!(File, "{cause}"))
    }

    /// The `length` bytes that the `entries` of a tensor point at.
    pub fn read(&self, entries: &[StringStringEntryProto], length: usize) -> Result<Vec<u8>> {
        let (location, offset) = locate(entries, length)?;
        let failed =
            |cause: io::Error| error!(File, "cannot read its external data {location:?}: {cause}");
        let outside =
            || error!(Invalid, "its external data {location:?} is outside the model's folder");
        let mut parts = Path::new(location).components();
        if !parts.all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(outside());
        }
        let path = self.named.join(location).canonicalize().map_err(failed)?;
        if !path.starts_with(&self.named) && path.parent() != Some(&self.real) {
            return Err(outside());
        }
        let found = fs::metadata(&path).map_err(failed)?;
        ensure!(found.is_file(), File, "its external data {location:?} is not a file");
        ensure!(
            offset.saturating_add(length as u64) <= found.len(),
            Invalid,
            "its external data {location:?} is cut short"
        );

        let (mut file, mut bytes) = (File::open(path).map_err(failed)?, vec![0; length]);
        file.seek(SeekFrom::Start(offset))
            .and_then(|_| file.read_exact(&mut bytes))
            .map_err(failed)?;
        Ok(bytes)
    }
}
