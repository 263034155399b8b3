//! Telling the page how a long call goes. `page/protocol.d.ts` has the shapes of the events.

use js_sys::{JSON, Promise};
use serde_json::Value;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

#[wasm_bindgen]
extern "C" {
    /// The page's end of one call.
    #[wasm_bindgen(typescript_type = "{ hear(event: unknown): Promise<boolean> }")]
    pub type Listener;

    #[wasm_bindgen(method)]
    fn hear(this: &Listener, event: JsValue) -> Promise;
}

impl Listener {
    /// Whether the page wants the call to go on after `event`.
    pub async fn tell(&self, event: Value) -> Result<bool, JsValue> {
        Ok(JsFuture::from(self.hear(plain(&event)?)).await?.is_truthy())
    }
}

/// `value` as plain data, which can be sent from a worker.
pub fn plain(value: &Value) -> Result<JsValue, JsValue> {
    JSON::parse(&value.to_string())
}
