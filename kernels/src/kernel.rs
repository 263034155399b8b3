//! One specialisation of a `.cl` file, and the source that it stands for.

use std::fmt::{self, Write};
use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;
use smallvec::SmallVec;
use twinsor_core::expr::{Expr, NodeRule};
use twinsor_core::op::Passes;
use twinsor_core::{Arith, DType};

use crate::{Dialect, IntegerDot, Subgroups, printer, source};

const IN_PIECES: (&str, Define) = ("IN_PIECES", Define::Number(1));

/// A `.cl` file and its prelude. Equal kernels have equal sources, so this keys a cache of programs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel {
    pub(crate) name: &'static str,
    pub(crate) group: usize,
    pub(crate) subgroups: Option<Subgroups>,
    pub(crate) defines: Vec<(&'static str, Define)>,
    pub(crate) expressions: SmallVec<[Expression; 1]>,
}

/// Every launch looks its kernel up, so this feeds the hasher one word. The macros' names follow from
/// the kernel's, near enough.
impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let mut quick = FxHasher::default();
        (self.name, self.group, &self.expressions).hash(&mut quick);
        self.defines.iter().for_each(|(_, value)| value.hash(&mut quick));
        state.write_u64(quick.finish());
    }
}

/// The value of a macro in the prelude.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Define {
    Number(usize),
    DType(DType),
    Word(&'static str),
}

impl From<usize> for Define {
    fn from(number: usize) -> Self {
        Self::Number(number)
    }
}

impl From<bool> for Define {
    fn from(truth: bool) -> Self {
        Self::Number(truth.into())
    }
}

impl From<DType> for Define {
    fn from(dtype: DType) -> Self {
        Self::DType(dtype)
    }
}

impl From<Option<IntegerDot>> for Define {
    fn from(dot: Option<IntegerDot>) -> Self {
        Self::Word(match dot {
            None => "0",
            Some(IntegerDot::Khronos) => "KHRONOS_DOT",
            Some(IntegerDot::Arm) => "ARM_DOT",
            Some(IntegerDot::Nvidia) => "NVIDIA_DOT",
        })
    }
}

impl fmt::Display for Define {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::DType(dtype) => f.write_str(printer::token(*dtype)),
            Self::Word(word) => f.write_str(word),
        }
    }
}

/// An expression, and what else the kernel's signature depends on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Expression {
    pub expr: Expr,
    pub loads: SmallVec<[Load; 12]>,
    pub form: Form,
}

/// How a kernel goes through an expression, which decides the functions that are printed for it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    /// It stores the roots, a vector at a time.
    Vectors,
    /// It stores the roots, from squares of the inputs.
    Squares,
    /// It reduces the one root, which has no output.
    Terms,
    /// Some nodes are folds, and are computed in these passes.
    Passes(Passes),
}

/// What a kernel knows about the vectors of an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Load {
    /// They are their own addresses.
    Position,
    /// They are in memory, with any stride.
    Any,
    /// Each is whole, dense and aligned.
    Dense,
    /// Each is one element in every lane.
    Repeated,
}

impl Kernel {
    /// The name of the kernel function, and of its file.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The size of the one-dimensional work-groups that it must be launched with.
    pub fn group(&self) -> usize {
        self.group
    }

    /// The sub-groups that it shuffles in.
    pub fn subgroups(&self) -> Option<Subgroups> {
        self.subgroups
    }

    /// The registers that NVIDIA's compiler should be told a work-item may take. Left to itself it saves them, by putting
    /// off loads that were meant to be in flight together.
    pub fn registers(&self) -> Option<usize> {
        self.defines.iter().find_map(|define| match define {
            ("REGISTERS", Define::Number(count)) => Some(*count),
            _ => None,
        })
    }

    /// Whether it has to be built as OpenCL C 3.0.
    pub fn needs_opencl_3(&self) -> bool {
        self.subgroups.is_some_and(|subgroups| subgroups.dialect == Dialect::Khronos)
            || self.defines.contains(&("INTEGER_DOT", Some(IntegerDot::Khronos).into()))
    }

    /// Whether it is shaped for a CPU device.
    pub fn is_cpu_shaped(&self) -> bool {
        self.defines.contains(&("CPU_SHAPED", true.into()))
    }

    /// The same kernel for a launch that is cut into pieces, each with a global offset.
    #[must_use]
    pub fn in_pieces(&self) -> Self {
        let mut kernel = self.clone();
        kernel.defines.push(IN_PIECES);
        kernel
    }

    /// The whole program.
    pub fn source(&self) -> String {
        let mut prelude = String::new();
        // Writing to a `String` cannot fail.
        let _ = self.write_prelude(&mut prelude);
        let mut source = String::new();
        source::expand(&prelude, &mut source);
        source
    }

    fn write_prelude(&self, out: &mut String) -> fmt::Result {
        let nodes = self.expressions.iter().flat_map(|expression| &expression.expr.nodes);
        let defined = self.defines.iter().filter_map(|(_, value)| match value {
            Define::DType(dtype) => Some(*dtype),
            _ => None,
        });
        let dtypes: Vec<_> = nodes.clone().map(|node| node.dtype).chain(defined).collect();
        let used: Vec<_> = dtypes.iter().copied().map(Arith::of).collect();

        writeln!(out, "#define GROUP {}", self.group)?;
        writeln!(out, "#define USES_F64 {}", u8::from(used.contains(&Arith::F64)))?;
        writeln!(out, "#define SUBGROUP {}", self.subgroups.map_or(0, |it| it.width))?;
        if let Some(Subgroups { dialect, .. }) = self.subgroups {
            writeln!(out, "#define DIALECT {}", format!("{dialect:?}").to_uppercase())?;
        }
        for (name, value) in &self.defines {
            writeln!(out, "#define {name} {value}")?;
        }
        if self.defines.contains(&IN_PIECES) {
            // An offset moves the work-items' numbers, but not those of their groups.
            writeln!(out, "#undef get_group_id")?;
            writeln!(out, "#define get_group_id(axis) (get_global_id(axis) / GROUP)")?;
        }
        writeln!(out, "#include \"lib/base.cl\"\n#include \"lib/address.cl\"")?;
        for arith in [Arith::I32, Arith::U32, Arith::I64, Arith::F32, Arith::F64] {
            if used.contains(&arith) {
                let (dtype, is_f32) = (arith.dtype(), u8::from(arith == Arith::F32));
                let file = if dtype.is_float() { "real" } else { "integer" };
                writeln!(out, "#define T {dtype}\n#define IS_F32 {is_f32}")?;
                writeln!(out, "#include \"lib/{file}.cl\"")?;
                if self.subgroups.is_some() {
                    writeln!(out, "#include \"lib/shuffle.cl\"")?;
                }
                writeln!(out, "#undef T\n#undef IS_F32")?;
            }
        }
        if self.defines.iter().any(|&(name, _)| name == "LANES") {
            writeln!(out, "#include \"lib/vector.cl\"")?;
            for &dtype in DType::ALL.iter().filter(|dtype| dtypes.contains(dtype)) {
                let token = printer::token(dtype);
                writeln!(out, "#define T {token}\n#include \"lib/access.cl\"\n#undef T")?;
            }
        }
        if nodes.clone().any(|node| matches!(node.rule, NodeRule::Philox(_))) {
            writeln!(out, "#include \"lib/philox.cl\"")?;
        }
        printer::print(&self.expressions, out)?;
        writeln!(out, "#include \"{}.cl\"", self.name)
    }
}
