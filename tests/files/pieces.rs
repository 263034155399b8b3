//! Files without a path: in memory, or read range by range.

use std::collections::BTreeMap;
use std::path::Path;

use twinsor::io::{TensorFile, save_safetensors};
use twinsor::{DType, Device, Error, Result, Tensor};

use super::gguf::{PARTS, SAMPLES, header, sample, tensor};
use super::source::{Remote, awaited};
use super::{Folder, refused, values};

#[test]
fn bytes_and_pieces_give_what_the_path_gives() -> Result<()> {
    for name in ["blocks.gguf", "torch.safetensors"] {
        let (path, cpu) = (Path::new(SAMPLES).join(name), &Device::cpu());
        let (on_disk, remote) = (TensorFile::open(&path)?, Remote::of(&path));
        let (whole, headers) = (
            TensorFile::from_bytes(name, sample(name))?,
            awaited(TensorFile::open_async(&remote))?,
        );
        assert_eq!(
            [whole.typed_metadata(), headers.typed_metadata()],
            [on_disk.typed_metadata(); 2]
        );
        let mut compared = 0;
        for (name, _) in on_disk.entries() {
            let load = |file: &TensorFile| {
                file.load_as(name, DType::F64, cpu)?.view_dtype(DType::I64)?.to_vec::<i64>()
            };
            let Ok(expected) = load(&on_disk) else { continue };
            remote.take_reads();
            let fetched = awaited(headers.fetch(&remote, [name]))?;
            assert_eq!(remote.take_reads().len(), 1);
            assert!(load(&whole)? == expected && load(&fetched)? == expected, "{name}");
            if !expected.is_empty() {
                assert!(matches!(
                    refused(load(&headers), "`TensorFile::fetch`"),
                    Error::WouldBlock(_)
                ));
            }
            compared += 1;
        }
        assert!(compared > 5, "{name}");
    }
    Ok(())
}

#[test]
fn a_long_header_is_read_once_and_with_little_beyond_it() -> Result<()> {
    let (folder, note) = (Folder::new(), BTreeMap::from([("note".into(), "x".repeat(300_000))]));
    let large = Tensor::ones([1 << 20], DType::F32, &Device::cpu())?;
    save_safetensors(folder.path("long"), [("large", &large)], &note)?;
    let remote = Remote::of(&folder.path("long"));
    assert_eq!(awaited(TensorFile::open_async(&remote))?.metadata(), &note);
    assert!(remote.take_reads().iter().map(|(_, length)| length).sum::<usize>() < 600_000);
    Ok(())
}

#[test]
fn a_tensor_may_lie_past_four_gibibytes() -> Result<()> {
    let start = header([1, 0], &[&tensor("far", &[8], 0, 5 << 30)]);
    let remote = Remote { size: 6 << 30, ..Remote::new("far.gguf", start) };
    let file = awaited(TensorFile::open_async(&remote))?;
    let far = awaited(file.fetch(&remote, ["far"]))?.load("far", &Device::cpu())?;
    assert_eq!(
        (values(&far)?, remote.take_reads().pop()),
        (vec![0.0; 8], Some(((5 << 30) + 64, 32)))
    );
    Ok(())
}

#[test]
fn what_cannot_be_read_is_named() -> Result<()> {
    let blocks = sample("blocks.gguf");
    for (name, bytes, cause) in [
        ("cat.gguf", b"\x89PNG and more".to_vec(), "cat.gguf is not a GGUF file"),
        ("empty", Vec::new(), "empty is truncated"),
        ("cut.gguf", blocks[..blocks.len() / 2].to_vec(), "cut.gguf is truncated"),
        (PARTS[0], sample(PARTS[0]), "one of 2 parts, which opens only by its path"),
        ("stored.npz", sample("stored.npz"), "a zip archive, which opens only by its path"),
    ] {
        let error = awaited(TensorFile::open_async(&Remote::new(name, &*bytes))).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        refused(TensorFile::from_bytes(name, bytes), cause);
    }
    let failing = Remote { patience: 1, ..Remote::new("blocks.gguf", &*blocks) };
    let file = awaited(TensorFile::open_async(&failing))?;
    for (source, name, cause) in [
        (&failing, "Q4_K", "cannot read blocks.gguf: the network is down"),
        (&failing, "absent", "has no tensor `absent`"),
        (&Remote::new("other", &blocks[1..]), "Q4_K", "other has not the size of blocks.gguf"),
    ] {
        let error = awaited(file.fetch(source, [name])).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    Ok(())
}
