//! Prints a fused expression as the macros that `lib/fused.cl` asks for.

mod passes;

use std::fmt::{self, Write};

use twinsor_core::DType;
use twinsor_core::dtype::widened;
use twinsor_core::expr::{Binary, Expr, Node, NodeId, NodeRule, Unary};

use crate::kernel::{Expression, Load};

/// What the `.cl` files call a dtype. `bool` is a keyword there.
pub(crate) fn token(dtype: DType) -> &'static str {
    if dtype == DType::Bool { "boolean" } else { dtype.name() }
}

pub(crate) fn print(expression: &Expression, out: &mut String) -> fmt::Result {
    let Expression { expr, loads, stored, passes } = expression;
    // The dtypes of the inputs or of the scalars, in the order of their numbers.
    let numbered = |rule: fn(u8) -> NodeRule| {
        let dtype = move |number| expr.nodes.iter().find(|node| node.rule == rule(number));
        (0..=u8::MAX).map_while(dtype).map(|node| token(node.dtype)).enumerate()
    };
    write!(out, "#define INPUTS(X)")?;
    for (number, dtype) in numbered(NodeRule::Input) {
        let from = if loads[number] == Load::Position { "POSITION" } else { "MEMORY" };
        write!(out, " X({number}, {dtype}, {from})")?;
    }
    write!(out, "\n#define SCALARS(X)")?;
    for (number, dtype) in numbered(NodeRule::Scalar) {
        write!(out, " X({number}, {dtype})")?;
    }
    write!(out, "\n#define OUTPUTS(X)")?;
    for (number, &root) in expr.roots.iter().enumerate().filter(|_| *stored) {
        write!(out, " X({number}, {})", token(expr.dtype(root)))?;
    }
    if let Some(passes) = passes {
        return passes::print(expr, loads, passes, out);
    }
    write!(out, "\n#define EXPRESSION")?;
    for (id, node) in expr.nodes.iter().enumerate() {
        write!(out, " \\\n    const VALUE({}) v{id} = {};", token(node.dtype), value(expr, node))?;
    }
    for (number, &root) in expr.roots.iter().enumerate() {
        write!(
            out,
            " \\\n    const VALUE({}) result_{number} = v{root};",
            token(expr.dtype(root))
        )?;
    }
    writeln!(out)
}

fn value(expr: &Expr, node: &Node) -> String {
    let dtype = token(node.dtype);
    let computed = match node.rule {
        NodeRule::Input(number) => return format!("INPUT({number}, {dtype})"),
        NodeRule::Scalar(number) => return format!("scalar_{number}"),
        NodeRule::Product => "PRODUCT".into(),
        NodeRule::Fold(..) => "folded".into(),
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
        Neg | Abs | Not | Exp | Tanh | Erf => format!("{name}_{arith}(v{x})"),
        Floor | Ceil | Trunc | Sqrt | Rsqrt | Exp2 | Expm1 | Log | Log2 | Log10 | Log1p | Sin
        | Cos | Tan | Asin | Acos | Atan | Sinh | Cosh | Asinh | Acosh | Atanh => {
            format!("{name}(v{x})")
        }
    }
}

fn binary(function: Binary, arith: DType, a: NodeId, b: NodeId) -> String {
    use Binary::*;
    let name = format!("{function:?}").to_lowercase();
    let operator = match function {
        Pow | Fmod | Atan2 if arith.is_float() => return format!("{name}(v{a}, v{b})"),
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
