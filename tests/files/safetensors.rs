//! Safetensors. What is read is put together here byte by byte, from the format's description.

use std::collections::BTreeMap;
use std::fs;
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};
use twinsor::io::{TensorFile, save_safetensors, save_safetensors_sharded};
use twinsor::{DType, Device, Error, Result, Tensor, s};

use crate::common::on_each_device;
use crate::{Folder, NO_METADATA, refused, values};

/// A name, a dtype in the format's words, a shape and the elements.
type Stored<'a> = (&'a str, &'a str, &'a [usize], &'a [u8]);

fn framed(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

/// A file whose elements begin `shift` bytes past a multiple of 8.
fn encoded(tensors: &[Stored<'_>], shift: usize) -> Vec<u8> {
    let (mut header, mut data) = (json!({ "__metadata__": { "format": "pt" } }), Vec::new());
    for &(name, dtype, shape, bytes) in tensors {
        let offsets = [data.len(), data.len() + bytes.len()];
        header[name] = json!({ "dtype": dtype, "shape": shape, "data_offsets": offsets });
        data.extend_from_slice(bytes);
    }
    let header = header.to_string();
    let padding = " ".repeat(header.len().next_multiple_of(8) + shift - header.len());
    framed(&(header + &padding), &data)
}

#[test]
fn every_dtype_loads_at_any_alignment() {
    let cases: [(DType, &str, &[u8], f64); 12] = [
        (DType::Bool, "BOOL", &[1], 1.0),
        (DType::F64, "F64", &0.1f64.to_le_bytes(), 0.1),
        (DType::U8, "U8", &[229], 229.0),
        (DType::I64, "I64", &(-5i64 << 40).to_le_bytes(), (-5i64 << 40) as f64),
        (DType::F32, "F32", &1.25f32.to_le_bytes(), 1.25),
        (DType::F16, "F16", &[0x00, 0xC1], -2.5),
        (DType::I8, "I8", &[0xFD], -3.0),
        (DType::U16, "U16", &[0xFF, 0xFF], 65_535.0),
        (DType::I16, "I16", &[0x00, 0x80], -32_768.0),
        (DType::I32, "I32", &(-70_000i32).to_le_bytes(), -70_000.0),
        (DType::U32, "U32", &u32::MAX.to_le_bytes(), 4_294_967_295.0),
        (DType::BF16, "BF16", &[0x40, 0x40], 3.0),
    ];
    let bytes = cases.map(|(_, _, element, _)| element.repeat(3));
    let stored = cases.iter().zip(&bytes);
    let stored: Vec<Stored<'_>> =
        stored.map(|(case, bytes)| (case.0.name(), case.1, &[3, 1][..], &bytes[..])).collect();
    on_each_device(|device| {
        for shift in 0..8 {
            let folder = Folder::new();
            let file = TensorFile::open(folder.write("all", encoded(&stored, shift)))?;
            for (dtype, _, _, value) in cases {
                if !device.supports(dtype) {
                    refused(file.load(dtype.name(), device), "convert it with `load_as`");
                    continue;
                }
                let tensor = file.load(dtype.name(), device)?;
                assert_eq!((tensor.dtype(), tensor.shape()), (dtype, &[3, 1][..]));
                assert_eq!(values(&tensor)?, [value; 3], "{dtype} at {shift}");
            }
        }
        Ok(())
    });
}

#[test]
fn scalars_empty_tensors_odd_bools_and_conversions_load() {
    let stored: [Stored<'_>; 3] = [
        ("scalar", "F64", &[], &0.1f64.to_le_bytes()),
        ("empty", "F32", &[0, 3], &[]),
        ("mask", "BOOL", &[5], &[0, 1, 2, 255, 0]),
    ];
    let folder = Folder::new();
    let file = TensorFile::open(folder.write("odd", encoded(&stored, 0))).unwrap();
    on_each_device(|device| {
        let narrowed = file.load_as("scalar", DType::F32, device)?;
        assert_eq!((narrowed.rank(), narrowed.device()), (0, device));
        assert_eq!(narrowed.to_scalar::<f32>()?, 0.1);
        assert_eq!(file.load("empty", device)?.shape(), [0, 3]);
        assert_eq!(file.load_as("mask", DType::I32, device)?.to_vec::<i32>()?, [0, 1, 1, 1, 0]);
        Ok(())
    });
}

#[test]
fn a_file_describes_even_what_cannot_be_loaded() -> Result<()> {
    let stored: [Stored<'_>; 3] = [
        ("bert.norm.weight", "U8", &[2], &[1, 2]),
        ("tiny", "F8_E4M3", &[2, 1], &[0, 0]),
        ("wide", "U8", &[1; 9], &[7]),
    ];
    let folder = Folder::new();
    let file = TensorFile::open(folder.write("mixed", encoded(&stored, 0)))?;
    let names: Vec<_> = file.entries().map(|(name, _)| name).collect();
    assert_eq!(names, ["bert.norm.weight", "tiny", "wide"]);
    assert_eq!(file.metadata()["format"], "pt");
    let tiny = file.entry("tiny")?;
    assert_eq!((tiny.dtype(), tiny.stored_dtype(), tiny.shape()), (None, "F8_E4M3", &[2, 1][..]));

    let device = Device::builder("cpu").build()?;
    let error = refused(file.load("tiny", &device), "stored as F8_E4M3, which Twinsor lacks");
    assert!(matches!(error, Error::Unsupported(_)));
    refused(file.load_all(&device), "`tiny`");
    refused(file.load("wide", &device), "at most 8 axes");
    refused(file.load("norm.weight", &device), "the nearest is `bert.norm.weight`");
    assert_eq!(device.stats().allocations, 0);
    assert_eq!(file.load("bert.norm.weight", &device)?.to_vec::<u8>()?, [1, 2]);
    Ok(())
}

#[test]
fn a_file_cut_anywhere_is_called_truncated() {
    let (folder, whole) = (Folder::new(), encoded(&[("x", "F32", &[4], &[0; 16])], 0));
    for length in 0..whole.len() {
        let error = refused(TensorFile::open(folder.write("cut", &whole[..length])), "truncated");
        assert!(matches!(error, Error::Format(_)));
    }
}

#[test]
fn a_header_that_lies_is_refused() {
    let tensor = |shape: Value, start: u64, end: u64| json!({ "dtype": "U8", "shape": shape, "data_offsets": [start, end] });
    // These sizes add up to nearly 2^64, where a careless sum wraps round.
    let size = (1 << 61) - 1;
    let vast = (0..8).map(|i| (format!("x{i}"), tensor(json!([size]), i * size, (i + 1) * size)));
    let folder = Folder::new();
    for (header, cause) in [
        (json!({ "x": tensor(json!([1u64 << 40]), 0, 1 << 40) }), "take 1099511627776 bytes"),
        (Value::Object(vast.collect()), "truncated"),
        (json!({ "x": tensor(json!([1u64 << 40]), 0, 4) }), "invalid shape"),
        (json!({ "x": tensor(json!([1u64 << 40, 1u64 << 40]), 0, 4) }), "overflow"),
        (json!({ "x": tensor(json!([-4]), 0, 4) }), "invalid safetensors header"),
        (json!({ "x": tensor(json!([4]), 0, 4), "y": tensor(json!([2]), 2, 4) }), "tensor `y`"),
        (json!({ "x": tensor(json!([3]), 0, 3) }), "1 bytes after the tensors"),
        (json!({ "x": { "dtype": "Q3", "shape": [4], "data_offsets": [0, 4] } }), "`Q3`"),
    ] {
        let path = folder.write("lying", framed(&header.to_string(), &[0; 4]));
        refused(TensorFile::open(path), cause);
    }
}

#[test]
fn what_is_no_tensor_file_is_named() {
    let folder = Folder::new();
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:53aa\nsize 90868376\n";
    for (path, cause) in [
        (folder.path("absent"), "cannot read"),
        (folder.path(""), "is a folder"),
        (folder.write("pointer", pointer), "git lfs pull"),
        (folder.write("page", "<!DOCTYPE html><html>"), "begins with \"<!DOCTYPE html>"),
        (folder.write("model.pt", b"PK\x03\x04\0\0\0\0\0\0archive"), "damaged zip archive"),
        (folder.write("model.gz", b"\x1F\x8B\x08\0\0\0\0\0\0\x03"), "compressed with gzip: unpack"),
        (folder.write("index.json", b"\x28\xB5\x2F\xFD\0"), "compressed with zstd: unpack"),
        (folder.write("config.json", "{}"), "no `weight_map`"),
    ] {
        let error = refused(TensorFile::open(&path), cause);
        assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
    }
}

#[test]
fn shards_open_as_one_file() -> Result<()> {
    let folder = Folder::new();
    folder.write("one", encoded(&[("a", "U8", &[1], &[1]), ("c", "U8", &[1], &[3])], 0));
    folder.write("two", encoded(&[("b", "U8", &[1], &[2])], 0));
    let index = |places| folder.write("index.json", json!({ "weight_map": places }).to_string());

    let file = TensorFile::open(index(json!({ "a": "one", "b": "two", "c": "one" })))?;
    let all: Vec<_> = file.load_all(&Device::cpu())?.into_values().collect();
    assert_eq!(Tensor::cat(&all, 0)?.to_vec::<u8>()?, [1, 2, 3]);
    assert_eq!(file.metadata()["format"], "pt");

    refused(TensorFile::open(index(json!({ "b": "one" }))), "`b` in one, which lacks it");
    refused(TensorFile::open(index(json!({ "b": "three" }))), "cannot read");
    for place in [json!("../two"), json!(folder.path("two")), json!(2)] {
        refused(TensorFile::open(index(json!({ "b": place }))), "not a file beside it");
    }
    Ok(())
}

#[test]
fn a_sharded_checkpoint_is_replaced_whole_or_not_at_all() -> Result<()> {
    let (folder, cpu) = (Folder::new(), Device::cpu());
    let index = folder.path("model.safetensors.index.json");
    let (one, two) = (Tensor::new([1], &cpu)?, Tensor::new([2], &cpu)?);
    let (large, late) = (Tensor::new([3, 4, 5], &cpu)?, one.index_select(0, &two)?);
    let save = |[a, b, c]: [&Tensor; 3]| {
        save_safetensors_sharded(&index, [("a", a), ("b", b), ("c", c)], NO_METADATA, 8)
    };
    let stored = || {
        let all = TensorFile::open(&index)?.load_all(&cpu)?;
        Tensor::cat(&Vec::from_iter(all.into_values()), 0)?.to_vec::<i32>()
    };
    let files = |mark| {
        let shard = |number| format!("model-0000{number}-of-00002{mark}.safetensors");
        [shard(1), shard(2), "model.safetensors.index.json".into()]
    };

    save([&one, &two, &large])?;
    refused(save([&two, &two, &late]), "an index is outside");
    assert_eq!(stored()?, [1, 2, 3, 4, 5]);
    assert_eq!(folder.names(), files(""));

    save([&large, &two, &one])?;
    assert_eq!(stored()?, [3, 4, 5, 2, 1]);
    assert_eq!(folder.names(), files(".1"));
    let unmarked = save_safetensors_sharded(folder.path("model"), [("a", &one)], NO_METADATA, 8);
    refused(unmarked, "should be like model.safetensors.index.json");
    Ok(())
}

#[test]
fn a_sharded_save_deletes_only_the_shards_that_it_replaces() -> Result<()> {
    let (folder, x) = (Folder::new(), Tensor::new([1], &Device::cpu())?);
    let [base, old, unlisted] =
        ["model-base.safetensors", "model-1-of-1.safetensors", "model-00001-of-00001.safetensors"];
    for name in [base, old, unlisted] {
        folder.write(name, "precious");
    }
    let index =
        folder.write("model.json", json!({ "weight_map": { "a": base, "b": old } }).to_string());
    save_safetensors_sharded(index, [("a", &x)], NO_METADATA, 8)?;
    assert_eq!(
        folder.names(),
        ["model-00001-of-00001.1.safetensors", unlisted, base, "model.json"]
    );
    assert_eq!(fs::read_to_string(folder.path(unlisted)).unwrap(), "precious");
    Ok(())
}

#[test]
fn a_file_that_is_overwritten_while_it_is_open_gives_no_wrong_values() -> Result<()> {
    let folder = Folder::new();
    let path = folder.write("x", encoded(&[("x", "U8", &[1], &[1]), ("y", "U8", &[1], &[2])], 0));
    // The system's clock may be too coarse to tell two writes in a row apart.
    fs::File::options().write(true).open(&path).unwrap().set_modified(UNIX_EPOCH).unwrap();
    let file = TensorFile::open(path)?;
    folder.write("x", encoded(&[("y", "U8", &[1], &[2]), ("x", "U8", &[1], &[1])], 0));
    refused(file.load("x", &Device::cpu()), "was modified after it was opened");
    Ok(())
}

#[test]
fn a_file_that_shrinks_while_it_is_open_is_called_truncated() -> Result<()> {
    let folder = Folder::new();
    let file = TensorFile::open(folder.write("x", encoded(&[("x", "U8", &[4], &[0; 4])], 0)))?;
    folder.write("x", "");
    refused(file.load("x", &Device::cpu()), "was truncated after it was opened");
    Ok(())
}

#[test]
fn a_saved_file_has_the_bytes_that_the_format_asks_for() {
    let header = concat!(
        r#"{"__metadata__":{"step":"7"},"#,
        r#""flags":{"data_offsets":[8,11],"dtype":"BOOL","shape":[3]},"#,
        r#""größe":{"data_offsets":[0,8],"dtype":"I32","shape":[2]}}"#,
    );
    let padding = " ".repeat(header.len().next_multiple_of(8) - header.len());
    let expected = framed(&[header, &padding].concat(), &[2, 0, 0, 0, 4, 0, 0, 0, 1, 0, 1]);
    on_each_device(|device| {
        let folder = Folder::new();
        let column = Tensor::new([[1, 2], [3, 4]], device)?.slice(s![.., 1])?;
        let tensors = [("flags", Tensor::new([true, false, true], device)?), ("größe", column)];
        let metadata = BTreeMap::from([("step".into(), "7".into())]);
        save_safetensors(folder.path("saved"), tensors, &metadata)?;
        assert_eq!(fs::read(folder.path("saved")).unwrap(), expected);
        Ok(())
    });
}

#[test]
fn every_dtype_survives_a_save_over_the_open_file() -> Result<()> {
    let (folder, cpu) = (Folder::new(), Device::cpu());
    let path = folder.path("saved");
    let x = Tensor::new([[0, 1], [1, 0], [1, 1]], &cpu)?;
    save_safetensors(&path, DType::ALL.iter().map(|&d| (d.name(), x.to_dtype(d))), NO_METADATA)?;
    let old = TensorFile::open(&path)?;
    save_safetensors(&path, &BTreeMap::<String, Tensor>::new(), NO_METADATA)?;
    assert_eq!(TensorFile::open(&path)?.entries().len(), 0);
    for &dtype in DType::ALL {
        let loaded = old.load(dtype.name(), &cpu)?;
        assert_eq!((loaded.dtype(), loaded.shape()), (dtype, x.shape()));
        assert_eq!(values(&loaded)?, values(&x)?);
    }
    Ok(())
}

#[test]
fn a_save_that_fails_leaves_the_old_file_and_nothing_else() -> Result<()> {
    let (folder, cpu) = (Folder::new(), Device::cpu());
    let path = folder.write("saved", "the old contents");
    let x = Tensor::new([1, 2], &cpu)?;
    // Its error shows only when it is read, after `a` has been written.
    let late = x.index_select(0, &x)?;
    let vast = x.broadcast_to([1 << 50, 2])?;
    for (name, tensor, cause) in [
        ("a", &x, "two tensors are named `a`"),
        ("__metadata__", &x, "reserves the name"),
        ("late", &late, "an index is outside"),
        ("vast", &vast, "save_safetensors"),
    ] {
        refused(save_safetensors(&path, [("a", &x), (name, tensor)], NO_METADATA), cause);
    }
    refused(save_safetensors(folder.path(""), [("a", &x)], NO_METADATA), "not a regular file");
    refused(save_safetensors(folder.path("no/such"), [("a", &x)], NO_METADATA), "cannot write");
    assert_eq!(fs::read_to_string(&path).unwrap(), "the old contents");
    assert_eq!(folder.names(), ["saved"]);
    Ok(())
}

#[test]
#[cfg(unix)]
fn a_saved_file_has_the_usual_permissions_or_keeps_its_own() -> Result<()> {
    use std::os::unix::fs::PermissionsExt;

    let folder = Folder::new();
    let (plain, saved) = (folder.write("plain", ""), folder.path("saved"));
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let save = || save_safetensors(&saved, [("x", Tensor::new(1, &Device::cpu())?)], NO_METADATA);
    save()?;
    assert_eq!(mode(&saved), mode(&plain));
    fs::set_permissions(&saved, fs::Permissions::from_mode(0o640)).unwrap();
    save()?;
    assert_eq!(mode(&saved), 0o640);

    let [first, second] = ["", ".1"].map(|mark| format!("m-00001-of-00001{mark}.safetensors"));
    let (first, second, x) =
        (folder.path(&first), folder.path(&second), Tensor::new(1, &Device::cpu())?);
    let save = || save_safetensors_sharded(folder.path("m.json"), [("x", &x)], NO_METADATA, 8);
    save()?;
    fs::set_permissions(&first, fs::Permissions::from_mode(0o600)).unwrap();
    save()?;
    assert_eq!(mode(&second), 0o600);
    Ok(())
}
