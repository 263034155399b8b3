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
