//! Fused elementwise expressions, and what each of their nodes means on every device.
//!
//! An [`Expr`] holds no sizes, addresses or scalar values, so it can key a cache of programs.
//!
//! A node computes in the [`Arith`](crate::Arith) type that its operands share (`Cast`, and the
//! condition of `Select`, aside), and its result is then brought into its own dtype: integers
//! wrap, f16 and bf16 round to nearest even, and a bool is 1 for anything but 0. Separate nodes are
//! never contracted into a fused multiply-add, so fusion changes no value of a node.

use smallvec::SmallVec;

use crate::DType;

/// The position of a node in [`Expr::nodes`].
pub type NodeId = u8;

/// Values that follow from inputs and scalars, element by element.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Expr {
    /// Each node stands after its operands.
    pub nodes: Vec<Node>,
    /// The nodes whose values are the results.
    #[cfg_attr(feature = "serde", serde(with = "as_list"))]
    pub roots: SmallVec<[NodeId; 4]>,
}

/// smallvec's own feature for this would make wgpu's crates wait for serde in a user's build.
#[cfg(feature = "serde")]
mod as_list {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{NodeId, SmallVec};

    pub fn serialize<S: Serializer>(nodes: &[NodeId], to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(nodes)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(
        from: D,
    ) -> Result<SmallVec<[NodeId; 4]>, D::Error> {
        Vec::deserialize(from).map(SmallVec::from_vec)
    }
}

impl Expr {
    /// The dtype of a node.
    pub fn dtype(&self, node: NodeId) -> DType {
        self.nodes[usize::from(node)].dtype
    }

    /// Each [`NodeRule::Fold`] node, with how it combines and the node of its terms.
    pub fn folds(&self) -> impl Iterator<Item = (NodeId, Fold, NodeId)> {
        self.nodes.iter().enumerate().filter_map(|(id, node)| {
            let NodeRule::Fold(fold, terms) = node.rule else { return None };
            Some((id as NodeId, fold, terms))
        })
    }
}

/// One value of an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Node {
    /// How it is computed.
    pub rule: NodeRule,
    /// The set of values that it is brought into.
    pub dtype: DType,
}

/// How a node is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "lowercase"))]
pub enum NodeRule {
    /// The element of this [`Input`](crate::op::Input).
    Input(u8),
    /// This scalar.
    Scalar(u8),
    /// The element of the product that the expression follows, brought into the node's dtype.
    Product,
    /// Integer to integer wraps. Float to integer truncates, saturates at the dtype's own bounds
    /// and takes NaN to 0. NaN is true. Casts to f16 and bf16 pass through f32.
    Cast(NodeId),
    /// A function of one value.
    Unary(Unary, NodeId),
    /// A function of two values.
    Binary(Binary, [NodeId; 2]),
    /// The second value where the first, a bool, is true; else the third.
    Select([NodeId; 3]),
    /// The first output word of Philox4x32-10, from four counter words and two key words, all u32.
    Philox([NodeId; 6]),
    /// The node's values along the element's row of a [`MapReduce`](crate::op::MapReduce), combined
    /// in their arithmetic type or better. A float sum's error grows much more slowly than its length.
    Fold(Fold, NodeId),
}

impl NodeRule {
    /// The nodes that this one is computed from.
    pub fn operands(&self) -> &[NodeId] {
        match self {
            Self::Input(_) | Self::Scalar(_) | Self::Product => &[],
            Self::Cast(operand) | Self::Unary(_, operand) | Self::Fold(_, operand) => {
                std::slice::from_ref(operand)
            }
            Self::Binary(_, operands) => operands,
            Self::Select(operands) => operands,
            Self::Philox(operands) => operands,
        }
    }

    /// The same, to be changed.
    pub fn operands_mut(&mut self) -> &mut [NodeId] {
        match self {
            Self::Input(_) | Self::Scalar(_) | Self::Product => &mut [],
            Self::Cast(operand) | Self::Unary(_, operand) | Self::Fold(_, operand) => {
                std::slice::from_mut(operand)
            }
            Self::Binary(_, operands) => operands,
            Self::Select(operands) => operands,
            Self::Philox(operands) => operands,
        }
    }

    /// Whether this is a function of one value or of two, which a profile counts as one operation.
    pub fn is_function(self) -> bool {
        matches!(self, Self::Unary(..) | Self::Binary(..))
    }

    /// Whether computing this costs much more than loading a value does.
    pub fn is_costly(self) -> bool {
        use Binary::*;
        match self {
            Self::Unary(function, _) => function.is_real() && function != Unary::Sqrt,
            Self::Binary(function, _) => matches!(function, Pow | Atan2 | FloorDiv | Rem | Fmod),
            Self::Philox(_) => true,
            Self::Input(_) | Self::Scalar(_) | Self::Product => false,
            Self::Cast(_) | Self::Select(_) | Self::Fold(..) => false,
        }
    }
}

/// A function of one value. It takes only floats, and means what C's function of that name does
/// (NaN, infinities and zeros included), unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "lowercase"))]
pub enum Unary {
    /// Any number. Integers wrap.
    Neg,
    /// Any number. Integers wrap.
    Abs,
    /// An integer with every bit flipped.
    Not,
    /// Gives a bool.
    IsNan,
    Floor,
    Ceil,
    /// Halves go to the even neighbour.
    Round,
    Trunc,
    Sqrt,
    Rsqrt,
    Exp,
    Exp2,
    Expm1,
    Log,
    Log2,
    Log10,
    Log1p,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Erf,
}

impl Unary {
    /// Whether the function takes integers to values that are not integers.
    pub fn is_real(self) -> bool {
        use Unary::*;
        !matches!(self, Neg | Abs | Not | IsNan | Floor | Ceil | Round | Trunc)
    }
}

/// A function of two values. It takes integers and floats, unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "lowercase"))]
pub enum Binary {
    /// Integers wrap.
    Add,
    /// Integers wrap.
    Sub,
    /// Integers wrap.
    Mul,
    /// Floats only.
    Div,
    /// Python's `//`: for floats, the whole number that goes with `Rem`, or the plain quotient if
    /// the divisor is 0. An integer divided by 0 gives 0, and `MIN / -1` wraps.
    FloorDiv,
    /// The remainder with the divisor's sign: `Fmod`, plus the divisor if their signs differ and
    /// it is not 0.
    Rem,
    /// The exact remainder with the dividend's sign. An integer divided by 0 leaves 0.
    Fmod,
    /// C's `pow` for floats. Integers wrap, and a negative power is 0 unless the base is 1 or -1.
    Pow,
    /// Floats only.
    Atan2,
    /// NaN if either is.
    Max,
    /// NaN if either is.
    Min,
    /// Integers and bools.
    And,
    /// Integers and bools.
    Or,
    /// Integers and bools.
    Xor,
    /// Integers only. A count that is negative, or the width or more, shifts every bit out.
    Shl,
    /// Integers only, keeping the sign. Counts are as for `Shl`.
    Shr,
    /// Gives a bool; false if either is NaN.
    Eq,
    /// Gives a bool; true if either is NaN.
    Ne,
    /// Gives a bool; false if either is NaN.
    Lt,
    /// Gives a bool; false if either is NaN.
    Le,
}

impl Binary {
    /// Whether the function gives a bool whatever it takes.
    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le)
    }
}

/// An associative way to combine two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "lowercase"))]
pub enum Fold {
    /// Integers wrap.
    Sum,
    /// Integers wrap.
    Prod,
    /// NaN if either is.
    Max,
    /// NaN if either is.
    Min,
}

impl Fold {
    /// The function that combines two values.
    pub fn function(self) -> Binary {
        match self {
            Self::Sum => Binary::Add,
            Self::Prod => Binary::Mul,
            Self::Max => Binary::Max,
            Self::Min => Binary::Min,
        }
    }
}
