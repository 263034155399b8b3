//! A launch of a user's own kernel, as plain data.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::validate::Checked;
use super::{Described, Operand};
use crate::{Result, Scalar, ensure};

/// Runs a user's kernel. Its operands are contiguous from address 0, and are of any dtype that the
/// device lists. Inputs may share a slot; an output has its slot to itself.
///
/// Nothing is known of what the kernel computes: it may read its outputs, may leave parts of them as
/// they were, and need not give the same bits twice.
#[derive(Clone, Debug, PartialEq)]
pub struct Custom {
    /// What to run.
    pub program: Arc<Program>,
    /// The work-items along each of one to three dimensions. None is 0.
    pub items: Vec<usize>,
    /// The size of a work-group along each of those, if the user chose one. None is 0.
    pub group: Option<Vec<usize>>,
    /// In the order of the OpenCL kernel's parameters.
    pub arguments: Vec<Argument>,
    /// The floating-point operations that the user says it does, or 0.
    pub flops: u64,
}

impl Custom {
    /// The size of group that the user chose, in three dimensions.
    pub fn chosen_group(&self) -> [usize; 3] {
        padded(self.group.as_deref().unwrap_or_default())
    }

    /// The size of group that the source has `fixed`, unless the user chose another.
    pub fn fixed_group(&self, fixed: [usize; 3]) -> Result<[usize; 3]> {
        let (name, chosen) = (&self.program.name, self.chosen_group());
        ensure!(
            self.group.is_none() || chosen == fixed,
            Argument,
            "the source of `{name}` fixes its groups at {fixed:?}, not {chosen:?}"
        );
        Ok(fixed)
    }

    /// How many groups of that size cover the grid.
    pub fn groups(&self, group: [usize; 3]) -> [usize; 3] {
        let items = padded(&self.items);
        std::array::from_fn(|axis| items[axis].div_ceil(group[axis]))
    }
}

fn padded(sizes: &[usize]) -> [usize; 3] {
    std::array::from_fn(|axis| sizes.get(axis).copied().unwrap_or(1))
}

/// A user's kernel, in one language or both.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Program {
    /// The entry point, in either source.
    pub name: String,
    /// The source in OpenCL C.
    pub opencl: Option<String>,
    /// The source in WGSL.
    pub wgsl: Option<String>,
    /// For the OpenCL compiler.
    pub options: String,
    /// Names and values: macros in OpenCL C, overrides in WGSL.
    pub constants: Vec<(String, Constant)>,
}

/// A number that is fixed when a user's kernel is built. Floats are equal if their bits are.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the variants are Rust's types")]
pub enum Constant {
    /// Any integer but a `U32`, or a bool as 0 or 1.
    Integer(i128),
    /// A u32 that no i32 holds.
    U32(u32),
    F32(f32),
    F64(f64),
}

impl Constant {
    /// `value`, which came from a type of so many `bytes`.
    pub fn new(value: Scalar, bytes: usize) -> Self {
        match value {
            Scalar::Bool(value) => Self::Integer(value.into()),
            Scalar::Integer(value) if bytes <= 4 && value > i32::MAX.into() => {
                Self::U32(value as u32)
            }
            Scalar::Integer(value) => Self::Integer(value),
            Scalar::Float(value) if bytes <= 4 => Self::F32(value as f32),
            Scalar::Float(value) => Self::F64(value),
        }
    }

    fn bits(self) -> (u8, i128) {
        match self {
            Self::Integer(value) => (0, value),
            Self::U32(value) => (1, value.into()),
            Self::F32(value) => (2, value.to_bits().into()),
            Self::F64(value) => (3, value.to_bits().into()),
        }
    }
}

impl PartialEq for Constant {
    fn eq(&self, other: &Self) -> bool {
        self.bits() == other.bits()
    }
}

impl Eq for Constant {}

impl Hash for Constant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bits().hash(state);
    }
}

/// What a user's kernel gets for one parameter.
#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    /// A buffer that is only read.
    Input(Operand),
    /// A buffer that is written, and may be read first.
    Output(Operand),
    /// A number, a vector or a struct.
    Value {
        /// What OpenCL C calls its type, such as `uint` or `float4`. Empty for a struct.
        type_name: String,
        /// In the host's order.
        bytes: Vec<u8>,
    },
    /// So many bytes of local memory, at least 1.
    Local(usize),
    /// No buffer.
    Absent,
}

/// OpenCL C's numbers, with Rust's names for them.
const NUMBERS: [(&str, &str); 11] = [
    ("char", "i8"),
    ("uchar", "u8"),
    ("short", "i16"),
    ("ushort", "u16"),
    ("int", "i32"),
    ("uint", "u32"),
    ("long", "i64"),
    ("ulong", "u64"),
    ("half", "f16"),
    ("float", "f32"),
    ("double", "f64"),
];

/// For a number or a vector of OpenCL C: what Rust calls the number, and the vector's length, which
/// is empty for a number.
pub fn number_of(type_name: &str) -> Option<(&'static str, &str)> {
    let number = type_name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let &(_, in_rust) = NUMBERS.iter().find(|&&(known, _)| known == number)?;
    Some((in_rust, &type_name[number.len()..]))
}

/// As the user wrote it, for an error to show.
impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Input(operand) => write!(f, "a `&Tensor` of {}", operand.dtype),
            Self::Output(operand) => write!(f, "a `&mut Tensor` of {}", operand.dtype),
            Self::Value { type_name, bytes } => match number_of(type_name) {
                Some((number, "")) => write!(f, "a value of {number}"),
                Some((number, length)) => write!(f, "a value of [{number}; {length}]"),
                None => write!(f, "a struct of {} bytes", bytes.len()),
            },
            Self::Local(_) => f.write_str("local memory"),
            Self::Absent => f.write_str("an absent tensor"),
        }
    }
}

operands!(Custom { arguments, program: _, items: _, group: _, flops: _ } => |list| {
    arguments.into_iter().fold(list, |list, argument| match argument {
        Argument::Input(operand) => list.reads([operand]),
        Argument::Output(operand) => list.updates("output", [operand]),
        Argument::Value { .. } | Argument::Local(_) | Argument::Absent => list,
    })
});

impl Described for Custom {
    fn family(&self) -> &str {
        &self.program.name
    }

    fn name(&self) -> String {
        format!("kernel `{}`", self.program.name)
    }

    fn flops(&self) -> u64 {
        self.flops
    }

    fn validate(&self) -> Checked {
        Err("it is a user's own kernel".into())
    }
}
