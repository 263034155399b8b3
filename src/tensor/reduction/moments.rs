//! The mean and the squared deviations from it, with memory read once.
//!
//! The deviations need the mean, and so a second pass. That costs nothing where a work-group holds a
//! whole row. A longer one is cut into chunks that fit, whose moments are then pooled (Chan, Golub
//! and LeVeque, 1979).

use crate::{Keep, Result, Tensor};

/// Each has size 1 along the reduced axes.
pub(crate) struct Moments {
    pub mean: Tensor,
    /// The sum of the squared deviations.
    pub squares: Tensor,
}

impl Tensor {
    /// The moments of these floats along `axes`.
    pub(crate) fn moments(&self, axes: &[usize]) -> Result<Moments> {
        let Some((axis, length)) = self.raw.chunk_for_passes(axes) else {
            return self.moments_in_two_passes(axes);
        };
        // Neighbouring axes that lie together in memory allow longer chunks.
        if axis > 0 && axes.contains(&(axis - 1)) && self.shape()[axis - 1] > 1 {
            let mut joined = self.shape().to_vec();
            (joined[axis - 1], joined[axis]) = (1, joined[axis - 1] * joined[axis]);
            let is_longer =
                |it: &Self| it.raw.chunk_for_passes(axes).is_some_and(|(_, own)| own > length);
            let view =
                self.raw.layout().reshape(&joined).map(|_| self.reshaped(&joined)).transpose()?;
            if let Some(view) = view.filter(is_longer) {
                return view.moments(axes);
            }
        }
        let mut shape = self.shape().to_vec();
        shape.splice(axis..=axis, [shape[axis] / length, length]);
        let chunks = self.reshaped(&shape)?.moments_in_two_passes(&[axis + 1])?;
        let between = chunks.mean.squeeze(axis + 1)?.moments_in_two_passes(axes)?;
        let within = chunks.squares.squeeze(axis + 1)?.sum(Keep(axes))?;
        Ok(Moments { mean: between.mean, squares: within + between.squares * length })
    }

    fn moments_in_two_passes(&self, axes: &[usize]) -> Result<Moments> {
        let mean = self.mean(Keep(axes))?;
        let deviations = self - &mean;
        Ok(Moments { squares: (&deviations * &deviations).sum(Keep(axes))?, mean })
    }
}
