//! Moving elements between the batch, the channels and the spatial axes. Each op splits axes,
//! reorders them and joins them again, which is one pending copy.

use twinsor_core::{Shape, bail};

use crate::{Padding, PerAxis, Result, Tensor};

/// How the channels of one pixel stand among those of its block.
#[derive(Clone, Copy)]
enum Channels {
    Apart,
    Together,
}

/// # Shuffles
impl Tensor {
    /// Spreads each `factor²` channels over blocks of pixels: `[.., channels * factor², height,
    /// width]` gives `[.., channels, height * factor, width * factor]`.
    ///
    /// # Errors
    /// If there are fewer than three axes, or `factor²` does not divide the channels.
    #[doc = example!([[[1]], [[2]], [[3]], [[4]]], "x.pixel_shuffle(2)?", "[[[1 2]\n  [3 4]]]")]
    #[track_caller]
    pub fn pixel_shuffle(&self, factor: usize) -> Result<Self> {
        let _call = self.enter("pixel_shuffle")?;
        self.blocks_spread(factor, Channels::Apart)
    }

    /// The inverse of [`pixel_shuffle`](Self::pixel_shuffle).
    ///
    /// # Errors
    /// If there are fewer than three axes, or `factor` does not divide the height and the width.
    #[doc = example!([[[1, 2], [3, 4]]], "x.pixel_unshuffle(2)?.squeeze(..)?", "[1 2 3 4]")]
    #[track_caller]
    pub fn pixel_unshuffle(&self, factor: usize) -> Result<Self> {
        let _call = self.enter("pixel_unshuffle")?;
        self.blocks_stacked(factor, Channels::Apart)
    }

    /// [`pixel_shuffle`](Self::pixel_shuffle) with TensorFlow's order of the channels, in which those of one pixel stand
    /// together.
    ///
    /// # Errors
    /// As for that.
    #[doc = example!(
        [[[1]], [[2]], [[3]], [[4]], [[5]], [[6]], [[7]], [[8]]], "x.depth_to_space(2)?.flatten(0, -1)?", "[1 3 5 7 2 4 6 8]"
    )]
    #[track_caller]
    pub fn depth_to_space(&self, factor: usize) -> Result<Self> {
        let _call = self.enter("depth_to_space")?;
        self.blocks_spread(factor, Channels::Together)
    }

    /// The inverse of [`depth_to_space`](Self::depth_to_space).
    ///
    /// # Errors
    /// As for [`pixel_unshuffle`](Self::pixel_unshuffle).
    #[doc = example!([[[1, 3], [5, 7]], [[2, 4], [6, 8]]], "x.space_to_depth(2)?.squeeze(..)?", "[1 2 3 4 5 6 7 8]")]
    #[doc(alias = "reorg")]
    #[track_caller]
    pub fn space_to_depth(&self, factor: usize) -> Result<Self> {
        let _call = self.enter("space_to_depth")?;
        self.blocks_stacked(factor, Channels::Together)
    }

    /// Splits the channels of `[batch, channels, ..]` into `groups`, and interleaves those.
    ///
    /// # Errors
    /// If there are fewer than two axes, or `groups` does not divide the channels.
    #[doc = example!([[1, 2, 3, 4, 5, 6]], "x.channel_shuffle(2)?", "[[1 4 2 5 3 6]]")]
    #[track_caller]
    pub fn channel_shuffle(&self, groups: usize) -> Result<Self> {
        let _call = self.enter("channel_shuffle")?;
        let (batch, channels, rest) = self.channels()?;
        let split = [batch, groups, self.divided(channels, groups)?, rest.iter().product()];
        self.rearranged(&split, &[0, 2, 1, 3], self.shape())
    }

    /// Pads the one to three spatial axes of `[batch, channels, ..]`, cuts them into blocks, and
    /// makes a batch of each position within a block. These batches follow each other in row-major
    /// order of the positions, as in TensorFlow, and each spatial size is divided by the block's.
    ///
    /// # Errors
    /// If the block does not divide the padded sizes.
    #[doc = example!(
        [[[1, 2, 3]]], "x.space_to_batch(2, Padding::sides(0, 1))?.squeeze(1)?", "[[1 3]\n [2 0]]"
    )]
    #[track_caller]
    pub fn space_to_batch(
        &self,
        block: impl Into<PerAxis>,
        padding: impl Into<Padding>,
    ) -> Result<Self> {
        let _call = self.enter("space_to_batch")?;
        self.blocks_batched(block.into(), padding.into())
    }

    /// The inverse of [`space_to_batch`](Self::space_to_batch), which ends by taking `crop` off the
    /// spatial axes.
    ///
    /// # Errors
    /// If the block's elements do not divide the batch, or `crop` is more than there is.
    #[doc = example!([[[1, 3]], [[2, 0]]], "x.batch_to_space(2, Padding::sides(0, 1))?", "[[[1 2 3]]]")]
    #[track_caller]
    pub fn batch_to_space(
        &self,
        block: impl Into<PerAxis>,
        crop: impl Into<Padding>,
    ) -> Result<Self> {
        let _call = self.enter("batch_to_space")?;
        self.batches_interleaved(block.into(), crop.into())
    }

    fn blocks_spread(&self, factor: usize, layout: Channels) -> Result<Self> {
        let [batch, channels, height, width] = self.images()?;
        let kept = self.divided(self.divided(channels, factor)?, factor)?;
        let shape = [kept, height.saturating_mul(factor), width.saturating_mul(factor)];
        let (split, order) = match layout {
            Channels::Apart => ([batch, kept, factor, factor, height, width], [0, 1, 4, 2, 5, 3]),
            Channels::Together => {
                ([batch, factor, factor, kept, height, width], [0, 3, 4, 1, 5, 2])
            }
        };
        self.rearranged(&split, &order, &self.shape_ending(3, shape))
    }

    fn blocks_stacked(&self, factor: usize, layout: Channels) -> Result<Self> {
        let [batch, channels, height, width] = self.images()?;
        let (height, width) = (self.divided(height, factor)?, self.divided(width, factor)?);
        let shape = [channels.saturating_mul(factor).saturating_mul(factor), height, width];
        let split = [batch, channels, height, factor, width, factor];
        let order = match layout {
            Channels::Apart => [0, 1, 3, 5, 2, 4],
            Channels::Together => [0, 3, 5, 1, 2, 4],
        };
        self.rearranged(&split, &order, &self.shape_ending(3, shape))
    }

    fn blocks_batched(&self, block: PerAxis, padding: Padding) -> Result<Self> {
        let axes = self.spatial_axes()?;
        let block = block.sizes("block size", axes, 1)?;
        let padded = self.bordered(padding.fixed(axes)?.into_iter(), 0.0)?;
        let mut split = Shape::from_slice(&self.shape()[..2]);
        let mut shape = split.clone();
        for (&size, &block) in padded.shape()[2..].iter().zip(&block) {
            let blocks = padded.divided(size, block)?;
            split.extend([blocks, block]);
            shape[0] = shape[0].saturating_mul(block);
            shape.push(blocks);
        }
        let (within, blocks) = ((3..split.len()).step_by(2), (2..split.len()).step_by(2));
        padded.rearranged(&split, &within.chain([0, 1]).chain(blocks).collect::<Shape>(), &shape)
    }

    fn batches_interleaved(&self, block: PerAxis, crop: Padding) -> Result<Self> {
        let axes = self.spatial_axes()?;
        let (block, mut shape) = (block.sizes("block size", axes, 1)?, self.shape().to_vec());
        for &block in &block {
            shape[0] = self.divided(shape[0], block)?;
        }
        let split = [&block, &shape[..]].concat();
        let mut order = vec![axes, axes + 1];
        for axis in 0..axes {
            order.extend([axes + 2 + axis, axis]);
            shape[2 + axis] = shape[2 + axis].saturating_mul(block[axis]);
        }
        let widths = crop.fixed(axes)?.into_iter().rev().flatten().map(|width| -(width as isize));
        let whole = self.rearranged(&split, &order, &shape)?;
        whole.pad(widths.collect::<Vec<_>>(), crate::PadMode::Constant(0.0))
    }

    /// `[.., channels, height, width]`, with the leading axes counted as one.
    fn images(&self) -> Result<[usize; 4]> {
        match self.shape() {
            [batch @ .., channels, height, width] => {
                Ok([batch.iter().product(), *channels, *height, *width])
            }
            shape => bail!(Shape, "the input {shape:?} is not [.., channels, height, width]"),
        }
    }

    /// The elements seen as `split`, with those axes put in `order`, seen as `shape`.
    fn rearranged(&self, split: &[usize], order: &[usize], shape: &[usize]) -> Result<Self> {
        self.reshape(split)?.permute(order)?.reshape(shape)
    }
}
