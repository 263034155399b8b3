//! GGUF files that the `gguf` package wrote, and damaged ones.

use std::fs;

use twinsor::io::{MetadataValue, TensorFile};
use twinsor::{DType, Device, Result};

use super::{Folder, refused, values};

pub const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/files/samples");
pub const PARTS: [&str; 2] = ["split-00001-of-00002.gguf", "split-00002-of-00002.gguf"];

pub fn sample(name: &str) -> Vec<u8> {
    fs::read(format!("{SAMPLES}/{name}")).unwrap()
}

/// A file of version 3 with so many tensors and keys, which `fields` begin to list.
pub fn header(counts: [u64; 2], fields: &[&[u8]]) -> Vec<u8> {
    [
        &b"GGUF\x03\0\0\0"[..],
        &counts[0].to_le_bytes(),
        &counts[1].to_le_bytes(),
        &fields.concat(),
        &[0; 300],
    ]
    .concat()
}

fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

pub fn tensor(name: &str, sizes: &[u64], kind: u32, offset: u64) -> Vec<u8> {
    let (rank, sizes) =
        (sizes.len() as u32, Vec::from_iter(sizes.iter().flat_map(|size| size.to_le_bytes())));
    [&text(name)[..], &rank.to_le_bytes(), &sizes, &kind.to_le_bytes(), &offset.to_le_bytes()]
        .concat()
}

#[test]
fn either_part_of_a_split_file_opens_all_of_it() -> Result<()> {
    use MetadataValue::*;
    for part in PARTS {
        let file = TensorFile::open(format!("{SAMPLES}/{part}"))?;
        for (name, dtype) in
            [("half", DType::F16), ("integers", DType::I32), ("brain", DType::BF16)]
        {
            let tensor = file.load(name, &Device::cpu())?;
            assert_eq!((tensor.dtype(), tensor.shape()), (dtype, &[2, 3][..]));
            assert_eq!(values(&tensor)?, [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
        }
        refused(
            file.load_quantized("lacking", &Device::cpu()),
            "stored as IQ2_XXS, which Twinsor lacks",
        );
        refused(file.load_quantized("half", &Device::cpu()), "not quantized");

        let typed = |key: &str| file.typed_metadata()[key].clone();
        for bits in [8, 16, 32, 64] {
            assert_eq!(typed(&format!("uint{bits}")), Integer((1 << bits) - 1));
            assert_eq!(typed(&format!("int{bits}")), Integer(-1 << (bits - 1)));
        }
        assert_eq!(["float32", "float64", "bool"].map(typed), [Float(0.5), Float(0.1), Bool(true)]);
        let letters =
            |letters: &str| Array(letters.chars().map(|letter| Text(letter.into())).collect());
        assert_eq!(typed("array"), Array(vec![letters("a"), letters("bc")]));
        assert_eq!(file.metadata()["string"], "naïve 東京");
    }
    refused(
        TensorFile::open(format!("{SAMPLES}/blocks.gguf"))?.load("Q4_K", &Device::cpu()),
        "use `load_quantized`",
    );
    Ok(())
}

#[test]
fn a_part_that_is_missing_or_renamed_is_named() {
    let folder = Folder::new();
    let first = folder.write(PARTS[0], sample(PARTS[0]));
    refused(TensorFile::open(&first), PARTS[1]);
    refused(
        TensorFile::open(folder.write("model.gguf", sample(PARTS[0]))),
        "must end in `-00001-of-00002.gguf`",
    );
    folder.write(PARTS[1], sample(PARTS[0]));
    refused(TensorFile::open(&first), "is not the part that its name says");
}

#[test]
fn a_file_that_is_cut_short_anywhere_is_refused() {
    let (folder, whole) = (Folder::new(), sample("blocks.gguf"));
    for length in (4..1500).chain((1500..whole.len() - 32).step_by(997)) {
        refused(TensorFile::open(folder.write("cut.gguf", &whole[..length])), "is truncated");
    }
}

#[test]
fn absurd_headers_are_refused_by_their_cause() {
    let folder = Folder::new();
    let (array, huge) = (&9u32.to_le_bytes()[..], &(1u64 << 60).to_le_bytes()[..]);
    let nested = [array, &1u64.to_le_bytes()].concat().repeat(20);
    for (bytes, cause) in [
        (b"<!DOCTYPE html>".into(), "is not a GGUF file"),
        (b"GGUF\0\0\0\x03".into(), "big-endian"),
        (b"GGUF\x01\0\0\0".into(), "version 1"),
        (header([u64::MAX, 0], &[]), "18446744073709551615 tensors"),
        (header([0, 1 << 40], &[]), "1099511627776 keys"),
        (header([0, 1], &[huge]), "is truncated"),
        (header([0, 1], &[&text("a"), array, &[0; 4], huge]), "elements of an array"),
        (header([0, 1], &[&text("a"), array, &nested]), "nests arrays"),
        (header([0, 1], &[&text("a"), &[13, 0, 0, 0]]), "unknown type 13"),
        (header([0, 1], &[&1u64.to_le_bytes(), &[0xFF]]), "not UTF-8"),
        (header([0, 2], &[]), "the key `` twice"),
        (header([0, 1], &[&text("general.alignment"), &[4, 0, 0, 0, 0, 0, 0, 0]]), "alignment"),
        (header([1, 0], &[&tensor("a", &[1; 9], 0, 0)]), "9 axes"),
        (header([1, 0], &[&tensor("a", &[1 << 40, 0, 1 << 40], 0, 0)]), "the shape"),
        (header([1, 0], &[&tensor("a", &[1], 0, u64::MAX)]), "at byte"),
        (header([1, 0], &[&tensor("a", &[33], 8, 0)]), "not whole blocks"),
        (
            header([2, 0], &[&tensor("a", &[9], 0, 0), &tensor("b", &[1], 0, 32)]),
            "in the bytes of another",
        ),
    ] {
        refused(TensorFile::open(folder.write("absurd.gguf", bytes)), cause);
    }
}
