//! Real numbers as 8-bit integers, and weights in quantized blocks; and the products of both.

mod matrix;
mod packing;
mod product;
mod quantize;

pub use self::matrix::QuantizedMatrix;
pub use self::product::QuantizedOptions;
pub use self::quantize::Quantization;
