//! Tensor files, by format.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/process.rs"]
mod process;
#[path = "../common/source.rs"]
mod source;

mod concurrent;
mod gguf;
#[cfg(target_os = "linux")]
mod memory;
mod numpy;
mod pieces;
mod safetensors;
mod samples;

use std::collections::BTreeMap;
use std::fs;
use std::panic::Location;
use std::path::PathBuf;

use tempfile::TempDir;
use twinsor::{DType, Device, Error, Result, Tensor};

const NO_METADATA: &BTreeMap<String, String> = &BTreeMap::new();

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    fn names(&self) -> Vec<String> {
        let files = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> =
            files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

fn values(tensor: &Tensor) -> Result<Vec<f64>> {
    tensor.to_device(&Device::cpu())?.to_dtype(DType::F64).to_vec()
}

#[track_caller]
fn refused<T>(result: Result<T>, cause: &str) -> Error {
    let Err(error) = result else { panic!("no error, but expected `{cause}`") };
    assert!(error.to_string().contains(cause), "{error}");
    assert_eq!(error.details().location().unwrap().file(), Location::caller().file());
    error
}
