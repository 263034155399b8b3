//! One checkpoint for all ranks.
//!
//! Replicas are equal between steps, down to their generators, so rank 0's state is everyone's. The file is a plain
//! checkpoint, which says nothing of how many ranks wrote it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::path::Path;

use twinsor::optim::Checkpoint;
use xxhash_rust::xxh3::Xxh3;

use crate::World;
use crate::description::Description;
use crate::error::{Error, Result};

const READ_BYTES: usize = 1 << 20;

/// # Checkpoints
impl World {
    /// Has rank 0 [save](Checkpoint::save) `checkpoint`, and waits for that. However the job ends, the file is the old
    /// one or the new one, whole.
    ///
    /// # Errors
    /// If rank 0 cannot save it.
    #[track_caller]
    pub fn save(&self, checkpoint: &Checkpoint<'_>, path: impl AsRef<Path>) -> Result<()> {
        let call = self.enter("World::save")?;
        call.agree(Ok(Description::default()), 0)?;
        let saved = if self.rank() == 0 { checkpoint.save(path) } else { Ok(()) };
        call.ready(saved.map_err(Into::into))
    }

    /// Has each rank [restore](Checkpoint::restore) `checkpoint` from `path`, and says whether there was such a file.
    /// Any number of ranks may have saved it, or a plain program.
    ///
    /// # Errors
    /// If only some ranks find the file, theirs differ, or one cannot restore it. In the last case others may have.
    #[track_caller]
    pub fn resume(&self, checkpoint: &mut Checkpoint<'_>, path: impl AsRef<Path>) -> Result<bool> {
        let (call, path) = (self.enter("World::resume")?, path.as_ref());
        let hash = hash_of(path).map_err(|cause| {
            Error::System(call.site.says(format_args!("cannot read {}: {cause}", path.display())))
        });
        let file = |hash: Option<u64>| {
            hash.map_or("absent".into(), |it| format!("a file with the hash {it:016x}"))
        };
        call.agree(
            hash.clone().map(|hash| Description::default().with("the checkpoint", file(hash))),
            0,
        )?;
        if hash?.is_none() {
            return Ok(false);
        }
        call.ready(checkpoint.restore(path).map(|()| true).map_err(Into::into))
    }
}

/// The hash of a file's contents, if it exists.
fn hash_of(path: &Path) -> io::Result<Option<u64>> {
    let mut file = match File::open(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        file => BufReader::with_capacity(READ_BYTES, file?),
    };
    let mut hash = Xxh3::new();
    while let bytes @ [_, ..] = file.fill_buf()? {
        hash.update(bytes);
        let len = bytes.len();
        file.consume(len);
    }
    Ok(Some(hash.digest()))
}
