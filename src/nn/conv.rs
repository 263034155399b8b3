//! Convolutions and transposed convolutions with learned filters.

use twinsor_core::dtype::widened;
use twinsor_core::{Site, ensure};

use super::{BatchNorm, Init, Layer, module};
use crate::{ConvOptions, ConvTransposeOptions, Param, PerAxis, Result, Tensor, no_grad};

macro_rules! convolutions {
    ($options:ty, $layout:literal, $leading:expr; $($name:ident = $op:ident, $axes:literal;)*) => {$(
        #[doc = concat!("[`Tensor::", stringify!($op), "`] with learned filters and a bias.")]
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub struct $name {
            #[doc = $layout]
            pub weight: Param,
            /// `[outputs]`.
            pub bias: Option<Param>,
            /// The stride, the padding and the like.
            pub options: $options,
        }

        module!($name { weight, bias; options });

        impl $name {
            /// A layer from `inputs` channels to `outputs`. Its weight and bias are uniform within
            /// `1 / sqrt(n)` of 0, where `n` is the product of the weight's sizes after the first.
            ///
            /// # Errors
            /// If the groups do not divide the channels, a kernel size is 0, or the dtype is no
            /// float.
            #[track_caller]
            pub fn new(
                inputs: usize,
                outputs: usize,
                kernel_size: impl Into<PerAxis>,
                options: $options,
                init: &Init,
            ) -> Result<Self> {
                let _call = Site::enter(concat!(stringify!($name), "::new"));
                let kernel = kernel_size.into().sizes("kernel size", $axes, 1)?;
                let (weight, bias) =
                    filters($leading(inputs, outputs), options.groups, &kernel, outputs, init)?;
                Ok(Self { weight, bias: Some(bias), options })
            }

            /// The layer without its bias, as before a batch norm.
            #[must_use]
            pub fn without_bias(self) -> Self {
                Self { bias: None, ..self }
            }
        }

        impl Layer for $name {
            fn forward(&self, x: &Tensor) -> Result<Tensor> {
                x.$op(&self.weight.get(), self.bias.as_ref().map(Param::get).as_ref(), self.options)
            }
        }
    )*};
}

convolutions! {
    ConvOptions, "`[outputs, inputs / groups, kernel..]`.", |inputs, outputs| [outputs, inputs];
    Conv1d = conv1d, 1;
    Conv2d = conv2d, 2;
    Conv3d = conv3d, 3;
}

convolutions! {
    ConvTransposeOptions, "`[inputs, outputs / groups, kernel..]`.", |inputs, outputs| [inputs, outputs];
    ConvTranspose1d = conv_transpose1d, 1;
    ConvTranspose2d = conv_transpose2d, 2;
    ConvTranspose3d = conv_transpose3d, 3;
}

macro_rules! folds {
    ($($name:ident),*) => {$(
        impl $name {
            /// A new layer that gives what this one and then `norm` give in eval mode. It is
            /// computed in f32 or better, and rounded once. It is frozen if this one is.
            ///
            /// # Errors
            /// If `norm` has another number of channels, or is on another device.
            #[doc(alias = "fuse_conv_bn_eval")]
            #[track_caller]
            pub fn fold(&self, norm: &BatchNorm) -> Result<Self> {
                let _call = Site::enter(concat!(stringify!($name), "::fold"));
                let (weight, bias) = no_grad(|| folded(&self.weight, self.bias.as_ref(), norm))?;
                Ok(Self { weight, bias: Some(bias), options: self.options })
            }
        }
    )*};
}

folds!(Conv1d, Conv2d, Conv3d);

/// A weight whose first axis has the `whole` of one side's channels and whose second has a group's
/// share of the other's, and a bias.
fn filters(
    [whole, shared]: [usize; 2],
    groups: usize,
    kernel: &[usize],
    outputs: usize,
    init: &Init,
) -> Result<(Param, Param)> {
    ensure!(
        groups > 0 && whole.is_multiple_of(groups) && shared.is_multiple_of(groups),
        Argument,
        "{groups} groups do not divide both {whole} and {shared} channels"
    );
    let shape = [&[whole, shared / groups], kernel].concat();
    let fan = shape[1..].iter().fold(1, |fan, &size| size.saturating_mul(fan));
    Ok((init.for_fan(&shape, fan)?, init.for_fan(&[outputs], fan)?))
}

fn folded(weight: &Param, bias: Option<&Param>, norm: &BatchNorm) -> Result<(Param, Param)> {
    let (shape, channels, dtype) = (weight.shape(), norm.running_mean.shape(), weight.dtype());
    ensure!(
        shape.len() > 2 && channels == shape[..1],
        Shape,
        "the norm has {channels:?} channels, but the filters are {shape:?}"
    );
    let wide = |param: &Param| param.get().to_dtype(widened(dtype));
    let scale = (wide(&norm.running_var) + norm.eps).sqrt().reciprocal();
    let scale = norm.weight.iter().fold(scale, |scale, gain| scale * wide(gain));
    let shift = bias.iter().fold(-wide(&norm.running_mean), |shift, bias| shift + wide(bias));
    let shift = norm.bias.iter().fold(shift * &scale, |shift, bias| shift + wide(bias));
    let stored = |value: Tensor| {
        // Until it is computed, it would keep the old weight's memory.
        let value = value.to_dtype(dtype);
        value.realize()?;
        Param::new(value)
    };
    let filters = stored(wide(weight) * scale.laid_along(0, shape.len())?)?;
    let shifted = bias.or(norm.bias.as_ref()).unwrap_or(weight);
    Ok((filters.with_status_of(weight), stored(shift)?.with_status_of(shifted)))
}
