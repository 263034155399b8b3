//! Where a model gets its parameters.

use std::path::Path;
use std::sync::Arc;

use twinsor::io::{ByteSource, Entry, TensorFile};
use twinsor::nn::Init;
use twinsor::{BlockFormat, DType, Device, Param, QuantizedMatrix, Tensor};

use crate::{Error, Result};

/// A checkpoint's parameters, to be loaded in one dtype onto one device.
#[derive(Clone, Debug)]
pub struct Weights {
    file: Arc<TensorFile>,
    dtype: DType,
    device: Device,
    format: Option<BlockFormat>,
}

impl Weights {
    /// Opens a checkpoint, as [`TensorFile::open`] does. The model will compute in `dtype`,
    /// whichever float its parameters are stored as.
    ///
    /// # Errors
    /// If the checkpoint cannot be opened, or `dtype` is no float.
    pub fn open(path: impl AsRef<Path>, dtype: DType, device: &Device) -> Result<Self> {
        Self::new(TensorFile::open(path)?, dtype, device)
    }

    /// The same for a checkpoint that is open.
    ///
    /// # Errors
    /// If `dtype` is no float.
    pub fn new(file: TensorFile, dtype: DType, device: &Device) -> Result<Self> {
        if !dtype.is_float() {
            return Err(Error::Config(format!("a model computes in floats, not in {dtype}")));
        }
        Ok(Self { file: Arc::new(file), dtype, device: device.clone(), format: None })
    }

    /// Has [`Llama::load`](crate::llama::Llama::load) quantize each matrix to `Q8_0` or `Q4_0`, unless it is stored
    /// in no more bytes already, or its rows are not whole blocks. Other models refuse such weights.
    #[must_use]
    pub fn quantized(self, format: impl Into<Option<BlockFormat>>) -> Self {
        Self { format: format.into(), ..self }
    }

    /// About the bytes that the parameters take on the device.
    pub fn bytes(&self) -> u64 {
        let bytes = |entry: &Entry| {
            let count: u64 = entry.shape().iter().map(|&size| size as u64).product();
            let block =
                self.format_of(entry).map(|format| [format.block_len(), format.block_bytes()]);
            let [len, bytes] = block.unwrap_or([1, self.dtype.bits() / 8]);
            count / len as u64 * bytes as u64
        };
        self.file.entries().map(|(_, entry)| bytes(entry)).sum()
    }

    /// How `entry` is quantized once it is loaded.
    fn format_of(&self, entry: &Entry) -> Option<BlockFormat> {
        let &[_, columns] = entry.shape() else { return None };
        let wanted = self.format.filter(|format| columns.is_multiple_of(format.block_len()));
        let formats = entry.block_format().into_iter().chain(wanted);
        formats.min_by_key(|format| 256 / format.block_len() * format.block_bytes())
    }

    /// The shape of a stored tensor, if that can be loaded as weights.
    pub(crate) fn shape_of(&self, name: &str) -> Result<&[usize]> {
        let entry = self.file.entry(name)?;
        if entry.block_format().is_none() && !entry.dtype().is_some_and(DType::is_float) {
            let fault = format!(
                "`{name}` is stored as {}, which is not supported for weights",
                entry.stored_dtype()
            );
            return Err(Error::Config(fault));
        }
        Ok(entry.shape())
    }

    /// The same with the tensors of those `names` [in memory](TensorFile::fetch).
    pub(crate) async fn fetch(&self, source: &impl ByteSource, names: &[&str]) -> Result<Self> {
        Ok(Self { file: self.file.fetch(source, names).await?.into(), ..self.clone() })
    }

    /// Uploads the stored tensor of that `name`, with its rows in any other `order`.
    pub(crate) fn upload(&self, name: &str, order: Option<&[u32]>) -> Result<Uploaded> {
        let Self { file, dtype, device, .. } = self;
        let order = order.map(|rows| Tensor::from_slice(rows, [rows.len()], device)).transpose()?;
        let entry = file.entry(name)?;
        let Some(format) = self.format_of(entry) else {
            let tensor = file.load_as(name, *dtype, device)?;
            let tensor = order.map_or(Ok(tensor.clone()), |rows| tensor.index_select(0, &rows))?;
            return Ok(Uploaded::Floats(tensor));
        };
        let matrix = if entry.block_format() == Some(format) {
            file.load_quantized(name, device)?
        } else {
            let floats = file.load_as(name, entry.dtype().unwrap_or(DType::F32), &Device::cpu())?;
            QuantizedMatrix::quantize(&floats, format, device)?
        };
        let matrix = order.map_or(Ok(matrix.clone()), |rows| matrix.select_rows(&rows))?;
        Ok(Uploaded::Quantized(matrix, *dtype))
    }

    pub(crate) fn dtype(&self) -> DType {
        self.dtype
    }

    pub(crate) fn device(&self) -> &Device {
        &self.device
    }

    /// Makes the parameters of a model that is about to be filled with floats.
    pub(crate) fn init(&self) -> Result<Init> {
        match self.format {
            Some(format) => Err(Error::Config(format!(
                "only the Llama family is quantized, so not this model to {format}"
            ))),
            None => Ok(Init::new(self.dtype, &self.device, 0)),
        }
    }

    /// The checkpoint.
    pub fn file(&self) -> &TensorFile {
        &self.file
    }
}

/// A parameter's value on its device.
pub(crate) enum Uploaded {
    Floats(Tensor),
    /// With the dtype that the model computes in.
    Quantized(QuantizedMatrix, DType),
}

impl Uploaded {
    /// This waits for the device if the order of the rows has yet to be checked.
    pub fn fill(self, param: &Param) -> Result<()> {
        Ok(match self {
            Self::Floats(tensor) => param.replace(&tensor),
            Self::Quantized(matrix, dtype) => param.replace_quantized(&matrix, dtype),
        }?)
    }
}
