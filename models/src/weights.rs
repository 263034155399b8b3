//! Where a model gets its parameters.

use std::path::Path;
use std::sync::Arc;

use twinsor::io::TensorFile;
use twinsor::nn::Init;
use twinsor::{DType, Device};

use crate::{Error, Result};

/// A checkpoint's parameters, to be loaded in one dtype onto one device.
#[derive(Clone, Debug)]
pub struct Weights {
    file: Arc<TensorFile>,
    dtype: DType,
    device: Device,
}

impl Weights {
    /// Opens a checkpoint, as [`TensorFile::open`] does. The model will compute in `dtype`,
    /// whichever float its parameters are stored as.
    ///
    /// # Errors
    /// If the checkpoint cannot be opened, or `dtype` is no float.
    pub fn open(path: impl AsRef<Path>, dtype: DType, device: &Device) -> Result<Self> {
        if !dtype.is_float() {
            return Err(Error::Config(format!("a model computes in floats, not in {dtype}")));
        }
        Ok(Self { file: Arc::new(TensorFile::open(path)?), dtype, device: device.clone() })
    }

    pub(crate) fn dtype(&self) -> DType {
        self.dtype
    }

    pub(crate) fn device(&self) -> &Device {
        &self.device
    }

    /// Makes the parameters of a model that is about to be filled.
    pub(crate) fn init(&self) -> Init {
        Init::new(self.dtype, &self.device, 0)
    }

    pub(crate) fn file(&self) -> &TensorFile {
        &self.file
    }
}
