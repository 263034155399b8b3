//! Rust's operators on tensors, owned or borrowed.
//!
//! A scalar on the left is an f64 or an i64 only. With one type of each kind, a literal's type is
//! known at once, and `(1.0 - x).tanh()` compiles.

use std::ops;

use twinsor_core::expr::{Binary, Unary};

use super::binary::Receiver;
use crate::args::Value;
use crate::{Operand, Tensor};

macro_rules! binary {
    ($($trait:ident::$method:ident, $assign:ident::$assign_method:ident = $function:ident, $op:literal;)*) => {$(
        binary!(@for Tensor, $trait::$method, $function, $op);
        binary!(@for &Tensor, $trait::$method, $function, $op);

        /// Writes in place if it can. If the op cannot run, the tensor becomes a failed one.
        impl<R: Operand> ops::$assign<R> for Tensor {
            #[track_caller]
            fn $assign_method(&mut self, rhs: R) {
                if let Err(error) = self.binary_assign($op, Binary::$function, rhs.value()) {
                    *self = Self::from_raw(self.raw.failed(error));
                }
            }
        }
    )*};
    (@for $tensor:ty, $trait:ident::$method:ident, $function:ident, $op:literal) => {
        impl<R: Operand> ops::$trait<R> for $tensor {
            type Output = Tensor;

            #[track_caller]
            fn $method(self, rhs: R) -> Tensor {
                self.binary($op, Binary::$function, Receiver::Left, rhs.value())
            }
        }

        binary!(@scalar f64, $tensor, $trait::$method, $function, $op);
        binary!(@scalar i64, $tensor, $trait::$method, $function, $op);
    };
    (@scalar $scalar:ty, $tensor:ty, $trait:ident::$method:ident, $function:ident, $op:literal) => {
        impl ops::$trait<$tensor> for $scalar {
            type Output = Tensor;

            #[track_caller]
            fn $method(self, rhs: $tensor) -> Tensor {
                rhs.binary($op, Binary::$function, Receiver::Right, Value::Scalar(self.into()))
            }
        }
    };
}

binary! {
    Add::add, AddAssign::add_assign = Add, "add";
    Sub::sub, SubAssign::sub_assign = Sub, "sub";
    Mul::mul, MulAssign::mul_assign = Mul, "mul";
    Div::div, DivAssign::div_assign = Div, "div";
    Rem::rem, RemAssign::rem_assign = Rem, "remainder";
    BitAnd::bitand, BitAndAssign::bitand_assign = And, "bitwise_and";
    BitOr::bitor, BitOrAssign::bitor_assign = Or, "bitwise_or";
    BitXor::bitxor, BitXorAssign::bitxor_assign = Xor, "bitwise_xor";
    Shl::shl, ShlAssign::shl_assign = Shl, "bitwise_left_shift";
    Shr::shr, ShrAssign::shr_assign = Shr, "bitwise_right_shift";
}

macro_rules! unary {
    ($($trait:ident::$method:ident for $tensor:ty = $op:literal;)*) => {$(
        impl ops::$trait for $tensor {
            type Output = Tensor;

            #[track_caller]
            fn $method(self) -> Tensor {
                self.unary($op, Unary::$trait)
            }
        }
    )*};
}

unary! {
    Neg::neg for Tensor = "neg";
    Neg::neg for &Tensor = "neg";
    Not::not for Tensor = "bitwise_not";
    Not::not for &Tensor = "bitwise_not";
}
