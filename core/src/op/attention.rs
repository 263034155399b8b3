//! Scaled dot-product attention.

use super::validate::{Checked, axes, is, require, same_arithmetic, terms};
use super::{Described, Operand};
use crate::{DType, Number};

/// `softmax(query · keyᵀ * scale + mask) · value`, with the softmax along the keys.
///
/// Query, key, value and output have one float dtype. Scores and sums are kept in its arithmetic
/// type or better; the softmax's weights may be rounded to the dtype before they meet the values.
/// `heads` is a multiple of `key_heads`, and head `h` uses key head `h / (heads / key_heads)`.
///
/// A hidden key has the score -∞. A query from which every key is hidden gives 0. Hidden keys and
/// values may be left unread, so one that is not finite may or may not make a result NaN.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Attention {
    /// `[batch, heads, queries, head_dim]`.
    pub query: Operand,
    /// `[batch, key_heads, keys, head_dim]`.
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
    /// `[batch, heads, queries, 1]` in u32, for dropout. After the softmax, each weight becomes 0 whose
    /// [`draw`](Self::draw) is below `threshold`. The others stay as they are.
    pub seeds: Option<Operand>,
    /// At most [`DRAWS`](Self::DRAWS).
    #[cfg_attr(feature = "serde", serde(default))]
    pub threshold: u32,
    /// `[batch, heads, queries, width]`, contiguous from address 0 either as it stands or with heads
    /// and queries swapped, which saves a copy where the heads are joined next.
    #[cfg_attr(feature = "serde", serde(alias = "gradient"))]
    pub output: Operand,
}

operands!(Attention { query, key, value, mask, seeds, output, diagonal: _, scale: _, threshold: _ } => |list| {
    list.reads([query, key, value]).reads(mask).reads(seeds).fills("result", [output])
});

impl Attention {
    /// How many values a draw can have.
    pub const DRAWS: u32 = 1 << 24;
    /// The step from key to key, which is 2³² over the golden ratio, and the factors of MurmurHash3's finaliser.
    pub const DRAW_FACTORS: [u32; 3] = [0x9e37_79b9, 0x85eb_ca6b, 0xc2b2_ae35];

    /// The number that decides whether a query with this `seed` drops a `key`. Unlike Philox's, each costs a few
    /// instructions in whatever order a kernel meets the scores.
    pub fn draw(seed: u32, key: usize) -> u32 {
        let [step, first, second] = Self::DRAW_FACTORS;
        let bits = seed.wrapping_add(step.wrapping_mul(key as u32));
        let bits = (bits ^ bits >> 16).wrapping_mul(first);
        (bits ^ bits >> 13).wrapping_mul(second) >> 8
    }
}

impl Described for Attention {
    fn family(&self) -> &str {
        "attention"
    }

    fn flops(&self) -> u64 {
        let keys = self.key.layout.shape[2];
        self.query.times(2 * keys).saturating_add(self.output.times(2 * keys))
    }

    fn validate(&self) -> Checked {
        let ([batch, heads, queries, head_dim], dtype) = (axes(&self.query)?, self.query.dtype);
        let [_, key_heads, keys, width] = axes(&self.value)?;
        require!(dtype.is_float(), "attention needs floats");
        require!(
            heads.is_multiple_of(key_heads),
            "{key_heads} key heads cannot serve {heads} heads"
        );
        is(&self.key, dtype, &[batch, key_heads, keys, head_dim])?;
        is(&self.value, dtype, &[batch, key_heads, keys, width])?;
        is(&self.output, dtype, &[batch, heads, queries, width])?;
        if let Some(mask) = &self.mask {
            is(mask, mask.dtype, &[batch, heads, queries, keys])?;
            if mask.dtype != DType::Bool {
                same_arithmetic(mask.dtype, dtype)?;
            }
        }
        if let Some(seeds) = &self.seeds {
            is(seeds, DType::U32, &[batch, heads, queries, 1])?;
        }
        require!(self.threshold <= Self::DRAWS, "the threshold is out of range");
        let diagonals = -(queries as isize)..keys as isize - 1;
        require!(
            self.diagonal.is_none_or(|at| diagonals.contains(&at)),
            "the diagonal is out of range"
        );
        same_arithmetic(dtype, self.scale.arith().dtype())?;
        terms(&self.output, keys).and(terms(&self.query, keys))
    }
}
