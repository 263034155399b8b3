//! Sharded checkpoints: an index in JSON, whose `weight_map` gives the file of each tensor.
//!
//! Invariant: a save overwrites no shard. It writes new ones beside the old, and replacing the index
//! switches from one whole checkpoint to the other.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::path::Path;

use serde_json::{Map, Value, json};
use twinsor_core::{Site, bail, ensure, error};

use super::saved::{self, Named};
use super::{TensorFile, disk, safetensors};
use crate::{Result, Tensor};

pub(super) fn is_index(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json"))
}

pub(super) fn open(index: &Path) -> Result<TensorFile> {
    let (mut entries, mut metadata) = (BTreeMap::new(), BTreeMap::new());
    for (shard, names) in read_index(index)? {
        let (file, map) = disk::open(&index.with_file_name(&shard))?;
        let mut file = safetensors::read(&file, &map)?;
        for name in names {
            let Some(entry) = file.entries.remove(&name) else {
                bail!(Format, "{} puts `{name}` in {shard}, which lacks it", index.display());
            };
            entries.insert(name, entry);
        }
        metadata.append(&mut file.metadata);
    }
    Ok(TensorFile { path: index.into(), entries, metadata })
}

/// The name of each shard, with those of its tensors.
fn read_index(index: &Path) -> Result<BTreeMap<String, Vec<String>>> {
    let ((_, map), shown) = (disk::open(index)?, index.display());
    let json: Value =
        serde_json::from_slice(map.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&map))
            .map_err(|cause| error!(Format, "{shown} is not JSON in UTF-8: {cause}"))?;
    let Some(places) = json["weight_map"].as_object() else {
        bail!(Format, "{shown} is not the index of a checkpoint: it has no `weight_map`");
    };
    let mut names_by_shard = BTreeMap::<_, Vec<_>>::new();
    for (name, place) in places {
        // An index from elsewhere must not lead us to files outside its folder.
        let is_bare = |shard: &&str| Path::new(shard).file_name() == Some(OsStr::new(shard));
        let Some(shard) = place.as_str().filter(is_bare) else {
            bail!(Format, "{shown} puts `{name}` in {place}, which is not a file beside it");
        };
        names_by_shard.entry(shard.into()).or_default().push(name.clone());
    }
    Ok(names_by_shard)
}

/// Saves named tensors as a sharded checkpoint, which [`TensorFile`] and transformers open by its
/// `index`, such as `model.safetensors.index.json`.
///
/// The shards stand beside the index and are named after it, as in
/// `model-00001-of-00003.safetensors`. Each holds `metadata`, and tensors of up to `shard_bytes` in
/// all, or one that is larger. The checkpoint is replaced atomically: new shards take names that are
/// free, and the old ones are deleted once the new index is in place.
///
/// # Errors
/// If `index` does not end in `.json`, and as for [`save_safetensors`](super::save_safetensors).
#[track_caller]
pub fn save_safetensors_sharded(
    index: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl Borrow<Tensor>)>,
    metadata: &BTreeMap<String, String>,
    shard_bytes: usize,
) -> Result<()> {
    let given = Vec::from_iter(tensors);
    let _call = Site::enter("io::save_safetensors_sharded");
    save(index.as_ref(), &saved::named(&given), metadata, shard_bytes)
}

fn save(
    index: &Path,
    tensors: &[Named<'_>],
    metadata: &BTreeMap<String, String>,
    shard_bytes: usize,
) -> Result<()> {
    let shown = index.display();
    ensure!(is_index(index), Argument, "{shown} should be like model.safetensors.index.json");
    saved::check(tensors)?;
    let stem = index.file_stem().unwrap_or_default().to_string_lossy();
    let stem = format!("{}-", stem.trim_end_matches(".index").trim_end_matches(".safetensors"));
    let shards = share_out(tensors, shard_bytes);
    let names = free_names(index, &stem, shards.len());

    let mut places = Map::new();
    for (shard, file) in shards.iter().zip(&names) {
        places.extend(shard.iter().map(|&(name, _)| (name.into(), json!(file))));
    }
    let total: usize = tensors.iter().map(|(_, tensor)| saved::size(tensor)).sum();
    let listing = json!({ "metadata": { "total_size": total }, "weight_map": places });

    // Files of other names may belong to another checkpoint too.
    let old = read_index(index).unwrap_or_default().into_keys();
    let old = old.filter(|shard| shard.starts_with(&stem) && !names.contains(shard)).collect();
    let write = |(shard, name)| safetensors::save(&index.with_file_name(name), shard, metadata);
    let outcome = (shards.into_iter().zip(&names).try_for_each(write))
        .and_then(|()| disk::replace(index, |file| writeln!(file, "{listing:#}")));
    for unused in if outcome.is_ok() { old } else { names } {
        // One that stays behind takes room, and does no harm.
        let _ = fs::remove_file(index.with_file_name(unused));
    }
    outcome
}

/// The tensors of each shard, in their order.
fn share_out<'a>(tensors: &[Named<'a>], shard_bytes: usize) -> Vec<Vec<Named<'a>>> {
    let (mut shards, mut filled) = (Vec::<Vec<_>>::new(), 0);
    for &(name, tensor) in tensors {
        filled += saved::size(tensor);
        match shards.last_mut() {
            Some(shard) if filled <= shard_bytes => shard.push((name, tensor)),
            _ => {
                shards.push(vec![(name, tensor)]);
                filled = saved::size(tensor);
            }
        }
    }
    shards
}

/// Names for `count` shards that no file beside `index` has: the usual ones, or those with a number.
fn free_names(index: &Path, stem: &str, count: usize) -> Vec<String> {
    let names = |attempt: usize| -> Vec<_> {
        let mark = if attempt == 0 { String::new() } else { format!(".{attempt}") };
        (1..=count)
            .map(|shard| format!("{stem}{shard:05}-of-{count:05}{mark}.safetensors"))
            .collect()
    };
    let are_free = |names: &Vec<_>| !names.iter().any(|name| index.with_file_name(name).exists());
    (0..).map(names).find(are_free).unwrap_or_default()
}
