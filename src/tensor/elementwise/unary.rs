//! The functions of one element that every backend has.

use twinsor_core::expr::Unary;

use super::gradient;
use crate::Tensor;

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident = $function:ident: $data:expr => $printed:literal;)*) => {$(
        $(#[$doc])*
        #[doc = example!($data, concat!("x.", stringify!($name), "()"), $printed)]
        #[track_caller]
        pub fn $name(&self) -> Self {
            self.unary(stringify!($name), Unary::$function)
        }
    )*};
}

/// # Functions of each element
///
/// A function whose values are not whole numbers takes bools and integers as f32. Outside its
/// domain it gives NaN.
impl Tensor {
    functions! {
        /// The absolute value. The lowest integer wraps to itself.
        abs = Abs: [-2, 3] => "[2 3]";
        /// The largest whole number that is not larger.
        floor = Floor: [-1.5f32, 1.5] => "[-2.  1.]";
        /// The smallest whole number that is not smaller.
        ceil = Ceil: [-1.5f32, 1.5] => "[-1.  2.]";
        /// The nearest whole number. Halves go to the even one.
        round = Round: [1.5f32, 2.5, 2.6] => "[2. 2. 3.]";
        /// The whole part.
        trunc = Trunc: [-1.5f32, 1.5] => "[-1.  1.]";
        /// Whether the element is NaN.
        isnan = IsNan: [1.0, f32::NAN] => "[false  true]";
        /// The square root.
        sqrt = Sqrt: [4, 9] => "[2. 3.]";
        /// One over the square root.
        rsqrt = Rsqrt: [4.0f32] => "[0.5]";
        /// `e` to the power of the element.
        exp = Exp: [1.0f32] => "[2.7183]";
        /// 2 to the power of the element.
        exp2 = Exp2: [3.0f32] => "[8.]";
        /// `exp(x) - 1`, accurate near 0.
        expm1 = Expm1: [1e-10f32] => "[1.e-10]";
        /// The natural logarithm.
        #[doc(alias = "ln")]
        log = Log: [2.0f32] => "[0.6931]";
        /// The logarithm to base 2.
        log2 = Log2: [8.0f32] => "[3.]";
        /// The logarithm to base 10.
        log10 = Log10: [1000.0f32] => "[3.]";
        /// `log(1 + x)`, accurate near 0.
        log1p = Log1p: [1e-10f32] => "[1.e-10]";
        /// The sine of radians.
        sin = Sin: [1.0f32] => "[0.8415]";
        /// The cosine of radians.
        cos = Cos: [1.0f32] => "[0.5403]";
        /// The tangent of radians.
        tan = Tan: [1.0f32] => "[1.5574]";
        /// The inverse sine, in `[-π/2, π/2]`.
        asin = Asin: [1.0f32] => "[1.5708]";
        /// The inverse cosine, in `[0, π]`.
        acos = Acos: [-1.0f32] => "[3.1416]";
        /// The inverse tangent, in `[-π/2, π/2]`.
        atan = Atan: [1.0f32] => "[0.7854]";
        /// The hyperbolic sine.
        sinh = Sinh: [1.0f32] => "[1.1752]";
        /// The hyperbolic cosine.
        cosh = Cosh: [1.0f32] => "[1.5431]";
        /// The hyperbolic tangent.
        tanh = Tanh: [1.0f32] => "[0.7616]";
        /// The inverse hyperbolic sine.
        asinh = Asinh: [1.0f32] => "[0.8814]";
        /// The inverse hyperbolic cosine.
        acosh = Acosh: [2.0f32] => "[1.317]";
        /// The inverse hyperbolic tangent.
        atanh = Atanh: [0.5f32] => "[0.5493]";
        /// The error function.
        erf = Erf: [1.0f32] => "[0.8427]";
    }

    #[track_caller]
    pub(crate) fn unary(&self, op: &'static str, function: Unary) -> Self {
        self.elementwise(op, || {
            let result = Self::from_raw(self.raw.unary(function)?);
            Ok(result.recorded([self], |result| gradient::unary(function, self, result)))
        })
    }
}
