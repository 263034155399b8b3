//! Pretrained networks, written against Twinsor's public API.
//!
//! Each reads the `config.json` and the parameter names that PyTorch's version of it saves. Each is
//! a [`Module`](twinsor::nn::Module): `new` makes one with random parameters, and `load` one with a
//! checkpoint's. Either can be run, trained, and saved for PyTorch. The examples of this package
//! download real weights and run them.
//!
//! Beside `opencl` and `wgpu`, two features are on by default: `hub` downloads models, and `text` has tokenizers
//! and chats.

pub mod adapter;
pub mod bert;
pub mod decoding;
mod error;
mod extras;
mod files;
mod folded;
pub mod gpt2;
#[cfg(all(feature = "hub", not(target_family = "wasm")))]
pub mod hub;
pub mod llama;
mod pooling;
mod projections;
pub mod resnet;
mod settings;
mod source;
mod stack;
#[cfg(feature = "text")]
pub mod text;
mod transformer;
mod weights;

pub use self::error::{Error, Result};
pub use self::files::Files;
pub use self::pooling::Pooling;
pub use self::settings::{parse_config, read_config};
pub use self::source::Source;
pub use self::weights::Weights;
