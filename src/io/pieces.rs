//! Tensor files that have no path: whole in memory, or behind a [`ByteSource`].

use twinsor_core::{Site, ensure};

use super::contents::Opened;
use super::entry::Container;
use super::{ByteSource, TensorFile};
use crate::interop::read_range;
use crate::{Error, Result};

/// The bytes that are first asked for. A header does not always say how long it is, so they double until it ends.
const FIRST_READ: u64 = 1 << 16;

impl TensorFile {
    /// Opens the contents of a safetensors or GGUF file. Errors call it `name`.
    ///
    /// # Errors
    /// As for [`open`](Self::open), or if it is one part of several.
    #[track_caller]
    pub fn from_bytes(name: &str, bytes: impl Into<Vec<u8>>) -> Result<Self> {
        let (_call, bytes) = (Site::enter("TensorFile::from_bytes"), bytes.into());
        Self::parse(&Opened::in_memory(name, bytes.len() as u64, bytes)?)
    }

    /// Reads the header of a safetensors or GGUF file. A tensor can be loaded once it has been [fetched](Self::fetch).
    ///
    /// # Errors
    /// As for [`from_bytes`](Self::from_bytes), or if the source fails.
    pub async fn open_async(source: &impl ByteSource) -> Result<Self> {
        let (size, mut start) = (source.size(), Vec::new());
        loop {
            let held = start.len() as u64;
            start.extend(read_range(source, held, held.max(FIRST_READ).min(size - held)).await?);
            let opened = Opened::in_memory(source.name(), size, start.clone())?;
            match Self::parse(&opened) {
                Err(Error::WouldBlock(_)) if (start.len() as u64) < size => {}
                parsed => {
                    let (mut file, nothing) = (parsed?, opened.piece(0, Vec::new()));
                    for entry in file.entries.values_mut() {
                        entry.container = Container::File(nothing.clone());
                    }
                    return Ok(file);
                }
            }
        }
    }

    /// The same file with the tensors of those `names` in memory, until it is dropped. `source` is what it was
    /// [opened](Self::open_async) from.
    ///
    /// # Errors
    /// If no tensor has one of the names, or the source fails or has another size.
    pub async fn fetch(
        &self,
        source: &impl ByteSource,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        let mut fetched = self.clone();
        for name in names.into_iter().map(|name| name.as_ref().to_owned()).collect::<Vec<_>>() {
            let mut entry = self.entry(&name)?.clone();
            let Some(file) = entry.container.file() else { continue };
            let (path, other) = (self.path.display(), source.name());
            ensure!(file.length == source.size(), Argument, "{other} has not the size of {path}");
            let (start, end) = (entry.bytes.start, entry.bytes.end);
            let bytes = read_range(source, start, end - start).await?;
            entry.container = Container::File(file.piece(start, bytes));
            fetched.entries.insert(name, entry);
        }
        Ok(fetched)
    }
}
