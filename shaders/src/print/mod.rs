//! Fused expressions as WGSL.
//!
//! A node is a call of the library function named after it and its type, such as `tanh_f32`.

pub(crate) mod passes;

use twinsor_core::expr::{Binary, Expr, Node, NodeRule, Unary};
use twinsor_core::{Arith, DType};

use crate::shader::Port;
use crate::view::INPUTS;

/// A function that gives the argument whose words are `{words}_0` and, if it has two, `{words}_1`.
pub(crate) fn argument(function: &str, words: &str, arith: Arith) -> String {
    let dtype = arith.dtype();
    let bits = match dtype.bits() {
        64 => format!("u64(args.{words}_0) | (u64(args.{words}_1) << 32u)"),
        _ => format!("args.{words}_0"),
    };
    format!("fn {function}() -> {dtype} {{\n    return bitcast<{dtype}>({bits});\n}}\n")
}

/// `load_inputs`, `evaluate` and `store_results`, each for a quad. A product is of type `value`.
///
/// The nodes are printed once, in a loop that turns the lanes past them. That leaves it to the
/// driver whether they are worth four copies.
pub(crate) fn expression(expr: &Expr, value: Arith, ports: &[Port]) -> String {
    let value = value.dtype();
    let (mut inputs, mut loads) = (String::new(), String::new());
    let (mut results, mut stores) = (String::new(), String::new());
    let (mut nodes, mut turns) = (String::new(), String::new());
    for Port { name, dtype, .. } in ports.iter().filter(|port| INPUTS.contains(&port.name.0)) {
        let name = name.0;
        inputs += &format!("    {name}: vec4<{}>,\n", Arith::of(*dtype).dtype());
        loads += &format!("    inputs.{name} = load4_{name}(at, count);\n");
        turns += &format!("        inputs.{name} = inputs.{name}.yzwx;\n");
    }
    for (id, node) in expr.nodes.iter().enumerate() {
        let given = match node.rule {
            NodeRule::Input(input) => &format!("inputs.input_{input}.x"),
            _ => "inputs.product.x",
        };
        nodes += &format!("        let v{id} = {};\n", node_value(expr, node, given));
    }
    for (number, &root) in expr.roots.iter().enumerate() {
        let field = format!("results.root_{number}");
        results += &format!("    root_{number}: vec4<{}>,\n", Arith::of(expr.dtype(root)).dtype());
        stores += &format!("    store4_output_{number}(at, count, {field});\n");
        turns += &format!("        {field} = vec4({field}.yzw, v{root});\n");
    }
    format!(
        "struct Inputs {{
{inputs}    product: vec4<{value}>,
}}
struct Results {{
{results}}}
fn load_inputs(at: vec3<u32>, count: u32) -> Inputs {{
    var inputs: Inputs;
{loads}    return inputs;
}}
fn evaluate(loaded: Inputs, product: vec4<{value}>) -> Results {{
    var inputs = loaded;
    inputs.product = product;
    var results: Results;
    for (var lane = 0u; lane < 4u; lane++) {{
{nodes}{turns}        inputs.product = inputs.product.yzwx;
    }}
    return results;
}}
fn store_results(at: vec3<u32>, count: u32, results: Results) {{
{stores}}}
"
    )
}

/// What `node` computes. `given` is the lane of an input or a product, or what this invocation has
/// gathered for a fold.
fn node_value(expr: &Expr, node: &Node, given: &str) -> String {
    let arith = |id| Arith::of(expr.dtype(id)).dtype();
    let value = match node.rule {
        NodeRule::Input(_) => return given.into(),
        NodeRule::Scalar(scalar) => return narrowed(format!("scalar_{scalar}()"), node.dtype),
        NodeRule::Product => given.into(),
        NodeRule::Fold(fold, terms) => {
            format!("team_{}_{}({given}, share)", binary_name(fold.function()), arith(terms))
        }
        NodeRule::Cast(x) => cast(&format!("v{x}"), arith(x), node.dtype),
        NodeRule::Unary(Unary::IsNan, x) => return format!("i32(is_nan_{}(v{x}))", arith(x)),
        NodeRule::Unary(function, x) => format!("{function:?}_{}(v{x})", arith(x)).to_lowercase(),
        NodeRule::Binary(function, [a, b]) => {
            let call = format!("{}_{}(v{a}, v{b})", binary_name(function), arith(a));
            if function.is_comparison() {
                return format!("i32({call})");
            }
            call
        }
        NodeRule::Select([condition, a, b]) => format!("select(v{b}, v{a}, v{condition} != 0)"),
        NodeRule::Philox([a, b, c, d, low, high]) => {
            format!("philox(vec4(v{a}, v{b}, v{c}, v{d}), vec2(v{low}, v{high}))")
        }
    };
    match node.dtype {
        // The driver may not merge this node's arithmetic with the next one's.
        DType::F32 | DType::F64 => format!("opaque_{}({value})", node.dtype),
        dtype => narrowed(value, dtype),
    }
}

fn narrowed(value: String, dtype: DType) -> String {
    if dtype.bits() < 32 { format!("decode_{dtype}(encode_{dtype}({value}))") } else { value }
}

fn cast(value: &str, from: DType, to: DType) -> String {
    match to {
        DType::Bool => format!("i32(!is_zero_{from}({value}))"),
        // naga would extend the sign.
        DType::I64 if from == DType::U32 => format!("i64(u64({value}))"),
        _ if from.is_float() && to.is_integer() => format!("to_{to}_{from}({value})"),
        _ => format!("{}({value})", Arith::of(to).dtype()),
    }
}

pub(crate) fn binary_name(function: Binary) -> &'static str {
    match function {
        Binary::Add => "add",
        Binary::Sub => "sub",
        Binary::Mul => "mul",
        Binary::Div => "div",
        Binary::FloorDiv => "floor_div",
        Binary::Rem => "rem",
        Binary::Fmod => "fmod",
        Binary::Pow => "pow",
        Binary::Atan2 => "atan2",
        Binary::Max => "max",
        Binary::Min => "min",
        Binary::And => "and",
        Binary::Or => "or",
        Binary::Xor => "xor",
        Binary::Shl => "shl",
        Binary::Shr => "shr",
        Binary::Eq => "eq",
        Binary::Ne => "ne",
        Binary::Lt => "lt",
        Binary::Le => "le",
    }
}
