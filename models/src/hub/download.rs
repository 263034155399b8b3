//! Making a blob whole.
//!
//! Invariant: it gets its name only once it has the size and the hash that the hub gave.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek};
use std::path::Path;

use indicatif::{ProgressBar, ProgressStyle};
use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};

use super::client::{Client, Described};

/// A download is given up after so many attempts in a row that took it no further.
const FRUITLESS_ATTEMPTS: usize = 3;

/// Downloads `url` to `blob`, with a progress bar if stderr is a terminal. What has arrived of an interrupted
/// download stays for the next.
pub(super) fn download(
    client: &Client,
    url: &str,
    file: &Described,
    blob: &Path,
    name: &str,
) -> io::Result<()> {
    let path = blob.with_extension("incomplete");
    let mut draft =
        File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {bytes} of {total_bytes}, {eta} left");
    let bar = file.size.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = bar.with_style(style.map_err(io::Error::other)?).with_message(name.to_owned());

    // What an earlier download left may be damaged, which calls for one more from the start.
    let is_resumed = draft.metadata()?.len() > 0;
    for _ in 0..=usize::from(is_resumed) {
        fill(client, url, file.size, &mut draft, &bar)?;
        if is_intact(&mut draft, file)? {
            draft.sync_all()?;
            drop(draft);
            return fs::rename(path, blob);
        }
        draft.set_len(0)?;
    }
    drop(draft);
    fs::remove_file(path)?;
    Err(io::Error::other("what arrived does not have the size and the hash that the hub gave"))
}

/// Asks for the rest of the file until `draft` has that `size`, or more.
fn fill(
    client: &Client,
    url: &str,
    size: Option<u64>,
    draft: &mut File,
    bar: &ProgressBar,
) -> io::Result<()> {
    let (mut furthest, mut fruitless) = (draft.metadata()?.len(), 0);
    while size.is_none_or(|size| draft.metadata().is_ok_and(|held| held.len() < size)) {
        let Err(cause) = client.resume(url, draft, bar) else { break };
        let held = draft.metadata()?.len();
        fruitless = if held > furthest { 0 } else { fruitless + 1 };
        furthest = furthest.max(held);
        if fruitless == FRUITLESS_ATTEMPTS {
            return Err(cause);
        }
    }
    Ok(())
}

fn is_intact(draft: &mut File, file: &Described) -> io::Result<bool> {
    let length = draft.metadata()?.len();
    let is_hash = file.etag.bytes().all(|byte| byte.is_ascii_hexdigit());
    let mut hash = match file.etag.len() {
        _ if file.size.is_some_and(|size| size != length) => return Ok(false),
        64 if is_hash => Context::new(&SHA256),
        40 if is_hash => {
            let mut hash = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
            hash.update(format!("blob {length}\0").as_bytes());
            hash
        }
        // A mirror may have tags of its own.
        _ => return Ok(file.size.is_some()),
    };
    draft.rewind()?;
    let mut reader = BufReader::with_capacity(1 << 20, draft);
    while let bytes @ [_, ..] = reader.fill_buf()? {
        hash.update(bytes);
        let count = bytes.len();
        reader.consume(count);
    }
    let digits: String = hash.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    Ok(digits.eq_ignore_ascii_case(&file.etag))
}
