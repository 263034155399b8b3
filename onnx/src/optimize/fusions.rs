//! Attention, norms, GELU and atan2 that a model spells out become one node, which reaches the library's kernel.
//!
//! Whether a kernel applies may depend on shapes, which are not known yet. So the node keeps those that it stands for
//! as the subgraph `unfused`. `ops/fused.rs` has the other half.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, PI, SQRT_2};
use std::sync::LazyLock;

use super::pattern::Pattern::{self, Any, Constant, Either, Op};
use super::pattern::{Match, Matcher};
use super::{Edges, prune};
use crate::graph::{Attribute, Constants, Graph, Node};
use crate::ops;

struct Fusion {
    op: &'static str,
    /// The names in the pattern that are the op's inputs.
    inputs: &'static [&'static str],
    pattern: Pattern,
}

static FUSIONS: LazyLock<[Fusion; 6]> = LazyLock::new(|| {
    let x = Any("x");
    let gelu = |odd: Pattern| {
        let gate = odd + 1.0;
        Either(vec![&x * &gate * 0.5, &x * 0.5 * &gate, &x * (&gate * 0.5)])
    };
    let cube = Either(vec![Op("Pow", vec![x.clone(), 3.0.into()]), &x * &x * &x]);
    let tanh = ((&x + cube * 0.044715) * FRAC_2_PI.sqrt()).then("Tanh");
    let erf = Either(vec![&x / SQRT_2, &x * FRAC_1_SQRT_2]).then("Erf");
    let norm = &["x", "eps", "scale", "bias"];
    [
        Fusion {
            op: "fused.LayerNorm",
            inputs: norm,
            pattern: normalized(&(&x - x.then("ReduceMean"))),
        },
        Fusion { op: "fused.RmsNorm", inputs: norm, pattern: normalized(&x) },
        Fusion { op: "fused.Atan2", inputs: &["y", "x"], pattern: atan2() },
        Fusion { op: "fused.Gelu", inputs: &["x"], pattern: gelu(erf) },
        Fusion { op: "fused.GeluTanh", inputs: &["x"], pattern: gelu(tanh) },
        Fusion {
            op: "fused.Attention",
            inputs: &ops::fused::ATTENTION_INPUTS,
            pattern: attention(),
        },
    ]
});

/// `x` over its root mean square, and perhaps scaled and shifted.
fn normalized(x: &Pattern) -> Pattern {
    let square = Either(vec![Op("Pow", vec![x.clone(), 2.0.into()]), x * x]);
    let root = (square.then("ReduceMean") + Constant("eps")).then("Sqrt");
    let inverse = Either(vec![root.then("Reciprocal"), Pattern::from(1.0) / &root]);
    Either(vec![x / &root, x * inverse])
        .maybe(|it| (it * Constant("scale")).maybe(|it| it + Constant("bias")))
}

/// As PyTorch exports it.
fn atan2() -> Pattern {
    let angle = (Any("y") / Any("x")).then("Atan");
    let sign = |op, name| Op(op, vec![Any(name), 0.0.into()]);
    let left = Op("Where", vec![sign("Greater", "y"), &angle + PI, &angle - PI]);
    Op("Where", vec![sign("Less", "x"), left, angle])
}

fn attention() -> Pattern {
    let scaled = |name, factor| Any(name).maybe(|it| it * Any(factor));
    let scores = Op("MatMul", vec![scaled("query", "query factor"), scaled("key", "key factor")]);
    let scores = scores.maybe(|it| Either(vec![&it / Any("divisor"), it * Any("factor")]));
    let scores = scores.maybe(|it| {
        let visible = Op("Where", vec![Any("visible"), it.clone(), Any("fill")]);
        Either(vec![visible, Op("Where", vec![Any("hidden"), Any("fill"), it])])
    });
    // Heads that are part of the batch are split off for the mask, and joined again.
    let by_head = |it: &Pattern| {
        Op(
            "Reshape",
            vec![Op("Reshape", vec![it.clone(), Any("split")]) + Any("mask"), Any("joined")],
        )
    };
    let masked = scores.maybe(|it| Either(vec![by_head(&it), it + Any("mask")]));
    let weights = masked.maybe(|it| it.then("Cast")).then("Softmax");
    let weights = weights.maybe(|it| {
        Either(vec![it.then("Cast"), Op("Where", vec![it.then("IsNaN"), Any("blind"), it])])
    });
    Op("MatMul", vec![weights, Any("value")])
}

pub fn fuse(graph: &mut Graph, constants: &Constants) {
    let edges = Edges::of(graph);
    let mut nodes = Vec::from_iter(graph.nodes.drain(..).map(Some));
    // From the end, so that a pattern is found with all of its optional last steps.
    for index in (0..nodes.len()).rev() {
        let matcher = Matcher { nodes: &nodes, edges: &edges, constants };
        let Some((mut fused, mut found)) =
            nodes[index].as_ref().and_then(|last| fusion_at(last, &matcher))
        else {
            continue;
        };
        found.nodes.sort_unstable();
        let parts = found.nodes.iter().filter_map(|&index| nodes[index].take()).collect();
        let mut unfused =
            Graph { nodes: parts, outputs: fused.writes().collect(), ..Graph::default() };
        prune(&mut unfused);
        fused.graphs.push(("unfused".into(), unfused));
        nodes[index] = Some(fused);
    }
    graph.nodes = nodes.into_iter().flatten().collect();
}

/// The node that can stand for `last` and some before it.
fn fusion_at(last: &Node, matcher: &Matcher<'_>) -> Option<(Node, Match)> {
    let output = last.sole_output()?;
    FUSIONS.iter().find_map(|Fusion { op, inputs, pattern }| {
        matcher.matches(pattern, output).find_map(|found| {
            let axes = reduced_axes(&found, matcher)?;
            // The softmax, or else the last step, is what a user would look for.
            let main =
                matcher.nodes_of(&found).find(|node| node.op.name == "Softmax").unwrap_or(last);
            let name = format!("{} fused at {}", op.trim_start_matches("fused."), main.name);
            let inputs = inputs.iter().map(|name| found.slot(name)).collect();
            let node = Node::new(name, ops::named(op), last.opset, inputs, vec![Some(output)]);
            Some((node.with("axes", Attribute::Ints(axes)), found))
        })
    })
}

/// The axes that the means or the softmax among the nodes run along, if those agree and nothing else rules a fusion out.
fn reduced_axes(found: &Match, matcher: &Matcher<'_>) -> Option<Vec<i64>> {
    let mut all = Vec::new();
    for node in matcher.nodes_of(found) {
        match node.op.name {
            "ReduceMean" if node.int("keepdims").ok()? == Some(0) => return None,
            "ReduceMean" => all.push(match node.ints("axes").ok()? {
                Some(axes) => axes.to_vec(),
                None => matcher.constants.get(node.input_slot(1)?)?.integers().ok()?.into_owned(),
            }),
            "Softmax" => all.push(vec![ops::reduce::softmax_axis(node).ok()?]),
            "Cast" if !crate::signature::dtype_of(node.int("to").ok()??).ok()?.is_float() => {
                return None;
            }
            _ => {}
        }
    }
    all.dedup();
    (all.len() <= 1).then(|| all.pop().unwrap_or_default())
}
