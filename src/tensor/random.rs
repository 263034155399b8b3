//! Random numbers, made on the device.
//!
//! Every draw is a stream of Philox words, numbered by element, so its numbers depend on neither
//! the device nor the way that a kernel splits its work.

use std::sync::atomic::{AtomicU64, Ordering};

use twinsor_core::dtype::widened;
use twinsor_core::{RawTensor, Site, ensure};

use super::Tensor;
use crate::{DType, Device, IntoShape, Result};

/// A seeded source of random numbers (Philox4x32-10), for any device.
///
/// The same seed and the same calls give the same uniform numbers, integers and permutations on
/// every device. Numbers that pass through real functions agree as closely as those functions do.
/// A clone repeats what the original goes on to give. It is not for cryptography.
///
/// ```
/// # use twinsor::{DType, Device, Generator, Tensor};
/// let draw = |device| Tensor::rand([3], DType::F32, &device, &Generator::new(7))?.to_vec::<f32>();
/// assert_eq!(draw(Device::best()?)?, draw(Device::cpu())?);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[derive(Debug)]
pub struct Generator {
    seed: u64,
    offset: AtomicU64,
}

impl Generator {
    /// The start of the numbers that `seed` gives.
    pub fn new(seed: u64) -> Self {
        Self::resume(seed, 0)
    }

    /// A generator that goes on from where one with this [`seed`](Self::seed) and
    /// [`offset`](Self::offset) stood.
    pub fn resume(seed: u64, offset: u64) -> Self {
        Self { seed, offset: AtomicU64::new(offset) }
    }

    /// The seed.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// How far the generator has come. Every draw moves it on, whatever its size.
    pub fn offset(&self) -> u64 {
        self.offset.load(Ordering::Relaxed)
    }

    /// The next stream of u32.
    fn words(&self, shape: &[usize], device: &Device) -> Result<Tensor> {
        let stream = self.offset.fetch_add(1, Ordering::Relaxed);
        RawTensor::random_bits(self.seed, stream, shape, device.raw()).map(Tensor::from_raw)
    }

    /// Multiples of the spacing that the float `dtype` has just under 1, in `[0, 1)`. They are exact,
    /// so none rounds up to 1.
    fn uniform(&self, shape: &[usize], dtype: DType, device: &Device) -> Result<Tensor> {
        ensure!(dtype.is_float(), DType, "needs floats, not {dtype}");
        let fraction = |bits: i32| -> Result<Tensor> {
            let whole = self.words(shape, device)? >> (32 - bits);
            Ok(whole.to_dtype(widened(dtype)) * 0.5f64.powi(bits))
        };
        let uniform = match dtype {
            DType::BF16 => fraction(8)?,
            DType::F16 => fraction(11)?,
            DType::F64 => fraction(32)? + fraction(21)? * 0.5f64.powi(32),
            _ => fraction(24)?,
        };
        uniform.to_dtype(dtype).checked()
    }
}

impl Clone for Generator {
    fn clone(&self) -> Self {
        Self::resume(self.seed, self.offset())
    }
}

/// # Random numbers
///
/// Each draws from a [`Generator`], and fails if the device lacks the dtype.
impl Tensor {
    /// Floats that are uniform in `[0, 1)`.
    ///
    /// # Errors
    /// If `dtype` is no float.
    ///
    /// ```
    /// # use twinsor::{DType, Device, Generator, Tensor};
    /// let x = Tensor::rand([1000], DType::F32, &Device::cpu(), &Generator::new(1))?;
    /// assert!((x.mean(..)?.to_scalar::<f32>()? - 0.5).abs() < 0.05);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "uniform")]
    #[track_caller]
    pub fn rand(
        shape: impl IntoShape,
        dtype: DType,
        device: &Device,
        generator: &Generator,
    ) -> Result<Self> {
        let _call = Site::enter("rand");
        generator.uniform(&shape.sizes().known()?, dtype, device)
    }
}
