//! Real numbers as 8-bit integers, and their products.

mod product;
mod quantize;

pub use self::product::QuantizedOptions;
pub use self::quantize::Quantization;
