//! What identifies a shader.

use std::fmt;
use std::hash::{Hash, Hasher};

use smallvec::SmallVec;
use twinsor_core::expr::Expr;
use twinsor_core::op::{Fold, Passes};
use twinsor_core::{Arith, DType};

use crate::Dialect;

/// Everything that the text of a shader depends on, and so the key of its pipeline.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shader {
    pub(crate) kernel: Kernel,
    pub(crate) dialect: Dialect,
    pub(crate) value: Arith,
    pub(crate) fold: Option<Fold>,
    /// How many axes count as outer ones, and how many as rows.
    pub(crate) axes: [usize; 2],
    pub(crate) constants: SmallVec<[(Name, usize); 4]>,
    pub(crate) arguments: SmallVec<[Name; 6]>,
    pub(crate) ports: SmallVec<[Port; 6]>,
    pub(crate) expr: Option<Expr>,
    pub(crate) unrolls_lanes: bool,
    /// When the nodes are computed, if some of them are folds.
    pub(crate) passes: Option<Passes>,
    /// The expression of each map of a batch.
    pub(crate) batch: Vec<Expr>,
    pub(crate) scalars: SmallVec<[Arith; 8]>,
}

/// A way of doing an op, which its planner declares with [`kernel!`]. Its name tells it from the others.
#[derive(Clone, Copy)]
pub(crate) struct Kernel {
    pub name: &'static str,
    pub files: &'static [&'static str],
    pub templates: &'static [Template],
}

/// A file that is copied for each of `values`, with `word` standing for it.
pub(crate) struct Template {
    pub word: &'static str,
    pub values: &'static [&'static str],
    pub file: &'static str,
}

/// The operands of a product.
pub(crate) const SIDES: &[&str] = &["lhs", "rhs"];

/// A [`Kernel`] of a name and of some files under `wgsl/kernels`.
macro_rules! kernel {
    ($name:literal: $($file:literal)* $(; each $word:ident in $values:expr => $template:literal)*) => {
        $crate::shader::Kernel {
            name: $name,
            files: &[$($crate::link::wgsl!("kernels/", $file)),*],
            templates: &[$($crate::shader::Template {
                word: stringify!($word),
                values: $values,
                file: $crate::link::wgsl!("kernels/", $template),
            }),*],
        }
    };
}
pub(crate) use kernel;

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// A name in a shader. Each kernel has nearly the same ones every time, so they are not hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Name(pub &'static str);

impl Hash for Name {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

/// What a shader knows about an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Port {
    pub name: Name,
    pub dtype: DType,
    pub route: Route,
    /// The map of a batch whose shape it has.
    pub map: Option<u8>,
    pub alignment: Alignment,
    pub packing: Packing,
}

/// The array that an operand is bound as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Packing {
    /// One that serves any access: of vectors, or for a narrow dtype of words, which are atomic if they are written.
    Any,
    /// Vectors of 16-bit elements, since no less than one is ever written.
    Vectors,
    /// Elements, if those have 32 bits or more, since the kernel moves them one by one.
    Elements,
    /// Elements of f16, which the kernel reads by itself.
    Halves,
    /// Atomic words, which the kernel changes by itself.
    Atomic,
}

/// What a shader may assume about the vectors of an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Alignment {
    Any,
    /// Each is a vector of memory.
    Aligned,
    /// Each is one element four times.
    Repeated,
}

/// How a shader reaches an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Route {
    ReadOnly,
    Writable,
    /// By the binding of the port with this number.
    Through(usize),
    Positions,
    Absent,
}

impl Shader {
    /// A label for tools and errors.
    pub fn label(&self) -> String {
        format!("{:?} of {}", self.kernel, self.value.dtype())
    }

    /// For each binding of bind group 0, whether the shader may write to it.
    pub fn writes(&self) -> impl Iterator<Item = bool> {
        self.bound().map(|port| port.route == Route::Writable)
    }

    /// The size of the arguments.
    pub fn argument_bytes(&self) -> usize {
        4 * self.argument_names().len()
    }

    /// Whether the arguments are immediates. If not, they are a uniform buffer in bind group 1.
    pub fn takes_immediates(&self) -> bool {
        self.argument_bytes() <= self.dialect.immediate_bytes
    }

    pub(crate) fn bound(&self) -> impl Iterator<Item = &Port> {
        self.ports.iter().filter(|port| matches!(port.route, Route::ReadOnly | Route::Writable))
    }

    pub(crate) fn rank(&self) -> usize {
        self.axes[0] + self.axes[1] + 1
    }

    /// The members of `args`, which are all u32.
    pub(crate) fn argument_names(&self) -> Vec<String> {
        let mut names = ["zero", "groups", "outer", "rows", "columns"].map(String::from).to_vec();
        let inner = (1..self.rank() - 1).filter(|&axis| axis != self.axes[0]);
        names.extend(inner.map(|axis| format!("size_{axis}")));
        names.extend(self.arguments.iter().map(|name| name.0.into()));
        for map in 0..self.batch.len() {
            names.extend(["first", "vectors"].map(|name| format!("map_{map}_{name}")));
            names.extend((1..self.rank() - 1).map(|axis| format!("map_{map}_size_{axis}")));
            names.push(format!("map_{map}_columns"));
        }
        for Port { name: Name(name), dtype, route, .. } in &self.ports {
            if (*route, *dtype) == (Route::Positions, DType::I64) {
                names.extend([0, 1].map(|word| format!("{name}_origin_{word}")));
            }
            if *route != Route::Absent {
                names.push(format!("{name}_offset"));
                names.extend((0..self.rank()).map(|axis| format!("{name}_stride_{axis}")));
            }
        }
        for (number, scalar) in self.scalars.iter().enumerate() {
            let words = 0..scalar.dtype().bits() / 32;
            names.extend(words.map(|word| format!("scalar_{number}_{word}")));
        }
        names
    }
}
