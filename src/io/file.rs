//! An open file of named tensors. A format's module fills it in; loading is the same for all.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use twinsor_core::{Site, ensure, error};

use super::contents::Opened;
use super::{Entry, MetadataValue, NPY_SIGNATURE, gguf, index, safetensors, shards};
use crate::fft::Complex;
use crate::{DType, Device, QuantizedMatrix, Result, Tensor};

/// A file of named tensors, opened for reading.
///
/// Opening reads and checks the headers alone. A tensor is in the host's memory only while it is
/// being loaded. If the file is replaced, as by any save of this module, loads still give the old
/// tensors. If a program writes into it, they fail.
#[derive(Clone, Debug)]
pub struct TensorFile {
    pub(super) path: PathBuf,
    pub(super) entries: BTreeMap<String, Entry>,
    pub(super) metadata: Arc<BTreeMap<String, String>>,
    pub(super) typed_metadata: Arc<BTreeMap<String, MetadataValue>>,
}

impl TensorFile {
    /// One whose metadata is all text.
    pub(super) fn new(
        path: &Path,
        entries: BTreeMap<String, Entry>,
        metadata: BTreeMap<String, String>,
    ) -> Self {
        let typed =
            metadata.iter().map(|(key, text)| (key.clone(), MetadataValue::Text(text.clone())));
        let typed_metadata = Arc::new(typed.collect());
        Self { path: path.into(), entries, typed_metadata, metadata: metadata.into() }
    }

    /// Opens a safetensors, GGUF or `.npz` file, which it tells apart by their contents. A path that ends
    /// in `.json` is the index of a sharded checkpoint, such as `model.safetensors.index.json`, and
    /// opens all its shards as one. So does any part of a split GGUF file.
    ///
    /// # Errors
    /// If a file cannot be read, is of another format, or is not as long as its header says.
    #[track_caller]
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let _call = Site::enter("TensorFile::open");
        Self::read(path.as_ref())
    }

    fn read(path: &Path) -> Result<Self> {
        if index::is_index(path) {
            return shards::open(path);
        }
        Self::parse(&Opened::at(path)?)
    }

    /// Reads the header of a file that is no index.
    pub(super) fn parse(file: &Arc<Opened>) -> Result<Self> {
        let (path, shown) = (&file.path, file.path.display());
        ensure!(
            !file.start.starts_with(NPY_SIGNATURE),
            Format,
            "{shown} is an .npy file, whose one array has no name: read it with `load_npy`"
        );
        if file.start.starts_with(gguf::SIGNATURE)
            || path.extension().is_some_and(|end| end == "gguf")
        {
            return gguf::open(file);
        }
        // The length of a safetensors header can look like the signature of a zip archive.
        let is_zip = [b"PK\x03\x04", b"PK\x05\x06"].iter().any(|zip| file.start.starts_with(*zip))
            && file.start.get(8) != Some(&b'{');
        match is_zip {
            false => safetensors::read(file),
            #[cfg(feature = "numpy")]
            true => super::npz::open(file),
            #[cfg(not(feature = "numpy"))]
            true => Err(error!(Format, "{shown} is a zip archive: .npz needs the feature `numpy`")),
        }
    }

    /// Each tensor's name and description, in the order of the names.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = (&str, &Entry)> {
        self.entries.iter().map(|(name, entry)| (name.as_str(), entry))
    }

    /// Whether a tensor has that name.
    pub fn contains(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    /// The description of one tensor.
    ///
    /// # Errors
    /// If no tensor has that name.
    #[track_caller]
    pub fn entry(&self, name: &str) -> Result<&Entry> {
        let _call = Site::enter("TensorFile::entry");
        self.entries.get(name).ok_or_else(|| {
            let hint = self.nearest(name).map(|near| format!("; the nearest is `{near}`"));
            let (path, hint) = (self.path.display(), hint.unwrap_or_default());
            error!(Argument, "{path} has no tensor `{name}`{hint}")
        })
    }

    /// The free text that the file's writer stored with the tensors.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }

    /// All the metadata: that text, and the numbers and arrays of a GGUF file.
    pub fn typed_metadata(&self) -> &BTreeMap<String, MetadataValue> {
        &self.typed_metadata
    }

    /// Uploads one tensor, in the dtype that it is stored in.
    ///
    /// # Errors
    /// If no tensor has that name, or Twinsor or the device lacks its dtype, or it does not fit.
    #[track_caller]
    pub fn load(&self, name: &str, device: &Device) -> Result<Tensor> {
        let _call = Site::enter("TensorFile::load");
        let (entry, dtype) = self.loadable(name)?;
        ensure!(
            device.supports(dtype),
            Unsupported,
            "`{name}` is stored as {dtype}, which {device} lacks: convert it with `load_as`"
        );
        entry.upload(dtype, device)
    }

    /// Uploads one tensor, converted to `dtype` as by [`Tensor::to_dtype`]. The device need not have
    /// the stored dtype: if it does not, the host converts. Quantized weights are dequantized.
    ///
    /// # Errors
    /// As for [`load`](Self::load), or if the device lacks `dtype`.
    #[track_caller]
    pub fn load_as(&self, name: &str, dtype: DType, device: &Device) -> Result<Tensor> {
        let _call = Site::enter("TensorFile::load_as");
        if let Some(weights) = self.entry(name)?.upload_blocks(device) {
            return weights?.dequantize(dtype)?.reshape(self.entry(name)?.shape());
        }
        let (entry, stored) = self.loadable(name)?;
        device.raw().require(dtype)?;
        let converter = if device.supports(stored) { device } else { &Device::cpu() };
        let converted = entry.upload(stored, converter)?.to_dtype(dtype);
        // Until then it would hold the memory of the stored form.
        converted.realize()?;
        converted.to_device(device)
    }

    /// Uploads quantized weights, which stay packed. The last axis is the columns, and all others count as rows.
    ///
    /// # Errors
    /// If no tensor has that name, or it has no [`block_format`](Entry::block_format), or it does not fit.
    #[track_caller]
    pub fn load_quantized(&self, name: &str, device: &Device) -> Result<QuantizedMatrix> {
        let _call = Site::enter("TensorFile::load_quantized");
        self.entry(name)?.upload_blocks(device).unwrap_or_else(|| {
            let (_, dtype) = self.loadable(name)?;
            Err(error!(DType, "`{name}` is stored as {dtype}, and not quantized: use `load`"))
        })
    }

    /// Uploads every tensor, each in the dtype that it is stored in.
    ///
    /// # Errors
    /// As for [`load`](Self::load).
    #[track_caller]
    pub fn load_all(&self, device: &Device) -> Result<BTreeMap<String, Tensor>> {
        let _call = Site::enter("TensorFile::load_all");
        self.entries.keys().try_for_each(|name| self.loadable(name).map(drop))?;
        self.entries.keys().map(|name| Ok((name.clone(), self.load(name, device)?))).collect()
    }

    /// The complex numbers of that name: C64 in safetensors, or complex64 or complex128 in NumPy's files. Real ones get
    /// imaginary parts of 0.
    ///
    /// # Errors
    /// As for [`load`](Self::load).
    #[track_caller]
    pub fn load_complex(&self, name: &str, device: &Device) -> Result<Complex> {
        let _call = Site::enter("TensorFile::load_complex");
        self.entry(name)?
            .upload_complex(format_args!("`{name}` in {}", self.path.display()), device)
    }

    /// The entry and its dtype, if a tensor can have its dtype and its rank.
    fn loadable(&self, name: &str) -> Result<(&Entry, DType)> {
        let entry = self.entry(name)?;
        Ok((entry, entry.loadable(format_args!("`{name}` in {}", self.path.display()))?))
    }

    /// The name that shares most of its two ends with `name`: a prefix or a last part is what
    /// usually differs between checkpoints.
    fn nearest(&self, name: &str) -> Option<&String> {
        let same = |(a, b): &(u8, u8)| a == b;
        self.entries.keys().max_by_key(|known| {
            let start = name.bytes().zip(known.bytes()).take_while(same).count();
            start + name.bytes().rev().zip(known.bytes().rev()).take_while(same).count()
        })
    }
}
