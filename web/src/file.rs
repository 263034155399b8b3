//! Reading the browser's files, which are downloads or lie on the visitor's disk.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io;

use js_sys::Uint8Array;
use serde::de::DeserializeOwned;
use serde_json::json;
use twinsor::io::ByteSource;
use wasm_bindgen::JsValue;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Blob, File};

use crate::error::{Error, Result};
use crate::listener::Listener;

/// Small files in memory, by their names.
pub struct Folder(pub BTreeMap<String, Vec<u8>>);

impl Folder {
    pub async fn read(files: &[File]) -> Result<Self> {
        let mut folder = BTreeMap::new();
        for file in files {
            folder.insert(file.name(), bytes(file).await?);
        }
        Ok(Self(folder))
    }

    pub fn config<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let bytes = self.0.get(name).ok_or_else(|| Error::file(&format!("{name} is missing")))?;
        Ok(twinsor_models::parse_config(name, bytes)?)
    }
}

/// A file that is read in pieces, so that it may be larger than this module's memory. The listener
/// hears how many bytes have been read.
pub struct Pieces {
    file: File,
    name: String,
    listener: Listener,
    done: Cell<u64>,
}

impl Pieces {
    pub fn new(file: File, listener: Listener) -> Self {
        Self { name: file.name(), file, listener, done: Cell::new(0) }
    }

    async fn piece(&self, offset: u64, length: usize) -> Result<Vec<u8>, JsValue> {
        let (start, end) = (offset as f64, offset as f64 + length as f64);
        let piece = bytes(&self.file.slice_with_f64_and_f64(start, end)?).await?;
        self.done.set(self.size().min(self.done.get() + length as u64));
        self.listener.tell(json!({ "done": self.done.get(), "total": self.size() })).await?;
        Ok(piece)
    }
}

impl ByteSource for Pieces {
    fn name(&self) -> &str {
        &self.name
    }

    fn size(&self) -> u64 {
        self.file.size() as u64
    }

    async fn read(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let describe = |thrown| String::from(js_sys::Error::from(thrown).message());
        self.piece(offset, length).await.map_err(|thrown| io::Error::other(describe(thrown)))
    }
}

pub async fn bytes(blob: &Blob) -> Result<Vec<u8>, JsValue> {
    Ok(Uint8Array::new(&JsFuture::from(blob.array_buffer()).await?).to_vec())
}
