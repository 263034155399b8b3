//! The gradients of attention.

use super::validate::{Checked, axes, is, require};
use super::{Attention, Described, Operand};
use crate::dtype::widened;

/// The gradients of the query, the key and the value of an [`Attention`].
///
/// With `weights` as the softmax, the gradient of the scores is `weights * (gradient · valueᵀ - mean)`, where the
/// product counts as 0 for a weight that is dropped. That gradient and the weights may be rounded to the operands' dtype
/// before they are multiplied further. What is hidden may be left unread.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct AttentionBackward {
    /// The attention, with the [gradient](Self::gradient) of its output where that would be. That is read, in any layout.
    #[cfg_attr(feature = "serde", serde(flatten))]
    pub forward: Attention,
    /// `[batch, heads, queries, 1]`, of the arithmetic type: each row of the gradient times that of the output.
    pub mean: Operand,
    /// Shaped as the query, the key and the value, and each laid out as an attention's output may be. They have the
    /// operands' dtype or its arithmetic type.
    pub outputs: [Operand; 3],
}

operands!(AttentionBackward {
    forward: Attention { query, key, value, mask, seeds, output, diagonal: _, scale: _, threshold: _ }, mean, outputs
} => |list| {
    list.reads([query, key, value, output, mean]).reads(mask).reads(seeds).fills("gradient", outputs)
});

impl AttentionBackward {
    /// That of the attention's output, in the operands' dtype.
    pub fn gradient(&self) -> &Operand {
        &self.forward.output
    }
}

impl Described for AttentionBackward {
    fn family(&self) -> &str {
        "attention backward"
    }

    fn flops(&self) -> u64 {
        let keys = self.forward.key.layout.shape[2];
        self.forward.query.times(6 * keys).saturating_add(self.gradient().times(4 * keys))
    }

    fn validate(&self) -> Checked {
        self.forward.validate()?;
        let Attention { query, key, value, .. } = &self.forward;
        let ([batch, heads, queries, _], own) = (axes(query)?, query.dtype);
        is(&self.mean, widened(own), &[batch, heads, queries, 1])?;
        let dtype = self.outputs[0].dtype;
        require!(dtype == own || dtype == widened(own), "gradients of {own} cannot be {dtype}");
        self.outputs
            .iter()
            .zip([query, key, value])
            .try_for_each(|(output, of)| is(output, dtype, &of.layout.shape))
    }
}
