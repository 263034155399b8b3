//! From text to tokens and back, and conversations with a language model.
//!
//! ```no_run
//! use std::ops::ControlFlow;
//!
//! use twinsor::{DType, Device};
//! use twinsor_models::Weights;
//! use twinsor_models::decoding::Sampler;
//! use twinsor_models::llama::{Config, Llama};
//! use twinsor_models::text::{Chat, Tokenizer};
//!
//! let weights = Weights::open("model.gguf", DType::F16, &Device::best()?)?;
//! let tokenizer = Tokenizer::from_gguf(weights.file())?;
//! let llama = Llama::load(&Config::from_gguf(weights.file())?, &weights)?;
//! let mut chat = Chat::new(&llama, &tokenizer, Sampler::greedy());
//! chat.reply("Why is the sky blue?", 200, &mut |text| {
//!     print!("{text}");
//!     ControlFlow::Continue(())
//! })?;
//! # Ok::<(), twinsor_models::Error>(())
//! ```

mod chat;
mod folder;
mod gguf;
mod template;
mod tokenizer;

pub use self::chat::{Chat, End, Reply, Turn};
pub use self::template::{Message, Role};
pub use self::tokenizer::{Detokenizer, Tokenizer};
