//! An expression with folds, as the types and functions that `map_reduce.wgsl` asks for. All but those
//! that load and store deal with one lane.
//!
//! | | |
//! |---|---|
//! | `Inputs` | A vector of each input that differs along a row |
//! | `Row` | The nodes that do not |
//! | `begin_row` | Those of them that need no fold |
//! | `load_for_N` | What pass N needs, unless that is in registers from an earlier one |
//! | `identities`, `terms_N`, `merge_N` | The folds of pass N over nothing, over one element, and over two splits |
//! | `end_pass_N` | Folds those across the team, and finds the nodes that waited for them |
//! | `fold_passes` | Runs every pass that has folds |
//! | `load_for_stores`, `evaluate`, `store_elements` | The outputs that have every element |
//! | `store_row` | The others |

use twinsor_core::Arith;
use twinsor_core::expr::{Expr, NodeId, NodeRule};
use twinsor_core::op::Passes;

use super::{binary_name, node_value};

struct Printer<'a> {
    expr: &'a Expr,
    passes: &'a Passes,
}

pub(crate) fn expression(expr: &Expr, passes: &Passes) -> String {
    let printer = Printer { expr, passes };
    let folding = 0..passes.folding();
    let calls = lines(folding.clone(), |pass| format!("fold_pass_{pass}(walk);"));
    [
        printer.types(),
        printer.begin_row(),
        printer.identities(),
        folding.map(|pass| printer.load(pass, &pass.to_string()) + &printer.folds(pass)).collect(),
        format!("fn fold_passes(walk: ptr<function, Walk>) {{\n{calls}}}\n"),
        printer.load(passes.folding(), "stores"),
        printer.stores(),
    ]
    .concat()
}

/// An indented `line` for each of `items`.
fn lines<T>(items: impl IntoIterator<Item = T>, line: impl Fn(T) -> String) -> String {
    items.into_iter().map(|item| format!("    {}\n", line(item))).collect()
}

impl Printer<'_> {
    fn value_type(&self, id: NodeId) -> &'static str {
        Arith::of(self.expr.dtype(id)).dtype().name()
    }

    /// The node and the number of each input that differs along a row.
    fn varying_inputs(&self) -> impl Iterator<Item = (NodeId, u8)> {
        (0..).zip(&self.expr.nodes).filter_map(|(id, node)| {
            let NodeRule::Input(number) = node.rule else { return None };
            (!self.passes.is_per_row(id)).then_some((id, number))
        })
    }

    /// The number and the root of each output that is `per_row`, or of each that is not.
    fn outputs(&self, per_row: bool) -> impl Iterator<Item = (usize, NodeId)> {
        let kinds = self.passes.per_row_outputs();
        self.expr.roots.iter().copied().enumerate().filter(move |it| kinds[it.0] == per_row)
    }

    fn types(&self) -> String {
        let inputs = lines(self.varying_inputs(), |(id, number)| {
            format!("input_{number}: vec4<{}>,", self.value_type(id))
        });
        let known = (0..=self.passes.folding()).flat_map(|ended| self.passes.known_after(ended));
        let row = lines(known, |id| format!("v{id}: {},", self.value_type(id)));
        let results = lines(self.outputs(false), |(number, id)| {
            format!("root_{number}: {},", self.value_type(id))
        });
        format!(
            "struct Inputs {{
{inputs}    never_empty: u32,
}}
struct Row {{
{row}}}
struct Results {{
{results}    never_empty: u32,
}}
"
        )
    }

    /// Adds to `row` the nodes that are known once so many passes have `ended`.
    fn extend_row(&self, ended: usize) -> String {
        let earlier = (0..ended).flat_map(|earlier| self.passes.known_after(earlier));
        let new = lines(self.passes.known_after(ended), |id| {
            let node = &self.expr.nodes[usize::from(id)];
            let given = match node.rule {
                NodeRule::Input(number) => format!("load4_input_{number}(at, count)[lane]"),
                _ => format!("partials.v{id}"),
            };
            format!(
                "let v{id} = {};\n    row.v{id} = v{id};",
                node_value(self.expr, node, &given, 0)
            )
        });
        lines(earlier, |id| format!("let v{id} = row.v{id};")) + &new
    }

    /// Declares the nodes that `pass` needs.
    fn nodes(&self, pass: usize) -> String {
        lines(self.passes.needed_in(pass), |id| {
            let node = &self.expr.nodes[usize::from(id)];
            let value = match node.rule {
                _ if self.passes.is_per_row(id) => format!("row.v{id}"),
                NodeRule::Input(number) => format!("inputs.input_{number}[lane]"),
                _ => node_value(self.expr, node, "", 0),
            };
            format!("let v{id} = {value};")
        })
    }

    fn begin_row(&self) -> String {
        let nodes = self.extend_row(0);
        format!(
            "fn begin_row(at: vec3<u32>, count: u32, lane: u32) -> Row {{
    var row: Row;
{nodes}    return row;
}}
"
        )
    }

    fn identities(&self) -> String {
        let fields = lines(self.expr.folds(), |(id, fold, _)| {
            format!(
                "row.v{id} = identity_{}_{}();",
                binary_name(fold.function()),
                self.value_type(id)
            )
        });
        format!("fn identities() -> Row {{\n    var row: Row;\n{fields}    return row;\n}}\n")
    }

    fn load(&self, pass: usize, name: &str) -> String {
        let needed =
            self.varying_inputs().filter(|it| self.passes.needing(it.0).any(|it| it == pass));
        let loads = lines(needed, |(id, number)| {
            let load = format!("inputs.input_{number} = load4_input_{number}(at, count);");
            let is_first = self.passes.needing(id).next() == Some(pass);
            if is_first { load } else { format!("if IN_REGISTERS == 0u {{ {load} }}") }
        });
        format!(
            "fn load_for_{name}(at: vec3<u32>, count: u32, earlier: Inputs) -> Inputs {{
    var inputs = earlier;
{loads}    return inputs;
}}
"
        )
    }

    fn folds(&self, pass: usize) -> String {
        let folds =
            || self.expr.folds().filter(|it| self.passes.folds_of(pass).any(|id| id == it.0));
        let terms = lines(folds(), |(id, _, term)| {
            format!("terms.v{id} = select(terms.v{id}, v{term}, counts);")
        });
        let merged = lines(folds(), |(id, fold, _)| {
            let function = binary_name(fold.function());
            format!("merged.v{id} = {function}_{}(a.v{id}, b.v{id});", self.value_type(id))
        });
        let (nodes, known) = (self.nodes(pass), self.extend_row(pass + 1));
        format!(
            "fn terms_{pass}(inputs: Inputs, lane: u32, row: Row, counts: bool) -> Row {{
{nodes}    var terms = identities();
{terms}    return terms;
}}
fn merge_{pass}(a: Row, b: Row) -> Row {{
    var merged: Row;
{merged}    return merged;
}}
fn end_pass_{pass}(partials: Row, earlier: Row, share: Share) -> Row {{
    var row = earlier;
{known}    return row;
}}
"
        )
    }

    fn stores(&self) -> String {
        let nodes = self.nodes(self.passes.folding());
        let results =
            lines(self.outputs(false), |(number, id)| format!("results.root_{number} = v{id};"));
        let elements = lines(self.outputs(false), |(number, _)| {
            let lanes =
                [0, 1, 2, 3].map(|lane| format!("results[{lane}].root_{number}")).join(", ");
            format!("store4_output_{number}(at, count, vec4({lanes}));")
        });
        let row = lines(self.outputs(true), |(number, id)| {
            format!("write_output_{number}(address_output_{number}(at) + split, row.v{id});")
        });
        format!(
            "fn evaluate(inputs: Inputs, lane: u32, row: Row) -> Results {{
{nodes}    var results: Results;
{results}    return results;
}}
fn store_elements(at: vec3<u32>, count: u32, results: array<Results, 4>) {{
{elements}}}
fn store_row(at: vec3<u32>, split: u32, row: Row) {{
{row}}}
"
        )
    }
}
