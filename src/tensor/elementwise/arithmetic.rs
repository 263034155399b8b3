//! Elementwise arithmetic that is composed from the functions that every backend has.

use twinsor_core::dtype::{floating, widened};

use super::gradient;
use crate::args::Value;
use crate::{DType, Operand, Result, Tensor, bf16, f16};

/// # More functions of elements
///
/// Those with several operands broadcast and promote them. Those with real values take bools and
/// integers as f32, compute in f32 or better, and round once.
impl Tensor {
    /// 1, 0 or -1, in this tensor's dtype. NaN gives 0.
    #[doc = example!([-5, 0, 5], "x.sign()", "[-1  0  1]")]
    #[doc(alias = "signum")]
    #[track_caller]
    pub fn sign(&self) -> Self {
        self.elementwise("sign", || {
            let above = self.gt(0).to_dtype(DType::I32);
            let sign = (above - self.lt(0)).to_dtype(self.dtype());
            Ok(sign.recorded([self], |_| gradient::flat(self)))
        })
    }

    /// The element times itself. Integers wrap, and bools give i32.
    #[doc = example!([-3, 2], "x.square()", "[9 4]")]
    #[track_caller]
    pub fn square(&self) -> Self {
        self.elementwise("square", || {
            let x =
                if self.dtype() == DType::Bool { self.to_dtype(DType::I32) } else { self.clone() };
            Ok(&x * &x)
        })
    }

    /// One over the element.
    #[doc = example!([2, 4], "x.reciprocal()", "[0.5  0.25]")]
    #[doc(alias = "recip")]
    #[track_caller]
    pub fn reciprocal(&self) -> Self {
        self.elementwise("reciprocal", || Ok(1.0 / self))
    }

    /// What follows the point, with the element's sign.
    #[doc = example!([-1.5f32, 2.25], "x.frac()", "[-0.5   0.25]")]
    #[track_caller]
    pub fn frac(&self) -> Self {
        self.real_function("frac", |x| x - x.trunc())
    }

    /// The point `weight` of the way from the element to `end`. It is exact at both ends, even
    /// if the other end is not finite.
    #[doc = example!([0.0f32, 4.0], "x.lerp(8, 0.25)", "[2. 5.]")]
    #[track_caller]
    pub fn lerp(&self, end: impl Operand, weight: impl Operand) -> Self {
        self.real_function_of("lerp", [end.value(), weight.value()], |start, [end, weight]| {
            let span = end - start;
            let is_near_start = weight.abs().lt(0.5);
            let step = span.times_weight(&is_near_start.if_else(weight, weight - 1.0));
            is_near_start.if_else(start, end) + step
        })
    }

    /// `sqrt(x² + other²)`, without overflow on the way.
    #[doc = example!([3e30f32], "x.hypot(4e30)", "[5.e+30]")]
    #[track_caller]
    pub fn hypot(&self, other: impl Operand) -> Self {
        self.real_function_of("hypot", [other.value()], |x, [y]| {
            let (long, short) = (x.abs().maximum(y.abs()), x.abs().minimum(y.abs()));
            let ratio = short / long.eq(0).if_else(1, &long);
            (x.isinf() | y.isinf()).if_else(f64::INFINITY, (ratio.square() + 1).sqrt() * long)
        })
    }

    /// `log(exp(x) + exp(other))`, without overflow on the way.
    #[doc = example!([100.0f32], "x.logaddexp(100)", "[100.6931]")]
    #[track_caller]
    pub fn logaddexp(&self, other: impl Operand) -> Self {
        self.real_function_of("logaddexp", [other.value()], |x, [y]| {
            // Equal infinities have no difference.
            let gap = x.eq(y).if_else(0, (x - y).abs());
            x.maximum(y) + (-gap).exp().log1p()
        })
    }

    /// The elements with `nan` in place of NaN, and `posinf` and `neginf` in place of the
    /// infinities. Where those are `None`, the dtype's furthest finite values stand in.
    #[doc = example!([f32::NAN, f32::INFINITY], "x.nan_to_num(0.0, Some(9.0), None)", "[0. 9.]")]
    #[track_caller]
    pub fn nan_to_num(&self, nan: f64, posinf: Option<f64>, neginf: Option<f64>) -> Self {
        self.elementwise("nan_to_num", || {
            let Some(largest) = largest_finite(self.dtype()) else { return Ok(self.clone()) };
            let x = self.isnan().if_else(nan, self);
            let x = self.eq(f64::INFINITY).if_else(posinf.unwrap_or(largest), x);
            Ok(self.eq(f64::NEG_INFINITY).if_else(neginf.unwrap_or(-largest), x))
        })
    }

    /// The element times `weight`, where a weight of 0 gives 0 even for a NaN or an infinity. A
    /// finite element stays in the product, because it is the slope of its weight.
    pub(crate) fn times_weight(&self, weight: &Self) -> Self {
        if !self.dtype().is_float() {
            return self * weight;
        }
        (self.isfinite() | weight.ne(0)).if_else(self, 0) * weight
    }

    /// A real-valued function of each element and of `others`, composed of other elementwise ops.
    #[track_caller]
    pub(crate) fn real_function_of<const N: usize>(
        &self,
        op: &'static str,
        others: [Value<'_>; N],
        function: impl FnOnce(&Self, [&Self; N]) -> Self,
    ) -> Self {
        self.elementwise(op, || {
            let dtype = self.real_dtype_with(&others);
            let x = self.to_dtype(widened(dtype));
            let others = others.map(|other| x.elementwise(op, || x.alike(other)));
            function(&x, others.each_ref()).to_dtype(dtype).checked()
        })
    }

    /// The dtype of a real-valued function of this tensor and `others`.
    pub(crate) fn real_dtype_with(&self, others: &[Value<'_>]) -> DType {
        let dtypes = others.iter().filter_map(|other| other.tensor().map(Self::dtype));
        floating(dtypes.fold(self.dtype(), DType::promote))
    }

    /// Both tensors in the arithmetic type of the dtype that they promote to.
    pub(crate) fn widened_with(&self, other: &Self) -> Result<(Self, Self)> {
        let dtype = widened(self.dtype().promote(other.dtype()));
        Ok((self.to_dtype(dtype).checked()?, other.to_dtype(dtype).checked()?))
    }
}

/// The largest finite value of a float dtype.
fn largest_finite(dtype: DType) -> Option<f64> {
    match dtype {
        DType::F16 => Some(f16::MAX.into()),
        DType::BF16 => Some(bf16::MAX.into()),
        DType::F32 => Some(f32::MAX.into()),
        DType::F64 => Some(f64::MAX),
        _ => None,
    }
}
