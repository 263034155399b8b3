//! Reading images between their pixels.

mod deform;
mod gradient;
mod grid;
mod interpolate;
mod regions;
mod taps;

pub use self::grid::{GridPadding, GridSampleOptions};
pub use self::interpolate::{InterpolateOptions, Interpolation, Resize, ScaleFactor};
pub use self::regions::{CropOptions, RoiAlignOptions};
