//! How far rounding can take each element of a Fourier transform.
//!
//! Every input reaches every result with a weight of magnitude 1, through a few roundings for each
//! halving of the length.

#[cfg(feature = "io")]
use twinsor_core::op::ComplexOperand;
use twinsor_core::op::Fft;

use super::bounds::Guide;
use super::legal::real;
use super::numerics::Numeric;
use super::operands::{Access, Visitor};
#[cfg(feature = "io")]
use super::replay::{json::records, validate};
use super::trial::Trial;
use crate::Result;
use crate::parity::tolerance::Precision;

#[cfg(feature = "io")]
records! {
    ComplexOperand { real, imaginary }
    Fft { length, inverse, scale, input, output }
}

impl Numeric for Fft {
    fn visit(&mut self, each: &mut Visitor<'_>) {
        each.all("input", Access::Read, [&mut self.input.real]);
        each.all("input", Access::Read, &mut self.input.imaginary);
        each.all("real parts", Access::Fill, [&mut self.output.real]);
        each.all("imaginary parts", Access::Fill, &mut self.output.imaginary);
    }

    fn slack(&self, trial: &Trial, _: Guide<'_>) -> Result<Vec<Vec<f64>>> {
        let layout = &self.input.real.layout;
        let (given, wanted, inner) = (self.input.count(), self.output.count(), layout.shape[2]);
        let lane = |position: usize, count| position / (count * inner) * inner + position % inner;
        let mut sizes = vec![0.0; layout.numel() / given];
        for part in self.input.parts() {
            for position in 0..layout.numel() {
                sizes[lane(position, given)] += real(trial.get(part, position)).abs();
            }
        }

        let (precision, length) = (Precision::of(self.input.real.dtype), self.length as f64);
        let scale = real(self.scale.scalar()).abs();
        let relative = (16.0 + length.log2()) * precision.epsilon;
        let slack = |position| match sizes[lane(position, wanted)] {
            // The terms of a convolution with a chirp can be larger than any result.
            size if size * 4.0 * length < precision.largest => {
                relative * size * scale + length * scale.max(1.0) * precision.smallest_normal
            }
            _ => f64::INFINITY,
        };
        let slack: Vec<_> = (0..sizes.len() * wanted).map(slack).collect();
        Ok(vec![slack; self.output.parts().count()])
    }

    #[cfg(feature = "io")]
    fn validate(&self) -> validate::Checked {
        use validate::{axes, is, require, same_arithmetic, terms};

        use crate::DType::{F32, F64};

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
