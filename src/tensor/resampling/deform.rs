//! Deformable convolution: each tap of each window is sampled at an offset of its own.

use twinsor_core::dtype::widened;
use twinsor_core::{bail, ensure};

use crate::tensor::spatial::window::Sliding;
use crate::{ConvOptions, GridSampleOptions, Result, Tensor};

impl Tensor {
    /// [`conv2d`](Self::conv2d) whose taps are moved by `offset` and weighted by `mask`, as torchvision's.
    ///
    /// `offset` is `[batch, offset groups * taps * 2, rows, columns]` over the result's pixels, with y before x, and
    /// `mask` is `[batch, offset groups * taps, rows, columns]`. The input's channels are shared evenly among the offset
    /// groups. It is sampled bilinearly, with zeros outside. All the samples are in memory at once.
    ///
    /// # Errors
    /// As for `conv2d`, if the input has no batch axis or is not of floats, or if those shapes do not fit.
    ///
    /// ```
    /// # use twinsor::{ConvOptions, Device, Tensor};
    /// let x = Tensor::new([[[[2.0f32, 4.0]]]], &Device::cpu())?;
    /// let offset = Tensor::new([[[[0.0f32, 0.0]], [[0.5, 0.5]]]], x.device())?;
    /// let weight = Tensor::new([[[[1.0f32]]]], x.device())?;
    /// let y = x.deform_conv2d(&offset, &weight, None, None, ConvOptions::default())?;
    /// assert_eq!(y.to_vec::<f32>()?, [3.0, 2.0]);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn deform_conv2d(
        &self,
        offset: &Self,
        weight: &Self,
        bias: Option<&Self>,
        mask: Option<&Self>,
        options: ConvOptions,
    ) -> Result<Self> {
        let others = [offset, weight].into_iter().chain(bias).chain(mask);
        let _call = self.enter_with("deform_conv2d", others)?;
        let (&[batch, channels, height, width], &[filters, each, tall, wide]) =
            (self.shape(), weight.shape())
        else {
            bail!(Shape, "{:?} and the weight {:?} need four axes", self.shape(), weight.shape());
        };
        ensure!(self.dtype().is_float(), DType, "needs floats, not {}", self.dtype());
        let ConvOptions { stride, padding, dilation, groups } = options;
        let windows =
            Sliding { kernel: [tall, wide].into(), stride, dilation, padding, ceil_mode: false }
                .over(&[height, width])?;
        let (taps, [rows, columns]) = (tall * wide, [windows[0].count, windows[1].count]);
        let parts = offset.shape().get(1).map_or(1, |size| (size / (2 * taps)).max(1));
        for (name, given, values) in [("offset", Some(offset), 2), ("mask", mask, 1)] {
            let wanted = [batch, parts * taps * values, rows, columns];
            let given = given.map_or(&wanted[..], Self::shape);
            ensure!(given == wanted, Shape, "the {name} is {given:?}, not {wanted:?}");
        }
        ensure!(
            channels.is_multiple_of(parts),
            Shape,
            "{parts} offset groups do not share {channels} channels evenly"
        );

        let offset = offset.to_dtype(widened(self.dtype()));
        let offset = offset.reshaped(&[batch * parts, tall, wide, 2, rows, columns])?;
        let coordinates = |side: usize| {
            let window = &windows[side];
            let tap = Self::positions(&[window.taps], self.device())?.laid_along(side, 4)?;
            let place = window.starts(self)?.laid_along(2 + side, 4)? + tap * window.dilation;
            ((offset.select(3, side)? + place) * 2.0 + 1.0)
                .checked()
                .map(|it| it / window.size - 1.0)
        };
        let grid = Self::stack(&[coordinates(1)?, coordinates(0)?], -1)?;
        let grid = grid.reshaped(&[batch * parts, taps, rows * columns, 2])?;
        let images = self.reshaped(&[batch * parts, channels / parts, height, width])?;
        let mut samples = images.grid_sample(&grid, GridSampleOptions::default())?;
        if let Some(mask) = mask {
            samples = &samples * mask.reshaped(&[batch * parts, 1, taps, rows * columns])?;
        }
        samples.reshaped(&[batch, channels * taps, rows, columns])?.conv2d(
            &weight.reshaped(&[filters, each * taps, 1, 1])?,
            bias,
            ConvOptions::default().groups(groups),
        )
    }
}
