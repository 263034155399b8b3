//! Classes of ops: one kind, the same dtypes, operands that lie the same way, and sizes of the same order.

use std::fmt;

use smallvec::SmallVec;
use twinsor_core::DType;
use twinsor_core::op::{Attention, Conv, ConvGeometry, Matmul, Reduce};

use crate::plan::{loading, vectors_lie_across};

/// Ops that are likely to be quickest with the same [`Variant`](crate::Variant). Its text stands in tuning files, and
/// so stays.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Class {
    op: &'static str,
    dtypes: [DType; 2],
    /// Each with the letters that it is written after.
    sizes: SmallVec<[(&'static str, usize); 10]>,
}

/// The nearest power of two.
fn about(size: usize) -> usize {
    1 << (size + size / 3).ilog2()
}

impl Class {
    /// `lk` or `lm` says that the left operand is read along K or along M, and so many elements at a time.
    pub(crate) fn matmul(Matmul { lhs, rhs, output, .. }: &Matmul) -> Self {
        let (shape, row_axis) = (&output.layout.shape, output.layout.rank() - 2);
        let left = loading(&lhs.layout, row_axis + 1, row_axis);
        let right = loading(&rhs.layout, row_axis, row_axis + 1);
        let sizes = [
            ("b", about(shape[..row_axis].iter().product())),
            ("m", about(shape[row_axis])),
            ("k", about(rhs.layout.shape[row_axis])),
            ("n", about(shape[row_axis + 1])),
            (if left.0 { "lk" } else { "lm" }, left.1),
            (if right.0 { "rk" } else { "rn" }, right.1),
        ];
        Self { op: "matmul", dtypes: [lhs.dtype, rhs.dtype], sizes: SmallVec::from_slice(&sizes) }
    }

    /// Its images, groups, channels, filters and output positions; and exactly, its taps, and the product of its
    /// strides, of its dilations and of those of its input.
    pub(crate) fn conv(Conv { input, weight, output, geometries, .. }: &Conv) -> Self {
        let (filter, result) = (&weight.layout.shape, &output.layout.shape);
        let overall = |factor: fn(&ConvGeometry) -> usize| {
            geometries.iter().map(factor).fold(1, usize::saturating_mul)
        };
        let sizes = [
            ("b", about(result[0])),
            ("g", about(filter[0])),
            ("c", about(filter[2])),
            ("f", about(filter[1])),
            ("p", about(result[3..].iter().product())),
            ("t", filter[3..].iter().product()),
            ("s", overall(|it| it.stride)),
            ("d", overall(|it| it.dilation)),
            ("i", overall(|it| it.input_dilation)),
        ];
        Self {
            op: "conv",
            dtypes: [weight.dtype, input.dtype],
            sizes: SmallVec::from_slice(&sizes),
        }
    }

    /// Its heads in all, queries, keys, and the dimensions of a head for keys and for values.
    pub(crate) fn attention(Attention { query, value, diagonal, .. }: &Attention) -> Self {
        let (queries, values) = (&query.layout.shape, &value.layout.shape);
        let sizes = [
            ("h", queries[0] * queries[1]),
            ("q", queries[2]),
            ("k", values[2]),
            ("d", queries[3]),
            ("v", values[3]),
        ];
        let op = if diagonal.is_some() { "causal-attention" } else { "attention" };
        Self {
            op,
            dtypes: [query.dtype; 2],
            sizes: sizes.map(|(name, size)| (name, about(size))).into_iter().collect(),
        }
    }

    /// Its results, and the terms of each.
    pub(crate) fn reduce(Reduce { values, shape, output, .. }: &Reduce) -> Self {
        let kept = output.layout.rank();
        let sizes =
            [("m", about(output.layout.numel())), ("k", about(shape[kept..].iter().product()))];
        let op = if vectors_lie_across(values, shape, kept, 4) {
            "reduce-columns"
        } else {
            "reduce-rows"
        };
        Self {
            op,
            dtypes: [values.expr.dtype(values.expr.roots[0]); 2],
            sizes: SmallVec::from_slice(&sizes),
        }
    }
}

/// As in `matmul f32 b1 m4096 k4096 n4096 lk4 rn4`.
impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { op, dtypes: [first, second], sizes } = self;
        write!(f, "{op} {first}")?;
        if second != first {
            write!(f, "*{second}")?;
        }
        sizes.iter().try_for_each(|(name, size)| write!(f, " {name}{size}"))
    }
}
