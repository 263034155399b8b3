//! The optional ops, built from required ones.
//!
//! These run wherever a backend declines an op. They keep a new backend small, and they give each
//! tuned kernel a different algorithm to be checked against.

mod attention;
mod conv;
mod distances;
mod factor;
mod fft;
mod map_batch;
mod map_reduce;
mod max_pool;
mod pieces;
mod quantized;
mod rows;
mod scatter_reduce;
mod search_sorted;
mod sparse_product;
mod weighted_gather;

pub(crate) use self::attention::{attention, attention_backward};
pub(crate) use self::conv::conv;
pub(crate) use self::distances::distances;
pub(crate) use self::factor::factor;
pub(crate) use self::fft::fft;
pub(crate) use self::map_batch::map_batch;
pub(crate) use self::map_reduce::map_reduce;
pub(crate) use self::max_pool::max_pool;
pub(crate) use self::quantized::{dequantize, quantized_matmul, row_ranges};
pub(crate) use self::rows::{normalize, softmax};
pub(crate) use self::scatter_reduce::scatter_reduce;
pub(crate) use self::search_sorted::search_sorted;
pub(crate) use self::sparse_product::sparse_product;
pub(crate) use self::weighted_gather::weighted_gather;
