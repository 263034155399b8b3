//! The ops that networks and image pipelines are built from, as [`Tensor`](crate::Tensor) methods.
//!
//! Three methods here reach down to the raw tensor: `correlated`, `attended` and `first_maximum`.
//! Everything else is composed from `Tensor` methods, in a way whose derivative is PyTorch's: a
//! value that a choice discards is kept finite, so that its zero gradient does not turn into NaN.
//!
//! Nothing here reads from the device, and positions are i32, so that no op needs a dtype that its
//! operands do not have.

mod attention;
mod class_loss;
mod conv;
mod grid;
mod interpolate;
mod loss;
mod norm;
mod patches;
mod phases;
mod pool;
mod pool_adaptive;
mod pool_max;
mod quantize;
mod quantized_product;
mod regions;
mod settings;
mod shapes;
mod shuffle;
mod taps;
mod tokens;
mod window;

pub(crate) use self::attention::Scoring;
pub use self::attention::{AttentionOptions, Causal};
pub use self::class_loss::CrossEntropyOptions;
pub use self::conv::{ConvOptions, ConvTransposeOptions};
pub use self::grid::{GridPadding, GridSampleOptions};
pub use self::interpolate::{InterpolateOptions, Interpolation, Resize, ScaleFactor};
pub use self::loss::{KlDivOptions, Reduction};
pub use self::norm::{LocalResponseOptions, RunningStats};
pub use self::patches::PatchOptions;
pub use self::pool::AvgPoolOptions;
pub use self::pool_max::{MaxPoolOptions, MaxUnpoolOptions};
pub use self::quantize::Quantization;
pub use self::quantized_product::QuantizedOptions;
pub use self::regions::{CropOptions, RoiAlignOptions};
pub use self::settings::{Padding, PerAxis};
pub use self::tokens::RotaryPairs;
