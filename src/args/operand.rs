//! The operands of elementwise ops.

use twinsor_core::raw::Arg;

use crate::{Scalar, Tensor};

/// An operand of an elementwise op: a [`Tensor`], owned or borrowed, or any primitive number.
pub trait Operand: AsValue {}

impl<T: AsValue> Operand for T {}

#[diagnostic::on_unimplemented(note = "an operand is a `Tensor`, a `&Tensor` or a number")]
pub trait AsValue {
    fn value(&self) -> Value<'_>;
}

/// An [`Operand`], whatever its type.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Tensor(&'a Tensor),
    Scalar(Scalar),
}

impl<'a> Value<'a> {
    pub(crate) fn tensor(self) -> Option<&'a Tensor> {
        if let Self::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    pub(crate) fn arg(self) -> Arg<'a> {
        match self {
            Self::Tensor(tensor) => Arg::Tensor(tensor.raw()),
            Self::Scalar(scalar) => Arg::Scalar(scalar),
        }
    }
}

impl AsValue for Value<'_> {
    fn value(&self) -> Value<'_> {
        *self
    }
}

impl AsValue for Tensor {
    fn value(&self) -> Value<'_> {
        Value::Tensor(self)
    }
}

impl AsValue for &Tensor {
    fn value(&self) -> Value<'_> {
        Value::Tensor(self)
    }
}

impl<T: Into<Scalar> + Copy> AsValue for T {
    fn value(&self) -> Value<'_> {
        Value::Scalar((*self).into())
    }
}
