//! An op in words.

use twinsor_core::expr::NodeRule;
use twinsor_core::op::{Op, Use};

use crate::trial::Trial;

/// The op with its functions, shapes and dtypes: `matmul (add, tanh) of f32 [1, 2, 3], .. to ..`.
pub fn describe(trial: &Trial) -> String {
    let nodes = trial.op.fused().into_iter().flat_map(|fused| &fused.expr.nodes);
    let functions: Vec<_> = nodes.filter_map(|node| function(node.rule)).collect();
    let mut text = match (&trial.op, &functions[..]) {
        (Op::Map(_), []) => "copy".into(),
        (Op::Map(_), [function]) => function.clone(),
        (op, []) => op.description().name(),
        (op, _) => format!("{} ({})", op.description().name(), functions.join(", ")),
    };
    let operand =
        |Use { operand, .. }: &Use| format!("{} {:?}", operand.dtype, operand.layout.shape);
    let inputs: Vec<_> = trial.inputs().map(operand).collect();
    if !inputs.is_empty() {
        text += &format!(" of {}", inputs.join(", "));
    }
    let outputs: Vec<_> = trial.outputs().take(trial.op.outputs().len()).map(operand).collect();
    format!("{text} to {}", outputs.join(", "))
}

fn function(rule: NodeRule) -> Option<String> {
    Some(match rule {
        NodeRule::Input(_) | NodeRule::Scalar(_) | NodeRule::Product => return None,
        NodeRule::Cast(_) => "cast".into(),
        NodeRule::Unary(function, _) => format!("{function:?}").to_lowercase(),
        NodeRule::Binary(function, _) => format!("{function:?}").to_lowercase(),
        NodeRule::Select(_) => "select".into(),
        NodeRule::Philox(_) => "philox".into(),
        NodeRule::Fold(fold, _) => format!("{fold:?} reduction").to_lowercase(),
    })
}
