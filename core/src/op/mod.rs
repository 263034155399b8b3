//! What a backend is asked to do, as plain data.
//!
//! An [`Op`] names its buffers by [`Slot`], so it can be planned without a driver, run again on
//! another device, or saved. A backend may rely on all of this:
//!
//! - No operand is empty, and every dtype is one that the device lists.
//! - Every address lies inside its buffer. Different slots are different buffers.
//! - An output overlaps neither itself nor anything that the op reads, except where [`Map`] says so.
//! - An output is contiguous from address 0, except those of [`Map`] and [`Scatter`], whose buffers
//!   must keep their other elements, and that of [`Attention`], which has two axes in either order.
//! - Where an op's rank is not fixed, neighbouring axes are already merged if all operands allow it.
//!
//! In return it gives the same bits every time that it runs the same op on the same data, unless
//! that is a user's own kernel.

mod factor;
mod fft;
mod sparse_product;

use smallvec::{SmallVec, smallvec};

pub use self::factor::*;
pub use self::fft::*;
pub use self::sparse_product::*;
use crate::custom::Argument;
pub use crate::custom::Custom;
use crate::expr::{Binary, Expr};
use crate::{DType, Layout, Number, Site};

/// The position of a buffer among those that an op is run with.
pub type Slot = usize;

/// Elements in one of an op's buffers.
#[derive(Clone, Debug, PartialEq)]
pub struct Operand {
    /// Which buffer.
    pub slot: Slot,
    /// The elements' type.
    pub dtype: DType,
    /// Where they stand.
    pub layout: Layout,
}

/// What an expression reads at each element.
#[derive(Clone, Debug, PartialEq)]
pub struct Input {
    /// The buffer. With none, an element's value is its own address, as an i32 or i64: this is how
    /// ranges, masks and random numbers know their position.
    pub slot: Option<Slot>,
    /// The elements' type.
    pub dtype: DType,
    /// Where they stand.
    pub layout: Layout,
}

/// An expression with its arguments.
#[derive(Clone, Debug, PartialEq)]
pub struct Fused {
    /// What is computed.
    pub expr: Expr,
    /// What it reads. Every layout has the shape that the op computes the expression over.
    pub inputs: Vec<Input>,
    /// Its scalars.
    pub scalars: Vec<Number>,
    /// For each node, the call that asked for it.
    pub sites: Vec<Option<Site>>,
}

/// One unit of work for a backend.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "each variant is described by its type")]
pub enum Op {
    Map(Map),
    Reduce(Reduce),
    Scan(Scan),
    Sort(Sort),
    Gather(Gather),
    Scatter(Scatter),
    Matmul(Matmul),
    Softmax(Softmax),
    Normalize(Normalize),
    Conv(Conv),
    Attention(Attention),
    Fft(Fft),
    SparseProduct(SparseProduct),
    Factor(Factor),
    Custom(Custom),
}

impl Op {
    /// The expression that the op maps, reduces, or follows a product with.
    pub fn fused(&self) -> Option<&Fused> {
        match self {
            Self::Map(Map { values, .. }) | Self::Reduce(Reduce { values, .. }) => Some(values),
            Self::Matmul(Matmul { epilogue, .. }) | Self::Conv(Conv { epilogue, .. }) => {
                Some(epilogue)
            }
            _ => None,
        }
    }

    /// The operands that the op reads, beside the inputs of its expression and any indexed elements.
    pub fn inputs(&self) -> SmallVec<[&Operand; 4]> {
        match self {
            Self::Map(_) | Self::Reduce(_) => SmallVec::new(),
            Self::Scan(op) => [&op.input].into_iter().chain(&op.restarts).collect(),
            Self::Sort(Sort { input, .. }) | Self::Softmax(Softmax { input, .. }) => {
                smallvec![input]
            }
            Self::Gather(op) => smallvec![&op.source.index],
            Self::Scatter(op) => smallvec![&op.target.index, &op.values, &op.mask],
            Self::Matmul(op) => smallvec![&op.lhs, &op.rhs],
            Self::Normalize(op) => {
                [&op.input].into_iter().chain(&op.weight).chain(&op.bias).collect()
            }
            Self::Conv(op) => smallvec![&op.input, &op.weight],
            Self::Attention(op) => {
                [&op.query, &op.key, &op.value].into_iter().chain(&op.mask).collect()
            }
            Self::Fft(op) => op.inputs(),
            Self::SparseProduct(op) => op.inputs(),
            Self::Factor(op) => op.inputs(),
            Self::Custom(op) => (op.arguments.iter())
                .filter_map(|it| if let Argument::Input(input) = it { Some(input) } else { None })
                .collect(),
        }
    }

    /// Every element that the op may read or write, by slot.
    pub(crate) fn accesses(&self) -> Vec<(Slot, Layout)> {
        let operands = self.inputs().into_iter().chain(self.outputs());
        let mut accesses: Vec<_> = operands.map(|it| (it.slot, it.layout.clone())).collect();
        let inputs = self.fused().into_iter().flat_map(|fused| &fused.inputs);
        accesses.extend(inputs.filter_map(|it| Some((it.slot?, it.layout.clone()))));
        if let Self::Gather(Gather { source: it, .. }) | Self::Scatter(Scatter { target: it, .. }) =
            self
        {
            accesses.push((it.base.slot, it.base.layout.insert(0, it.extent, it.step)));
        }
        accesses
    }

    /// The operands that the op writes its results to.
    pub fn outputs(&self) -> SmallVec<[&Operand; 4]> {
        match self {
            Self::Map(map) => map.outputs.iter().collect(),
            Self::Custom(custom) => custom.outputs().collect(),
            Self::Fft(op) => op.outputs(),
            Self::SparseProduct(op) => op.outputs(),
            Self::Factor(op) => op.outputs(),
            Self::Sort(sort) => smallvec![&sort.values, &sort.indices],
            Self::Scatter(scatter) => smallvec![&scatter.target.base],
            Self::Reduce(Reduce { output, .. })
            | Self::Scan(Scan { output, .. })
            | Self::Gather(Gather { output, .. })
            | Self::Matmul(Matmul { output, .. })
            | Self::Softmax(Softmax { output, .. })
            | Self::Normalize(Normalize { output, .. })
            | Self::Conv(Conv { output, .. })
            | Self::Attention(Attention { output, .. }) => smallvec![output],
        }
    }
}

/// What the core asks of an op of [`Numerics`](crate::backend::Numerics).
pub trait Described {
    /// What a profile and a twin's report call it.
    fn name(&self) -> &'static str;
    /// The operands that it reads.
    fn inputs(&self) -> SmallVec<[&Operand; 4]>;
    /// The operands that it writes.
    fn outputs(&self) -> SmallVec<[&Operand; 4]>;
    /// The arithmetic that it is commonly said to take.
    fn flops(&self) -> u64;
}

/// Stores each root of an expression. This is also fill, copy, cast and random.
#[derive(Clone, Debug, PartialEq)]
pub struct Map {
    /// The values.
    pub values: Fused,
    /// One for each root and of its dtype, all of one shape with at least one axis. An output may
    /// be a window with any strides, and may be the very elements of an input (the same slot and
    /// layout), which is then updated in place.
    pub outputs: Vec<Operand>,
}

/// An associative way to combine two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

/// What a [`Reduce`] finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// The values combined in their arithmetic type or better, then brought into the output's
    /// dtype, which has the same arithmetic type. A float sum's error grows much more slowly than
    /// its length.
    Fold(Fold),
    /// The row-major position of the first NaN, else of the first largest value, as i32.
    ArgMax,
    /// The row-major position of the first NaN, else of the first smallest value, as i32.
    ArgMin,
}

/// Reduces an expression over its trailing axes.
#[derive(Clone, Debug, PartialEq)]
pub struct Reduce {
    /// What to find.
    pub reduction: Reduction,
    /// The values.
    pub values: Fused,
    /// The shape of the values: the output's axes, then the reduced ones; at least one of each.
    pub shape: crate::Shape,
    /// The results.
    pub output: Operand,
}

/// The running fold along the middle axis of `[outer, length, inner]`, each element included.
#[derive(Clone, Debug, PartialEq)]
pub struct Scan {
    /// How values combine: in their arithmetic type or better.
    pub fold: Fold,
    /// The values.
    pub input: Operand,
    /// Bools of the input's shape. Where one is true, the fold starts afresh at that element.
    pub restarts: Option<Operand>,
    /// The results, of a dtype with the input's arithmetic type.
    pub output: Operand,
}

/// Sorts each row of `[rows, length]`, stably in either direction. NaN is the largest value and
/// equals any other NaN; the two zeros are equal.
#[derive(Clone, Debug, PartialEq)]
pub struct Sort {
    /// Whether the largest value comes first.
    pub descending: bool,
    /// The values.
    pub input: Operand,
    /// The values in order.
    pub values: Operand,
    /// Where each stood in its row, as i32.
    pub indices: Operand,
}

/// Elements picked by indices: element `i` stands at `base[i] + index[i] * step`.
#[derive(Clone, Debug, PartialEq)]
pub struct Indexed {
    /// Where each element would stand if its index were 0.
    pub base: Operand,
    /// Of any integer dtype, and of the shape of `base`, which has at least one axis.
    pub index: Operand,
    /// The stride of the indexed axis.
    pub step: isize,
    /// The size of the indexed axis, at least 1.
    pub extent: usize,
    /// One u32. An index outside `0..extent` touches no element, and sets this to 1.
    pub fault: Operand,
}

/// Reads indexed elements. One whose index is out of range reads as 0.
#[derive(Clone, Debug, PartialEq)]
pub struct Gather {
    /// What to read.
    pub source: Indexed,
    /// Of the source's shape and dtype.
    pub output: Operand,
}

/// Writes indexed elements. No two of those written are the same element: the core has already
/// combined the values of equal indices, in an order that does not vary.
#[derive(Clone, Debug, PartialEq)]
pub struct Scatter {
    /// What to write to.
    pub target: Indexed,
    /// Of the target's shape and dtype.
    pub values: Operand,
    /// Bools of the target's shape. Where one is false, the index is neither used nor checked.
    pub mask: Operand,
}

/// Matrix products, followed by an expression.
///
/// All operands have the same batch axes, at least one. The factors may differ in dtype but not in
/// arithmetic type, in which (or better) the terms are summed.
#[derive(Clone, Debug, PartialEq)]
pub struct Matmul {
    /// `[batch.., rows, depth]`.
    pub lhs: Operand,
    /// `[batch.., depth, columns]`.
    pub rhs: Operand,
    /// Over `[batch.., rows, columns]`, with one [`Product`](crate::expr::Rule::Product) node.
    pub epilogue: Fused,
    /// The epilogue's root.
    pub output: Operand,
}

/// `exp(x - max) / sum(exp(x - max))` along the middle axis of `[outer, length, inner]`.
///
/// Floats only, rounded to the dtype once. A lane that holds a NaN or +∞, or only -∞, is all NaN.
#[derive(Clone, Debug, PartialEq)]
pub struct Softmax {
    /// Whether to give the logarithm instead: `x - max - log(sum(exp(x - max)))`.
    pub log: bool,
    /// The values.
    pub input: Operand,
    /// The results, of the input's dtype.
    pub output: Operand,
}

/// `y / sqrt(mean(y²) + eps) * weight + bias` along each row of `[rows, length]`, where `y` is the
/// row less its mean (layer norm) or the row itself (RMS norm).
///
/// All operands have one float dtype, to which the result is rounded once. The mean is taken off
/// before squaring, so that a large one costs no accuracy.
#[derive(Clone, Debug, PartialEq)]
pub struct Normalize {
    /// Whether the mean is taken off.
    pub centre: bool,
    /// Of the input's arithmetic type.
    pub eps: Number,
    /// The values.
    pub input: Operand,
    /// `[length]`.
    pub weight: Option<Operand>,
    /// `[length]`.
    pub bias: Option<Operand>,
    /// The results.
    pub output: Operand,
}

/// How a kernel moves along one spatial axis of a [`Conv`].
///
/// Input element `i` stands at the place `i * input_dilation`, and every other place holds 0. Tap
/// `k` of output element `o` reads the place `o * stride + k * dilation - padding`.
///
/// In an op, every place fits an i32, as does each of the terms above and any partial sum of them,
/// and a factor is 1 if the index that it multiplies can only be 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slide {
    /// At least 1.
    pub stride: usize,
    /// At least 1.
    pub dilation: usize,
    /// At least 1. It is more in a transposed convolution, where it is the stride being undone.
    pub input_dilation: usize,
    /// The zeros before the input; a negative number skips its start. What follows the input
    /// depends only on the output's size.
    pub padding: isize,
}

impl Slide {
    /// One step at a time, without padding.
    pub const PLAIN: Self = Self { stride: 1, dilation: 1, input_dilation: 1, padding: 0 };
}

/// A grouped cross-correlation, followed by an expression.
///
/// Element `[n, g, f, o..]` is the sum, over the channels `c` and the taps `k..`, of
/// `weight[g, f, c, k..]` times the place of `input[n, g, c]` that the [`Slide`]s name. There are
/// always three spatial axes; unused ones come first, have size 1 and are [`Slide::PLAIN`]. With any
/// strides on both factors, this is also transposed convolution, and both gradients of either.
///
/// The factors' dtypes and the sum are as in a [`Matmul`]. A term whose place holds no input element
/// may be left out, so a weight that is not finite may or may not make that sum NaN.
#[derive(Clone, Debug, PartialEq)]
pub struct Conv {
    /// `[batch, groups, channels, depth, height, width]`, where channels count within a group.
    pub input: Operand,
    /// `[groups, filters, channels, depth, height, width]`, where filters count within a group.
    pub weight: Operand,
    /// For depth, height and width.
    pub slides: [Slide; 3],
    /// Over the output's shape, with one [`Product`](crate::expr::Rule::Product) node.
    pub epilogue: Fused,
    /// `[batch, groups, filters, depth, height, width]`: the epilogue's root.
    pub output: Operand,
}

/// `softmax(query · keyᵀ * scale + mask) · value`, with the softmax along the keys.
///
/// Query, key, value and output have one float dtype. Scores and sums are kept in its arithmetic
/// type or better; the softmax's weights may be rounded to the dtype before they meet the values.
/// `heads` is a multiple of `key_heads`, and head `h` uses key head `h / (heads / key_heads)`.
///
/// A hidden key has the score -∞. A query from which every key is hidden gives 0. Hidden keys and
/// values may be left unread, so one that is not finite may or may not make a result NaN.
#[derive(Clone, Debug, PartialEq)]
pub struct Attention {
    /// `[batch, heads, queries, depth]`.
    pub query: Operand,
    /// `[batch, key_heads, keys, depth]`.
    pub key: Operand,
    /// `[batch, key_heads, keys, width]`.
    pub value: Operand,
    /// `[batch, heads, queries, keys]`. Bools hide a key where they are false. Floats, of the
    /// query's arithmetic type, are added to the scores, and hide a key where they are -∞.
    pub mask: Option<Operand>,
    /// Hides key `j` from query `i` where `j > i + diagonal`: 0 is causal from the top left, and
    /// `keys - queries` from the bottom right. It lies in `-queries..keys - 1`.
    pub diagonal: Option<isize>,
    /// Of the query's arithmetic type.
    pub scale: Number,
    /// `[batch, heads, queries, width]`, contiguous from address 0 either as it stands or with heads
    /// and queries swapped, which saves a copy where the heads are joined next.
    pub output: Operand,
}
