//! The shapes that layers take: a batch, channels and spatial axes.

use twinsor_core::{Shape, bail, ensure};

use crate::{Result, Tensor};

/// Refuses spatial `sizes` whose elements an i32 cannot count.
pub(crate) fn positions_fit(sizes: &[usize]) -> Result<()> {
    let count = sizes.iter().fold(1usize, |count, &size| count.saturating_mul(size));
    ensure!(
        count <= i32::MAX as usize,
        Shape,
        "i32 positions cannot count the elements of {sizes:?}"
    );
    Ok(())
}

/// How many boxes of an image are worked on at a time, if each needs a `temporary` of that shape for each of `channels`.
pub(crate) fn boxes_per_chunk(channels: usize, temporary: &[usize]) -> usize {
    const CHUNK_ELEMENTS: usize = 1 << 23;
    temporary
        .iter()
        .chain([&channels])
        .fold(CHUNK_ELEMENTS, |room, &size| room / size.max(1))
        .max(1)
}

impl Tensor {
    /// The batch, the channels and the other sizes of `[batch, channels, ..]`.
    pub(crate) fn channels(&self) -> Result<(usize, usize, &[usize])> {
        match self.shape() {
            [batch, channels, rest @ ..] => Ok((*batch, *channels, rest)),
            shape => bail!(Shape, "the input {shape:?} is not [batch, channels, ..]"),
        }
    }

    /// The number of spatial axes of `[batch, channels, ..]`, which is from one to three.
    pub(crate) fn spatial_axes(&self) -> Result<usize> {
        let shape = self.shape();
        ensure!(
            (3..=5).contains(&shape.len()),
            Shape,
            "the input {shape:?} is not [batch, channels] and one to three spatial axes"
        );
        Ok(shape.len() - 2)
    }

    /// The last `axes` sizes of `[batch, channels, ..]` or `[channels, ..]`.
    pub(crate) fn spatial_sizes(&self, axes: usize) -> Result<&[usize]> {
        let shape = self.shape();
        ensure!(
            (axes + 1..=axes + 2).contains(&shape.len()),
            Shape,
            "the input {shape:?} is not [batch, channels] or [channels] and {axes} spatial axes"
        );
        Ok(&shape[shape.len() - axes..])
    }

    /// The shape with its last `axes` replaced by `sizes`.
    pub(crate) fn shape_ending(
        &self,
        axes: usize,
        sizes: impl IntoIterator<Item = usize>,
    ) -> Shape {
        self.shape()[..self.rank() - axes].iter().copied().chain(sizes).collect()
    }

    /// One of this tensor's sizes, or a part of one, divided by `parts`.
    pub(crate) fn divided(&self, size: usize, parts: usize) -> Result<usize> {
        ensure!(
            parts > 0 && size.is_multiple_of(parts),
            Shape,
            "{size} does not split into {parts} equal parts, in the shape {:?}",
            self.shape()
        );
        Ok(size / parts)
    }

    /// The last `count` axes.
    pub(crate) fn last_axes(&self, count: usize) -> Vec<usize> {
        (self.rank() - count..self.rank()).collect()
    }
}
