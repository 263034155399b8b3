//! What the workers of the browser demo compute. `page/worker.js` is the only caller.
//!
//! Each part of the page has a worker of its own, and so its own copy of this module and its own
//! device. A worker holds one model for its life: the page frees a model by ending its worker.

mod chat;
mod check;
mod error;
mod file;
mod listener;
mod search;

use wasm_bindgen::prelude::*;

pub use self::chat::Conversation;
pub use self::check::check;
pub use self::search::Embedder;

/// Has a panic throw its message. A bare trap then means that an allocation failed.
#[wasm_bindgen(start)]
fn start() {
    std::panic::set_hook(Box::new(|panic| wasm_bindgen::throw_str(&panic.to_string())));
}
