//! One node of an expression, as an expression of OpenCL C.

use twinsor_core::DType;
use twinsor_core::dtype::widened;
use twinsor_core::expr::{Binary, Expr, NodeId, NodeRule, Unary};

use super::token;

/// The value of `node` in the lane `lane`, from the variables `vN` of the nodes before it.
pub(super) fn value(expr: &Expr, id: NodeId) -> String {
    let node = expr.nodes[usize::from(id)];
    let dtype = token(node.dtype);
    let computed = match node.rule {
        NodeRule::Input(number) => return format!("UNPACK({dtype}, inputs->in_{number}[lane])"),
        NodeRule::Scalar(number) => return format!("operands->args.scalar_{number}"),
        NodeRule::Product => "product[lane]".into(),
        NodeRule::Fold(..) => format!("partials->v{id}[lane]"),
        NodeRule::Cast(x) if node.dtype == DType::Bool => format!("v{x} != 0"),
        NodeRule::Cast(x) if expr.dtype(x).is_float() && !node.dtype.is_float() => {
            format!("saturate_{dtype}(v{x})")
        }
        NodeRule::Cast(x) => format!("(VALUE({dtype}))v{x}"),
        NodeRule::Unary(function, x) => unary(function, widened(expr.dtype(x)), x),
        NodeRule::Binary(function, [a, b]) => binary(function, widened(expr.dtype(a)), a, b),
        NodeRule::Select([condition, a, b]) => format!("v{condition} ? v{a} : v{b}"),
        NodeRule::Philox([a, b, c, d, e, f]) => {
            format!("philox(v{a}, v{b}, v{c}, v{d}, v{e}, v{f})")
        }
    };
    if node.dtype == widened(node.dtype) {
        computed
    } else {
        format!("NARROW({dtype}, {computed})")
    }
}

/// A built-in function where that means the same on every driver, and otherwise one of ours.
fn unary(function: Unary, arith: DType, x: NodeId) -> String {
    use Unary::*;
    let name = format!("{function:?}").to_lowercase();
    match function {
        Abs if arith.is_float() => format!("fabs(v{x})"),
        Round => format!("rint(v{x})"),
        IsNan => format!("is_nan_{arith}(v{x})"),
        Floor | Ceil | Trunc | Sqrt | Rsqrt => format!("{name}(v{x})"),
        Neg | Abs | Not | Exp | Exp2 | Expm1 | Log | Log2 | Log10 | Log1p | Sin | Cos | Tan
        | Asin | Acos | Atan | Sinh | Cosh | Tanh | Asinh | Acosh | Atanh | Erf => {
            format!("{name}_{arith}(v{x})")
        }
    }
}

fn binary(function: Binary, arith: DType, a: NodeId, b: NodeId) -> String {
    use Binary::*;
    let name = format!("{function:?}").to_lowercase();
    let operator = match function {
        Fmod if arith.is_float() => return format!("fmod(v{a}, v{b})"),
        FloorDiv => return format!("floor_div_{arith}(v{a}, v{b})"),
        Add | Sub | Mul | Rem | Fmod | Pow | Atan2 | Max | Min | Shl | Shr => {
            return format!("{name}_{arith}(v{a}, v{b})");
        }
        Div => "/",
        And => "&",
        Or => "|",
        Xor => "^",
        Eq => "==",
        Ne => "!=",
        Lt => "<",
        Le => "<=",
    };
    format!("v{a} {operator} v{b}")
}
