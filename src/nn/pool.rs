//! The pools as layers, which hold their settings so that a [`Sequential`](super::Sequential) can
//! list them.

use super::{Layer, module};
use crate::{AvgPoolOptions, MaxPoolOptions, PerAxis, Result, Tensor};

macro_rules! pools {
    ($($name:ident = $op:ident($size:ident $(, $options:ident: $type:ty)?);)*) => {$(
        #[doc = concat!("[`Tensor::", stringify!($op), "`] as a layer.")]
        #[derive(Clone, Copy, Debug)]
        pub struct $name {
            $size: PerAxis,
            $($options: $type,)?
        }

        module!($name { ; $size $(, $options)? });

        impl $name {
            /// A pool with these settings, which are checked when it runs.
            pub fn new($size: impl Into<PerAxis> $(, $options: $type)?) -> Self {
                Self { $size: $size.into() $(, $options)? }
            }
        }

        impl Layer for $name {
            fn forward(&self, x: &Tensor) -> Result<Tensor> {
                x.$op(self.$size $(, self.$options)?)
            }
        }
    )*};
}

pools! {
    MaxPool1d = max_pool1d(kernel_size, options: MaxPoolOptions);
    MaxPool2d = max_pool2d(kernel_size, options: MaxPoolOptions);
    MaxPool3d = max_pool3d(kernel_size, options: MaxPoolOptions);
    AvgPool1d = avg_pool1d(kernel_size, options: AvgPoolOptions);
    AvgPool2d = avg_pool2d(kernel_size, options: AvgPoolOptions);
    AvgPool3d = avg_pool3d(kernel_size, options: AvgPoolOptions);
    AdaptiveMaxPool1d = adaptive_max_pool1d(output_size);
    AdaptiveMaxPool2d = adaptive_max_pool2d(output_size);
    AdaptiveMaxPool3d = adaptive_max_pool3d(output_size);
    AdaptiveAvgPool1d = adaptive_avg_pool1d(output_size);
    AdaptiveAvgPool2d = adaptive_avg_pool2d(output_size);
    AdaptiveAvgPool3d = adaptive_avg_pool3d(output_size);
}
