//! Convolution and transposed convolution. Both are one op of the core, on different views.

use twinsor_core::op::ConvGeometry;
use twinsor_core::{Shape, ensure};

use super::gradient;
use crate::autocast::Autocast;
use crate::tensor::spatial::window::Sliding;
use crate::{DType, Padding, PerAxis, Result, Tensor};

options! {
    /// The settings of [`Tensor::conv2d`] and its siblings.
    ConvOptions {
        /// The step from one window to the next. The default is 1.
        stride(impl Into<PerAxis>): PerAxis = 1.into();
        /// The zeros around the input: a number, one for each axis, or a [`Padding`]. The default is
        /// none.
        padding(impl Into<Padding>): Padding = Padding::Valid;
        /// The step from one tap of the kernel to the next. The default is 1.
        dilation(impl Into<PerAxis>): PerAxis = 1.into();
        /// The number of parts that channels and filters are split into, each filter seeing only
        /// its own part's channels. The default is 1; with one for each channel it is depthwise.
        groups(usize): usize = 1;
    }
}

options! {
    /// The settings of [`Tensor::conv_transpose2d`] and its siblings. All but `output_padding` are
    /// those of the convolution that is being transposed.
    ConvTransposeOptions {
        /// The step in the output from one input element to the next. The default is 1.
        stride(impl Into<PerAxis>): PerAxis = 1.into();
        /// The elements cut from both ends of the output. The default is 0.
        padding(impl Into<PerAxis>): PerAxis = 0.into();
        /// The elements added at the output's end, fewer than the stride or the dilation. The
        /// default is 0.
        output_padding(impl Into<PerAxis>): PerAxis = 0.into();
        /// The step from one tap of the kernel to the next. The default is 1.
        dilation(impl Into<PerAxis>): PerAxis = 1.into();
        /// The number of parts that input and output channels are split into. The default is 1.
        groups(usize): usize = 1;
    }
}

macro_rules! convolutions {
    ($($(#[$doc:meta])* $name:ident($options:ty) = $run:ident, $axes:literal;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self, weight: &Self, bias: Option<&Self>, options: $options) -> Result<Self> {
            let call = self.enter_with(stringify!($name), bias.into_iter().chain([weight]))?;
            let cast = Autocast::of(&call);
            let bias = bias.map(|bias| cast.narrow(bias));
            cast.narrow(self).$run($axes, &cast.narrow(weight), bias.as_deref(), options)
        }
    )*};
}

/// # Convolution
///
/// An input is `[batch, channels, ..]`, or `[channels, ..]` for a result without a batch. Dtypes are
/// as in [`matmul`](Self::matmul), and the bias is added before the sum is rounded. Elementwise ops
/// on the result run inside the convolution's kernel, if nothing else holds it.
impl Tensor {
    convolutions! {
        /// [`conv2d`](Self::conv2d) along one spatial axis.
        #[doc = example!(
            [[1, 2, 4, 8]],
            "x.conv1d(&Tensor::new([[[-1, 1]]], x.device())?, None, ConvOptions::default())?",
            "[[1 2 4]]"
        )]
        conv1d(ConvOptions) = convolved, 1;

        /// The cross-correlation with each filter of `weight`, which is
        /// `[filters, channels / groups, height, width]`, plus `bias`, which is `[filters]`.
        ///
        /// The result has a channel for each filter, and along each spatial axis
        /// `(size + padding on both sides - dilation * (kernel - 1) - 1) / stride + 1` elements.
        ///
        /// # Errors
        /// If the shapes do not fit each other and the groups, a setting is 0 that must not be, or
        /// the kernel is larger than the padded input.
        ///
        /// ```
        /// # use twinsor::{ConvOptions, DType, Device, Tensor};
        /// let image = Tensor::ones([1, 3, 4, 4], DType::F32, &Device::cpu())?;
        /// let weight = Tensor::ones([8, 3, 3, 3], DType::F32, image.device())?;
        /// let maps = image.conv2d(&weight, None, ConvOptions::default().stride(2).padding(1))?;
        /// assert_eq!(maps.shape(), [1, 8, 2, 2]);
        /// assert_eq!(maps.to_vec::<f32>()?[..4], [12.0, 18.0, 18.0, 27.0]);
        /// # Ok::<(), twinsor::Error>(())
        /// ```
        #[doc(alias = "depthwise", alias = "correlate")]
        conv2d(ConvOptions) = convolved, 2;

        /// [`conv2d`](Self::conv2d) along three spatial axes.
        #[doc = example!(
            [[[[1, 2]], [[3, 4]]]],
            "x.conv3d(&x.unsqueeze(0)?, None, ConvOptions::default())?",
            "[[[[30]]]]"
        )]
        conv3d(ConvOptions) = convolved, 3;

        /// [`conv_transpose2d`](Self::conv_transpose2d) along one spatial axis.
        #[doc = example!(
            [[1, 2]],
            "x.conv_transpose1d(&x.unsqueeze(0)?, None, ConvTransposeOptions::default().stride(3))?",
            "[[1 2 0 2 4]]"
        )]
        conv_transpose1d(ConvTransposeOptions) = deconvolved, 1;

        /// The transpose of [`conv2d`](Self::conv2d): each input element adds a scaled copy of its
        /// kernels to the result. `weight` is `[channels, filters / groups, height, width]`, and
        /// `bias` is `[filters]`.
        ///
        /// The result has a channel for each filter, and along each spatial axis
        /// `(size - 1) * stride + dilation * (kernel - 1) + 1 - 2 * padding + output_padding` elements.
        ///
        /// # Errors
        /// If the shapes do not fit each other and the groups, a setting is out of its range, or the
        /// padding leaves nothing.
        #[doc = example!(
            [[[1, 2]]],
            "x.conv_transpose2d(&x.unsqueeze(0)?, None, ConvTransposeOptions::default())?",
            "[[[1 4 4]]]"
        )]
        #[doc(alias = "deconvolution")]
        conv_transpose2d(ConvTransposeOptions) = deconvolved, 2;

        /// [`conv_transpose2d`](Self::conv_transpose2d) along three spatial axes.
        #[doc = example!(
            [[[[1, 2]]]],
            "x.conv_transpose3d(&x.unsqueeze(0)?, None, ConvTransposeOptions::default().stride(2))?",
            "[[[[1 2 2 4]]]]"
        )]
        conv_transpose3d(ConvTransposeOptions) = deconvolved, 3;
    }

    pub(crate) fn convolved(
        &self,
        axes: usize,
        weight: &Self,
        bias: Option<&Self>,
        options: ConvOptions,
    ) -> Result<Self> {
        let ConvOptions { stride, padding, dilation, groups } = options;
        let (sizes, filters) = (self.spatial_sizes(axes)?, weight.split_in(groups, axes)?);
        let kernel = weight.shape()[2..].into();
        let windows =
            Sliding { kernel, stride, dilation, padding, ceil_mode: false }.over(sizes)?;
        let along = windows.iter().map(|window| {
            let (stride, dilation, padding) =
                (window.stride, window.dilation, window.before as isize);
            (ConvGeometry { stride, dilation, input_dilation: 1, padding }, window.count)
        });
        self.filtered(&filters, weight.shape(), bias, &along.collect::<Vec<_>>())
    }

    fn deconvolved(
        &self,
        axes: usize,
        weight: &Self,
        bias: Option<&Self>,
        options: ConvTransposeOptions,
    ) -> Result<Self> {
        let sizes = self.spatial_sizes(axes)?;
        let filters = weight.split_in(options.groups, axes)?.transpose(1, 2)?.flip([3, 4, 5])?;
        let kernel = PerAxis::from(&weight.shape()[2..]).sizes("kernel size", axes, 1)?;
        let stride = options.stride.sizes("stride", axes, 1)?;
        let dilation = options.dilation.sizes("dilation", axes, 1)?;
        let padding = options.padding.sizes("padding", axes, 0)?;
        let extra = options.output_padding.sizes("output padding", axes, 0)?;
        ensure!(!sizes.contains(&0), Shape, "the spatial sizes {sizes:?} must not be 0");

        let along = |axis: usize| {
            ensure!(
                extra[axis] < stride[axis].max(dilation[axis]),
                Argument,
                "the output padding {extra:?} must be less than the stride {stride:?} or the \
                 dilation {dilation:?}"
            );
            let reach = (kernel[axis] - 1).saturating_mul(dilation[axis]);
            let spread = (sizes[axis] - 1).saturating_mul(stride[axis]);
            let whole = spread.saturating_add(reach).saturating_add(extra[axis] + 1);
            let count = whole.saturating_sub(2 * padding[axis]);
            ensure!(count > 0, Shape, "the padding {padding:?} leaves nothing of {whole} elements");
            let padding = reach as isize - padding[axis] as isize;
            let (dilation, input_dilation) = (dilation[axis], stride[axis]);
            Ok((ConvGeometry { stride: 1, dilation, input_dilation, padding }, count))
        };
        self.filtered(
            &filters,
            weight.shape(),
            bias,
            &(0..axes).map(along).collect::<Result<Vec<_>>>()?,
        )
    }

    /// A weight with `axes` spatial axes on the core's six, its first axis split into `groups`.
    fn split_in(&self, groups: usize, axes: usize) -> Result<Self> {
        let shape = self.shape();
        ensure!(shape.len() == axes + 2, Shape, "the weight {shape:?} must have {} axes", axes + 2);
        ensure!(groups > 0, Argument, "there must be at least one group");
        ensure!(
            shape[0] > 0 && shape[0].is_multiple_of(groups),
            Shape,
            "the first axis of the weight {shape:?} does not split into {groups} groups"
        );
        self.reshaped(&six_axes([groups, shape[0] / groups, shape[1]], &shape[2..]))
    }

    /// The result from `filters` on six axes, which the user gave in the shape `given`, and from the
    /// geometry and the output size `along` each spatial axis.
    fn filtered(
        &self,
        filters: &Self,
        given: &[usize],
        bias: Option<&Self>,
        along: &[(ConvGeometry, usize)],
    ) -> Result<Self> {
        let (shape, axes) = (self.shape(), along.len());
        let [groups, each, channels] = [0, 1, 2].map(|axis| filters.shape()[axis]);
        let (leading, sizes) = shape.split_at(shape.len() - axes);
        let (batch, found) = leading.split_at(leading.len() - 1);
        ensure!(
            found == [groups * channels],
            Shape,
            "the weight {given:?} in {groups} groups takes {} channels, but the input {shape:?} has {}",
            groups * channels,
            found[0]
        );
        let outputs = groups * each;
        let biases = bias.map_or(&[outputs][..], Self::shape).to_vec();
        ensure!(biases == [outputs], Shape, "the bias has the shape {biases:?}, not [{outputs}]");

        let (mut geometries, mut counts) = ([ConvGeometry::PLAIN; 3], [1; 3]);
        for (axis, &(geometry, count)) in (3 - axes..).zip(along) {
            (geometries[axis], counts[axis]) = (geometry, count);
        }
        let input = self.reshaped(&six_axes([batch.iter().product(), groups, channels], sizes))?;
        let result_shape = [batch, &[outputs], &counts[3 - axes..]].concat();
        let bias = bias.map(|bias| bias.laid_along(0, axes + 1)).transpose()?;
        let terms = filters.numel() / outputs.max(1);
        Self::checked_contraction([self, filters], terms, bias.as_ref(), &|dtype| {
            input.correlated_by_phase(filters, geometries, counts, dtype)?.reshaped(&result_shape)
        })
    }

    /// The core's [`Conv`](twinsor_core::op::Conv), on its six axes, with `counts` outputs along the
    /// spatial ones.
    pub(crate) fn correlated(
        &self,
        weight: &Self,
        geometries: [ConvGeometry; 3],
        counts: [usize; 3],
        dtype: DType,
    ) -> Result<Self> {
        let sums = Self::from_raw(self.raw().conv(weight.raw(), geometries, counts, dtype)?);
        Ok(sums.recorded([self, weight], |_| gradient::conv(self, weight, geometries)))
    }
}

fn six_axes(leading: [usize; 3], spatial: &[usize]) -> Shape {
    [&leading, &[1; 3][spatial.len()..], spatial].concat().into()
}
