//! One tensor of a file: where its elements are, and their way to a device.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use twinsor_core::dtype::byte_len;
use twinsor_core::{RawTensor, bail, error};

use super::contents::{Opened, in_memory};
use crate::args::check_rank;
use crate::fft::Complex;
use crate::{BlockFormat, DType, Device, QuantizedMatrix, Result, Tensor};

/// What a [`TensorFile`](super::TensorFile) says of one tensor.
#[derive(Clone)]
pub struct Entry {
    pub(super) shape: Vec<usize>,
    pub(super) dtype: Option<DType>,
    pub(super) format: Option<BlockFormat>,
    pub(super) stored_dtype: String,
    pub(super) big_endian: bool,
    /// Whether the first axis is the one that varies fastest.
    pub(super) column_major: bool,
    pub(super) container: Container,
    /// Where the elements are in the container, which has been found or claims to be that long.
    pub(super) bytes: Range<u64>,
}

#[derive(Clone)]
pub(super) enum Container {
    File(Arc<Opened>),
    #[cfg(feature = "numpy")]
    Member(super::npz::Member),
}

impl Container {
    /// The file, if the elements stand in it as they are.
    pub fn file(&self) -> Option<&Arc<Opened>> {
        match self {
            Self::File(file) => Some(file),
            #[cfg(feature = "numpy")]
            Self::Member(_) => None,
        }
    }
}

impl Entry {
    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements' type, unless they are quantized or Twinsor lacks it.
    pub fn dtype(&self) -> Option<DType> {
        self.dtype
    }

    /// How the elements are quantized, if that is in a format that Twinsor has.
    pub fn block_format(&self) -> Option<BlockFormat> {
        self.format
    }

    /// The elements' type in the format's own words, such as `F8_E4M3` or `complex64`.
    pub fn stored_dtype(&self) -> &str {
        &self.stored_dtype
    }

    /// The dtype, if a tensor can have it and the rank. Errors call the entry `subject`.
    pub(super) fn loadable(&self, subject: impl fmt::Display) -> Result<DType> {
        if let Some(format) = self.format {
            bail!(DType, "{subject} is quantized as {format}: use `load_quantized`, or `load_as`");
        }
        if self.part_dtype().is_some() {
            bail!(DType, "{subject} is stored as {}: load it as a `Complex`", self.stored_dtype);
        }
        let Some(dtype) = self.dtype else {
            bail!(Unsupported, "{subject} is stored as {}, which Twinsor lacks", self.stored_dtype);
        };
        check_rank(&self.shape)
            .map_err(|cause| error!(Shape, "{subject}: {}", cause.details().message()))?;
        Ok(dtype)
    }

    /// The dtype of each part, if the elements are complex.
    pub(super) fn part_dtype(&self) -> Option<DType> {
        match &*self.stored_dtype {
            "C64" | "complex64" => Some(DType::F32),
            "complex128" => Some(DType::F64),
            _ => None,
        }
    }

    /// The elements as complex numbers, which real ones are too.
    pub(super) fn upload_complex(
        &self,
        subject: impl fmt::Display,
        device: &Device,
    ) -> Result<Complex> {
        let Some(dtype) = self.part_dtype() else {
            return Ok(Complex::from(&self.upload(self.loadable(subject)?, device)?));
        };
        // The two parts stand side by side, and so make up the axis that varies fastest.
        let (mut pairs, axis) =
            (self.clone(), if self.column_major { 0 } else { self.shape.len() });
        pairs.shape.insert(axis, 2);
        check_rank(&pairs.shape)?;
        device.raw().require(dtype)?;
        Complex::from_interleaved(&pairs.upload(dtype, device)?.movedim(axis, -1)?)
    }

    /// The matrix of all the rows, if they are quantized.
    pub(super) fn upload_blocks(&self, device: &Device) -> Option<Result<QuantizedMatrix>> {
        let (format, file) = (self.format?, self.container.file()?);
        let (&columns, leading) = self.shape.split_last()?;
        let row = columns / format.block_len() * format.block_bytes();
        let read = |rows: Range<usize>, bytes: &mut [u8]| {
            file.fill(bytes, self.bytes.start + rows.start as u64 * row as u64)
        };
        Some(QuantizedMatrix::pack([leading.iter().product(), columns], format, device, &read))
    }

    /// The tensor, which is [`loadable`](Self::loadable) as `dtype`.
    pub(super) fn upload(&self, dtype: DType, device: &Device) -> Result<Tensor> {
        device.raw().admit(in_memory(&self.bytes)?)?;
        let upload = |bytes: &mut [u8]| {
            // Kernels rely on a bool being 0 or 1, and a file may hold any byte.
            if dtype == DType::Bool {
                bytes.iter_mut().filter(|byte| **byte > 1).for_each(|byte| *byte = 1);
            }
            if self.big_endian != cfg!(target_endian = "big") {
                bytes.chunks_exact_mut(byte_len(dtype, 1)).for_each(<[u8]>::reverse);
            }
            let mut axes: Vec<_> = (0..self.shape.len()).collect();
            if self.column_major {
                axes.reverse();
            }
            let shape: Vec<_> = axes.iter().map(|&axis| self.shape[axis]).collect();
            let stored = RawTensor::from_bytes(bytes, &shape, dtype, device.raw())?;
            Ok(Tensor::from_raw(stored.view(stored.layout().permute(&axes))))
        };
        match &self.container {
            _ if self.bytes.is_empty() => upload(&mut []),
            Container::File(file) => file.with_bytes(self.bytes.clone(), upload),
            #[cfg(feature = "numpy")]
            Container::Member(member) => {
                let whole = in_memory(&(0..self.bytes.end))?;
                upload(&mut member.extract(whole)?[self.bytes.start as usize..])
            }
        }
    }
}

/// The stored dtype and the shape, as in `F32 [2, 3]`.
impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.stored_dtype, self.shape)
    }
}
