//! How far rounding can take each element of a Fourier transform.
//!
//! Every input reaches every result with a weight of magnitude 1, through a few roundings for each
//! halving of the length.

use twinsor_core::Result;
use twinsor_core::op::Fft;

use crate::bounds::{Guide, Model};
use crate::interval::real;
use crate::rules::Judged;
use crate::tolerance::{Precision, Tolerance};
use crate::trial::Trial;

impl Judged for Fft {
    fn last_rounding(&self, _: usize) -> Tolerance {
        Tolerance::Exact
    }

    fn is_costly(&self) -> bool {
        true
    }

    fn model<'a>(&'a self, trial: &'a Trial, _: Guide<'a>) -> Result<Model<'a>> {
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
        let error_bound = |position| match sizes[lane(position, wanted)] {
            // The terms of a convolution with a chirp can be larger than any result.
            size if size * 4.0 * length < precision.largest => {
                relative * size * scale + length * scale.max(1.0) * precision.smallest_normal
            }
            _ => f64::INFINITY,
        };
        let error_bound: Vec<_> = (0..sizes.len() * wanted).map(error_bound).collect();
        Ok(Model::Near(vec![error_bound; self.output.parts().count()]))
    }
}
