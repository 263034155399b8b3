//! GGUF, the format of llama.cpp: typed metadata, a list of tensors, and their aligned elements.
//!
//! Versions 2 and 3 are read. A file lists a tensor's axes from the innermost on.

mod header;
mod value;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use twinsor_core::dtype::byte_len;
use twinsor_core::{bail, ensure};

use self::header::Reader;
pub use self::value::MetadataValue;
use super::TensorFile;
use super::contents::Opened;
use super::disk::{foreign, truncated};
use super::entry::{Container, Entry};
use crate::stable_sort::StableSort;
use crate::{BlockFormat, DType, Result};

pub(super) const SIGNATURE: &[u8] = b"GGUF";
const USUAL_ALIGNMENT: usize = 32;
const MOST_AXES: u32 = 8;

/// How a tensor's elements are stored.
enum Type {
    Plain(DType),
    Blocks(BlockFormat),
    /// One that Twinsor lacks.
    Other(String),
}

impl Type {
    /// That of a `ggml_type`.
    fn of(number: u32) -> Self {
        use {BlockFormat::*, Type::*};
        let named = |name: &str| Other(name.into());
        match number {
            0 => Plain(DType::F32),
            1 => Plain(DType::F16),
            2 => Blocks(Q4_0),
            3 => Blocks(Q4_1),
            6 => Blocks(Q5_0),
            7 => Blocks(Q5_1),
            8 => Blocks(Q8_0),
            9 => named("Q8_1"),
            10 => Blocks(Q2_K),
            11 => Blocks(Q3_K),
            12 => Blocks(Q4_K),
            13 => Blocks(Q5_K),
            14 => Blocks(Q6_K),
            15 => named("Q8_K"),
            16 => named("IQ2_XXS"),
            17 => named("IQ2_XS"),
            18 => named("IQ3_XXS"),
            19 => named("IQ1_S"),
            20 => Blocks(IQ4_NL),
            21 => named("IQ3_S"),
            22 => named("IQ2_S"),
            23 => Blocks(IQ4_XS),
            24 => Plain(DType::I8),
            25 => Plain(DType::I16),
            26 => Plain(DType::I32),
            27 => Plain(DType::I64),
            28 => Plain(DType::F64),
            29 => named("IQ1_M"),
            30 => Plain(DType::BF16),
            34 => named("TQ1_0"),
            35 => named("TQ2_0"),
            39 => named("MXFP4"),
            40 => named("NVFP4"),
            41 => named("Q1_0"),
            _ => Other(format!("GGML type {number}")),
        }
    }
}

/// Opens `file`, and with it the other parts of a split model.
pub(super) fn open(file: &Arc<Opened>) -> Result<TensorFile> {
    let (opened, shown) = (read(file)?, file.path.display());
    let count = match number(&opened, "split.count") {
        None | Some(0 | 1) => return Ok(opened),
        Some(count) => count,
    };
    file.file(&format!("one of {count} parts"))?;
    let own = number(&opened, "split.no").unwrap_or(0);
    let ending = |part: usize| format!("-{:05}-of-{count:05}.gguf", part.saturating_add(1));
    let name = file.path.file_name().unwrap_or_default().to_string_lossy();
    let Some(stem) = name.strip_suffix(&ending(own)) else {
        bail!(Format, "{shown} is one of {count} parts, so its name must end in `{}`", ending(own));
    };
    let part = |part: usize| {
        read_part(&file.path.with_file_name(stem.to_owned() + &ending(part)), part, count)
    };
    // Only the first has the model's metadata.
    let mut whole = if own == 0 { opened } else { part(0)? };
    for later in 1..count {
        for (name, entry) in part(later)?.entries {
            ensure!(!whole.contains(&name), Format, "two parts of {shown} have `{name}`");
            whole.entries.insert(name, entry);
        }
    }
    let held = whole.entries.len();
    let listed = number(&whole, "split.tensors.count").unwrap_or(held);
    ensure!(
        held == listed,
        Format,
        "the parts of {shown} have {held} tensors, and should have {listed}"
    );
    Ok(whole)
}

fn number(file: &TensorFile, key: &str) -> Option<usize> {
    file.typed_metadata.get(key)?.as_integer()
}

fn read_part(path: &Path, part: usize, count: usize) -> Result<TensorFile> {
    let file = read(&Opened::at(path)?)?;
    ensure!(
        [number(&file, "split.no"), number(&file, "split.count")] == [Some(part), Some(count)],
        Format,
        "{} is not the part that its name says",
        path.display()
    );
    Ok(file)
}

fn read(file: &Arc<Opened>) -> Result<TensorFile> {
    let mut reader = Reader::new(file);
    if !file.start.starts_with(SIGNATURE) {
        return Err(reader.fault(foreign("a GGUF file", &file.start)));
    }
    match (reader.u32()?, reader.u32()?).1 {
        2 | 3 => {}
        swapped if matches!(swapped.swap_bytes(), 2 | 3) => {
            return Err(reader.fault("is a big-endian GGUF file: convert it to little-endian"));
        }
        version => return Err(reader.fault(format_args!("has GGUF version {version}, not 2 or 3"))),
    }
    let (tensors, keys) = (reader.count("tensors", 24)?, reader.count("keys", 13)?);
    let mut typed_metadata = BTreeMap::new();
    for _ in 0..keys {
        let (key, kind) = (reader.text()?, reader.u32()?);
        if typed_metadata.insert(key.clone(), reader.value(kind, 0)?).is_some() {
            return Err(reader.fault(format_args!("has the key `{key:.80}` twice")));
        }
    }
    let mut entries = BTreeMap::new();
    for _ in 0..tensors {
        let name = reader.text()?;
        if entries.insert(name.clone(), read_entry(&mut reader, &name, file)?).is_some() {
            return Err(reader.fault(format_args!("has the tensor `{name:.80}` twice")));
        }
    }
    let alignment = typed_metadata.get("general.alignment");
    let alignment = alignment.map_or(Some(USUAL_ALIGNMENT), MetadataValue::as_integer);
    let alignment = alignment.filter(|alignment| alignment.is_power_of_two());
    let alignment =
        alignment.ok_or_else(|| reader.fault("has an alignment that is no power of two"))?;
    place(&mut entries, (reader.position as u64).next_multiple_of(alignment as u64), file.length)
        .map_err(|fault| reader.fault(fault))?;

    let texts = typed_metadata
        .iter()
        .filter_map(|(key, value)| Some((key.clone(), value.as_text()?.into())));
    let (metadata, typed_metadata) = (Arc::new(texts.collect()), typed_metadata.into());
    Ok(TensorFile { path: file.path.clone(), entries, metadata, typed_metadata })
}

/// Its bytes count from the start of the elements. One of a type that we lack has none.
fn read_entry(reader: &mut Reader<'_>, name: &str, file: &Arc<Opened>) -> Result<Entry> {
    let rank = reader.u32()?;
    if rank > MOST_AXES {
        return Err(reader.fault(format_args!("gives `{name:.80}` {rank} axes")));
    }
    let mut size = || reader.u64().map(|size| usize::try_from(size).unwrap_or(usize::MAX));
    let mut shape = (0..rank).map(|_| size()).collect::<Result<Vec<_>>>()?;
    shape.reverse();
    let (kind, start) = (Type::of(reader.u32()?), reader.u64()?);
    let (dtype, format, stored_dtype, [len, bytes]) = match kind {
        Type::Plain(dtype) => {
            (Some(dtype), None, dtype.name().to_uppercase(), [1, byte_len(dtype, 1)])
        }
        Type::Blocks(it) => (None, Some(it), it.to_string(), [it.block_len(), it.block_bytes()]),
        Type::Other(name) => (None, None, name, [1, 0]),
    };
    if !shape.last().unwrap_or(&1).is_multiple_of(len) {
        let fault = format!(
            "has `{name:.80}` as {stored_dtype} {shape:?}, whose rows are not whole blocks"
        );
        return Err(reader.fault(fault));
    }
    // An axis of 0 must not hide absurd ones.
    let count = shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size.max(1)));
    let room = count.and_then(|count| (count as u64).checked_mul(bytes.max(1) as u64));
    if room.and_then(|room| room.checked_add(start)).is_none() || shape.contains(&usize::MAX) {
        return Err(
            reader.fault(format_args!("gives `{name:.80}` the shape {shape:?} at byte {start}"))
        );
    }
    let bytes = start..start + (shape.iter().product::<usize>() / len) as u64 * bytes as u64;
    let container = Container::File(file.clone());
    Ok(Entry {
        shape,
        dtype,
        format,
        stored_dtype,
        big_endian: false,
        column_major: false,
        container,
        bytes,
    })
}

/// Moves the `entries` to where the elements `start`, in a file of that `length`. An error ends a sentence.
fn place(entries: &mut BTreeMap<String, Entry>, start: u64, length: u64) -> Result<(), String> {
    let mut in_order: Vec<_> = entries.iter_mut().collect();
    in_order.stable_sort_by_key(|(_, entry)| (entry.bytes.start, entry.bytes.end));
    let claimed = in_order.iter().map(|(_, entry)| entry.bytes.end).max().unwrap_or(0);
    let (held, mut end) = (length.saturating_sub(start), 0);
    if claimed > held {
        return Err(truncated("tensors", claimed, held));
    }
    for (name, entry) in in_order {
        if entry.bytes.start < end {
            return Err(format!("has `{name:.80}` in the bytes of another tensor"));
        }
        end = entry.bytes.end;
        entry.bytes = start + entry.bytes.start..start + end;
    }
    Ok(())
}
