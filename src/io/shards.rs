//! Sharded checkpoints: an index in JSON, whose `weight_map` gives the file of each tensor.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

use serde_json::Value;
use twinsor_core::{bail, ensure, error};

use super::{TensorFile, disk, safetensors};
use crate::Result;

pub(super) fn open(index: &Path) -> Result<TensorFile> {
    let (map, shown) = (disk::map(index)?, index.display());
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
        names_by_shard.entry(shard).or_default().push(name);
    }

    let (mut entries, mut metadata) = (BTreeMap::new(), BTreeMap::new());
    for (shard, names) in names_by_shard {
        let mut file = safetensors::open(&index.with_file_name(shard))?;
        for name in names {
            ensure!(
                file.contains(name),
                Format,
                "{shown} puts `{name}` in {shard}, which lacks it"
            );
            entries.extend(file.entries.remove_entry(name));
        }
        metadata.append(&mut file.metadata);
    }
    Ok(TensorFile { path: index.into(), entries, metadata })
}
