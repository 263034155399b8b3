//! The gradients of functions of each element.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};

use twinsor_core::dtype::widened;
use twinsor_core::expr::{Binary, Unary};

use crate::Tensor;
use crate::args::Value;
use crate::autograd::{Edge, Edges, is_recording, wide};
use crate::tensor::shape::gradient::identity;

pub fn unary(function: Unary, x: &Tensor, y: &Tensor) -> Edges<1> {
    use Unary::*;
    // Each slope is found from the input or from the result, and keeps only that.
    let (kept, rule): (_, fn(Tensor, &Tensor) -> Tensor) = match function {
        Neg => return [Edge::to(x, |dy| Ok(-dy))],
        Floor | Ceil | Round | Trunc | Not | IsNan => return flat(x),
        Abs => (x, |dy, x| dy * x.sign()),
        Sqrt => (y, |dy, y| dy / (y * 2.0)),
        Rsqrt => (y, |dy, y| dy * -0.5 * (y * y * y)),
        Exp => (y, |dy, y| dy * y),
        Exp2 => (y, |dy, y| dy * y * LN_2),
        Expm1 => (y, |dy, y| dy * (y + 1.0)),
        Log => (x, |dy, x| dy / x),
        Log2 => (x, |dy, x| dy / (x * LN_2)),
        Log10 => (x, |dy, x| dy / (x * LN_10)),
        Log1p => (x, |dy, x| dy / (x + 1.0)),
        Sin => (x, |dy, x| dy * x.cos()),
        Cos => (x, |dy, x| dy * -x.sin()),
        Tan => (y, |dy, y| dy * (y * y + 1.0)),
        Asin => (x, |dy, x| dy * (1.0 - x * x).rsqrt()),
        Acos => (x, |dy, x| dy * -(1.0 - x * x).rsqrt()),
        Atan => (x, |dy, x| dy / (x * x + 1.0)),
        Sinh => (x, |dy, x| dy * x.cosh()),
        Cosh => (x, |dy, x| dy * x.sinh()),
        Tanh => (y, |dy, y| dy * (1.0 - y * y)),
        Asinh => (x, |dy, x| dy * (x * x + 1.0).rsqrt()),
        Acosh => (x, |dy, x| dy * (x * x - 1.0).rsqrt()),
        Atanh => (x, |dy, x| dy / (1.0 - x * x)),
        Erf => (x, |dy, x| dy * (-(x * x)).exp() * FRAC_2_SQRT_PI),
    };
    if std::ptr::eq(kept, y) {
        return [Edge::with_result(x, y, move |dy, y| Ok(rule(wide(dy), &wide(y))))];
    }
    let input = x.clone();
    [Edge::to(x, move |dy| Ok(rule(wide(dy), &wide(&input))))]
}

/// With `exp(-|x|)`, and one more than that. Unlike `y (1 - y)`, this keeps its digits where `y` is near 1.
pub fn sigmoid(x: &Tensor, y: &Tensor, [decay, total]: [Tensor; 2]) -> Edges<1> {
    let input = x.clone();
    [Edge::with_result(x, y, move |dy, y| match is_recording() {
        true => Ok(dy * y * (-&input).sigmoid()),
        false => Ok(dy * (&decay / total.square())),
    })]
}

pub fn binary(function: Binary, operands: [Value<'_>; 2], y: &Tensor) -> Edges<2> {
    use Binary::*;
    let dtype = widened(y.dtype());
    let as_tensor = |operand: Value<'_>| match operand {
        Value::Tensor(tensor) => tensor.clone(),
        Value::Scalar(scalar) => {
            y.elementwise("backward", || Tensor::full([], scalar, dtype, y.device()))
        }
    };
    std::array::from_fn(|side| {
        let x = operands[side].tensor().filter(|x| x.records())?;
        let of_other = |rule: fn(Tensor, &Tensor) -> Tensor| {
            let other = as_tensor(operands[1 - side]);
            Edge::to(x, move |dy| Ok(rule(wide(dy), &other.to_dtype(dtype))))
        };
        let of_both = |rule: fn(Tensor, &Tensor, &Tensor) -> Tensor| {
            let [a, b] = operands.map(as_tensor);
            Edge::to(x, move |dy| Ok(rule(wide(dy), &a.to_dtype(dtype), &b.to_dtype(dtype))))
        };
        let only = |[edge]: Edges<1>| edge;
        match (function, side) {
            (Add, _) | (Sub | Rem | Fmod, 0) => only(identity(x)),
            (Sub, _) => Edge::to(x, |dy| Ok(-dy)),
            (Mul, _) => of_other(|dy, other| dy * other),
            (Div, 0) => of_other(|dy, b| dy / b),
            (Div, _) => of_both(|dy, a, b| -dy * (a / b / b)),
            (Rem, _) => of_both(|dy, a, b| -dy * a.floor_divide(b)),
            (Fmod, _) => of_both(|dy, a, b| -dy * (a / b).trunc()),
            (Pow, 0) => of_both(|dy, a, b| b.eq(0).if_else(0, dy * (b * a.pow(b - 1.0)))),
            (Pow, _) => of_both(|dy, a, b| dy * (a.eq(0) & b.ge(0)).if_else(0, a.pow(b) * a.log())),
            (Atan2, 0) => of_both(|dy, a, b| dy * over_squares(b, a)),
            (Atan2, _) => of_both(|dy, a, b| -dy * over_squares(a, b)),
            (Max, 0) | (Min, 1) => of_both(share_of_larger),
            (Max, _) | (Min, _) => of_both(|dy, a, b| share_of_larger(dy, b, a)),
            (FloorDiv | And | Or | Xor | Shl | Shr | Eq | Ne | Lt | Le, _) => only(flat(x)),
        }
    })
}

/// `a / (a² + b²)`, or 0 at the origin.
fn over_squares(a: &Tensor, b: &Tensor) -> Tensor {
    let squares = a * a + b * b;
    squares.eq(0).if_else(0, a / &squares)
}

/// All of `dy` unless `a` is less than `b`, and half of it in a tie.
fn share_of_larger(dy: Tensor, a: &Tensor, b: &Tensor) -> Tensor {
    a.lt(b).if_else(0, a.eq(b).if_else(&dy * 0.5, &dy))
}

pub fn choice(condition: &Tensor, [on_true, on_false]: [Value<'_>; 2]) -> Edges<2> {
    let (holds, fails) = (condition.clone(), condition.clone());
    [
        on_true.tensor().and_then(|x| Edge::to(x, move |dy| Ok(holds.if_else(dy, 0)))),
        on_false.tensor().and_then(|x| Edge::to(x, move |dy| Ok(fails.if_else(0, dy)))),
    ]
}

/// The next layer stores the result anyway, so keeping that, and not the input, costs no memory, and
/// leaves a product free to take the function as its epilogue.
pub fn relu(x: &Tensor, y: &Tensor) -> Edges<1> {
    let y = y.clone();
    [Edge::to(x, move |dy| Ok(y.le(0).if_else(0, dy)))]
}

/// A function that moves in steps.
pub fn flat(x: &Tensor) -> Edges<1> {
    [Edge::to(x, |dy| Tensor::zeros(dy.shape(), dy.dtype(), dy.device()))]
}
