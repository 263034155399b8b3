//! The chat.

use serde_json::{Value, json};
use twinsor::io::TensorFile;
use twinsor::{BlockFormat, DType, Device};
use twinsor_models::Weights;
use twinsor_models::decoding::Sampler;
use twinsor_models::llama::{Config, Llama};
use twinsor_models::text::{Chat, End, Message, Reply, Role, Tokenizer};
use wasm_bindgen::prelude::*;
use web_sys::File;

use crate::error::{Error, Result};
use crate::file::{self, Folder, Pieces};
use crate::listener::{Listener, plain};

/// A model of the Llama family, and what has been said to it.
#[wasm_bindgen]
pub struct Conversation {
    llama: &'static Llama,
    tokenizer: &'static Tokenizer,
    chat: Chat<'static>,
    /// The system prompt and the temperature that `chat` has.
    settings: (String, f64),
    weight_bytes: u64,
}

#[wasm_bindgen]
impl Conversation {
    /// Loads `checkpoint` onto the device of `spec`, with at most 4 or 8 `bits` for each weight, or
    /// else as it is stored. It is a GGUF file, unless transformers' other `files` come with it.
    pub async fn load(
        spec: String,
        checkpoint: File,
        files: Vec<File>,
        bits: u32,
        listener: Listener,
    ) -> Result<Conversation> {
        let is_gguf = files.is_empty();
        if is_gguf && file::bytes(&checkpoint.slice_with_i32_and_i32(0, 4)?).await? != b"GGUF" {
            return Err(Error::file(&format!("{} is not a GGUF file", checkpoint.name())));
        }
        let source = Pieces::new(checkpoint, listener);
        let file = TensorFile::open_async(&source).await?;
        let (config, tokenizer) = if is_gguf {
            (Config::from_gguf_async(&file, &source).await?, Tokenizer::from_gguf(&file)?)
        } else {
            let folder = Folder::read(&files).await?;
            (folder.config("config.json")?, Tokenizer::from_files(&folder.0)?)
        };
        let format = match bits {
            4 => Some(BlockFormat::Q4_0),
            8 => Some(BlockFormat::Q8_0),
            _ => None,
        };
        let device = Device::open_async(&spec).await?;
        let weights = Weights::new(file, DType::F32, &device)?.quantized(format);
        let llama = Llama::load_async(&config, &weights, &source).await?;
        // WebGPU reports a lack of memory later than the call that caused it.
        device.synchronize_async().await?;

        // A chat borrows these two, which last as long as the worker anyway.
        let (llama, tokenizer) = (&*Box::leak(Box::new(llama)), &*Box::leak(Box::new(tokenizer)));
        let chat = Chat::new(llama, tokenizer, Sampler::greedy());
        let settings = (String::new(), 0.0);
        Ok(Self { llama, tokenizer, chat, settings, weight_bytes: weights.bytes() })
    }

    /// What the page says of the model.
    pub fn about(&self) -> Result<JsValue> {
        let has_template = self.tokenizer.has_chat_template();
        Ok(plain(&json!({ "bytes": self.weight_bytes, "hasTemplate": has_template }))?)
    }

    /// Forgets what has been said.
    pub fn clear(&mut self) {
        self.chat = Chat::new(self.llama, self.tokenizer, Sampler::greedy());
        self.settings = (String::new(), 0.0);
    }

    /// Replies to `prompt` in up to `limit` tokens. The listener hears each, and may stop the reply.
    /// An empty `system` prompt is the model's own, and a `temperature` of 0 is greedy.
    pub async fn reply(
        &mut self,
        prompt: String,
        system: String,
        temperature: f64,
        limit: usize,
        listener: Listener,
    ) -> Result<JsValue> {
        self.configure(system, temperature)?;
        let mut turn = self.chat.begin_reply(&prompt, limit)?;
        while let Some(text) = turn.next_async().await? {
            if !listener.tell(json!({ "text": text, "figures": figures(turn.reply()) })).await? {
                break;
            }
        }
        let reply = turn.finish();
        let end = match reply.end {
            End::Limit => "limit",
            End::ContextIsFull => "context",
            End::Stopped => "stopped",
            _ => "finished",
        };
        Ok(plain(&json!({ "end": end, "forgotten": reply.forgotten, "figures": figures(&reply) }))?)
    }

    /// Goes on with the same exchanges under these settings. Changing them costs the cache.
    fn configure(&mut self, system: String, temperature: f64) -> Result<()> {
        let settings = (system, temperature);
        if settings != self.settings {
            let mut chat = Chat::new(self.llama, self.tokenizer, sampler(temperature)?);
            if !settings.0.is_empty() {
                chat.push(Message::new(Role::System, &settings.0));
            }
            let said = self.chat.messages().iter().filter(|message| message.role != Role::System);
            said.for_each(|message| chat.push(message.clone()));
            (self.chat, self.settings) = (chat, settings);
        }
        Ok(())
    }
}

/// Draws as `twinsor chat` does by default.
fn sampler(temperature: f64) -> twinsor_models::Result<Sampler> {
    if temperature == 0.0 {
        return Ok(Sampler::greedy());
    }
    Sampler::top_k(40, temperature, js_sys::Math::random().to_bits())?.top_p(0.95)?.min_p(0.05)
}

fn figures(reply: &Reply) -> Value {
    json!({
        "tokens": reply.tokens,
        "seconds": reply.time.as_secs_f64(),
        "promptSeconds": reply.prompt_time.as_secs_f64(),
    })
}
