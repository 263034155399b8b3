//! NumPy's formats: files that are damaged or lie, and saves that fail.

use std::fs;
use std::io::{Cursor, Write};

use twinsor::io::{TensorFile, load_npy, save_npy, save_npz, save_npz_compressed};
use twinsor::{DType, Device, Error, Result, Tensor};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::samples::sample;
use crate::{Folder, refused};

fn npy(shape: &str, elements: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '|u1', 'fortran_order': False, 'shape': {shape}, }}\n");
    let length = (header.len() as u16).to_le_bytes();
    [&b"\x93NUMPY\x01\x00"[..], &length, header.as_bytes(), elements].concat()
}

/// An archive whose directory says that `member` is `missing` bytes longer than it is.
fn npz(member: &[u8], missing: u32, method: CompressionMethod) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file("x.npy", SimpleFileOptions::default().compression_method(method)).unwrap();
    zip.write_all(member).unwrap();
    let mut bytes = zip.finish().unwrap().into_inner();
    let directory = bytes.windows(4).rposition(|start| start == b"PK\x01\x02").unwrap();
    for size in [22, directory + 24] {
        bytes[size..size + 4].copy_from_slice(&(member.len() as u32 + missing).to_le_bytes());
    }
    bytes
}

#[test]
fn a_file_cut_anywhere_is_called_truncated() {
    let (folder, cpu) = (Folder::new(), Device::cpu());
    for name in ["fortran-big-endian.npy", "version-3.npy"] {
        let whole = fs::read(sample(name)).unwrap();
        for length in 0..whole.len() {
            refused(load_npy(folder.write("cut", &whole[..length]), &cpu), "truncated");
        }
    }
    let whole = npz(&npy("(4,)", &[0; 4]), 0, CompressionMethod::Deflated);
    for length in 0..whole.len() {
        refused(TensorFile::open(folder.write("cut", &whole[..length])), "truncated");
    }
}

#[test]
fn a_header_that_lies_is_refused_before_anything_is_allocated() -> Result<()> {
    let (folder, device) = (Folder::new(), Device::builder("cpu").build()?);
    let nested = "(".repeat(60) + &")".repeat(60);
    let disguised = ["(')',", "[\"]\",", "('\\')',"].map(|level| level.repeat(20));
    let long = format!("(4,){}", " ".repeat(10_000));
    for (shape, cause) in [
        ("(1099511627776,)", "should take 1099511627776 bytes, but only 4"),
        ("(4294967296, 4294967296)", "no array can have the shape"),
        ("(4294967296, 4294967296, 0)", "no array can have the shape"),
        ("(-4,)", "no array can have the shape (-4,)"),
        ("(3,)", "1 bytes after its array"),
        ("None", "invalid .npy header"),
        (&nested, "nested more than 8 deep"),
        (&disguised[0], "nested more than 8 deep"),
        (&disguised[1], "nested more than 8 deep"),
        (&disguised[2], "nested more than 8 deep"),
        ("(4, 'shape', (4,))", "no array can have the shape"),
        ("(4 4)", "expected `,` or `)`"),
        ("(4,), 'é", "a string has no end"),
        ("(4,), 'fortran_order': 1", "not True or False"),
        (&long, "NumPy allows 10000"),
    ] {
        let bytes = npy(shape, &[0; 4]);
        let error = refused(load_npy(folder.write("lying", &bytes), &device), cause);
        assert!(matches!(error, Error::Format(_)));
        let archive = npz(&bytes, 0, CompressionMethod::Deflated);
        refused(TensorFile::open(folder.write("lying", archive)), cause);
    }
    let vast_header = folder.write("lying", b"\x93NUMPY\x02\x00\xff\xff\xff\xff{}");
    refused(load_npy(vast_header, &device), "its header should take 4294967307 bytes");
    let many_axes = folder.write("wide", npy("(1, 1, 1, 1, 1, 1, 1, 1, 1)", &[0]));
    refused(load_npy(many_axes, &device), "at most 8 axes");
    assert_eq!(device.stats().allocations, 0);
    Ok(())
}

#[test]
fn headers_of_python_2_and_of_other_writers_load() -> Result<()> {
    let (folder, cpu) = (Folder::new(), Device::cpu());
    for shape in ["(1L, 2L)", "[1,2]", "(\n1,\t2,)", "(9,), u'descr': u'u1', \"shape\": (1, 2L)"] {
        let bytes = npy(shape, &[7, 9]);
        let archive = folder.write("x.npz", npz(&bytes, 0, CompressionMethod::Stored));
        let member = TensorFile::open(archive)?.load("x", &cpu)?;
        for x in [load_npy(folder.write("x.npy", bytes), &cpu)?, member] {
            assert_eq!((x.shape(), x.to_vec::<u8>()?), (&[1, 2][..], vec![7, 9]), "{shape}");
        }
    }
    Ok(())
}

#[test]
fn a_member_that_claims_more_than_it_holds_is_refused() -> Result<()> {
    let (folder, device) = (Folder::new(), Device::builder("cpu").build()?);
    let mut state = 1u32;
    let noise = std::iter::repeat_with(|| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 24) as u8
    });
    let noise: Vec<_> = noise.take(20_000).collect();
    let claiming = |missing: u32, method| {
        let member = npy(&format!("({},)", 20_000 + missing), &noise);
        TensorFile::open(folder.write("short", npz(&member, missing, method)))
    };
    refused(claiming(1, CompressionMethod::Stored), "`x` in");
    refused(claiming(1 << 31, CompressionMethod::Deflated), "is truncated");
    // Deflate could make this much of the member, so only unpacking it tells.
    refused(claiming(1 << 24, CompressionMethod::Deflated)?.load("x", &device), "`x` in");

    let mut damaged = npz(&npy("(20000,)", &noise), 0, CompressionMethod::Stored);
    damaged[15_000] ^= 1;
    refused(TensorFile::open(folder.write("damaged", damaged))?.load("x", &device), "checksum");
    assert_eq!(device.stats().allocations, 0);
    Ok(())
}

#[test]
fn no_damaged_byte_of_an_archive_goes_unnoticed_or_panics() {
    let (folder, whole) =
        (Folder::new(), npz(&npy("(2,)", &[7, 9]), 0, CompressionMethod::Deflated));
    for (position, flip) in (0..whole.len()).flat_map(|position| [(position, 1), (position, 128)]) {
        let mut damaged = whole.clone();
        damaged[position] ^= flip;
        let file = TensorFile::open(folder.write("damaged", damaged));
        // Some bytes, such as a date, mean nothing to us.
        if let Ok(x) = file.and_then(|file| file.load("x", &Device::cpu())) {
            assert_eq!(x.to_vec::<u8>().unwrap(), [7, 9], "at byte {position}");
        }
    }
}

#[test]
fn a_save_that_fails_leaves_the_old_file_and_nothing_else() -> Result<()> {
    let (folder, x) = (Folder::new(), Tensor::new([1, 2], &Device::cpu())?);
    let path = folder.write("saved", "the old contents");
    for (tensor, cause) in [
        (x.index_select(0, &x)?, "an index is outside"),
        (x.to_dtype(DType::BF16), "holds bf16, which NumPy lacks"),
        (x.broadcast_to([1 << 50, 2])?, "largest buffer"),
    ] {
        refused(save_npy(&path, &tensor), cause);
        refused(save_npz_compressed(&path, [("a", &x), ("b", &tensor)]), cause);
    }
    refused(save_npz(&path, [("a", &x), ("a", &x)]), "two tensors are named `a`");
    refused(save_npz(&path, [("a\0b", &x)]), "NUL");
    refused(save_npz(&path, [("a".repeat(70_000), &x)]), "cannot write");
    assert_eq!(fs::read_to_string(&path).unwrap(), "the old contents");
    assert_eq!(folder.names(), ["saved"]);

    save_npz(&path, [("", &x); 0])?;
    assert_eq!(TensorFile::open(&path)?.entries().len(), 0);
    Ok(())
}
