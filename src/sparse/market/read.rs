//! The entries of a file. Memory grows with what has been read, never with what the header announces.

use std::collections::HashMap;

use super::header::{Form, Header, Symmetry};
use super::lines::{Lines, quoted};
use crate::sparse::host::{Entry, HostCsr};
use crate::{DType, Result};

/// Each row costs memory even if it is empty. So many are taken on the header's word,
const UNBACKED_ROWS: u64 = 1 << 24;
/// and so many more for each line of data.
const ROWS_PER_LINE: u64 = 16;

/// The real parts, and with two `PARTS` the imaginary ones too.
pub(super) fn matrix<const PARTS: usize>(
    lines: &mut Lines<'_>,
    dtype: DType,
) -> Result<[HostCsr; PARTS]> {
    let header = Header::read(lines)?;
    let Header { form, symmetry, is_complex, shape, count, line } = header;
    if is_complex && PARTS == 1 {
        return Err(lines.fault_in(1, "the matrix is complex: use `load_matrix_market_complex`"));
    }
    let (mut entries, mut above) = (Vec::new(), HashMap::new());
    let mut places = array_places(&header);
    for read in 0..count {
        if !lines.advance_to_data()? {
            return Err(lines.fault(format_args!(
                "the file ends after {read} of the {count} entries that line {line} announces"
            )));
        }
        let ([row, column], value) = match form {
            Form::Coordinates if is_complex => {
                let [row, column, real, imag] = lines.words("a row, a column and two parts")?;
                (
                    place(lines, [row, column], shape)?,
                    [number(lines, real, dtype)?, number(lines, imag, dtype)?],
                )
            }
            Form::Array if is_complex => {
                let [real, imag] = lines.words("two parts")?;
                (
                    places.next().unwrap_or_default(),
                    [number(lines, real, dtype)?, number(lines, imag, dtype)?],
                )
            }
            Form::Coordinates => {
                let [row, column, value] = lines.words("a row, a column and a value")?;
                (place(lines, [row, column], shape)?, [number(lines, value, dtype)?, 0.0])
            }
            Form::Pattern => (place(lines, lines.words("a row and a column")?, shape)?, [1.0, 0.0]),
            Form::Array => {
                let [value] = lines.words("one value")?;
                (places.next().unwrap_or_default(), [number(lines, value, dtype)?, 0.0])
            }
        };
        if symmetry == Symmetry::Skew && row == column && value != [0.0; 2] {
            return Err(lines.fault("a skew-symmetric matrix has only zeros on its diagonal"));
        }
        if symmetry != Symmetry::General && row < column {
            above.insert([column, row], lines.number);
        }
        if form != Form::Array || value != [0.0; 2] {
            entries.push(([row, column], value));
        }
    }
    if lines.advance_to_data()? {
        let surplus = format!("there are more than the {count} entries that line {line} announces");
        return Err(lines.fault(surplus));
    }
    // Either half may be given. An entry that stands in both would silently count twice.
    if let Some(&line) = entries.iter().find_map(|(place, _)| above.get(place)) {
        let problem = "this entry's mirror image is given too, so the banner should say `general`";
        return Err(lines.fault_in(line, problem));
    }
    let most = UNBACKED_ROWS + ROWS_PER_LINE * count;
    if shape[0] as u64 > most {
        let problem =
            format!("{} rows are more than the {most} that {count} entries may have", shape[0]);
        return Err(lines.fault_in(line, problem));
    }
    let mut parts = std::array::from_fn(|_| HostCsr::new(0));
    for (part, matrix) in parts.iter_mut().enumerate() {
        let mut own = entries.iter().map(|&(place, value)| (place, value[part])).collect();
        mirror(
            &mut own,
            if symmetry == Symmetry::Hermitian && part == 1 { Symmetry::Skew } else { symmetry },
        );
        *matrix = HostCsr::assemble(shape, own)?;
    }
    Ok(parts)
}

/// The places of an array's values: down the columns, and with a symmetry from the diagonal on.
fn array_places(header: &Header) -> impl Iterator<Item = [i32; 2]> {
    let [rows, columns] = header.shape.map(|size| size as i32);
    (0..columns).flat_map(move |column| {
        let first = match header.symmetry {
            Symmetry::General => 0,
            Symmetry::Symmetric | Symmetry::Hermitian => column,
            Symmetry::Skew => column + 1,
        };
        (first..rows).map(move |row| [row, column])
    })
}

/// A row and a column, counted from 0.
fn place(lines: &Lines<'_>, words: [&str; 2], shape: [usize; 2]) -> Result<[i32; 2]> {
    let index = |axis: usize| match lines.whole_number(words[axis])? {
        index if (1..=shape[axis]).contains(&index) => Ok(index as i32 - 1),
        _ => {
            let (kind, word, last) = (["row", "column"][axis], quoted(words[axis]), shape[axis]);
            Err(lines.fault(format_args!("the {kind} {word} is not one of those from 1 to {last}")))
        }
    };
    Ok([index(0)?, index(1)?])
}

/// A value that `dtype` can hold. Its exponent may be marked with a D, as Fortran writes it.
fn number(lines: &Lines<'_>, word: &str, dtype: DType) -> Result<f64> {
    let Ok(value) = word.parse::<f64>().or_else(|_| word.replace(['d', 'D'], "e").parse()) else {
        return Err(lines.fault(format_args!("{} is no number like -1.5e3", quoted(word))));
    };
    let overflows = value.is_infinite() || dtype == DType::F32 && (value as f32).is_infinite();
    if overflows && word.contains(|character: char| character.is_ascii_digit()) {
        return Err(lines.fault(format_args!("{} is too large for {dtype}", quoted(word))));
    }
    Ok(value)
}

/// Adds the half that `symmetry` leaves out.
fn mirror(entries: &mut Vec<Entry>, symmetry: Symmetry) {
    let sign = match symmetry {
        Symmetry::General => return,
        Symmetry::Symmetric | Symmetry::Hermitian => 1.0,
        Symmetry::Skew => -1.0,
    };
    for given in 0..entries.len() {
        let ([row, column], value) = entries[given];
        if row != column {
            entries.push(([column, row], sign * value));
        }
    }
}
