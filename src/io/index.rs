//! The index of a sharded checkpoint, whose `weight_map` gives the file of each tensor, and the
//! names of the shards that are saved with it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

use serde_json::Value;
use twinsor_core::{bail, ensure, error};

use super::contents::Opened;
use super::disk;
use crate::Result;

/// In bytes, as for the header of a safetensors file.
const LONGEST_INDEX: u64 = 100_000_000;

pub(super) fn is_index(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json"))
}

/// The name of each shard, with those of its tensors.
pub(super) fn read(index: &Opened) -> Result<BTreeMap<String, Vec<String>>> {
    let (shown, length) = (index.path.display(), index.length);
    ensure!(length <= LONGEST_INDEX, Format, "{shown} is longer than {LONGEST_INDEX} bytes");
    let text = index.read(0..length)?;
    let json = serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text));
    let json: Value = json.map_err(|cause| {
        let fault = disk::packed(&text).unwrap_or(format!("is not JSON in UTF-8: {cause}"));
        error!(Format, "{shown} {fault}")
    })?;
    let Some(places) = json["weight_map"].as_object() else {
        bail!(Format, "{shown} is not the index of a checkpoint: it has no `weight_map`");
    };
    let mut names_by_shard = BTreeMap::<_, Vec<_>>::new();
    for (name, place) in places {
        // An index from elsewhere must not lead us to files outside its folder.
        let Some(shard) = place.as_str().filter(|shard| is_bare(shard.as_ref())) else {
            bail!(Format, "{shown} puts `{name}` in {place}, which is not a file beside it");
        };
        names_by_shard.entry(shard.into()).or_default().push(name.clone());
    }
    Ok(names_by_shard)
}

/// The shards that the index at `path` lists.
pub(super) fn shards(path: &Path) -> Result<Vec<String>> {
    Ok(read(&*Opened::at(path)?)?.into_keys().collect())
}

/// Whether `name` is a file's name without any folder.
pub(super) fn is_bare(name: &OsStr) -> bool {
    Path::new(name).file_name() == Some(name)
}

/// What shards are named after: `model`, for `model.safetensors.index.json`.
pub(super) fn stem(index: &Path) -> String {
    let stem = index.file_stem().unwrap_or_default().to_string_lossy();
    stem.trim_end_matches(".index").trim_end_matches(".safetensors").into()
}

/// Names for `count` shards that no file beside `index` has: the usual ones, or those with a number.
pub(super) fn free_names(index: &Path, count: usize) -> Vec<String> {
    let stem = stem(index);
    let names = |attempt: usize| -> Vec<_> {
        let mark = if attempt == 0 { String::new() } else { format!(".{attempt}") };
        (1..=count)
            .map(|shard| format!("{stem}-{shard:05}-of-{count:05}{mark}.safetensors"))
            .collect()
    };
    let is_free = |name: &String| index.with_file_name(name).symlink_metadata().is_err();
    (0..).map(names).find(|names| names.iter().all(is_free)).unwrap_or_default()
}

/// Whether `name` has the form of [`free_names`]. Any other file that an index lists may belong to
/// another checkpoint too.
pub(super) fn is_own_shard(index: &Path, name: &str) -> bool {
    let numbers = || {
        let rest = name.strip_prefix(&stem(index))?.strip_prefix('-')?;
        let (shard, rest) = rest.strip_suffix(".safetensors")?.split_once("-of-")?;
        let (count, mark) = rest.split_once('.').unwrap_or((rest, "0"));
        Some([shard, count, mark])
    };
    numbers().is_some_and(|numbers| numbers.iter().all(|number| number.parse::<u64>().is_ok()))
}
