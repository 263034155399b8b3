//! The banner and the line of sizes.

use super::lines::{Lines, quoted};
use crate::Result;

/// The most rows, columns or entries: what the indices of a matrix can count.
const LARGEST: usize = i32::MAX as usize - 1;

/// What each line after the header holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// A row, a column and a value.
    Coordinates,
    /// A row and a column.
    Pattern,
    /// The next value, down the columns.
    Array,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Symmetry {
    General,
    Symmetric,
    Hermitian,
    Skew,
}

/// What a file says of itself. None of it is known to be true yet.
pub(super) struct Header {
    pub form: Form,
    pub symmetry: Symmetry,
    /// Whether each value has an imaginary part too.
    pub is_complex: bool,
    pub shape: [usize; 2],
    /// The lines of data that follow.
    pub count: u64,
    /// The number of the line of sizes.
    pub line: usize,
}

impl Header {
    pub fn read(lines: &mut Lines<'_>) -> Result<Self> {
        let (form, symmetry, is_complex) = banner(lines)?;
        if !lines.advance_to_data()? {
            return Err(lines.fault("the file ends before the line of sizes"));
        }
        let size = |word: &str| match lines.whole_number(word)? {
            size @ ..=LARGEST => Ok(size),
            _ => Err(lines.fault(format_args!("the size {} is above {LARGEST}", quoted(word)))),
        };
        let (shape, count) = if form == Form::Array {
            let [rows, columns] = lines.words("the numbers of rows and columns")?;
            let shape = [size(rows)?, size(columns)?];
            let [rows, columns] = shape.map(|size| size as u64);
            let count = match symmetry {
                Symmetry::General => rows * columns,
                Symmetry::Symmetric | Symmetry::Hermitian => rows * (rows + 1) / 2,
                Symmetry::Skew => rows * rows.saturating_sub(1) / 2,
            };
            (shape, count)
        } else {
            let [rows, columns, count] = lines.words("the numbers of rows, columns and entries")?;
            ([size(rows)?, size(columns)?], size(count)? as u64)
        };
        if symmetry != Symmetry::General && shape[0] != shape[1] {
            return Err(lines.fault(format_args!("a matrix of {shape:?} can have no symmetry")));
        }
        Ok(Self { form, symmetry, is_complex, shape, count, line: lines.number })
    }
}

fn banner(lines: &mut Lines<'_>) -> Result<(Form, Symmetry, bool)> {
    if !lines.advance()? {
        return Err(lines.fault("the file is empty"));
    }
    let text = lines.text.to_lowercase();
    let words: Vec<_> = text.trim_start_matches('%').split_whitespace().collect();
    let ["matrixmarket", "matrix", format, field, symmetry] = words[..] else {
        return Err(lines.fault(format_args!(
            "expected a banner like `%%MatrixMarket matrix coordinate real general`, not {}; the \
             file must be text in ASCII or UTF-8, plain or gzipped, whose lines end in LF or CRLF",
            quoted(&lines.text)
        )));
    };
    let unknown = |word: &str, known: &str| {
        Err(lines.fault(format_args!("the banner says {}, not {known}", quoted(word))))
    };
    let form = match (format, field) {
        ("coordinate", "real" | "double" | "integer" | "complex") => Form::Coordinates,
        ("coordinate", "pattern") => Form::Pattern,
        ("array", "real" | "double" | "integer" | "complex") => Form::Array,
        ("coordinate", _) => return unknown(field, "real, integer or pattern"),
        ("array", _) => return unknown(field, "real or integer"),
        _ => return unknown(format, "coordinate or array"),
    };
    let symmetry = match symmetry {
        "general" => Symmetry::General,
        "symmetric" => Symmetry::Symmetric,
        "hermitian" => Symmetry::Hermitian,
        "skew-symmetric" => Symmetry::Skew,
        _ => return unknown(symmetry, "general, symmetric, hermitian or skew-symmetric"),
    };
    Ok((form, symmetry, field == "complex"))
}
