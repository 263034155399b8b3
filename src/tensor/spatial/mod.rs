//! What convolutions, pooling and resampling share: spatial axes, their settings, and sliding windows.

mod settings;
pub(super) mod shapes;
pub(super) mod window;

pub use self::settings::{Padding, PerAxis};
