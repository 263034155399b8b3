//! Tiny networks against the answers of transformers and timm. `scripts/make_tiny_*.py` made both.

mod adapters;
mod awaiting;
mod bert;
#[path = "../../../tests/common/mod.rs"]
mod common;
mod gpt2;
mod llama;
mod pooling;
mod resnet;
#[path = "../../../tests/common/source.rs"]
mod source;
#[cfg(feature = "text")]
mod text;
mod training;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::Value;
use twinsor::io::TensorFile;
use twinsor::{DType, Device, Tensor};
use twinsor_models::{Result, Weights, read_config};

type Tensors = BTreeMap<String, Tensor>;

/// The name of a tiny model's folder.
#[derive(Clone, Copy)]
struct Fixture(&'static str);

impl Fixture {
    fn file(self, name: &str) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(self.0).join(name)
    }

    fn config<T: DeserializeOwned>(self) -> Result<T> {
        read_config(self.file("config.json"))
    }

    /// The config with one setting changed, and with the byte order mark that some editors write.
    fn config_with<T: DeserializeOwned>(self, setting: &str, value: Value) -> Result<T> {
        let mut config: Value = self.config()?;
        config[setting] = value;
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("\u{feff}{config}")).unwrap();
        read_config(file)
    }

    fn weights(self, dtype: DType, device: &Device) -> Result<Weights> {
        Weights::open(self.file("model.safetensors"), dtype, device)
    }

    fn checkpoint(self) -> Result<TensorFile> {
        Ok(TensorFile::open(self.file("model.safetensors"))?)
    }

    fn answers(self, device: &Device) -> Result<Tensors> {
        Ok(TensorFile::open(self.file("answers.safetensors"))?.load_all(device)?)
    }
}

#[track_caller]
fn assert_close(got: &Tensor, expected: &Tensor, tolerance: f32) -> Result<()> {
    assert_eq!(got.shape(), expected.shape());
    let (device, got) = (got.device(), got.to_dtype(DType::F32).to_vec::<f32>()?);
    for (at, (got, expected)) in got.into_iter().zip(expected.to_vec::<f32>()?).enumerate() {
        assert!((got - expected).abs() <= tolerance, "{device} at {at}: {got}, not {expected}");
    }
    Ok(())
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T>, cause: &str) {
    let error = outcome.err().map(|error| error.to_string());
    assert!(error.as_ref().is_some_and(|error| error.contains(cause)), "{cause}: {error:?}");
}

/// A private reference device. Each op is one launch there, whatever a driver would make of it.
fn counting_device() -> Result<Device> {
    Ok(Device::builder("cpu").fusion(true).build()?)
}

/// The launches that it takes to compute what `work` returns.
fn launches(device: &Device, work: impl FnOnce() -> Result<Tensor>) -> Result<u64> {
    let before = device.stats().launches;
    work()?.realize()?;
    Ok(device.stats().launches - before)
}
