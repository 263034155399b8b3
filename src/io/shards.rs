//! Sharded checkpoints: an [`index`] in JSON, and the safetensors files that it lists.
//!
//! Invariant: a shard is neither overwritten nor deleted while the index lists it. A save puts new
//! ones beside the old, and replacing the index switches from one whole checkpoint to the other.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use serde_json::{Map, json};
use twinsor_core::{Site, bail, ensure};

use super::contents::Opened;
use super::disk;
use super::safetensors::{self, Contents};
use super::saved::{self, Named};
use super::{TensorFile, drafts, index, journal};
use crate::{Result, Tensor};

/// How often a reader starts again because a save has finished meanwhile.
const ATTEMPTS: usize = 1000;

pub(super) fn open(path: &Path) -> Result<TensorFile> {
    for _ in 0..ATTEMPTS {
        let index = Opened::at(path)?;
        let outcome = open_shards(&index);
        // Once the index is replaced, its shards may be gone, or their names those of later ones.
        if disk::is_at(index.file("an index")?, path)
            .map_err(|cause| disk::unreadable(path, cause))?
        {
            return outcome;
        }
    }
    bail!(Io, "{} was replaced {ATTEMPTS} times while it was being opened", path.display())
}

fn open_shards(index: &Opened) -> Result<TensorFile> {
    let (mut entries, mut metadata, path) = (BTreeMap::new(), BTreeMap::new(), &index.path);
    for (shard, names) in index::read(index)? {
        let mut file = safetensors::read(&Opened::at(&path.with_file_name(&shard))?)?;
        for name in names {
            let Some(entry) = file.entries.remove(&name) else {
                bail!(Format, "{} puts `{name}` in {shard}, which lacks it", path.display());
            };
            entries.insert(name, entry);
        }
        metadata.extend(file.metadata().clone());
    }
    Ok(TensorFile::new(path, entries, metadata))
}

/// Saves named tensors as a sharded checkpoint, which [`TensorFile`] and transformers open by its
/// `index`, such as `model.safetensors.index.json`.
///
/// The shards stand beside the index and are named after it, as in
/// `model-00001-of-00003.safetensors`. Each holds `metadata`, and tensors of up to `shard_bytes` in
/// all, or one that is larger. The checkpoint is replaced atomically: new shards take names that are
/// free, and the old ones are deleted once the new index is in place. Of saves that run at once, in
/// any threads or processes, the last to finish stays, and a reader always finds one whole.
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
    ensure!(
        index::is_index(index),
        Argument,
        "{shown} should be like model.safetensors.index.json"
    );
    saved::check(tensors)?;
    let shards = share_out(tensors, shard_bytes).into_iter();
    let shards = shards.map(|shard| Contents::new(shard, metadata)).collect::<Result<Vec<_>>>()?;
    let total: usize = tensors.iter().map(|(_, tensor)| saved::size(tensor)).sum();
    // The new shards get its permissions.
    let old_shard = index::shards(index).ok().and_then(|mut old| old.pop());
    let old_shard = old_shard.map_or(index.into(), |name| index.with_file_name(name));

    drafts::with_drafts(index, |drafts| {
        let written = shards.iter().map(|shard| drafts.write(&old_shard, |file| shard.write(file)));
        let written = written.collect::<io::Result<Vec<_>>>()?;
        journal::commit(index, &written, |names| {
            let mut places = Map::new();
            for (shard, file) in shards.iter().zip(names) {
                places.extend(shard.tensors.iter().map(|&(name, _)| (name.into(), json!(file))));
            }
            let listing = json!({ "metadata": { "total_size": total }, "weight_map": places });
            drafts.write(index, |file| file.write_all(format!("{listing:#}\n").as_bytes()))
        })
    })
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
