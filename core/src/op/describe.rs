//! The one description of an op, from which profiles, bounds checks, the twin and replay files work.
//!
//! An op's file holds its struct, lists its operands with `operands!`, and implements [`Described`].
//! The list names every field, and nothing here has a default that could hide an omission.

use std::ops::Range;

use smallvec::SmallVec;

use super::validate::Checked;
use super::{Fused, Operand};
use crate::Layout;
use crate::dtype::byte_len;

/// What is particular to a kind of op, beside the kernels that run it.
pub trait Described: HasOperands {
    /// What a profile calls it.
    fn family(&self) -> &str;

    /// What a twin's report calls it, which may tell variants apart.
    fn name(&self) -> String {
        self.family().into()
    }

    /// The arithmetic that it is commonly said to take: one for each float function of an expression,
    /// however hard, and two for each term of a product.
    fn flops(&self) -> u64;

    /// Checks the shapes, dtypes and settings of an op from a file, whose layouts are sound.
    fn validate(&self) -> Checked;
}

/// What `operands!` implements.
pub trait HasOperands {
    /// The operands and the expressions.
    fn operands(&self) -> Operands<&Operand, &Fused>;

    /// The same, to be changed.
    fn operands_mut(&mut self) -> Operands<&mut Operand, &mut Fused>;
}

/// Lists an op's operands once, for shared and for mutable references. The pattern names every field.
macro_rules! operands {
    ($op:ident $fields:tt => |$list:ident| $listed:expr) => {
        #[allow(clippy::into_iter_on_ref, reason = "it serves both kinds of reference")]
        impl $crate::op::HasOperands for $op {
            fn operands(&self) -> $crate::op::Operands<&$crate::op::Operand, &$crate::op::Fused> {
                let $op $fields = self;
                $crate::op::Operands::new(|$list| $listed)
            }

            fn operands_mut(
                &mut self,
            ) -> $crate::op::Operands<&mut $crate::op::Operand, &mut $crate::op::Fused> {
                let $op $fields = self;
                $crate::op::Operands::new(move |$list| $listed)
            }
        }
    };
}

/// What an op does with an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It stays as it is.
    Read,
    /// It is the start of its buffer, whose earlier contents do not matter.
    Fill,
    /// The rest of its buffer must stay as it was.
    Update,
}

/// One operand of an op.
#[derive(Clone, Debug)]
pub struct Use<O = Operand> {
    /// What a report calls it.
    pub role: &'static str,
    /// What the op does with it.
    pub access: Access,
    /// Whether it holds a result, as all that is written does but the flag for a bad index.
    pub is_result: bool,
    /// The elements.
    pub operand: O,
    /// The extent and the step of an axis along which data picks the elements.
    pub indexed: Option<(usize, isize)>,
}

impl Use {
    /// Every element that the op may touch.
    pub fn reach(&self) -> Layout {
        let layout = &self.operand.layout;
        self.indexed.map_or_else(|| layout.clone(), |(size, step)| layout.insert(0, size, step))
    }

    /// The bytes from the first of those to the last.
    pub fn bytes(&self) -> Range<usize> {
        let (span, dtype) = (self.reach().span(), self.operand.dtype);
        byte_len(dtype, span.start)..byte_len(dtype, span.end)
    }
}

/// References to an op's operands, with the results in their own order, and to its expressions.
pub struct Operands<O, F> {
    pub(super) uses: SmallVec<[Use<O>; 8]>,
    pub(super) expressions: SmallVec<[F; 1]>,
}

impl<O, F> Operands<O, F> {
    /// What `list` adds. It is built in place, because every launch asks for one.
    pub(super) fn new(list: impl FnOnce(&mut Self) -> &mut Self) -> Self {
        let mut operands = Self { uses: SmallVec::new(), expressions: SmallVec::new() };
        list(&mut operands);
        operands
    }

    pub(super) fn reads(&mut self, operands: impl IntoIterator<Item = O>) -> &mut Self {
        self.with("input", Access::Read, operands)
    }

    pub(super) fn fills(
        &mut self,
        role: &'static str,
        operands: impl IntoIterator<Item = O>,
    ) -> &mut Self {
        self.with(role, Access::Fill, operands)
    }

    pub(super) fn updates(
        &mut self,
        role: &'static str,
        operands: impl IntoIterator<Item = O>,
    ) -> &mut Self {
        self.with(role, Access::Update, operands)
    }

    /// The elements that indices pick along an axis of this extent and step.
    pub(super) fn indexes(
        &mut self,
        role: &'static str,
        access: Access,
        operand: O,
        axis: (usize, isize),
    ) -> &mut Self {
        let is_result = access != Access::Read;
        self.uses.push(Use { role, access, is_result, operand, indexed: Some(axis) });
        self
    }

    /// The word that an index out of range sets.
    pub(super) fn flags(&mut self, operand: O) -> &mut Self {
        let (role, access) = ("flag for an index out of range", Access::Update);
        self.uses.push(Use { role, access, is_result: false, operand, indexed: None });
        self
    }

    /// An expression, whose inputs are operands too.
    pub(super) fn computes(&mut self, fused: F) -> &mut Self {
        self.expressions.push(fused);
        self
    }

    fn with(
        &mut self,
        role: &'static str,
        access: Access,
        operands: impl IntoIterator<Item = O>,
    ) -> &mut Self {
        let is_result = access != Access::Read;
        for operand in operands {
            self.uses.push(Use { role, access, is_result, operand, indexed: None });
        }
        self
    }
}

/// Lets `operands!` look into a box through either kind of reference.
pub(super) trait Unbox {
    type Contents;

    fn unbox(self) -> Self::Contents;
}

impl<'a, T> Unbox for &'a Box<T> {
    type Contents = &'a T;

    fn unbox(self) -> &'a T {
        self
    }
}

impl<'a, T> Unbox for &'a mut Box<T> {
    type Contents = &'a mut T;

    fn unbox(self) -> &'a mut T {
        self
    }
}
