//! Fused expressions as WGSL.
//!
//! A node is a call of the library function named after it and its type, such as `tanh_f32`.

pub(crate) mod passes;

use twinsor_core::expr::{Binary, Expr, Node, NodeRule, Unary};
use twinsor_core::{Arith, DType};

/// The numbers of an expression's first input, scalar and output among those of its shader.
#[derive(Clone, Copy, Default)]
pub(crate) struct Numbering {
    input: usize,
    scalar: usize,
    output: usize,
}

impl Numbering {
    /// That of the expression that follows `expr`, which has this one.
    pub fn after(mut self, expr: &Expr) -> Self {
        for node in &expr.nodes {
            self.input += usize::from(matches!(node.rule, NodeRule::Input(_)));
            self.scalar += usize::from(matches!(node.rule, NodeRule::Scalar(_)));
        }
        Self { output: self.output + expr.roots.len(), ..self }
    }
}

/// A function that gives the argument whose words are `{words}_0` and, if it has two, `{words}_1`.
pub(crate) fn argument(function: &str, words: &str, arith: Arith) -> String {
    let dtype = arith.dtype();
    let bits = match dtype.bits() {
        64 => format!("u64(args.{words}_0) | (u64(args.{words}_1) << 32u)"),
        _ => format!("args.{words}_0"),
    };
    format!("fn {function}() -> {dtype} {{\n    return bitcast<{dtype}>({bits});\n}}\n")
}

/// `load_inputs`, `evaluate` and `store_results`, each for a vector, and with `suffix` after its name. A
/// product is of type `value`.
///
/// The nodes are printed once, in a loop that turns the lanes past them. Unless it `unrolls`, that
/// leaves it to the driver whether they are worth four copies.
pub(crate) fn expression(
    expr: &Expr,
    value: Arith,
    suffix: &str,
    first: Numbering,
    unrolls: bool,
) -> String {
    let (value, unroll) = (value.dtype(), if unrolls { "@unroll " } else { "" });
    let (mut inputs, mut loads) = (String::new(), String::new());
    let (mut results, mut stores) = (String::new(), String::new());
    let (mut nodes, mut turns) = (String::new(), String::new());
    for (id, node) in expr.nodes.iter().enumerate() {
        let given = match node.rule {
            NodeRule::Input(input) => {
                let name = format!("input_{}", first.input + usize::from(input));
                inputs += &format!("    {name}: vec4<{}>,\n", Arith::of(node.dtype).dtype());
                loads += &format!("    inputs.{name} = load4_{name}(at, count);\n");
                turns += &format!("        inputs.{name} = inputs.{name}.yzwx;\n");
                format!("inputs.{name}.x")
            }
            _ => "inputs.product.x".into(),
        };
        nodes +=
            &format!("        let v{id} = {};\n", node_value(expr, node, &given, first.scalar));
    }
    for (number, &root) in expr.roots.iter().enumerate() {
        let field = format!("results.root_{number}");
        results += &format!("    root_{number}: vec4<{}>,\n", Arith::of(expr.dtype(root)).dtype());
        stores += &format!("    store4_output_{}(at, count, {field});\n", first.output + number);
        turns += &format!("        {field} = vec4({field}.yzw, v{root});\n");
    }
    format!(
        "struct Inputs{suffix} {{
{inputs}    product: vec4<{value}>,
}}
struct Results{suffix} {{
{results}}}
fn load_inputs{suffix}(at: vec3<u32>, count: u32) -> Inputs{suffix} {{
    var inputs: Inputs{suffix};
{loads}    return inputs;
}}
fn evaluate{suffix}(loaded: Inputs{suffix}, product: vec4<{value}>) -> Results{suffix} {{
    var inputs = loaded;
    inputs.product = product;
    var results: Results{suffix};
    {unroll}for (var lane = 0u; lane < 4u; lane++) {{
{nodes}{turns}        inputs.product = inputs.product.yzwx;
    }}
    return results;
}}
fn store_results{suffix}(at: vec3<u32>, count: u32, results: Results{suffix}) {{
{stores}}}
"
    )
}

/// What `node` computes. `given` is the lane of an input or a product, or what this invocation has
/// gathered for a fold. The expression's scalars are numbered from `first_scalar`.
fn node_value(expr: &Expr, node: &Node, given: &str, first_scalar: usize) -> String {
    let arith = |id| Arith::of(expr.dtype(id)).dtype();
    let value = match node.rule {
        NodeRule::Input(_) => return given.into(),
        NodeRule::Scalar(scalar) => {
            return narrowed(
                format!("scalar_{}()", first_scalar + usize::from(scalar)),
                node.dtype,
            );
        }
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
        _ if from == DType::U32 && Arith::of(to).dtype() == DType::F32 => {
            format!("to_f32_u32({value})")
        }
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
