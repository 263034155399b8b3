//! A text file, line by line, with errors that say where they arose.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use twinsor_core::{bail, error};

use super::gzip::{self, Inflater};
use crate::io::disk::{packed, unreadable};
use crate::{Error, Result};

/// The most bytes in a line. The format allows 1,024, but comments are found that are longer.
const LONGEST_LINE: usize = 1 << 20;

/// The most characters that an error quotes.
const QUOTED: usize = 60;

pub(super) struct Lines<'a> {
    path: &'a Path,
    reader: BufReader<Box<dyn Read>>,
    bytes: Vec<u8>,
    /// The current line.
    pub text: String,
    /// Its number, from 1.
    pub number: usize,
}

impl<'a> Lines<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let unreadable = |cause| unreadable(path, cause);
        let mut file = BufReader::new(File::open(path).map_err(unreadable)?);
        let is_gzip = file.fill_buf().map_err(unreadable)?.starts_with(gzip::SIGNATURE);
        let text: Box<dyn Read> =
            if is_gzip { Box::new(Inflater::new(file)) } else { Box::new(file) };
        let mut reader = BufReader::new(text);
        if let Some(fault) = packed(reader.fill_buf().map_err(unreadable)?) {
            bail!(Format, "{} {fault}", path.display());
        }
        Ok(Self { path, reader, bytes: Vec::new(), text: String::new(), number: 0 })
    }

    /// Moves to the next line that is not blank, and says whether there is one.
    pub fn advance(&mut self) -> Result<bool> {
        loop {
            self.bytes.clear();
            let mut limited = self.reader.by_ref().take(LONGEST_LINE as u64 + 1);
            let length = limited.read_until(b'\n', &mut self.bytes);
            if length.map_err(|cause| unreadable(self.path, cause))? == 0 {
                return Ok(false);
            }
            self.number += 1;
            if self.bytes.len() > LONGEST_LINE {
                return Err(self.fault(format_args!("it is longer than {LONGEST_LINE} bytes")));
            }
            // Comments come in any encoding.
            let text = String::from_utf8_lossy(&self.bytes);
            text.trim_start_matches('\u{feff}').trim().clone_into(&mut self.text);
            if !self.text.is_empty() {
                return Ok(true);
            }
        }
    }

    /// Moves to the next line that is neither blank nor a comment, and says whether there is one.
    pub fn advance_to_data(&mut self) -> Result<bool> {
        while self.advance()? {
            if !self.text.starts_with('%') {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The words of the line, before any comment, if there are `N` of them. `names` says what they are.
    pub fn words<const N: usize>(&self, names: &str) -> Result<[&str; N]> {
        let mut words = self.text.split('%').next().unwrap_or_default().split_whitespace();
        let found = std::array::from_fn(|_| words.next().unwrap_or_default());
        if found.contains(&"") || words.next().is_some() {
            let line = quoted(&self.text);
            return Err(
                self.fault(format_args!("expected {names}, with spaces between, not {line}"))
            );
        }
        Ok(found)
    }

    /// The error of `problem` in the current line.
    pub fn fault(&self, problem: impl Display) -> Error {
        self.fault_in(self.number.max(1), problem)
    }

    pub fn fault_in(&self, line: usize, problem: impl Display) -> Error {
        error!(Format, "{}, line {line}: {problem}", self.path.display())
    }

    /// A size or an index, which scripts may have printed as a float.
    pub fn whole_number(&self, word: &str) -> Result<usize> {
        let is_whole = |real: &f64| *real >= 0.0 && real.fract() == 0.0;
        let as_real = || word.parse().ok().filter(is_whole).map(|real| real as usize);
        let unfit = || self.fault(format_args!("{} is no whole number from 0 up", quoted(word)));
        word.parse().ok().or_else(as_real).ok_or_else(unfit)
    }
}

/// The start of `text`, fit to be shown.
pub(super) fn quoted(text: &str) -> String {
    let start: String = text.chars().take(QUOTED).collect();
    format!("`{}{}`", start.escape_debug(), if start.len() < text.len() { "..." } else { "" })
}
