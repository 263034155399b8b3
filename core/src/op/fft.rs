//! Fourier transforms.

use super::validate::{Checked, axes, is, require, same_arithmetic, terms};
use super::{Described, Operand};
use crate::DType::{F32, F64};
use crate::Number;

/// The parts of complex numbers, of one shape and dtype.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ComplexOperand {
    /// The real parts.
    pub real: Operand,
    /// Absent from an input where they are all 0, and from an output where they are not wanted.
    pub imaginary: Option<Operand>,
}

impl ComplexOperand {
    /// The parts that are there, the real one first.
    pub fn parts(&self) -> impl Iterator<Item = &Operand> {
        [&self.real].into_iter().chain(&self.imaginary)
    }

    /// The size of the axis that is transformed.
    pub fn count(&self) -> usize {
        self.real.layout.shape[1]
    }
}

/// `output[k] = scale · Σⱼ input[j] · exp(∓2πi·jk / length)` along the middle axis.
///
/// Input and output may each stop short of `length`, and may each be real. So this is also a padded
/// transform, a real one, its inverse, and the adjoint of any of them.
///
/// All operands are f32, or all f64. If a lane holds a value that is not finite, each of its results
/// may be anything. Other lanes are not affected.
#[derive(Clone, Debug, PartialEq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Fft {
    /// The period, at most [`Fft::LONGEST`].
    pub length: usize,
    /// Whether the exponent's sign is `+`.
    pub inverse: bool,
    /// Of the operands' dtype.
    pub scale: Number,
    /// `[outer, given, inner]`, where `given` is at most `length`.
    pub input: ComplexOperand,
    /// `[outer, wanted, inner]`, where `wanted` is at most `length`.
    pub output: ComplexOperand,
}

impl Fft {
    /// Up to this length, angles can be counted in quarters of a step with an i32.
    pub const LONGEST: usize = 1 << 29;

    /// The prime factors of the length in rising order, if none is above `largest`.
    pub fn factors(&self, largest: usize) -> Option<Vec<usize>> {
        let (mut factors, mut rest) = (Vec::new(), self.length);
        for factor in 2..=largest {
            while rest.is_multiple_of(factor) {
                factors.push(factor);
                rest /= factor;
            }
        }
        (rest == 1).then_some(factors)
    }
}

operands!(Fft { input, output, length: _, inverse: _, scale: _ } => |list| {
    let (ComplexOperand { real, imaginary }, result) = (input, output);
    let list = list.reads([real]).reads(imaginary);
    let ComplexOperand { real, imaginary } = result;
    list.fills("real parts", [real]).fills("imaginary parts", imaginary)
});

impl Described for Fft {
    fn family(&self) -> &str {
        "fft"
    }

    /// 5 n log₂ n for a lane, and half of that if either side is real.
    fn flops(&self) -> u64 {
        let lanes = self.input.real.layout.numel() / self.input.count();
        let is_real = self.input.imaginary.is_none() || self.output.imaginary.is_none();
        let length = self.length as f64;
        (if is_real { 2.5 } else { 5.0 } * lanes as f64 * length * length.log2()) as u64
    }

    fn validate(&self) -> Checked {
        let ([outer, _, inner], dtype) = (axes(&self.input.real)?, self.input.real.dtype);
        require!(matches!(dtype, F32 | F64), "a Fourier transform needs f32 or f64");
        require!(self.length <= Fft::LONGEST, "a length of {} is too long", self.length);
        for side in [&self.input, &self.output] {
            let [_, count, _] = axes(&side.real)?;
            require!(count <= self.length, "{count} elements exceed the length {}", self.length);
            side.parts().try_for_each(|part| is(part, dtype, &[outer, count, inner]))?;
        }
        same_arithmetic(dtype, self.scale.arith().dtype())?;
        terms(&self.output.real, self.length / self.output.count() * 32)
    }
}
