//! What the compiler is given for a user's kernel: its source, the files that it includes, its macros.
//!
//! The driver resolves `#include` itself. We only look for every file that it might read, because
//! their contents belong in the key of our cache, and in that of the driver's: NVIDIA's is keyed by
//! the source as it is passed.

use std::collections::HashSet;
use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use twinsor_core::op::custom::{Constant, Program};

use crate::cache;

/// What a source and all that it may include hold, at one moment.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Scan {
    /// A hash of the included files, if there are any. It is random if a macro names one.
    includes: Option<u128>,
    has_double: bool,
}

/// Whether a [`Scan`] of `program` could depend on files.
pub fn may_include(program: &Program) -> bool {
    program.opencl.iter().chain([&program.options]).any(|text| text.contains("include"))
}

impl Scan {
    pub fn new(program: &Program) -> Self {
        let words = split_options(&program.options);
        let mut folders = vec![PathBuf::new()];
        for flag in ["-I", "-isystem", "-iquote"] {
            folders.extend(values(&words, flag).map(PathBuf::from));
        }
        let forced = values(&words, "-include").map(|name| format!("#include \"{name}\"\n"));
        let first = forced.chain(program.opencl.clone()).collect::<String>();

        let (mut seen, mut hashed) = (HashSet::new(), Vec::new());
        let mut has_double = names_double(&program.options);
        let mut left = vec![(PathBuf::new(), first)];
        while let Some((own_folder, text)) = left.pop() {
            let code = without_comments(&text);
            has_double |= names_double(&code);
            for target in code.lines().filter_map(include_target) {
                let Some(name) = file_name(target) else {
                    hashed.push(RandomState::new().hash_one(target).to_le_bytes().into());
                    continue;
                };
                for path in folders.iter().chain([&own_folder]).map(|folder| folder.join(name)) {
                    let Ok(real) = path.canonicalize() else { continue };
                    let is_new = real.is_file() && seen.insert(real.clone());
                    let Some(Ok(bytes)) = is_new.then(|| fs::read(&real)) else { continue };
                    let folder = path.parent().map(Path::to_owned).unwrap_or_default();
                    left.push((folder, String::from_utf8_lossy(&bytes).into()));
                    hashed.extend([real.into_os_string().into_encoded_bytes(), bytes]);
                }
            }
        }
        let includes = (!hashed.is_empty()).then(|| cache::hash(hashed.iter().map(Vec::as_slice)));
        Self { includes, has_double }
    }

    /// `source`, made to differ whenever an included file does. Its lines keep their numbers.
    pub fn stamp(self, source: &str) -> String {
        self.includes.map_or(source.into(), |hash| format!("{source}\n\n// {hash:032x}\n"))
    }

    /// The options that define the constants of `program`.
    pub fn macros(self, program: &Program) -> String {
        let define = |(name, value): &(_, _)| format!(" -D {name}={}", self.literal(*value));
        program.constants.iter().map(define).collect()
    }

    /// The value in OpenCL C, without a space. C has no negative literals, so the least number of a
    /// type has to be computed.
    fn literal(self, value: Constant) -> String {
        const LEAST: [i128; 2] = [i32::MIN as i128, i64::MIN as i128];
        let fits_float = |value: f64| (value as f32).is_normal() || !value.is_normal();
        let text = match value {
            Constant::Integer(value) if LEAST.contains(&value) => format!("{}-1", value + 1),
            Constant::Integer(value) if value > i64::MAX.into() => format!("{value}UL"),
            Constant::Integer(value) => value.to_string(),
            Constant::U32(value) => format!("{value}U"),
            Constant::F32(value) if value.is_nan() => "NAN".into(),
            Constant::F32(f32::INFINITY) => "INFINITY".into(),
            Constant::F32(f32::NEG_INFINITY) => "-INFINITY".into(),
            Constant::F32(value) => format!("{value:?}f"),
            // A `double` would not build beside a `float4`, and would make scalar arithmetic slow.
            Constant::F64(value) if !self.has_double && fits_float(value) => {
                return self.literal(Constant::F32(value as f32));
            }
            Constant::F64(value) if value.is_finite() => format!("{value:?}"),
            Constant::F64(value) => {
                format!("((double){})", self.literal(Constant::F32(value as f32)))
            }
        };
        if text.starts_with('-') { format!("({text})") } else { text }
    }
}

/// The words of `options`. Spaces between double quotes part none.
fn split_options(options: &str) -> Vec<String> {
    let mut is_quoted = false;
    let words = options.split(|letter: char| {
        is_quoted ^= letter == '"';
        letter.is_whitespace() && !is_quoted
    });
    words.filter(|word| !word.is_empty()).map(|word| word.replace('"', "")).collect()
}

/// What follows each `flag`, in its word or as the next.
fn values<'a>(words: &'a [String], flag: &'a str) -> impl Iterator<Item = &'a str> {
    words.iter().enumerate().filter_map(move |(at, word)| match word.strip_prefix(flag)? {
        "" => words.get(at + 1).map(String::as_str),
        joined => Some(joined),
    })
}

/// `text` as the preprocessor sees it: with continued lines joined, and a space for each comment.
fn without_comments(text: &str) -> String {
    let text = text.trim_start_matches('\u{FEFF}').replace("\\\r\n", "").replace("\\\n", "");
    let (mut code, mut rest) = (String::new(), text.as_str());
    while let Some(start) = rest.find(['/', '"']) {
        code += &rest[..start];
        rest = &rest[start..];
        let (length, is_comment) = match rest.as_bytes() {
            [b'/', b'/', ..] => (rest.find('\n'), true),
            [b'/', b'*', ..] => (rest[2..].find("*/").map(|end| end + 4), true),
            [b'"', ..] => (rest[1..].find(['"', '\n']).map(|end| end + 2), false),
            _ => (Some(1), false),
        };
        let piece;
        (piece, rest) = rest.split_at(length.unwrap_or(rest.len()));
        code += if is_comment { " " } else { piece };
    }
    code + rest
}

/// What follows `#include`, if the line is one.
fn include_target(line: &str) -> Option<&str> {
    Some(line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?.trim())
}

/// The name between quotes or angle brackets, unless a macro stands there.
fn file_name(target: &str) -> Option<&str> {
    target.strip_prefix(['"', '<'])?.split(['"', '>']).next()
}

/// Whether `double` or one of its vectors is named, as a type or in a function such as `as_double`.
fn names_double(code: &str) -> bool {
    let mut words = code.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    words.any(|word| {
        let name = word.strip_prefix("as_").or(word.strip_prefix("convert_")).unwrap_or(word);
        name.strip_prefix("double").is_some_and(|rest| rest.bytes().all(|it| it.is_ascii_digit()))
    })
}
