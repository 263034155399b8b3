//! Elementwise ops: promotion, broadcasting, and one more node on a pending lazy expression.

use smallvec::SmallVec;

use super::RawTensor;
use super::lazy_expr::{LazyExpr, Products};
use super::leaf::{Leaf, Origin};
use crate::backend::Call;
use crate::dtype::{byte_len, floating, widened};
use crate::expr::{Binary, Node, NodeRule, Unary};
use crate::layout::{broadcast_shapes, element_count};
use crate::op::Input;
use crate::{DType, Layout, Number, RawDevice, Result, Scalar, bail, ensure};

/// An operand of an elementwise op.
#[derive(Clone, Copy)]
pub enum Arg<'a> {
    /// A tensor, which is broadcast.
    Tensor(&'a RawTensor),
    /// A number, which becomes an argument of the kernel.
    Scalar(Scalar),
}

impl<'a> From<&'a RawTensor> for Arg<'a> {
    fn from(tensor: &'a RawTensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl<T: Into<Scalar>> From<T> for Arg<'_> {
    fn from(scalar: T) -> Self {
        Self::Scalar(scalar.into())
    }
}

impl<'a> Arg<'a> {
    /// The dtype that an op on this operand and `other` computes in.
    pub fn promote(self, other: Self) -> DType {
        match (self, other) {
            (Self::Tensor(tensor), Self::Scalar(scalar))
            | (Self::Scalar(scalar), Self::Tensor(tensor)) => match scalar {
                Scalar::Float(_) => floating(tensor.dtype),
                Scalar::Integer(_) if tensor.dtype == DType::Bool => DType::I32,
                _ => tensor.dtype,
            },
            _ => self.dtype().promote(other.dtype()),
        }
    }

    /// The dtype of the operand on its own.
    pub fn dtype(self) -> DType {
        match self {
            Self::Tensor(tensor) => tensor.dtype,
            Self::Scalar(Scalar::Bool(_)) => DType::Bool,
            Self::Scalar(Scalar::Integer(_)) => DType::I32,
            Self::Scalar(Scalar::Float(_)) => DType::F32,
        }
    }

    fn tensor(self) -> Option<&'a RawTensor> {
        if let Self::Tensor(tensor) = self { Some(tensor) } else { None }
    }
}

impl RawTensor {
    /// A pending tensor whose elements are all `value`.
    pub fn full(value: Scalar, shape: &[usize], dtype: DType, device: &RawDevice) -> Result<Self> {
        device.admit(byte_len(dtype, element_count(shape)?))?;
        let mut lazy = LazyExpr::default();
        let scalar = lazy.scalar(Number::new(value, dtype)?);
        lazy.cast(scalar, dtype);
        lazy.into_tensor(shape, device)
    }

    /// A pending tensor of each element's row-major position: i32, or i64 where that is too small.
    pub fn positions(shape: &[usize], device: &RawDevice) -> Result<Self> {
        let wide = element_count(shape)? > i32::MAX as usize;
        let dtype = if wide { DType::I64 } else { DType::I32 };
        let mut lazy = LazyExpr::default();
        lazy.leaf(Leaf { origin: Origin::Position, dtype, layout: Layout::contiguous(shape) });
        lazy.into_tensor(shape, device)
    }

    /// A pending tensor of random u32: Philox4x32-10 with the key `seed`, counting each element's
    /// position in the lower 64 bits and `stream` in the upper.
    pub fn random_bits(
        seed: u64,
        stream: u64,
        shape: &[usize],
        device: &RawDevice,
    ) -> Result<Self> {
        let position = Self::positions(shape, device)?;
        let wide = position.dtype == DType::I64;
        let upper = wide.then(|| position.with(Binary::Shr, 32)).transpose()?;
        let words = [
            Arg::from(&position),
            upper.as_ref().map_or(Arg::from(0), Arg::from),
            Arg::from(stream as u32),
            Arg::from((stream >> 32) as u32),
            Arg::from(seed as u32),
            Arg::from((seed >> 32) as u32),
        ];
        apply(&words.map(|word| (word, DType::U32)), NodeRule::Philox([0; 6]), DType::U32)
    }

    /// The elements as `dtype`.
    pub fn cast(&self, dtype: DType) -> Result<Self> {
        self.status()?;
        if dtype == self.dtype {
            return Ok(self.clone());
        }
        apply(&[(self.into(), self.dtype)], NodeRule::Cast(0), dtype)
    }

    /// The elements in the dtype that they are computed in, for a composition that rounds once.
    pub fn widen(&self) -> Result<Self> {
        self.cast(widened(self.dtype))
    }

    /// A pending copy in row-major order.
    pub fn copy(&self) -> Result<Self> {
        let mut lazy = LazyExpr::default();
        lazy.include(self, Products::Run)?;
        lazy.into_tensor(self.shape(), &self.device)
    }

    /// `function` of each element. A real-valued function takes bools and integers as f32.
    pub fn unary(&self, function: Unary) -> Result<Self> {
        use Unary::*;
        self.status()?;
        let dtype = if function.is_real() { floating(self.dtype) } else { self.dtype };
        match (function, dtype) {
            (Neg, DType::Bool) => bail!(DType, "bool has no negative: use `logical_not`"),
            (Not, DType::Bool) => self.with(Binary::Xor, true),
            (Not, _) if dtype.is_float() => bail!(DType, "needs bool or integers, not {dtype}"),
            (Abs, dtype) if !dtype.is_signed() => Ok(self.clone()),
            (Floor | Ceil | Round | Trunc, _) if !dtype.is_float() => Ok(self.clone()),
            (IsNan, _) if !dtype.is_float() => self.with(Binary::Ne, self),
            _ => {
                let result = if function == IsNan { DType::Bool } else { dtype };
                apply(&[(self.into(), dtype)], NodeRule::Unary(function, 0), result)
            }
        }
    }

    /// `function` of two operands, promoted and broadcast. At least one is a tensor.
    pub fn binary(function: Binary, lhs: Arg<'_>, rhs: Arg<'_>) -> Result<Self> {
        use Binary::*;
        check(&[lhs, rhs])?;
        let mut dtype = lhs.promote(rhs);
        let (left, right) = (lhs.dtype(), rhs.dtype());
        match function {
            Div | Atan2 => dtype = floating(dtype),
            And | Or | Xor => {
                ensure!(!dtype.is_float(), DType, "needs bool or integers, not {left} and {right}");
            }
            Shl | Shr => {
                ensure!(dtype.is_integer(), DType, "needs integers, not {left} and {right}");
            }
            Sub | FloorDiv | Rem | Fmod | Pow => {
                ensure!(dtype != DType::Bool, DType, "needs numbers, not bool and bool");
            }
            Add | Mul | Max | Min | Eq | Ne | Lt | Le => {}
        }
        if function.is_comparison()
            && let Some((tensor, holds)) = foregone(function, lhs, rhs, dtype)
        {
            return tensor.with(if holds { Eq } else { Ne }, tensor);
        }
        let result = if function.is_comparison() { DType::Bool } else { dtype };
        apply(&[(lhs, dtype), (rhs, dtype)], NodeRule::Binary(function, [0; 2]), result)
    }

    /// [`binary`](Self::binary) with this tensor on the left.
    pub fn with<'a>(&'a self, function: Binary, rhs: impl Into<Arg<'a>>) -> Result<Self> {
        Self::binary(function, self.into(), rhs.into())
    }

    /// `on_true` where this tensor is true and `on_false` elsewhere, promoted and broadcast.
    pub fn select(&self, on_true: Arg<'_>, on_false: Arg<'_>) -> Result<Self> {
        check(&[self.into(), on_true, on_false])?;
        ensure!(self.dtype == DType::Bool, DType, "the condition must be bool, not {}", self.dtype);
        let dtype = on_true.promote(on_false);
        apply(
            &[(self.into(), DType::Bool), (on_true, dtype), (on_false, dtype)],
            NodeRule::Select([0; 3]),
            dtype,
        )
    }

    /// An input of a running op's expression, as a tensor that a composition can work with.
    pub(crate) fn of_input(input: &Input, call: &Call<'_>) -> Result<Self> {
        let mut lazy = LazyExpr::default();
        lazy.input(input, input.layout.clone(), call);
        lazy.into_tensor(&input.layout.shape, call.device)
    }

    /// A function among the nodes of that expression, from its `operands`.
    pub(crate) fn of_node<'a>(
        node: Node,
        operands: impl Iterator<Item = &'a Self>,
    ) -> Result<Self> {
        apply(&Vec::from_iter(operands.map(|it| (it.into(), it.dtype))), node.rule, node.dtype)
    }
}

/// The tensor and the one answer of a `comparison` with an integer that `dtype` cannot hold, and
/// that therefore lies beyond every element.
fn foregone<'a>(
    comparison: Binary,
    lhs: Arg<'a>,
    rhs: Arg<'a>,
    dtype: DType,
) -> Option<(&'a RawTensor, bool)> {
    let (tensor, number, ascends) = match (lhs, rhs) {
        (Arg::Tensor(tensor), Arg::Scalar(Scalar::Integer(number))) => (tensor, number, number > 0),
        (Arg::Scalar(Scalar::Integer(number)), Arg::Tensor(tensor)) => (tensor, number, number < 0),
        _ => return None,
    };
    let holds = comparison == Binary::Ne || comparison != Binary::Eq && ascends;
    Number::new(Scalar::Integer(number), dtype).is_err().then_some((tensor, holds))
}

/// Refuses operands that have failed or are on different devices.
fn check(args: &[Arg<'_>]) -> Result<()> {
    let tensors = || args.iter().filter_map(|arg| arg.tensor());
    tensors().next().map_or(Ok(()), |first| tensors().try_for_each(|other| first.accepts(other)))
}

/// A pending tensor of `dtype`: `rule` with `args` as its operands, each taken as the dtype beside it.
fn apply(args: &[(Arg<'_>, DType)], mut rule: NodeRule, dtype: DType) -> Result<RawTensor> {
    let tensors: SmallVec<[_; 3]> = args.iter().filter_map(|(arg, _)| arg.tensor()).collect();
    let Some(first @ RawTensor { device, .. }) = tensors.first() else {
        bail!(Argument, "at least one operand must be a tensor");
    };
    let mut shape = first.layout.shape.clone();
    for tensor in tensors.iter().filter(|tensor| tensor.layout.shape != first.layout.shape) {
        shape = broadcast_shapes(&shape, tensor.shape())?;
    }
    loop {
        let mut lazy = LazyExpr::default();
        for (operand, &(arg, taken_as)) in rule.operands_mut().iter_mut().zip(args) {
            device.require(taken_as)?;
            *operand = match arg {
                Arg::Scalar(scalar) => lazy.scalar(Number::new(scalar, taken_as)?),
                Arg::Tensor(tensor) => {
                    let layout = tensor.layout_broadcast_to(&shape)?;
                    let value = lazy.include_view(tensor, layout, Products::Defer)?;
                    lazy.cast(value, taken_as)
                }
            };
        }
        lazy.node(rule, dtype);
        if lazy.fits(1, device) {
            return lazy.into_tensor(&shape, device);
        }
        // Too much for one kernel: compute the largest operand, and start again from its memory.
        // The lazy expression goes first, or a product in it would count as shared.
        drop(lazy);
        if let Some(largest) = tensors.iter().max_by_key(|tensor| tensor.pending_nodes()) {
            largest.storage()?;
        }
    }
}
