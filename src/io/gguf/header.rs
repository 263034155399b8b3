//! Reading the fields of a GGUF header, which says nowhere how long it is.
//!
//! Invariant: nothing is allocated for a count or a length until the rest of the file is known to have room for it.

use twinsor_core::{ensure, error};

use super::MetadataValue;
use crate::io::contents::Opened;
use crate::io::disk::truncated;
use crate::{Error, Result};

/// In bytes, as for safetensors. The largest vocabularies take a tenth of it.
const LONGEST_HEADER: usize = 100_000_000;
/// The most keys, tensors and elements of arrays in all.
const MOST_ITEMS: usize = 1 << 23;
const DEEPEST_ARRAY: usize = 8;
/// The bytes that are read from the file at a time.
const READ_AHEAD: usize = 1 << 15;

pub(super) struct Reader<'a> {
    file: &'a Opened,
    /// The file's first bytes, as far as they have been read.
    bytes: Vec<u8>,
    pub position: usize,
    items: usize,
}

impl<'a> Reader<'a> {
    pub fn new(file: &'a Opened) -> Self {
        Self { file, bytes: Vec::new(), position: 0, items: 0 }
    }

    /// The error that ends a sentence about the file with `fault`.
    pub fn fault(&self, fault: impl std::fmt::Display) -> Error {
        error!(Format, "{} {fault}", self.file.path.display())
    }

    /// Refuses a `part` of so many `bytes` that cannot come next.
    fn admit(&self, part: &str, bytes: u128) -> Result<()> {
        let held = self.file.length - self.position as u64;
        if bytes > held.into() {
            return Err(self.fault(truncated(part, bytes, held)));
        }
        let path = self.file.path.display();
        ensure!(
            self.position as u128 + bytes <= LONGEST_HEADER as u128,
            Format,
            "{path} has a header of more than {LONGEST_HEADER} bytes"
        );
        Ok(())
    }

    fn take(&mut self, length: u64) -> Result<&[u8]> {
        self.admit("header's next field", length.into())?;
        let (start, end) = (self.position, self.position + length as usize);
        if end > self.bytes.len() {
            let ahead = self.file.length.min((end + READ_AHEAD) as u64);
            self.bytes.extend(self.file.read(self.bytes.len() as u64..ahead)?);
        }
        self.position = end;
        Ok(&self.bytes[start..end])
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N as u64).map(|bytes| std::array::from_fn(|index| bytes[index]))
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_le_bytes)
    }

    /// The number of some `things`, each of which takes `least` bytes or more.
    pub fn count(&mut self, things: &str, least: u8) -> Result<usize> {
        let count = self.u64()?;
        self.admit(&format!("{count} {things}"), u128::from(count) * u128::from(least))?;
        self.items += count as usize;
        let path = self.file.path.display();
        ensure!(
            self.items <= MOST_ITEMS,
            Format,
            "{path} has more than {MOST_ITEMS} items in its header"
        );
        Ok(count as usize)
    }

    pub fn text(&mut self) -> Result<String> {
        let (start, length) = (self.position, self.u64()?);
        let text = String::from_utf8(self.take(length)?.to_vec());
        text.map_err(|_| {
            self.fault(format_args!("has a string that is not UTF-8, at byte {start}"))
        })
    }

    /// A value of the type with that number, within `depth` arrays.
    pub fn value(&mut self, kind: u32, depth: usize) -> Result<MetadataValue> {
        use MetadataValue::*;
        Ok(match kind {
            0 => Integer(u8::from_le_bytes(self.array()?).into()),
            1 => Integer(i8::from_le_bytes(self.array()?).into()),
            2 => Integer(u16::from_le_bytes(self.array()?).into()),
            3 => Integer(i16::from_le_bytes(self.array()?).into()),
            4 => Integer(self.u32()?.into()),
            5 => Integer(self.u32()?.cast_signed().into()),
            6 => Float(f32::from_bits(self.u32()?).into()),
            7 => Bool(self.array()? != [0]),
            8 => Text(self.text()?),
            9 if depth == DEEPEST_ARRAY => {
                return Err(self.fault(format_args!("nests arrays more than {DEEPEST_ARRAY} deep")));
            }
            9 => {
                let (kind, count) = (self.u32()?, self.count("elements of an array", 1)?);
                Array((0..count).map(|_| self.value(kind, depth + 1)).collect::<Result<_>>()?)
            }
            10 => Integer(self.u64()?.into()),
            11 => Integer(self.u64()?.cast_signed().into()),
            12 => Float(f64::from_bits(self.u64()?)),
            _ => return Err(self.fault(format_args!("has a value of the unknown type {kind}"))),
        })
    }
}
