//! A launch of a user's own kernel, as plain data.

use std::sync::Arc;

use crate::op::Operand;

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
    /// The operands that the kernel may write.
    pub fn outputs(&self) -> impl Iterator<Item = &Operand> {
        self.arguments.iter().filter_map(|argument| match argument {
            Argument::Output(operand) => Some(operand),
            _ => None,
        })
    }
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
    /// Names and values: macros in OpenCL C, overrides in WGSL. A value is an integer, or a finite
    /// float with a point or an exponent.
    pub constants: Vec<(String, String)>,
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
