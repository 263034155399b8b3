//! Elements in the host's memory, between a device and MPI.

use std::mem;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytemuck::Pod;
use twinsor::interop::Download;
use twinsor::{DType, Device, Result, Tensor, bf16, f16};

/// Evaluates `$work` with `$T` as the Rust type of `$dtype`. Most bytes are no `bool`, so those travel as `u8`.
macro_rules! typed {
    ($dtype:expr, |$T:ident| $work:expr) => {
        typed!($dtype, $T, $work; I8 i8, U16 u16, I16 i16, I32 i32, U32 u32, I64 i64, F16 f16, BF16 bf16, F32 f32, F64 f64)
    };
    ($dtype:expr, $T:ident, $work:expr; $($variant:ident $type:ty),*) => {
        match $dtype {
            $(DType::$variant => {
                type $T = $type;
                $work
            })*
            // A transfer checks its slice's type, so a dtype that is not listed is an error there.
            _ => {
                type $T = u8;
                $work
            }
        }
    };
}

/// Memory that is kept between transfers, since faulting in new pages takes longer than filling them.
#[derive(Default)]
pub struct Pool(Mutex<Vec<Vec<u64>>>);

impl Pool {
    /// Room for `len` elements, with any contents.
    pub fn take(&self, dtype: DType, len: usize) -> HostBuffer<'_> {
        let mut words = self.idle().pop().unwrap_or_default();
        let needed = (len * size_of(dtype)).div_ceil(8);
        if words.len() < needed {
            words = vec![0; needed];
        }
        HostBuffer { words, dtype, len, pool: self }
    }

    /// Waits for the elements of `tensor`.
    pub fn read(&self, tensor: &Tensor) -> Result<HostBuffer<'_>> {
        let mut buffer = self.take(tensor.dtype(), tensor.numel());
        let tensor = if buffer.dtype == DType::Bool { &tensor.to_dtype(DType::U8) } else { tensor };
        typed!(buffer.dtype, |T| tensor.read_into::<T>(buffer.elements_mut()))?;
        Ok(buffer)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Vec<u64>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A vector of any dtype, whose memory goes back to its pool.
pub struct HostBuffer<'a> {
    words: Vec<u64>,
    pub dtype: DType,
    pub len: usize,
    pool: &'a Pool,
}

impl HostBuffer<'_> {
    /// The memory as `T`, which is the dtype's type or `u8`.
    pub fn elements<T: Pod>(&self) -> &[T] {
        let bytes: &[u8] = bytemuck::cast_slice(&self.words);
        bytemuck::cast_slice(&bytes[..self.len * size_of(self.dtype)])
    }

    /// As [`elements`](Self::elements).
    pub fn elements_mut<T: Pod>(&mut self) -> &mut [T] {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut self.words);
        bytemuck::cast_slice_mut(&mut bytes[..self.len * size_of(self.dtype)])
    }

    /// Waits for `download`, which has the buffer's dtype and length.
    pub fn fill(mut self, download: Download) -> Result<Self> {
        typed!(self.dtype, |T| download.finish::<T>(self.elements_mut()))?;
        Ok(self)
    }

    pub fn upload(&self, device: &Device) -> Result<Tensor> {
        let tensor =
            typed!(self.dtype, |T| Tensor::from_slice::<T>(self.elements(), self.len, device))?;
        Ok(tensor.to_dtype(self.dtype))
    }
}

impl Drop for HostBuffer<'_> {
    fn drop(&mut self) {
        self.pool.idle().push(mem::take(&mut self.words));
    }
}

/// The bytes of one element.
pub fn size_of(dtype: DType) -> usize {
    dtype.bits() / 8
}
