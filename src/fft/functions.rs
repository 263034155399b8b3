//! Functions, reductions and products of complex numbers.

use super::Complex;
use super::complex::rounded_once;
use crate::{Axes, Axis, Result, Tensor};

/// # Functions
///
/// Those with many values give the principal one, which is cut along the negative real axis.
#[doc = example!([-4.0f32, 9.0], "fft::Complex::from(&x).sqrt()", "[0. 3.] + i·[2. 0.]")]
impl Complex {
    /// The natural logarithms.
    #[track_caller]
    pub fn log(&self) -> Self {
        self.of_parts("Complex::log", |[x, y]| [x.hypot(&y).log(), y.atan2(x)])
    }

    /// The square roots, whose real parts are not negative.
    #[track_caller]
    pub fn sqrt(&self) -> Self {
        self.of_parts("Complex::sqrt", |[x, y]| {
            // The larger part comes from a sum that does not cancel, and the smaller from that.
            let large = (x.abs() * 0.5 + x.hypot(&y) * 0.5).sqrt();
            let small = &y / (large.eq(0).if_else(1, &large) * 2.0);
            let is_below = y.detach().atan2(x.detach()).lt(0);
            let signed = |part: &Tensor| is_below.if_else(-part, part);
            [x.ge(0).if_else(&large, signed(&small)), x.ge(0).if_else(&small, signed(&large))]
        })
    }

    /// Each number to a real power.
    #[track_caller]
    pub fn pow(&self, exponent: f64) -> Self {
        self.of_parts("Complex::pow", |[x, y]| {
            let (size, angle) = (x.hypot(&y).pow(exponent), y.atan2(x) * exponent);
            [&size * angle.cos(), size.times_weight(&angle.sin())]
        })
    }

    /// The sines.
    #[track_caller]
    pub fn sin(&self) -> Self {
        self.of_parts("Complex::sin", |[x, y]| {
            [y.cosh().times_weight(&x.sin()), y.sinh() * x.cos()]
        })
    }

    /// The cosines.
    #[track_caller]
    pub fn cos(&self) -> Self {
        self.of_parts("Complex::cos", |[x, y]| {
            [y.cosh() * x.cos(), y.sinh().times_weight(&-x.sin())]
        })
    }

    /// The tangents.
    #[track_caller]
    pub fn tan(&self) -> Self {
        self.of_parts("Complex::tan", |[x, y]| swapped(tanh([y, x])))
    }

    /// The hyperbolic sines.
    #[track_caller]
    pub fn sinh(&self) -> Self {
        self.of_parts("Complex::sinh", |[x, y]| {
            [x.sinh() * y.cos(), x.cosh().times_weight(&y.sin())]
        })
    }

    /// The hyperbolic cosines.
    #[track_caller]
    pub fn cosh(&self) -> Self {
        self.of_parts("Complex::cosh", |[x, y]| {
            [x.cosh() * y.cos(), x.sinh().times_weight(&y.sin())]
        })
    }

    /// The hyperbolic tangents.
    #[track_caller]
    pub fn tanh(&self) -> Self {
        self.of_parts("Complex::tanh", tanh)
    }

    #[track_caller]
    fn of_parts(
        &self,
        op: &'static str,
        function: impl FnOnce([Tensor; 2]) -> [Tensor; 2],
    ) -> Self {
        self.elementwise(op, || rounded_once([self.real(), self.imag()], function))
    }
}

/// In this form nothing overflows.
fn tanh([x, y]: [Tensor; 2]) -> [Tensor; 2] {
    let (tangent, secant) = (x.tanh(), x.clamp(-80, 80).cosh().reciprocal());
    let (sine, cosine) = (y.sin() * &secant, y.cos() * secant);
    let size = tangent.square() + cosine.square();
    [tangent / &size, sine * cosine / size]
}

fn swapped([first, second]: [Tensor; 2]) -> [Tensor; 2] {
    [second, first]
}

/// # Reductions and products
impl Complex {
    /// The sums along `axes`.
    ///
    /// # Errors
    /// If an axis is out of range.
    #[track_caller]
    pub fn sum(&self, axes: impl Axes) -> Result<Self> {
        let (_call, axes) = (self.real().enter("Complex::sum")?, axes.list());
        self.map(|part| part.sum(axes.clone()))
    }

    /// The means along `axes`.
    ///
    /// # Errors
    /// If an axis is out of range.
    #[track_caller]
    pub fn mean(&self, axes: impl Axes) -> Result<Self> {
        let (_call, axes) = (self.real().enter("Complex::mean")?, axes.list());
        self.map(|part| part.mean(axes.clone()))
    }

    /// The products along `axis`, which is dropped.
    ///
    /// # Errors
    /// If the axis is out of range.
    #[doc = example!(
        [[0.0f32, 2.0], [0.0, 3.0]],
        "fft::Complex::from_interleaved(&x)?.prod(0)?.real()",
        "-6.0"
    )]
    #[track_caller]
    pub fn prod(&self, axis: impl Axis) -> Result<Self> {
        let _call = self.real().enter("Complex::prod")?;
        let (axis, mut rest) = (self.real().axis(axis)?, self.clone());
        while let length @ 2.. = rest.shape()[axis] {
            let part = |start, count| rest.map(|part| part.narrow(axis, start, count));
            let (pairs, odd) = (
                part(0, length / 2)? * part(length / 2, length / 2)?,
                part(length / 2 * 2, length % 2)?,
            );
            rest = Self::new(
                &Tensor::cat(&[pairs.real(), odd.real()], axis)?,
                &Tensor::cat(&[pairs.imag(), odd.imag()], axis)?,
            )?;
        }
        // One number or none is left.
        Self::new(&rest.real().prod(axis)?, &rest.imag().sum(axis)?)
    }

    /// The matrix product, with the shapes of [`Tensor::matmul`].
    ///
    /// # Errors
    /// As for that.
    #[track_caller]
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        let _call = self.real().enter("Complex::matmul")?;
        let ([a, b], [c, d]) = ([self.real(), self.imag()], [other.real(), other.imag()]);
        Self::new(&(a.matmul(c)? - b.matmul(d)?), &(a.matmul(d)? + b.matmul(c)?))
    }

    /// The conjugate transpose of the last two axes.
    ///
    /// # Errors
    /// If there are fewer.
    #[doc = example!(
        [[[1.0f32, 2.0], [3.0, 4.0]]],
        "fft::Complex::from_interleaved(&x)?.adjoint()?.imag()",
        "[[-2.]\n [-4.]]"
    )]
    #[doc(alias = "mH")]
    #[track_caller]
    pub fn adjoint(&self) -> Result<Self> {
        let _call = self.real().enter("Complex::adjoint")?;
        Ok(self.map(|part| part.transpose(-2, -1))?.conj())
    }
}
