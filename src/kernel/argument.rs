//! What can be passed to a user's kernel.

use std::fmt;

use twinsor_core::ensure;
use twinsor_core::op::custom::{Argument, Custom};
use twinsor_core::raw::Passed;

use crate::{ForeignBuffer, Result, Tensor};

const NO_GRADIENT: &str =
    "a kernel of your own has no gradient until `with_gradient` gives it a rule";

/// Lists the arguments of a [`Kernel`](crate::Kernel): `args![&x, &mut y, 0.5f32]`. Each is anything
/// that converts into a [`KernelArg`].
#[macro_export]
macro_rules! args {
    ($($argument:expr),* $(,)?) => {
        [$($crate::KernelArg::from($argument)),*]
    };
}

/// One argument of a [`Kernel`](crate::Kernel). [`args!`] makes them.
///
/// | Argument | In OpenCL C | In WGSL |
/// |---|---|---|
/// | `&Tensor` | `global` or `constant` pointer | `var<storage>` that is not written |
/// | `&mut Tensor`, `&mut ForeignBuffer` | `global` pointer, not `const` | `var<storage, read_write>` |
/// | `None::<&Tensor>`, or an empty tensor | null pointer | a stand-in; `override has_NAME: bool` is false |
/// | `3u32`, `0.5f32`, `[1.0f32, 2.0]` | `uint`, `float`, `float2` | a `var<uniform>`, or a member of one |
/// | [`KernelArg::bytes`] | a struct | a whole `var<uniform>`, or a member of one |
/// | [`KernelArg::local`] | `local` pointer | left out |
///
/// OpenCL C takes them in the order of its parameters. In WGSL, buffers go to the storage variables in
/// the order of their bindings, and values to the uniform ones likewise. A variable that the entry
/// point does not use still takes its argument. You may instead leave out the arguments of all such
/// variables, or of all those that only other entry points use.
///
/// A tensor arrives as contiguous data from element 0, and is copied only if it is not that already.
/// An output arrives with its values, and is copied also if another tensor shares its memory.
///
/// Types must match exactly: nothing is converted. A tensor fits a pointer to its dtype or to vectors
/// of it. A bool is a `uchar` that is 0 or 1, an f16 a `half` or `ushort`, and a bf16 a `ushort`; in
/// WGSL, elements of 8 and 16 bits are packed into `u32`, the first in the lowest bits.
pub struct KernelArg<'a>(Role<'a>);

enum Role<'a> {
    Input(&'a Tensor),
    Output(&'a mut Tensor),
    Foreign(&'a ForeignBuffer),
    Plain(Argument),
}

/// Runs `op` with `arguments`. No gradient flows through it until `with_gradient` gives it a rule.
pub(super) fn launch(op: Custom, mut arguments: Vec<KernelArg<'_>>) -> Result<()> {
    op.launch(arguments.iter_mut().map(KernelArg::passed).collect::<Result<_>>()?)?;
    let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
    for argument in arguments {
        match argument.0 {
            Role::Input(tensor) => inputs.push(tensor),
            Role::Output(tensor) => outputs.push(tensor),
            Role::Foreign(_) | Role::Plain(_) => {}
        }
    }
    // A kernel may read its outputs too.
    let earlier: Vec<_> = outputs.iter().map(|output| Tensor::clone(output)).collect();
    inputs.extend(&earlier);
    for output in outputs {
        output.end_tracking(NO_GRADIENT);
        *output = output.clone().without_gradient(&inputs, NO_GRADIENT);
    }
    Ok(())
}

impl<'a> KernelArg<'a> {
    /// So many bytes of local memory for each work-group.
    pub fn local(bytes: usize) -> Self {
        Self(Role::Plain(Argument::Local(bytes)))
    }

    /// A struct, as the bytes that the kernel expects, padding included.
    pub fn bytes(bytes: &[u8]) -> Self {
        Self::value(String::new(), bytes)
    }

    fn value(type_name: String, bytes: &[u8]) -> Self {
        Self(Role::Plain(Argument::Value { type_name, bytes: bytes.into() }))
    }

    fn passed(&mut self) -> Result<Passed<'_>> {
        Ok(match &mut self.0 {
            Role::Input(tensor) => Passed::Input(tensor.raw()),
            Role::Output(tensor) => Passed::Output(tensor.raw_mut()),
            Role::Foreign(buffer) => Passed::Foreign(buffer.raw()),
            Role::Plain(argument) => {
                let is_empty = matches!(argument, Argument::Local(0))
                    || matches!(argument, Argument::Value { bytes, .. } if bytes.is_empty());
                ensure!(!is_empty, Argument, "local memory and structs take at least one byte");
                Passed::Plain(argument.clone())
            }
        })
    }
}

impl fmt::Debug for KernelArg<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (role, tensor) = match &self.0 {
            Role::Plain(argument) => return argument.fmt(f),
            Role::Input(tensor) => ("Input", tensor.raw()),
            Role::Output(tensor) => ("Output", tensor.raw()),
            Role::Foreign(buffer) => ("Foreign", buffer.raw().view()),
        };
        write!(f, "{role}({} {:?})", tensor.dtype(), tensor.shape())
    }
}

impl<'a> From<&'a Tensor> for KernelArg<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self(Role::Input(tensor))
    }
}

impl<'a> From<&'a mut Tensor> for KernelArg<'a> {
    fn from(tensor: &'a mut Tensor) -> Self {
        Self(Role::Output(tensor))
    }
}

/// The buffer must be contiguous from element 0. The launch counts as a
/// [`write`](ForeignBuffer::write).
impl<'a> From<&'a mut ForeignBuffer> for KernelArg<'a> {
    fn from(buffer: &'a mut ForeignBuffer) -> Self {
        Self(Role::Foreign(buffer))
    }
}

impl<'a> From<Option<&'a Tensor>> for KernelArg<'a> {
    fn from(tensor: Option<&'a Tensor>) -> Self {
        tensor.map_or(Self(Role::Plain(Argument::Absent)), Self::from)
    }
}

impl<'a> From<Option<&'a mut Tensor>> for KernelArg<'a> {
    fn from(tensor: Option<&'a mut Tensor>) -> Self {
        tensor.map_or(Self(Role::Plain(Argument::Absent)), Self::from)
    }
}

macro_rules! values {
    ($($number:ty => $name:literal),*) => {$(
        impl From<$number> for KernelArg<'_> {
            fn from(value: $number) -> Self {
                Self::value($name.into(), &value.to_ne_bytes())
            }
        }

        impl<const N: usize> From<[$number; N]> for KernelArg<'_> {
            fn from(vector: [$number; N]) -> Self {
                Self::value(format!("{}{N}", $name), bytemuck::cast_slice(&vector))
            }
        }
    )*};
}

values!(i8 => "char", u8 => "uchar", i16 => "short", u16 => "ushort", i32 => "int", u32 => "uint");
values!(i64 => "long", u64 => "ulong", f32 => "float", f64 => "double");
