//! The lines of `rows.txt`, which says how they are written.

use std::fmt;

use serde::{Serialize, Serializer};
use twinsor::DType;

use crate::Result;

/// On a CPU, the first sampled axis of each input is this many times shorter.
const CPU_DIVISOR: usize = 16;

#[derive(Clone, Serialize)]
pub struct Row {
    pub op: &'static str,
    #[serde(serialize_with = "by_name")]
    pub dtype: DType,
    pub backward: bool,
    pub inputs: Vec<Input>,
    pub settings: Vec<usize>,
}

#[derive(Clone, Serialize)]
pub struct Input {
    pub shape: Vec<usize>,
    /// The axes whose slices do not depend on each other.
    #[serde(skip)]
    pub sampled: Vec<usize>,
    #[serde(flatten)]
    pub values: Values,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(tag = "values", content = "below", rename_all = "snake_case")]
pub enum Values {
    /// Normal numbers, or any that an integer dtype holds.
    Any,
    /// Indices below this.
    Indices(usize),
    Positive,
    PositiveDefinite,
}

fn by_name<S: Serializer>(dtype: &DType, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(dtype.name())
}

impl Row {
    pub fn all() -> Result<Vec<Self>> {
        let lines = include_str!("rows.txt")
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'));
        let rows = lines.map(|line| Self::parse(line).ok_or_else(|| format!("`{line}` is no row")));
        Ok(rows.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// A row for each of the line's dtypes and passes.
    pub fn parse(line: &'static str) -> Option<Vec<Self>> {
        let (line, settings) = line.split_once('|').unwrap_or((line, ""));
        let settings: Vec<_> =
            settings.split_whitespace().map(|it| it.parse().ok()).collect::<Option<_>>()?;
        let mut words = line.split_whitespace();
        let (op, dtypes, passes) = (words.next()?, words.next()?, words.next()?);
        let inputs: Vec<_> = words.map(Input::parse).collect::<Option<_>>()?;
        let mut rows = Vec::new();
        for dtype in dtypes.split(',') {
            let dtype = *DType::ALL.iter().find(|it| it.name() == dtype)?;
            for pass in passes.chars() {
                let (backward, inputs, settings) =
                    ("fb".find(pass)? == 1, inputs.clone(), settings.clone());
                rows.push(Self { op, dtype, backward, inputs, settings });
            }
        }
        Some(rows)
    }

    /// Makes it a row for a CPU.
    pub fn shrink(&mut self) {
        for Input { shape, sampled, .. } in &mut self.inputs {
            sampled
                .iter()
                .take(1)
                .for_each(|&axis| shape[axis] = shape[axis].div_ceil(CPU_DIVISOR));
        }
    }
}

impl Input {
    fn parse(word: &str) -> Option<Self> {
        let (sizes, values) = match word.split_once(['<', ':']) {
            None => (word, Values::Any),
            Some((sizes, "positive")) => (sizes, Values::Positive),
            Some((sizes, "definite")) => (sizes, Values::PositiveDefinite),
            Some((sizes, below)) => (sizes, Values::Indices(below.parse().ok()?)),
        };
        let shape = sizes.split('x').map(|size| size.trim_start_matches('*').parse().ok());
        let sampled = sizes.split('x').enumerate().filter(|(_, size)| size.starts_with('*'));
        Some(Self {
            shape: shape.collect::<Option<_>>()?,
            sampled: sampled.map(|it| it.0).collect(),
            values,
        })
    }
}

/// As in `conv2d f16 backward 32x64x56x56 64x64x3x3 1 1 1`.
impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.op, self.dtype, if self.backward { " backward" } else { "" })?;
        self.inputs
            .iter()
            .try_for_each(|it| write!(f, " {}", crate::bench::report::joined(&it.shape)))?;
        self.settings.iter().try_for_each(|setting| write!(f, " {setting}"))
    }
}
