//! Where a model gets its parameters.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use twinsor::io::TensorFile;
use twinsor::{DType, Device, Tensor};

use crate::{Error, Result};

/// A checkpoint's parameters, to be loaded in one dtype onto one device.
#[derive(Clone, Debug)]
pub struct Weights {
    file: Arc<TensorFile>,
    prefix: String,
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
        let file = Arc::new(TensorFile::open(path)?);
        Ok(Self { file, prefix: String::new(), dtype, device: device.clone() })
    }

    /// The parameters of a submodule: those whose names go on with `name` and a dot.
    pub(crate) fn at(&self, name: impl Display) -> Self {
        Self { prefix: format!("{}{name}.", self.prefix), ..self.clone() }
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.file.contains(&format!("{}{name}", self.prefix))
    }

    /// Loads a parameter, which must have `shape`.
    pub(crate) fn get(&self, name: &str, shape: &[usize]) -> Result<Tensor> {
        let name = format!("{}{name}", self.prefix);
        let entry = self.file.entry(&name)?;
        let fault = if entry.shape() != shape {
            format!("has the shape {:?}, but the config asks for {shape:?}", entry.shape())
        } else if entry.dtype().is_some_and(|dtype| !dtype.is_float()) {
            format!("is stored as {}: quantized models are not supported", entry.stored_dtype())
        } else {
            return Ok(self.file.load_as(&name, self.dtype, &self.device)?);
        };
        Err(Error::Weights(format!("the parameter `{name}` {fault}")))
    }
}
