//! The gradients of attention.

use super::validate::{Checked, axes, is, require};
use super::{Attention, Described, Operand};
use crate::Number;
use crate::dtype::widened;

/// The gradients of the query, the key and the value of an [`Attention`], whose other fields these are.
///
/// With `weights` as the softmax, the gradient of the scores is `weights * (gradient · valueᵀ - mean)`, where the
/// product counts as 0 for a weight that is dropped. That gradient and the weights may be rounded to the operands' dtype
/// before they are multiplied further. What is hidden may be left unread.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[expect(missing_docs, reason = "`Attention` describes them")]
pub struct AttentionBackward {
    pub query: Operand,
    pub key: Operand,
    pub value: Operand,
    pub mask: Option<Operand>,
    pub diagonal: Option<isize>,
    pub scale: Number,
    pub seeds: Option<Operand>,
    #[cfg_attr(feature = "serde", serde(default))]
    pub threshold: u32,
    /// That of the attention's output, in the operands' dtype.
    pub gradient: Operand,
    /// `[batch, heads, queries, 1]`, of the arithmetic type: each row of `gradient` times that of the output.
    pub mean: Operand,
    /// Shaped as the query, the key and the value, and each laid out as an attention's output may be. They have the
    /// operands' dtype or its arithmetic type.
    pub outputs: [Operand; 3],
}

operands!(AttentionBackward { query, key, value, mask, seeds, gradient, mean, outputs, diagonal: _, scale: _, threshold: _ } => |list| {
    list.reads([query, key, value, gradient, mean]).reads(mask).reads(seeds).fills("gradient", outputs)
});

impl AttentionBackward {
    /// The attention, with the gradient where its output would be.
    pub fn forward(&self) -> Attention {
        let Self { query, key, value, mask, diagonal, scale, seeds, threshold, gradient, .. } =
            self.clone();
        Attention { query, key, value, mask, diagonal, scale, seeds, threshold, output: gradient }
    }
}

impl Described for AttentionBackward {
    fn family(&self) -> &str {
        "attention backward"
    }

    fn flops(&self) -> u64 {
        let keys = self.key.layout.shape[2];
        self.query.times(6 * keys).saturating_add(self.gradient.times(4 * keys))
    }

    fn validate(&self) -> Checked {
        self.forward().validate()?;
        let ([batch, heads, queries, _], own) = (axes(&self.query)?, self.query.dtype);
        is(&self.mean, widened(own), &[batch, heads, queries, 1])?;
        let dtype = self.outputs[0].dtype;
        require!(dtype == own || dtype == widened(own), "gradients of {own} cannot be {dtype}");
        let operands = [&self.query, &self.key, &self.value];
        self.outputs
            .iter()
            .zip(operands)
            .try_for_each(|(output, of)| is(output, dtype, &of.layout.shape))
    }
}
