//! Ops that answer with bools.

use twinsor_core::dtype::widened;
use twinsor_core::{Number, ensure};

use crate::args::Value;
use crate::{Axes, DType, Operand, Result, Scalar, Tensor};

options! {
    /// How near [`Tensor::isclose`] takes as close: `|x - other| <= atol + rtol * |other|`.
    ///
    /// ```
    /// # use twinsor::{Device, Tensor, Tolerance};
    /// let x = Tensor::new([1.001f32], &Device::cpu())?;
    /// assert!(!x.allclose(1, Tolerance::default())?);
    /// assert!(x.allclose(1, Tolerance::default().rtol(0.01))?);
    /// # Ok::<(), twinsor::Error>(())
    /// ```
    Tolerance {
        /// The part that grows with the other operand. The default is 1e-5.
        rtol(f64): f64 = 1e-5;
        /// The part that does not. The default is 1e-8.
        atol(f64): f64 = 1e-8;
        /// Whether NaN is close to NaN. The default is no.
        equal_nan(bool): bool = false;
    }
}

/// # Tests and logic
///
/// These take any dtype, and broadcast their operands. Anything but 0 is true, NaN too.
impl Tensor {
    /// Whether the element is +∞ or -∞.
    #[doc = example!([f32::NAN, f32::NEG_INFINITY], "x.isinf()", "[false  true]")]
    #[track_caller]
    pub fn isinf(&self) -> Self {
        self.elementwise("isinf", || Ok(self.abs().eq(f64::INFINITY)))
    }

    /// Whether the element is neither infinite nor NaN.
    #[doc = example!([f32::NAN, 1.0], "x.isfinite()", "[false  true]")]
    #[track_caller]
    pub fn isfinite(&self) -> Self {
        self.elementwise("isfinite", || Ok(self.abs().lt(f64::INFINITY)))
    }

    /// Whether the element is false.
    #[doc = example!([2, 0], "x.logical_not()", "[false  true]")]
    #[track_caller]
    pub fn logical_not(&self) -> Self {
        self.elementwise("logical_not", || Ok(self.eq(false)))
    }

    /// Whether the element and `other` are both true.
    #[doc = example!([0, 2], "x.logical_and(1)", "[false  true]")]
    #[track_caller]
    pub fn logical_and(&self, other: impl Operand) -> Self {
        self.logical("logical_and", other.value(), |a, b| a & b)
    }

    /// Whether the element or `other` is true.
    #[doc = example!([0, 2], "x.logical_or(0)", "[false  true]")]
    #[track_caller]
    pub fn logical_or(&self, other: impl Operand) -> Self {
        self.logical("logical_or", other.value(), |a, b| a | b)
    }

    /// Whether exactly one of the element and `other` is true.
    #[doc = example!([2, 0], "x.logical_xor(1)", "[false  true]")]
    #[track_caller]
    pub fn logical_xor(&self, other: impl Operand) -> Self {
        self.logical("logical_xor", other.value(), |a, b| a ^ b)
    }

    /// Whether any element along `axes` is true. None of nothing is.
    ///
    /// # Errors
    /// If an axis is out of range or named twice.
    #[doc = example!([[0, 0], [0, 3]], "x.any(1)?", "[false  true]")]
    #[track_caller]
    pub fn any(&self, axes: impl Axes) -> Result<Self> {
        let _call = self.enter("any")?;
        let truth = self.to_dtype(DType::Bool);
        if self.numel() == 0 {
            Ok(truth.sum(axes)?.to_dtype(DType::Bool))
        } else {
            truth.amax(axes)
        }
    }

    /// Whether every element along `axes` is true. All of nothing is.
    ///
    /// # Errors
    /// If an axis is out of range or named twice.
    #[doc = example!([[1, 0], [2, 3]], "x.all(1)?", "[false  true]")]
    #[track_caller]
    pub fn all(&self, axes: impl Axes) -> Result<Self> {
        let _call = self.enter("all")?;
        let truth = self.to_dtype(DType::Bool);
        if self.numel() == 0 {
            Ok(truth.prod(axes)?.to_dtype(DType::Bool))
        } else {
            truth.amin(axes)
        }
    }

    /// Whether the element is within `tolerance` of `other`. An infinity is close only to itself.
    ///
    /// The result fails if a tolerance is negative or NaN.
    #[doc = example!([1.1f32, 1.000001], "x.isclose(1, Tolerance::default())", "[false  true]")]
    #[track_caller]
    pub fn isclose(&self, other: impl Operand, tolerance: Tolerance) -> Self {
        self.elementwise("isclose", || self.close_to(other.value(), tolerance))
    }

    /// Whether every element [is close](Self::isclose) to `other`. This waits for the answer.
    ///
    /// # Errors
    /// If the shapes do not broadcast, or a tolerance is negative or NaN.
    #[doc = example!([1.0f32, 2.0], "x.allclose(&x + 1e-6, Tolerance::default())?", "true")]
    #[track_caller]
    pub fn allclose(&self, other: impl Operand, tolerance: Tolerance) -> Result<bool> {
        let _call = self.enter("allclose")?;
        self.close_to(other.value(), tolerance)?.all(..)?.to_scalar()
    }

    /// Whether the tensors have one shape and equal elements. This waits for the answer.
    ///
    /// # Errors
    /// If they are on different devices.
    #[doc = example!([1, 2], "x.equal(&x.flip(0)?)?", "false")]
    #[doc(alias = "array_equal")]
    #[track_caller]
    pub fn equal(&self, other: &Self) -> Result<bool> {
        let _call = self.enter_with("equal", [other])?;
        Ok(self.shape() == other.shape() && self.eq(other).all(..)?.to_scalar()?)
    }

    fn close_to(&self, other: Value<'_>, tolerance: Tolerance) -> Result<Self> {
        let Tolerance { rtol, atol, equal_nan } = tolerance;
        ensure!(
            rtol >= 0.0 && atol >= 0.0,
            Argument,
            "rtol {rtol} and atol {atol} must be 0 or more"
        );
        let x = self.to_dtype(widened(self.real_dtype_with(&[other])));
        let y = x.alike(other)?;
        let distance = match other {
            Value::Tensor(other) if !other.dtype().is_float() && !self.dtype().is_float() => {
                self.integer_difference(other)
            }
            Value::Scalar(whole @ Scalar::Integer(_))
                if self.has_wide_integers() && Number::new(whole, self.dtype()).is_ok() =>
            {
                self.integer_difference(&self.alike(other)?)
            }
            _ => &x - &y,
        }
        .abs();
        let near = distance.le(y.abs() * rtol + atol) & distance.isfinite();
        (near | (x.eq(&y) & x.isinf()) | (x.isnan() & y.isnan() & equal_nan)).checked()
    }

    #[track_caller]
    fn logical(
        &self,
        op: &'static str,
        other: Value<'_>,
        combine: fn(&Self, Self) -> Self,
    ) -> Self {
        self.elementwise(op, || {
            let truth = self.to_dtype(DType::Bool);
            combine(&truth, truth.alike(other)?).checked()
        })
    }
}
