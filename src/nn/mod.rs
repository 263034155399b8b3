//! Layers, and the [`Module`] trait that makes a network of them. `docs/training.md` is the guide.
//!
//! ```
//! use twinsor::nn::{self, Init, Layer, Linear, Module};
//! use twinsor::{DType, Device, Result, Tensor};
//!
//! struct Net {
//!     hidden: Linear,
//!     head: Linear,
//! }
//!
//! nn::module!(Net { hidden, head });
//!
//! impl Layer for Net {
//!     fn forward(&self, x: &Tensor) -> Result<Tensor> {
//!         let x = self.hidden.forward(x)?.relu();
//!         self.head.forward(&x)
//!     }
//! }
//!
//! let device = Device::cpu();
//! let init = Init::new(DType::F32, &device, 7);
//! let net = Net { hidden: Linear::new(4, 16, &init)?, head: Linear::new(16, 2, &init)? };
//! assert_eq!(net.forward(&Tensor::ones([3, 4], DType::F32, &device)?)?.shape(), [3, 2]);
//! assert_eq!(net.state_dict()?["head.weight"].shape(), [2, 16]);
//! # Ok::<(), twinsor::Error>(())
//! ```
//!
//! Parameters have PyTorch's names, layouts and initial distributions, so its checkpoints load.
//! A layer is a handle: a clone shares its parameters, its statistics and its mode.
//!
//! Activations and losses hold nothing, so they are [`Tensor`](crate::Tensor) methods, such as
//! [`relu`](crate::Tensor::relu), [`cross_entropy`](crate::Tensor::cross_entropy) and
//! [`mse_loss`](crate::Tensor::mse_loss).

mod attention;
mod cache;
mod checkpointed;
mod containers;
mod conv;
mod count;
mod dropout;
mod embedding;
pub(crate) mod hooks;
mod init;
mod linear;
mod lora;
mod lstm_cell;
mod macros;
mod module;
mod norm;
pub(crate) mod parts;
mod pool;
mod recurrent;
mod sequential;
pub(crate) mod state;
mod summary;

pub use self::attention::MultiheadAttention;
pub use self::cache::KvCache;
pub use self::checkpointed::Checkpointed;
pub use self::conv::{Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d};
pub use self::dropout::Dropout;
pub use self::embedding::Embedding;
pub use self::hooks::{StateHook, StoredState};
pub use self::init::{Fan, Init, Initializer};
pub use self::linear::Linear;
pub use self::lora::{Lora, LoraOptions};
pub use self::lstm_cell::{LstmCell, LstmCellOptions, QuantizedLstmCell};
#[doc(hidden)]
pub use self::macros::clone_probe;
pub use self::module::{Layer, Module};
pub use self::norm::{BatchNorm, GroupNorm, LayerNorm, RmsNorm};
pub use self::parts::{Buffer, Mode, Shared, Submodule, Visitor};
pub use self::pool::{
    AdaptiveAvgPool1d, AdaptiveAvgPool2d, AdaptiveAvgPool3d, AdaptiveMaxPool1d, AdaptiveMaxPool2d,
    AdaptiveMaxPool3d, AvgPool1d, AvgPool2d, AvgPool3d, MaxPool1d, MaxPool2d, MaxPool3d,
};
pub use self::recurrent::{Gru, Lstm, LstmState, RecurrentOptions, Rnn};
pub use self::sequential::Sequential;
pub use self::state::{LoadOptions, Unmatched};
pub use self::summary::Summary;
#[doc(inline)]
pub use crate::__module as module;
