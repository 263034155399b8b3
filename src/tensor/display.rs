//! Printing, as NumPy does it. Of a large tensor only the corners are downloaded.

use std::fmt::{self, Write};

use twinsor_core::{RawTensor, Site};

use super::Tensor;
use crate::{DType, Result};

/// A tensor with more elements than this shows only its corners.
const THRESHOLD: usize = 1000;
/// The elements shown at each end of a shortened axis.
const EDGE: usize = 3;
const LINE_WIDTH: usize = 75;
const DEFAULT_PRECISION: usize = 4;
/// The shortest text of any float has fewer decimals, so asking for more changes nothing.
const MAX_PRECISION: usize = 32;

/// The elements in brackets, as NumPy prints them, with up to 4 decimals or as many as the format
/// asks for. A tensor of over 1,000 elements shows only its corners, unless the format is `{:#}`.
/// A failed tensor shows its error.
///
/// ```
/// # use twinsor::{Device, Tensor};
/// let x = Tensor::new([[1.0f32, -0.5], [3.14159, 10.0]], &Device::cpu())?;
/// assert_eq!(format!("{x:.2}"), "[[ 1.   -0.5 ]\n [ 3.14 10.  ]]");
/// # Ok::<(), twinsor::Error>(())
/// ```
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shorten = self.numel() > THRESHOLD && !f.alternate();
        let axes: Vec<_> = self.shape().iter().map(|&size| Shown::of(size, shorten)).collect();
        // An error has its own site; printing is not an op, and has no caller to name.
        let _call = Site::resume(None);
        let precision = f.precision().unwrap_or(DEFAULT_PRECISION).min(MAX_PRECISION);
        match words(&self.raw, &axes, precision) {
            Ok(words) if words.is_empty() => f.write_str("[]"),
            Ok(words) if axes.is_empty() => f.write_str(&alone(&words[0])),
            Ok(words) => nest(f, &words, &axes, 0),
            Err(error) => write!(f, "<failed: {error}>"),
        }
    }
}

/// The shape, dtype and device on one line, and then what `Display` prints.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Tensor {:?} of {} on {}", self.shape(), self.dtype(), self.device())?;
        fmt::Display::fmt(self, f)
    }
}

/// What is printed of one axis.
#[derive(Clone, Copy)]
struct Shown {
    count: usize,
    shortened: bool,
}

impl Shown {
    fn of(size: usize, shorten: bool) -> Self {
        let shortened = shorten && size > 2 * EDGE;
        Self { count: if shortened { 2 * EDGE } else { size }, shortened }
    }
}

/// The elements shown, as texts of one width.
fn words(tensor: &RawTensor, axes: &[Shown], precision: usize) -> Result<Vec<String>> {
    // A shortened axis becomes two: which end, and which element of that end.
    let mut layout = tensor.layout().clone();
    for (axis, _) in axes.iter().enumerate().rev().filter(|(_, shown)| shown.shortened) {
        let jump = (layout.shape[axis] - EDGE) as isize * layout.strides[axis];
        layout = layout.narrow(axis, 0, EDGE).insert(axis, 2, jump);
    }
    let shown = tensor.view(layout);
    fn texts<T: ToString>(values: Vec<T>) -> Vec<String> {
        values.iter().map(T::to_string).collect()
    }
    let words = match shown.dtype() {
        DType::Bool => texts(shown.to_vec::<bool>()?),
        DType::U8 => texts(shown.to_vec::<u8>()?),
        DType::I8 => texts(shown.to_vec::<i8>()?),
        DType::U16 => texts(shown.to_vec::<u16>()?),
        DType::I16 => texts(shown.to_vec::<i16>()?),
        DType::I32 => texts(shown.to_vec::<i32>()?),
        DType::U32 => texts(shown.to_vec::<u32>()?),
        DType::I64 => texts(shown.to_vec::<i64>()?),
        DType::F64 => reals(&shown.to_vec::<f64>()?, precision),
        _ => reals(&shown.cast(DType::F32)?.to_vec::<f32>()?, precision),
    };
    let width = words.iter().map(String::len).max().unwrap_or(0);
    Ok(words.into_iter().map(|word| format!("{word:>width$}")).collect())
}

/// Floats with their decimal points in line. They take exponents if some are very large or small,
/// or far apart.
fn reals<T: Copy + Into<f64> + fmt::Display + fmt::LowerExp>(
    values: &[T],
    precision: usize,
) -> Vec<String> {
    let sizes = values.iter().map(|&x| x.into().abs()).filter(|x| x.is_finite() && *x != 0.0);
    let (least, most) =
        sizes.fold((f64::INFINITY, 0f64), |(least, most), x| (least.min(x), most.max(x)));
    let scientific = most >= 1e8 || least < f64::from(1e-4f32) || most / least > 1e3;

    // The whole part, the decimals and the exponent. Digits that tell no two floats apart are
    // noise.
    let parts = |x: &T| {
        let (shortest, rounded) = match scientific {
            true => (format!("{x:e}"), format!("{x:.precision$e}")),
            false => (format!("{x}"), format!("{x:.precision$}")),
        };
        let text = if shortest.len() <= rounded.len() { shortest } else { rounded };
        let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        let (whole, decimals) = digits.split_once('.').unwrap_or((digits, ""));
        (whole.to_owned(), decimals.trim_end_matches('0').to_owned(), exponent.parse().unwrap_or(0))
    };
    let parts: Vec<(_, _, i32)> = values.iter().map(parts).collect();
    let places = parts.iter().map(|(_, decimals, _)| decimals.len()).max().unwrap_or(0);
    let exponents = parts.iter().map(|(_, _, exponent)| format!("{exponent:+03}").len());
    let width = exponents.max().unwrap_or(0);
    let word = |(&x, (whole, decimals, exponent)): (&T, (String, String, i32))| match x.into() {
        x if !x.is_finite() => whole.to_lowercase(),
        _ if scientific => format!("{whole}.{decimals:0<places$}e{exponent:+0width$}"),
        _ => format!("{whole}.{decimals:places$}"),
    };
    values.iter().zip(parts).map(word).collect()
}

/// A number outside brackets, where no point stands bare: `2.0` and `1e+10`.
fn alone(word: &str) -> String {
    if word.ends_with('.') { format!("{word}0") } else { word.replace(".e", "e") }
}

/// Writes `words` in one pair of brackets for each of `axes`, `depth` brackets in.
fn nest(f: &mut fmt::Formatter<'_>, words: &[String], axes: &[Shown], depth: usize) -> fmt::Result {
    let [axis, inner @ ..] = axes else { return f.write_str(&words[0]) };
    let mut items: Vec<_> = words.chunks(words.len() / axis.count).map(Some).collect();
    if axis.shortened {
        items.insert(EDGE, None);
    }
    let indent = depth + 1;
    let mut column = indent;
    f.write_char('[')?;
    for (position, item) in items.into_iter().enumerate() {
        let width = item.map_or(3, |words| words[0].len());
        if position > 0 && inner.is_empty() && column + 1 + width + indent <= LINE_WIDTH {
            f.write_char(' ')?;
            column += 1;
        } else if position > 0 {
            write!(f, "{}{:indent$}", "\n".repeat(inner.len().max(1)), "")?;
            column = indent;
        }
        column += width;
        match item {
            Some(words) => nest(f, words, inner, indent)?,
            None => f.write_str("...")?,
        }
    }
    f.write_char(']')
}
