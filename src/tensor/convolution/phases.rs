//! Strided transposed convolution without its zeros.
//!
//! With a stride of `s`, an output meets only every `s`th tap, and which ones depends on its place
//! modulo `s`: its phase. So each phase is a plain convolution with a kernel `s` times shorter.
//!
//! Where the kernel is a multiple of the stride, the phases run as one, with `s` times the filters, and
//! their results are interleaved. Any other kernel would have to be filled up with zeros, which would
//! spread an infinite input as NaN, so there each phase runs on its own.

use std::array::from_fn;

use twinsor_core::op::ConvGeometry;

use crate::{DType, Result, Slice, Tensor};

/// Below this many terms, multiplying the zeros takes less time than the launches that avoid them.
const MANY_TERMS: usize = 1 << 24;
const MOST_PHASES: usize = 16;

/// The number of phases along an axis.
fn phases_of(geometry: ConvGeometry) -> usize {
    if geometry.stride == 1 && geometry.dilation == 1 { geometry.input_dilation } else { 1 }
}

impl Tensor {
    /// [`correlated`](Self::correlated), with the zeros between the input's elements left out where
    /// they can be.
    pub(crate) fn correlated_by_phase(
        &self,
        weight: &Self,
        mut geometries: [ConvGeometry; 3],
        counts: [usize; 3],
        dtype: DType,
    ) -> Result<Self> {
        let [groups, filters, channels, mut taps @ ..]: [usize; 6] =
            from_fn(|axis| weight.shape()[axis]);
        let (mut phases, mut sizes, mut skipped) = ([1; 3], counts, [0; 3]);
        for (axis, geometry) in geometries.iter_mut().enumerate() {
            let step = phases_of(*geometry);
            // The outputs that the padding cuts from the start.
            let cut = taps[axis].checked_add_signed(-1 - geometry.padding);
            let Some(cut) = cut.filter(|_| step > 1 && taps[axis].is_multiple_of(step)) else {
                continue;
            };
            (phases[axis], taps[axis], skipped[axis]) = (step, taps[axis] / step, cut % step);
            sizes[axis] = skipped[axis].saturating_add(counts[axis]).div_ceil(step);
            let padding = taps[axis] as isize - 1 - (cut / step) as isize;
            *geometry = ConvGeometry { padding, ..ConvGeometry::PLAIN };
        }
        if phases == [1; 3] {
            return self.correlated_in_turns(weight, geometries, counts, dtype);
        }

        let pairs = (0..3).flat_map(|axis| [taps[axis], phases[axis]]);
        let split: Vec<_> = [groups * filters, channels].into_iter().chain(pairs).collect();
        let each = filters * phases.iter().product::<usize>();
        let weight = weight.reshaped(&split)?.flip([3, 5, 7])?.permute([0, 3, 5, 7, 1, 2, 4, 6])?;
        let weight = weight.reshaped(&[[groups, each, channels], taps].concat())?;

        let leading = [self.shape()[0], groups, filters];
        let sums = self.correlated_in_turns(&weight, geometries, sizes, dtype)?;
        let sums = sums.reshaped(&[&[leading.iter().product()][..], &phases, &sizes].concat())?;
        let whole = [leading, from_fn(|axis| sizes[axis] * phases[axis])].concat();
        let interleaved = sums.permute([0, 4, 1, 5, 2, 6, 3])?.reshaped(&whole)?;
        (0..3).try_fold(interleaved, |x, axis| x.narrow(3 + axis, skipped[axis], counts[axis]))
    }

    /// [`correlated`](Self::correlated), one phase after another if that pays.
    fn correlated_in_turns(
        &self,
        weight: &Self,
        geometries: [ConvGeometry; 3],
        counts: [usize; 3],
        dtype: DType,
    ) -> Result<Self> {
        let steps = geometries.map(phases_of);
        let product = |sizes: &[usize]| sizes.iter().copied().fold(1, usize::saturating_mul);
        let terms = product(&[self.shape()[0], weight.numel(), product(&counts)]);
        if terms < MANY_TERMS || !(2..=MOST_PHASES).contains(&product(&steps)) {
            return self.correlated(weight, geometries, counts, dtype);
        }
        let shape = [[self.shape()[0], weight.shape()[0], weight.shape()[1]], counts].concat();
        let mut sums = Self::zeros(shape, dtype, self.device())?;
        for number in 0..product(&steps) {
            let [mut taps, mut outputs] = [[Slice::from(..); 6]; 2];
            let (mut geometries, mut counts) = (geometries, counts);
            for axis in (0..3).filter(|&axis| steps[axis] > 1) {
                let (step, phase) = (steps[axis], number / product(&steps[..axis]) % steps[axis]);
                let ahead = geometries[axis].padding - phase as isize;
                taps[3 + axis] = Slice::from(ahead.rem_euclid(step as isize)..).step(step as isize);
                outputs[3 + axis] = Slice::from(phase..).step(step as isize);
                geometries[axis] = ConvGeometry {
                    padding: ahead.div_euclid(step as isize),
                    ..ConvGeometry::PLAIN
                };
                counts[axis] = counts[axis].saturating_sub(phase).div_ceil(step);
            }
            let kernel = weight.slice(taps)?;
            if kernel.numel() > 0 {
                sums.assign(outputs, self.correlated(&kernel, geometries, counts, dtype)?)?;
            }
        }
        Ok(sums)
    }
}
