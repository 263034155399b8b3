//! The functions of two or three elements that every backend has, other than the operators.

use twinsor_core::RawTensor;
use twinsor_core::expr::Binary;

use super::gradient;
use crate::args::Value;
use crate::{Operand, Tensor};

/// Which operand the tensor that an op is called on is.
#[derive(Clone, Copy)]
pub(crate) enum Receiver {
    Left,
    Right,
}

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident = $function:ident, $receiver:ident:
        $data:expr, $other:expr => $printed:literal;)*) => {$(
        $(#[$doc])*
        #[doc = example!(
            $data, concat!("x.", stringify!($name), "(", stringify!($other), ")"), $printed
        )]
        #[track_caller]
        pub fn $name(&self, other: impl Operand) -> Self {
            self.binary(stringify!($name), Binary::$function, Receiver::$receiver, other.value())
        }
    )*};
}

/// # Functions of two elements
///
/// These and the operators (`+ - * / %`, `& | ^ !`, `<< >>`) broadcast their operands as NumPy
/// does, and [promote](crate::DType::promote) them. `/` is true division, `%` has the sign of the
/// divisor, and integers wrap. The result fails if the shapes do not broadcast, the devices differ,
/// or the op does not take the dtype.
impl Tensor {
    functions! {
        /// The element to the power of `other`. Among integers, a negative power is 0 unless the
        /// base is 1 or -1.
        pow = Pow, Left: [-2.0f32, 3.0], 3 => "[-8. 27.]";
        /// The quotient, rounded down. An integer divided by 0 gives 0.
        floor_divide = FloorDiv, Left: [-7, 7], 2 => "[-4  3]";
        /// The remainder with the sign of the dividend, as in C. An integer divided by 0 leaves 0.
        fmod = Fmod, Left: [-7, 7], 3 => "[-1  1]";
        /// The angle of the point whose y is the element and whose x is `other`, in `[-π, π]`.
        atan2 = Atan2, Left: [1.0f32], -1.0 => "[2.3562]";
        /// The larger of the two, or NaN if either is.
        maximum = Max, Left: [-1, 5], 2 => "[2 5]";
        /// The smaller of the two, or NaN if either is.
        minimum = Min, Left: [-1, 5], 2 => "[-1  2]";
        /// Whether the element equals `other`. NaN equals nothing.
        eq = Eq, Left: [1, 2], 2 => "[false  true]";
        /// Whether the element differs from `other`. NaN differs from everything.
        ne = Ne, Left: [1, 2], 2 => "[ true false]";
        /// Whether the element is less than `other`.
        lt = Lt, Left: [1, 2], 2 => "[ true false]";
        /// Whether the element is at most `other`.
        le = Le, Left: [2, 3], 2 => "[ true false]";
        /// Whether the element is greater than `other`.
        gt = Lt, Right: [2, 3], 2 => "[false  true]";
        /// Whether the element is at least `other`.
        ge = Le, Right: [1, 2], 2 => "[false  true]";
    }

    /// `on_true` where this bool tensor is true, and `on_false` elsewhere. This is PyTorch's
    /// `torch.where(condition, on_true, on_false)`.
    #[doc = example!([-1, 5], "x.gt(0).if_else(&x, 0)", "[0 5]")]
    #[doc(alias = "where")]
    #[track_caller]
    pub fn if_else(&self, on_true: impl Operand, on_false: impl Operand) -> Self {
        self.choose(on_true.value(), on_false.value())
    }

    #[track_caller]
    fn choose(&self, on_true: Value<'_>, on_false: Value<'_>) -> Self {
        self.elementwise("if_else", || {
            let result = Self::from_raw(self.raw.select(on_true.arg(), on_false.arg())?);
            let inputs = on_true.tensor().into_iter().chain(on_false.tensor());
            Ok(result.recorded(inputs, |_| gradient::choice(self, [on_true, on_false])))
        })
    }

    #[track_caller]
    pub(crate) fn binary(
        &self,
        op: &'static str,
        function: Binary,
        receiver: Receiver,
        other: Value<'_>,
    ) -> Self {
        let (lhs, rhs) = match receiver {
            Receiver::Left => (Value::Tensor(self), other),
            Receiver::Right => (other, Value::Tensor(self)),
        };
        self.elementwise(op, || {
            let result = Self::from_raw(RawTensor::binary(function, lhs.arg(), rhs.arg())?);
            let inputs = lhs.tensor().into_iter().chain(rhs.tensor());
            Ok(result.recorded(inputs, |result| gradient::binary(function, [lhs, rhs], result)))
        })
    }
}
