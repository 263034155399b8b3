//! Rust's operators on complex numbers, owned or borrowed.

use std::ops;

use super::Complex;
use super::complex::rounded_once;
use crate::args::Value;
use crate::{Operand, Tensor};

/// Each operator, with how it makes its parts from `a + bi` and `c + di`, and from `a + bi` and `x`.
macro_rules! binary {
    ($($trait:ident::$method:ident = $with_complex:expr, $with_real:expr;)*) => {$(
        binary!(@for Complex, $trait::$method = $with_complex, $with_real);
        binary!(@for &Complex, $trait::$method = $with_complex, $with_real);
    )*};
    (@for $lhs:ty, $trait:ident::$method:ident = $with_complex:expr, $with_real:expr) => {
        impl ops::$trait<&Complex> for $lhs {
            type Output = Complex;

            #[track_caller]
            fn $method(self, rhs: &Complex) -> Complex {
                let parts: fn([&Tensor; 4]) -> [Tensor; 2] = $with_complex;
                let operands = [self.real(), self.imag(), rhs.real(), rhs.imag()];
                self.elementwise(stringify!($method), || parts(operands))
            }
        }

        impl ops::$trait<Complex> for $lhs {
            type Output = Complex;

            #[track_caller]
            fn $method(self, rhs: Complex) -> Complex {
                ops::$trait::$method(self, &rhs)
            }
        }

        impl<R: Operand> ops::$trait<R> for $lhs {
            type Output = Complex;

            #[track_caller]
            fn $method(self, rhs: R) -> Complex {
                let parts: fn(&Tensor, &Tensor, Value<'_>) -> [Tensor; 2] = $with_real;
                self.elementwise(stringify!($method), || parts(self.real(), self.imag(), rhs.value()))
            }
        }
    };
}

binary! {
    Add::add = |[a, b, c, d]| [a + c, b + d], |a, b, x| [a + x, b.clone()];
    Sub::sub = |[a, b, c, d]| [a - c, b - d], |a, b, x| [a - x, b.clone()];
    Mul::mul = |[a, b, c, d]| [a * c - b * d, a * d + b * c], |a, b, x| [a * x, b * x];
    Div::div = quotient, |a, b, x| [a / x, b / x];
}

/// Each operator with a real operand on its left.
macro_rules! real_on_the_left {
    ($($trait:ident::$method:ident = $with_real:expr;)*) => {$(
        real_on_the_left!(@each [Tensor, &Tensor, f64, i64], $trait::$method = $with_real);
    )*};
    (@each [$($lhs:ty),*], $trait:ident::$method:ident = $with_real:expr) => {$(
        real_on_the_left!(@for $lhs, Complex, $trait::$method = $with_real);
        real_on_the_left!(@for $lhs, &Complex, $trait::$method = $with_real);
    )*};
    (@for $lhs:ty, $rhs:ty, $trait:ident::$method:ident = $with_real:expr) => {
        impl ops::$trait<$rhs> for $lhs {
            type Output = Complex;

            #[track_caller]
            fn $method(self, rhs: $rhs) -> Complex {
                let parts: fn(Value<'_>, &Tensor, &Tensor) -> [Tensor; 2] = $with_real;
                rhs.elementwise(stringify!($method), || parts(value_of(&self), rhs.real(), rhs.imag()))
            }
        }
    };
}

real_on_the_left! {
    Add::add = |x, c, d| [c + x, d.clone()];
    Sub::sub = |x, c, d| [-c + x, -d];
    Mul::mul = |x, c, d| [c * x, d * x];
    Div::div = |x, c, d| {
        let zeros = c.elementwise("div", || c.zeros_like());
        quotient([&(&zeros + x), &zeros, c, d])
    };
}

fn value_of(operand: &impl Operand) -> Value<'_> {
    operand.value()
}

/// The divisor is scaled to a size near 1, so that its square neither overflows nor vanishes. A
/// divisor of 0 or of infinite size divides each part as a real one would.
fn quotient(parts: [&Tensor; 4]) -> [Tensor; 2] {
    rounded_once(parts, |[a, b, c, d]| {
        let size = c.detach().abs().maximum(d.detach().abs());
        let is_zero = size.eq(0);
        let scaled = |part: &Tensor| part.isinf().if_else(part.sign(), part / &size);
        let (c, d) = (is_zero.if_else(1, scaled(&c)), is_zero.if_else(0, scaled(&d)));
        let square = c.square() + d.square();
        // The sum of two large products must not overflow before it is divided.
        let unit = a.abs().maximum(b.abs()).gt(1).if_else(2.0, 1.0);
        let (a, b) = (a / &unit, b / &unit);
        [&a * &c + &b * &d, b * c - a * d].map(|part| part / &square / &size * &unit)
    })
}

impl ops::Neg for &Complex {
    type Output = Complex;

    #[track_caller]
    fn neg(self) -> Complex {
        self.elementwise("neg", || [-self.real(), -self.imag()])
    }
}

impl ops::Neg for Complex {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        -&self
    }
}
