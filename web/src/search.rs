//! The embeddings that the search compares.

use serde::Deserialize;
use serde_json::json;
use tokenizers::{PaddingParams, Tokenizer, TruncationParams};
use twinsor::io::TensorFile;
use twinsor::{DType, Device, Tensor};
use twinsor_models::Weights;
use twinsor_models::bert::Bert;
use wasm_bindgen::prelude::*;
use web_sys::File;

use crate::error::{Error, Result};
use crate::file::{self, Folder};
use crate::listener::plain;

/// A BERT that embeds a sentence as the normalised mean of its tokens' states, as MiniLM does.
#[wasm_bindgen]
pub struct Embedder {
    bert: Bert,
    tokenizer: Tokenizer,
    device: Device,
}

/// From `sentence_bert_config.json`.
#[derive(Deserialize)]
struct TextConfig {
    max_seq_length: usize,
}

#[wasm_bindgen]
impl Embedder {
    /// Loads `checkpoint` onto the device of `spec`, with sentence-transformers' other `files`.
    pub async fn load(spec: String, checkpoint: File, files: Vec<File>) -> Result<Embedder> {
        let folder = Folder::read(&files).await?;
        let TextConfig { max_seq_length } = folder.config("sentence_bert_config.json")?;
        let truncation = TruncationParams { max_length: max_seq_length, ..Default::default() };
        let mut tokenizer: Tokenizer = folder.config("tokenizer.json")?;
        tokenizer.with_padding(Some(PaddingParams::default()));
        tokenizer
            .with_truncation(Some(truncation))
            .map_err(|cause| Error::file(&cause.to_string()))?;

        let device = Device::open_async(&spec).await?;
        let file = TensorFile::from_bytes(&checkpoint.name(), file::bytes(&checkpoint).await?)?;
        let weights = Weights::new(file, DType::F32, &device)?;
        let bert = Bert::load(&folder.config("config.json")?, &weights)?;
        device.synchronize_async().await?;
        Ok(Self { bert, tokenizer, device })
    }

    /// The embedding of each of `sentences`, which run as one batch, and whether it was too long to
    /// be read whole.
    pub async fn embed(&self, sentences: Vec<String>) -> Result<JsValue> {
        let encodings = self.tokenizer.encode_batch(sentences, true);
        let encodings = encodings.map_err(|cause| Error::input(&cause.to_string()))?;
        let (mut tokens, mut mask) = (Vec::new(), Vec::new());
        for encoding in &encodings {
            tokens.extend(encoding.get_ids());
            mask.extend(encoding.get_attention_mask().iter().map(|&seen| seen != 0));
        }
        let tokens = Tensor::from_slice::<u32>(&tokens, (encodings.len(), ..), &self.device)?;
        let mask = Tensor::from_slice(&mask, tokens.shape(), &self.device)?;
        let embeddings = self.bert.embed(&tokens, &mask)?;
        let values = embeddings.to_vec_async::<f32>().await?;

        let rows = values.chunks(embeddings.size(1)?).zip(&encodings).map(|(vector, encoding)| {
            json!({ "vector": vector, "isCut": !encoding.get_overflowing().is_empty() })
        });
        Ok(plain(&rows.collect())?)
    }
}
