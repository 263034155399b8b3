//! Tensor files: safetensors and GGUF, whole or in shards, and with the feature `numpy`, `.npy` and `.npz`.
//!
//! ```
//! use std::collections::BTreeMap;
//! use twinsor::io::{TensorFile, save_safetensors};
//! use twinsor::{Device, Tensor};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("model.safetensors");
//! let bias = Tensor::new([0.5f32, 1.5], &Device::cpu())?;
//! save_safetensors(&path, [("bias", &bias)], &BTreeMap::new())?;
//!
//! let file = TensorFile::open(&path)?;
//! assert_eq!(file.entry("bias")?.shape(), [2]);
//! assert_eq!(file.load("bias", &Device::best()?)?.to_vec::<f32>()?, [0.5, 1.5]);
//! # Ok::<(), twinsor::Error>(())
//! ```

mod contents;
pub(crate) mod disk;
pub(crate) mod drafts;
mod entry;
mod file;
mod gguf;
mod index;
mod journal;
#[cfg(feature = "numpy")]
mod literal;
mod lock;
#[cfg(feature = "numpy")]
mod npy;
#[cfg(feature = "numpy")]
mod npz;
mod pieces;
mod safetensors;
mod saved;
mod shards;
mod staging;

pub use self::entry::Entry;
pub use self::file::TensorFile;
pub use self::gguf::MetadataValue;
#[cfg(feature = "numpy")]
pub use self::npy::{load_npy, load_npy_complex, save_npy, save_npy_complex};
#[cfg(feature = "numpy")]
pub use self::npz::{save_npz, save_npz_compressed};
pub use self::safetensors::{save_safetensors, save_safetensors_complex};
pub use self::shards::save_safetensors_sharded;
pub use crate::interop::ByteSource;

const NPY_SIGNATURE: &[u8] = b"\x93NUMPY";
