//! The source of random numbers, and the few distributions that all others are made from.
//!
//! Every draw is a stream of Philox words, numbered by element, so its numbers depend on neither
//! the device nor the way that a kernel splits its work.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use twinsor_core::dtype::widened;
use twinsor_core::{RawTensor, ensure, with_local};

use crate::autograd::taped;
use crate::{DType, Device, Result, Scalar, Tensor};

/// Odd, so that each substream of a seed has a key of its own, and large, so that none is a neighbouring seed's.
const SUBSTREAM_STRIDE: u64 = 0xD134_2543_DE82_EF95;

thread_local! {
    static SUBSTREAM: Cell<u64> = const { Cell::new(0) };
}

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

    /// Runs `work`, in which every generator gives this thread other numbers for each `substream`. Outside it they
    /// give those of 0. Their offsets move on as usual, so the replicas of a model can draw different dropout, and
    /// still share one checkpoint.
    ///
    /// ```
    /// # use twinsor::{DType, Device, Generator, Tensor};
    /// let draw = || Tensor::rand([3], DType::F32, &Device::cpu(), &Generator::new(7))?.to_vec::<f32>();
    /// assert_ne!(Generator::in_substream(1, draw)?, draw()?);
    /// assert_eq!(Generator::in_substream(0, draw)?, draw()?);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[doc(alias = "fold_in")]
    pub fn in_substream<T>(substream: u64, work: impl FnOnce() -> T) -> T {
        with_local(&SUBSTREAM, substream, work)
    }

    /// Philox's key, and the number of the stream.
    fn next_draw(&self) -> (u64, u64) {
        let key = self.seed ^ SUBSTREAM.get().wrapping_mul(SUBSTREAM_STRIDE);
        taped(self.seed, || (key, self.offset.fetch_add(1, Ordering::Relaxed)))
    }

    /// The next stream of u32.
    pub(crate) fn words(&self, shape: &[usize], device: &Device) -> Result<Tensor> {
        let (key, stream) = self.next_draw();
        RawTensor::random_bits(key, stream, shape, device.raw()).map(Tensor::from_raw)
    }

    /// Multiples of the spacing that the float `dtype` has just under 1, in `[0, 1)`. They are
    /// exact, so none rounds up to 1.
    pub(crate) fn uniform(&self, shape: &[usize], dtype: DType, device: &Device) -> Result<Tensor> {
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

    /// Exponential numbers with mean 1, as f32 or f64. All are finite.
    pub(crate) fn exponential(
        &self,
        shape: &[usize],
        dtype: DType,
        device: &Device,
    ) -> Result<Tensor> {
        // Near 0, where the tail comes from, an f32 has room for all 32 bits.
        let above_zero = match dtype {
            DType::F64 => 1.0 - self.uniform(shape, dtype, device)?,
            _ => (self.words(shape, device)?.to_dtype(dtype) + 0.5) * 0.5f64.powi(32),
        };
        // A driver's logarithm may stray above 0 just under 1.
        Ok(above_zero.log().abs())
    }

    /// Integers that are uniform in `0..count`: u32 if that holds them, else i64, wrapped.
    ///
    /// A word is kept only if it lies among the first whole multiple of `count` words. The others
    /// are drawn again, until the probability that one is left is under 2⁻⁶⁴.
    pub(crate) fn below(&self, count: u64, shape: &[usize], device: &Device) -> Result<Tensor> {
        let wide = count > 1 << 32;
        let (lowest, span) = if wide { (i64::MIN.into(), 1i128 << 64) } else { (0, 1 << 32) };
        let draw = || -> Result<Tensor> {
            let word = self.words(shape, device)?;
            Ok(if wide {
                (word.to_dtype(DType::I64) << 32) | self.words(shape, device)?
            } else {
                word
            })
        };
        let spare = span % i128::from(count);
        let rounds = (-64.0 / (spare as f64 / span as f64).log2()).ceil() as usize;
        let mut word = draw()?;
        for round in 1..rounds {
            // Most counts need no more than three. Each further round runs one and the same kernel.
            if round >= 3 {
                word.realize()?;
            }
            word = word.lt(Scalar::Integer(lowest + span - spare)).if_else(&word, draw()?);
        }
        Ok(match count {
            _ if spare == 0 => word & (count - 1),
            // Too many for an i64 to hold: the words that are kept are one multiple of it.
            0x8000_0000_0000_0000.. => word - i64::MIN,
            _ => word % count,
        })
    }
}

impl Clone for Generator {
    fn clone(&self) -> Self {
        Self::resume(self.seed, self.offset())
    }
}
