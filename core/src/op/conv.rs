//! Convolutions.

use super::validate::{Checked, axes, is, product, require, terms};
use super::{Described, Fused, Operand};

/// How a kernel moves along one spatial axis of a [`Conv`].
///
/// Input element `i` stands at the place `i * input_dilation`, and every other place holds 0. Tap
/// `k` of output element `o` reads the place `o * stride + k * dilation - padding`.
///
/// In an op, every place fits an i32, as does each of the terms above and any partial sum of them,
/// and a factor is 1 if the index that it multiplies can only be 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ConvGeometry {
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

impl ConvGeometry {
    /// One step at a time, without padding.
    pub const PLAIN: Self = Self { stride: 1, dilation: 1, input_dilation: 1, padding: 0 };
}

/// A grouped cross-correlation, followed by an expression.
///
/// Element `[n, g, f, o..]` is the sum, over the channels `c` and the taps `k..`, of
/// `weight[g, f, c, k..]` times the place of `input[n, g, c]` that the [`ConvGeometry`] of each
/// axis names. There are always three spatial axes; unused ones come first, have size 1 and are
/// [`ConvGeometry::PLAIN`]. With any strides on both operands, this is also transposed convolution,
/// and both gradients of either.
///
/// The operands' dtypes and the sum are as in a [`Matmul`](super::Matmul). A term whose place holds
/// no input element may be left out, so a weight that is not finite may or may not make that sum NaN.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Conv {
    /// `[batch, groups, channels, depth, height, width]`, where channels count within a group.
    pub input: Operand,
    /// `[groups, filters, channels, depth, height, width]`, where filters count within a group.
    pub weight: Operand,
    /// For depth, height and width.
    #[cfg_attr(feature = "serde", serde(rename = "slides"))]
    pub geometries: [ConvGeometry; 3],
    /// Over the output's shape, with one [`Product`](crate::expr::NodeRule::Product) node.
    pub epilogue: Fused,
    /// `[batch, groups, filters, depth, height, width]`: the epilogue's first root.
    pub output: Operand,
    /// Its other roots, each in the layout of `output`.
    #[cfg_attr(feature = "serde", serde(default))]
    pub extra_outputs: Vec<Operand>,
}

operands!(Conv { input, weight, epilogue, output, extra_outputs, geometries: _ } => |list| {
    list.reads([input, weight]).computes(epilogue).fills("result", [output]).fills("result", extra_outputs)
});

impl Conv {
    /// One for each root of the epilogue.
    pub fn outputs(&self) -> impl Iterator<Item = &Operand> + Clone {
        std::iter::once(&self.output).chain(&self.extra_outputs)
    }

    /// The terms in each sum: the channels of a group, times the taps.
    pub fn terms(&self) -> usize {
        self.weight.layout.shape[2..].iter().product()
    }
}

impl Described for Conv {
    fn family(&self) -> &str {
        "conv"
    }

    fn name(&self) -> String {
        "convolution".into()
    }

    fn flops(&self) -> u64 {
        let each = if self.input.dtype.is_float() { 2 * self.terms() } else { 0 };
        self.epilogue.flops(self.output.layout.numel(), each)
    }

    fn validate(&self) -> Checked {
        let [batch, groups, channels, extents @ ..] = axes::<6>(&self.input)?;
        let [_, filters, _, taps @ ..] = axes::<6>(&self.weight)?;
        let [_, _, _, sizes @ ..] = axes::<6>(&self.output)?;
        is(&self.weight, self.weight.dtype, &[[groups, filters, channels], taps].concat())?;
        is(&self.output, self.output.dtype, &[[batch, groups, filters], sizes].concat())?;
        for (axis, geometry) in self.geometries.iter().enumerate() {
            let mut reach = geometry.padding.unsigned_abs();
            let factors = [geometry.stride, geometry.dilation, geometry.input_dilation];
            for (count, factor) in [sizes[axis], taps[axis], extents[axis]].into_iter().zip(factors)
            {
                require!(
                    factor == 1 || factor > 1 && count > 1,
                    "a geometry has the factor {factor}"
                );
                reach = reach.saturating_add((count - 1).saturating_mul(factor));
            }
            require!(reach < i32::MAX as usize, "a geometry reaches past 2^31 places");
        }
        terms(&self.output, self.terms())?;
        product([&self.input, &self.weight], &self.epilogue, &self.output, &self.extra_outputs)
    }
}
