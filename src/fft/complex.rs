//! Complex numbers as a pair of tensors.
//!
//! Invariant: both parts have one shape, one float dtype and one device, or else both have failed.

use std::fmt;

use twinsor_core::dtype::{floating, widened};
use twinsor_core::ensure;
use twinsor_core::layout::broadcast_shapes;

use crate::{DType, Device, Result, Tensor};

/// An array of complex numbers, held as a [`Tensor`] of real parts and one of imaginary parts.
///
/// It has `+`, `-`, `*` and `/` with another `Complex`, or with a tensor or a number on either side.
/// Those broadcast, fuse and fail as a tensor's elementwise ops do. [`map`](Self::map) gives it the
/// views and the other linear ops of a tensor.
///
/// ```
/// # use twinsor::{Device, Tensor, fft::Complex};
/// let z = Complex::from_interleaved(&Tensor::new([[3.0f32, 4.0], [0.0, 1.0]], &Device::cpu())?)?;
/// assert_eq!(z.abs().to_vec::<f32>()?, [5.0, 1.0]);
/// assert_eq!((&z * &z + 1.0).to_interleaved()?.to_vec::<f32>()?, [-6.0, 24.0, 0.0, 0.0]);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Complex {
    real: Tensor,
    imag: Tensor,
}

impl Complex {
    /// `real + i·imag`, broadcast and promoted. Bools and integers are taken as f32.
    ///
    /// # Errors
    /// If the parts do not broadcast, or are on different devices.
    #[doc(alias = "complex")]
    #[track_caller]
    pub fn new(real: &Tensor, imag: &Tensor) -> Result<Self> {
        let _call = real.enter_with("Complex::new", [imag])?;
        let shape = broadcast_shapes(real.shape(), imag.shape())?;
        let dtype = floating(real.dtype().promote(imag.dtype()));
        // A part that fits stays the very tensor that it is, which may be a leaf.
        let alike = |part: &Tensor| match (part.dtype(), part.shape()) == (dtype, &shape[..]) {
            true => Ok(part.clone()),
            false => part.to_dtype(dtype).broadcast_to(&shape[..]),
        };
        Ok(Self { real: alike(real)?, imag: alike(imag)? })
    }

    /// The numbers with these magnitudes, and these angles in radians.
    ///
    /// # Errors
    /// If the two do not broadcast, or are on different devices.
    #[track_caller]
    pub fn polar(abs: &Tensor, angle: &Tensor) -> Result<Self> {
        let _call = abs.enter_with("Complex::polar", [angle])?;
        Self::new(&(abs * angle.cos()), &abs.times_weight(&angle.sin()))
    }

    /// A view of `[.., 2]`, whose last axis holds a real part and then an imaginary one. That is how
    /// C, NumPy and `num_complex` lay complex numbers out.
    ///
    /// # Errors
    /// If the last axis is not of size 2.
    #[doc(alias = "view_as_complex")]
    #[track_caller]
    pub fn from_interleaved(pairs: &Tensor) -> Result<Self> {
        let (_call, shape) = (pairs.enter("Complex::from_interleaved")?, pairs.shape());
        ensure!(shape.last() == Some(&2), Shape, "needs the shape [.., 2], not {shape:?}");
        Self::new(&pairs.select(-1, 0)?, &pairs.select(-1, 1)?)
    }

    /// A copy as `[.., 2]`: the reverse of [`from_interleaved`](Self::from_interleaved).
    ///
    /// # Errors
    /// If there are 8 axes already.
    #[doc(alias = "view_as_real")]
    #[track_caller]
    pub fn to_interleaved(&self) -> Result<Tensor> {
        let _call = self.real.enter("Complex::to_interleaved")?;
        Tensor::stack(&[&self.real, &self.imag], -1)
    }

    /// The real parts.
    pub fn real(&self) -> &Tensor {
        &self.real
    }

    /// The imaginary parts.
    pub fn imag(&self) -> &Tensor {
        &self.imag
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.real.shape()
    }

    /// The type of each part.
    pub fn dtype(&self) -> DType {
        self.real.dtype()
    }

    /// The device that holds the parts.
    pub fn device(&self) -> &Device {
        self.real.device()
    }

    /// `change` of each part. That is `change` of the numbers if it is linear, as a view, a sum, a
    /// cast or a move to another device is.
    ///
    /// # Errors
    /// If `change` fails, or its two results do not fit together.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor, fft::Complex};
    /// let z = Complex::from_interleaved(&Tensor::new([[1.0f32, 2.0], [3.0, 4.0]], &Device::cpu())?)?;
    /// assert_eq!(z.map(|part| part.sum(..))?.to_string(), "4.0 + i·6.0");
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    #[track_caller]
    pub fn map(&self, change: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Self> {
        Self::new(&change(&self.real)?, &change(&self.imag)?)
    }

    /// The conjugates.
    #[track_caller]
    pub fn conj(&self) -> Self {
        self.elementwise("Complex::conj", || [self.real.clone(), -&self.imag])
    }

    /// The magnitudes, without overflow on the way.
    #[track_caller]
    pub fn abs(&self) -> Tensor {
        self.real.elementwise("Complex::abs", || self.real.hypot(&self.imag).checked())
    }

    /// The angles in radians, from -π to π.
    #[doc(alias = "arg", alias = "phase")]
    #[track_caller]
    pub fn angle(&self) -> Tensor {
        self.real.elementwise("Complex::angle", || self.imag.atan2(&self.real).checked())
    }

    /// `e` to the power of each number. A part overflows only if its own value does.
    #[track_caller]
    pub fn exp(&self) -> Self {
        self.elementwise("Complex::exp", || {
            rounded_once([&self.real, &self.imag], |[real, imag]| {
                let root = (real * 0.5).exp();
                [imag.cos(), imag.sin()].map(|share| root.times_weight(&root.times_weight(&share)))
            })
        })
    }

    /// Runs an op that reports its error as failed parts.
    #[track_caller]
    pub(super) fn elementwise(&self, op: &'static str, run: impl FnOnce() -> [Tensor; 2]) -> Self {
        let result = self.real.enter(op).and_then(|_call| {
            let [real, imag] = run();
            Self::new(&real, &imag)
        });
        result.unwrap_or_else(|error| {
            let failed = Tensor::from_raw(self.real.raw().failed(error));
            Self { real: failed.clone(), imag: failed }
        })
    }
}

/// The two parts that `function` makes of `parts`, which it is given as f32 or f64.
pub(super) fn rounded_once<const N: usize>(
    parts: [&Tensor; N],
    function: impl FnOnce([Tensor; N]) -> [Tensor; 2],
) -> [Tensor; 2] {
    let dtype = parts.iter().map(|part| part.dtype()).fold(DType::Bool, DType::promote);
    function(parts.map(|part| part.to_dtype(widened(dtype)))).map(|part| part.to_dtype(dtype))
}

/// The same numbers, with imaginary parts of 0.
impl From<&Tensor> for Complex {
    #[track_caller]
    fn from(real: &Tensor) -> Self {
        let imag = real.elementwise("Complex::from", || real.zeros_like());
        let parts = [real.clone(), imag];
        Self { real: real.clone(), imag: real.clone() }.elementwise("Complex::from", || parts)
    }
}

/// The two parts, each as a tensor prints.
impl fmt::Display for Complex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.real.fmt(f)?;
        if self.real.raw().status().is_err() {
            return Ok(());
        }
        f.write_str(if self.real.rank() > 1 { "\n+ i·\n" } else { " + i·" })?;
        self.imag.fmt(f)
    }
}
