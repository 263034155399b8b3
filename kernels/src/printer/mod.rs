//! Prints a fused expression as the types and functions that a kernel calls.
//!
//! Every kernel with an expression gets these:
//!
//! | | |
//! |---|---|
//! | `fused_args_t` | The layouts and scalars, as the last field of its `args_t` |
//! | `FUSED_BUFFERS(name)` | The end of its parameters: a pointer `name_N` for each buffer |
//! | `operands_t`, `FUSED_OPERANDS(name, args)` | Both of those together, and its initialiser |
//! | `inputs_t` | One vector of each input |
//!
//! The rest depends on its [`Form`]:
//!
//! | | |
//! |---|---|
//! | `load_inputs` | Fills an `inputs_t` |
//! | `evaluate` | The value of the one root, in one lane |
//! | `store_roots` | Computes and stores a vector of each root, from the inputs and from the lanes of a product |
//! | `map_vector` | `load_inputs` and `store_roots` |
//! | `squares_t`, `load_squares`, `take_row` | The inputs of `map_transposed.cl`, and one row of them |

mod batch;
mod nodes;
mod passes;

use std::fmt::{self, Write};

use twinsor_core::DType;
use twinsor_core::expr::{Expr, NodeId, NodeRule};

use crate::kernel::{Expression, Form, Load};

/// What the `.cl` files call a dtype. `bool` is a keyword there.
pub(crate) fn token(dtype: DType) -> &'static str {
    if dtype == DType::Bool { "boolean" } else { dtype.name() }
}

struct Printer<'a> {
    expr: &'a Expr,
    loads: &'a [Load],
    /// What follows each name that is declared, which tells the maps of a batch apart.
    suffix: &'a str,
    out: &'a mut String,
}

/// An input or an output.
#[derive(Clone, Copy)]
struct Port {
    number: usize,
    node: NodeId,
    dtype: &'static str,
}

pub(crate) fn print(expressions: &[Expression], out: &mut String) -> fmt::Result {
    let expression = match expressions {
        [] => return Ok(()),
        [expression] => expression,
        several => return batch::print(several, out),
    };
    let mut printer = Printer::new(expression, "", out);
    printer.types(expression.form != Form::Terms)?;
    printer.macros(expression.form != Form::Terms)?;
    match &expression.form {
        Form::Vectors => printer.map_functions(),
        Form::Squares => {
            printer.squares()?;
            printer.store_roots()
        }
        Form::Terms => {
            printer.load_inputs()?;
            printer.evaluate()
        }
        Form::Passes(passes) => passes::print(printer, passes),
    }
}

impl<'a> Printer<'a> {
    fn new(expression: &'a Expression, suffix: &'a str, out: &'a mut String) -> Self {
        Self { expr: &expression.expr, loads: &expression.loads, suffix, out }
    }

    /// Opens the function `name`, which takes the operands and then `parameters`.
    fn open(&mut self, result: &str, name: &str, parameters: &str) -> fmt::Result {
        let suffix = self.suffix;
        let operands = format!("const operands{suffix}_t *operands");
        writeln!(self.out, "INLINE {result} {name}{suffix}({operands}, {parameters}) {{")
    }

    fn dtype(&self, id: NodeId) -> &'static str {
        token(self.expr.dtype(id))
    }

    /// The inputs or the scalars, in the order of their numbers.
    fn numbered(&self, rule: fn(u8) -> NodeRule) -> impl Iterator<Item = Port> + use<'a> {
        let nodes = &self.expr.nodes;
        (0..=u8::MAX).map_while(move |number| {
            let id = nodes.iter().position(|node| node.rule == rule(number))?;
            Some(Port { number: number.into(), node: id as NodeId, dtype: token(nodes[id].dtype) })
        })
    }

    fn inputs(&self) -> impl Iterator<Item = Port> + use<'a> {
        self.numbered(NodeRule::Input)
    }

    fn inputs_in_memory(&self) -> impl Iterator<Item = Port> + use<'a> {
        let loads = self.loads;
        self.inputs().filter(move |input| loads[input.number] != Load::Position)
    }

    fn outputs(&self) -> impl Iterator<Item = Port> + use<'a> {
        let expr = self.expr;
        let roots = expr.roots.iter().enumerate();
        roots.map(|(number, &node)| Port { number, node, dtype: token(expr.dtype(node)) })
    }

    /// The type and the name of each buffer's pointer. Outputs may be inputs too, so none is `restrict`.
    fn buffers(&self, has_outputs: bool) -> Vec<(String, String)> {
        let read = self.inputs_in_memory().map(|port| ("const ", "input", port));
        let written = self.outputs().filter(|_| has_outputs).map(|port| ("", "output", port));
        let declared = |(constness, role, Port { number, dtype, .. })| {
            (format!("__global {constness}STORED({dtype}) *"), format!("{role}_{number}"))
        };
        read.chain(written).map(declared).collect()
    }

    /// The order of the fields is that of [`Builder::fused`](crate::launch::Builder::fused).
    fn types(&mut self, has_outputs: bool) -> fmt::Result {
        let suffix = self.suffix;
        write!(self.out, "typedef struct __attribute__((aligned(8))) {{")?;
        for Port { number, .. } in self.inputs() {
            write!(self.out, " layout_t input_{number};")?;
        }
        for Port { number, dtype, .. } in self.numbered(NodeRule::Scalar) {
            write!(self.out, " VALUE({dtype}) scalar_{number};")?;
        }
        for Port { number, .. } in self.outputs().filter(|_| has_outputs) {
            write!(self.out, " layout_t output_{number};")?;
        }
        writeln!(self.out, " }} fused_args{suffix}_t;")?;
        write!(self.out, "typedef struct {{ fused_args{suffix}_t args;")?;
        for (pointer, name) in self.buffers(has_outputs) {
            write!(self.out, " {pointer}{name};")?;
        }
        writeln!(self.out, " }} operands{suffix}_t;")?;
        self.vectors_of(&format!("inputs{suffix}_t"), "", self.inputs())
    }

    fn macros(&mut self, has_outputs: bool) -> fmt::Result {
        let [mut parameters, mut values] = <[String; 2]>::default();
        for (place, (pointer, _)) in self.buffers(has_outputs).iter().enumerate() {
            write!(parameters, " , {pointer}name##_{place}")?;
            write!(values, ", name##_{place}")?;
        }
        writeln!(self.out, "#define FUSED_BUFFERS(name){parameters}")?;
        writeln!(self.out, "#define FUSED_OPERANDS(name, args) {{args{values}}}")
    }

    /// Declares the struct `name`, with a vector of each of `inputs`, or an array of them.
    fn vectors_of(
        &mut self,
        name: &str,
        array: &str,
        inputs: impl Iterator<Item = Port>,
    ) -> fmt::Result {
        write!(self.out, "typedef struct {{")?;
        for Port { number, dtype, .. } in inputs {
            write!(self.out, " STORED({dtype}) in_{number}{array}[LANES];")?;
        }
        writeln!(self.out, " char never_empty; }} {name};")
    }

    /// The statement that loads `vector` of an input into `inputs`.
    fn load(&self, Port { number, dtype, .. }: Port) -> String {
        let (lanes, memory) = (format!("inputs->in_{number}"), format!("operands->input_{number}"));
        let layout = format!("operands->args.input_{number}");
        let address = format!("address_of(vector.coords, {layout})");
        match self.loads[number] {
            Load::Position => format!("load_addresses_{dtype}({lanes}, {layout}, vector);"),
            Load::Any => format!("load_{dtype}({lanes}, {memory}, {layout}, vector);"),
            Load::Dense => format!("load_dense_{dtype}({lanes}, {memory}, {address});"),
            Load::Repeated => format!("load_strided_{dtype}({lanes}, {memory}, {address}, 0, 1);"),
        }
    }

    /// Declares the node `id` for one lane, from the nodes before it.
    fn compute(&mut self, id: NodeId) -> fmt::Result {
        let (dtype, value) = (self.dtype(id), nodes::value(self.expr, id));
        writeln!(self.out, "        const VALUE({dtype}) v{id} = {value};")
    }

    /// Declares every node. Random numbers that a choice falls back on are drawn only where it does.
    fn compute_all(&mut self) -> fmt::Result {
        let expr = self.expr;
        let is_drawn = |id: NodeId| matches!(expr.nodes[usize::from(id)].rule, NodeRule::Philox(_));
        (0..=NodeId::MAX).zip(&expr.nodes).try_for_each(|(id, node)| match node.rule {
            NodeRule::Select([condition, kept, other]) if is_drawn(other) => {
                let drawn = nodes::value(expr, other);
                writeln!(self.out, "        const uint v{id} = v{condition} ? v{kept} : {drawn};")
            }
            _ => self.compute(id),
        })
    }

    /// The body of a function that stores `vector` of `outputs`, and its closing brace. `compute` declares
    /// their roots within `lanes`, the head of a loop.
    fn store(
        &mut self,
        outputs: &[Port],
        lanes: &str,
        compute: impl FnOnce(&mut Self) -> fmt::Result,
    ) -> fmt::Result {
        for Port { number, dtype, .. } in outputs {
            writeln!(self.out, "    STORED({dtype}) out_{number}[LANES];")?;
        }
        writeln!(self.out, "    {lanes}(lane) {{")?;
        compute(self)?;
        for &Port { number, node, dtype } in outputs {
            let root = self.expr.nodes[usize::from(node)];
            let is_exact = root.dtype == DType::BF16 && !matches!(root.rule, NodeRule::Scalar(_));
            let packed = if is_exact {
                format!("exact_bf16(v{node})")
            } else {
                format!("PACK({dtype}, v{node})")
            };
            writeln!(self.out, "        out_{number}[lane] = {packed};")?;
        }
        writeln!(self.out, "    }}")?;
        for Port { number, dtype, .. } in outputs {
            let target = format!("operands->output_{number}, operands->args.output_{number}");
            writeln!(self.out, "    store_{dtype}(out_{number}, {target}, vector);")?;
        }
        writeln!(self.out, "}}")
    }

    fn load_inputs(&mut self) -> fmt::Result {
        let suffix = self.suffix;
        self.open("void", "load_inputs", &format!("vector_t vector, inputs{suffix}_t *inputs"))?;
        self.inputs().try_for_each(|input| writeln!(self.out, "    {}", self.load(input)))?;
        writeln!(self.out, "}}")
    }

    fn evaluate(&mut self) -> fmt::Result {
        let root = self.expr.roots[0];
        let result = format!("VALUE({})", self.dtype(root));
        self.open(&result, "evaluate", "const inputs_t *inputs, int lane")?;
        self.compute_all()?;
        writeln!(self.out, "    return v{root};\n}}")
    }

    /// The parameter with the lanes of the product, which is null if the expression has none.
    fn product(&self) -> String {
        let node = self.expr.nodes.iter().find(|node| node.rule == NodeRule::Product);
        format!("const VALUE({}) *product", node.map_or("f32", |node| token(node.dtype)))
    }

    fn store_roots(&mut self) -> fmt::Result {
        let (suffix, product) = (self.suffix, self.product());
        let parameters = format!("const inputs{suffix}_t *inputs, {product}, vector_t vector");
        self.open("void", "store_roots", &parameters)?;
        self.store(&Vec::from_iter(self.outputs()), "FOR_LANES", Self::compute_all)
    }

    fn map_functions(&mut self) -> fmt::Result {
        let (suffix, product) = (self.suffix, self.product());
        self.load_inputs()?;
        self.store_roots()?;
        self.open("void", "map_vector", &format!("vector_t vector, {product}"))?;
        writeln!(self.out, "    inputs{suffix}_t inputs;")?;
        writeln!(self.out, "    load_inputs{suffix}(operands, vector, &inputs);")?;
        writeln!(self.out, "    store_roots{suffix}(operands, &inputs, product, vector);\n}}")
    }

    fn squares(&mut self) -> fmt::Result {
        let mut dtypes: Vec<_> = self.inputs_in_memory().map(|input| input.dtype).collect();
        dtypes.sort_unstable();
        dtypes.dedup();
        for dtype in dtypes {
            writeln!(self.out, "#define T {dtype}\n#include \"lib/square.cl\"\n#undef T")?;
        }
        self.vectors_of("squares_t", "[LANES]", self.inputs_in_memory())?;

        self.open("void", "load_squares", "vector_t first, int rows, squares_t *squares")?;
        for Port { number, dtype, .. } in self.inputs_in_memory() {
            let source = format!("operands->input_{number}, operands->args.input_{number}");
            writeln!(
                self.out,
                "    load_square_{dtype}(squares->in_{number}, {source}, first, rows);"
            )?;
        }
        let parameters = "squares_t *squares, int row, vector_t vector, inputs_t *inputs";
        writeln!(self.out, "}}")?;
        self.open("void", "take_row", parameters)?;
        for input @ Port { number, dtype, .. } in self.inputs() {
            let square = format!("squares->in_{number}, operands->args.input_{number}");
            let statement = match self.loads[number] {
                Load::Position => self.load(input),
                _ => format!("square_row_{dtype}(inputs->in_{number}, {square}, row);"),
            };
            writeln!(self.out, "    {statement}")?;
        }
        writeln!(self.out, "}}")
    }
}
