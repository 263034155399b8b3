//! An open file of named tensors. A format's module fills it in; loading is the same for all.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::Mmap;
use twinsor_core::{RawTensor, Site, bail, ensure, error};

use super::{safetensors, shards};
use crate::args::check_rank;
use crate::{DType, Device, Result, Tensor};

/// A file of named tensors, opened for reading.
///
/// Opening reads and checks the header alone. The file is memory-mapped, and a tensor goes straight
/// from the map to its device when it is loaded. So no program may write into the file or shorten it
/// while it is open. Replacing it, as [`save_safetensors`](super::save_safetensors) does, is fine.
#[derive(Clone, Debug)]
pub struct TensorFile {
    pub(super) path: PathBuf,
    pub(super) entries: BTreeMap<String, Entry>,
    pub(super) metadata: BTreeMap<String, String>,
}

/// What a [`TensorFile`] says of one tensor.
#[derive(Clone)]
pub struct Entry {
    pub(super) shape: Vec<usize>,
    pub(super) dtype: Option<DType>,
    pub(super) stored_dtype: String,
    pub(super) map: Arc<Mmap>,
    /// The elements, little-endian and in row-major order. The range lies inside the map.
    pub(super) bytes: Range<usize>,
}

impl TensorFile {
    /// Opens a safetensors file. A path that ends in `.json` is the index of a sharded checkpoint,
    /// such as `model.safetensors.index.json`, and opens all its shards as one.
    ///
    /// # Errors
    /// If a file cannot be read, is of another format, or is not as long as its header says.
    #[track_caller]
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let _call = Site::enter("TensorFile::open");
        let path = path.as_ref();
        let is_index = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json"));
        if is_index { shards::open(path) } else { safetensors::open(path) }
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
    /// the stored dtype: if it does not, the host converts.
    ///
    /// # Errors
    /// As for [`load`](Self::load), or if the device lacks `dtype`.
    #[track_caller]
    pub fn load_as(&self, name: &str, dtype: DType, device: &Device) -> Result<Tensor> {
        let _call = Site::enter("TensorFile::load_as");
        let (entry, stored) = self.loadable(name)?;
        device.raw().require(dtype)?;
        let converter = if device.supports(stored) { device } else { &Device::cpu() };
        let converted = entry.upload(stored, converter)?.to_dtype(dtype);
        // Until then it would hold the memory of the stored form.
        converted.realize()?;
        converted.to_device(device)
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

    /// The entry and its dtype, if a tensor can have its dtype and its rank.
    fn loadable(&self, name: &str) -> Result<(&Entry, DType)> {
        let (entry, path) = (self.entry(name)?, self.path.display());
        let Some(dtype) = entry.dtype else {
            let stored = &entry.stored_dtype;
            bail!(Unsupported, "`{name}` in {path} is stored as {stored}, which Twinsor lacks");
        };
        check_rank(&entry.shape)
            .map_err(|cause| error!(Shape, "`{name}` in {path}: {}", cause.details().message()))?;
        Ok((entry, dtype))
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

impl Entry {
    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements' type, unless Twinsor lacks it.
    pub fn dtype(&self) -> Option<DType> {
        self.dtype
    }

    /// The elements' type in the file's own words, such as `F32` or `F8_E4M3`.
    pub fn stored_dtype(&self) -> &str {
        &self.stored_dtype
    }

    fn upload(&self, dtype: DType, device: &Device) -> Result<Tensor> {
        device.raw().admit(self.bytes.len())?;
        let mut bytes = Cow::from(&self.map[self.bytes.clone()]);
        // Kernels rely on a bool being 0 or 1, and a file may hold any byte.
        if dtype == DType::Bool && bytes.iter().any(|&byte| byte > 1) {
            bytes = bytes.iter().map(|&byte| byte.min(1)).collect();
        }
        RawTensor::from_bytes(&bytes, &self.shape, dtype, device.raw()).map(Tensor::from_raw)
    }
}

/// The stored dtype and the shape, as in `F32 [2, 3]`.
impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.stored_dtype, self.shape)
    }
}
