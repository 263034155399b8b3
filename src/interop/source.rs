//! Files that are not on this machine's disk, and so are read range by range.

use std::io;

use twinsor_core::{ensure, error};

use crate::Result;

/// A file that its owner reads asynchronously: a `Blob` in a browser, say, or a URL that answers range requests.
///
/// A loader asks for one range at a time, so a model never lies whole in the host's memory. Its future is `Send` if
/// the source is `Sync` and its reads are `Send`.
///
/// ```
/// use twinsor::interop::ByteSource;
///
/// struct Held(Vec<u8>);
///
/// impl ByteSource for Held {
///     fn name(&self) -> &str {
///         "model.gguf"
///     }
///
///     fn size(&self) -> u64 {
///         self.0.len() as u64
///     }
///
///     async fn read(&self, offset: u64, length: usize) -> std::io::Result<Vec<u8>> {
///         Ok(self.0[offset as usize..][..length].to_vec())
///     }
/// }
/// ```
pub trait ByteSource {
    /// The file's name, which errors show.
    fn name(&self) -> &str;

    /// Its length in bytes.
    fn size(&self) -> u64;

    /// The `length` bytes from `offset` on, which lie within the file. An error ends the load.
    fn read(&self, offset: u64, length: usize) -> impl Future<Output = io::Result<Vec<u8>>>;
}

/// [`ByteSource::read`] as a loader needs it: `source` is asked only for a range that it has, and has to give all of it.
///
/// # Errors
/// If the range passes the end of the file or cannot be in memory, or the source fails or gives another length.
pub async fn read_range(source: &impl ByteSource, offset: u64, length: u64) -> Result<Vec<u8>> {
    let (name, size) = (source.name(), source.size());
    ensure!(
        offset.checked_add(length).is_some_and(|end| end <= size),
        Format,
        "{name} is truncated: it has {size} bytes, and so not {length} from byte {offset} on"
    );
    ensure!(length <= isize::MAX as u64, OutOfMemory, "the host has no room for {length} bytes");
    let read = source.read(offset, length as usize).await;
    let bytes = read.map_err(|cause| match cause.kind() {
        io::ErrorKind::OutOfMemory => {
            error!(OutOfMemory, "the host has no room for {length} bytes")
        }
        _ => error!(Io, "cannot read {name}: {cause}"),
    })?;
    let given = bytes.len() as u64;
    ensure!(given == length, Io, "cannot read {name}: {given} bytes came where {length} should");
    Ok(bytes)
}
