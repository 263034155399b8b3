//! A fused reduction, as one plain reduction for each fold and one map for each output.

use crate::backend::Call;
use crate::expr::NodeRule;
use crate::op::MapReduce;
use crate::{RawTensor, Result, Shape, Site, bail};

pub(crate) fn map_reduce(op: &MapReduce, call: &Call<'_>) -> Result<()> {
    let (values, passes) = (&op.values, op.passes());
    let reduced: Shape = (op.kept..op.shape.len()).collect();
    let mut nodes = Vec::<RawTensor>::new();
    for ((id, node), &site) in (0..).zip(&values.expr.nodes).zip(&values.sites) {
        let _scope = Site::resume(site.or(Site::current()));
        let of = |&id: &u8| &nodes[usize::from(id)];
        nodes.push(match node.rule {
            NodeRule::Input(input) => {
                let mut input = values.inputs[usize::from(input)].clone();
                if passes.is_per_row(id) {
                    input.layout.shape[op.kept..].fill(1);
                }
                RawTensor::of_input(&input, call)?
            }
            NodeRule::Scalar(scalar) => {
                let (value, shape) =
                    (values.scalars[usize::from(scalar)], Shape::filled(1, op.shape.len()));
                RawTensor::full(value.scalar(), &shape, node.dtype, call.device)?
            }
            NodeRule::Product => bail!(Argument, "a fused reduction has no product"),
            NodeRule::Fold(fold, terms) => {
                of(&terms).broadcast(&op.shape)?.fold(fold, &reduced, node.dtype)?.realized()?
            }
            NodeRule::Cast(_)
            | NodeRule::Unary(..)
            | NodeRule::Binary(..)
            | NodeRule::Select(_)
            | NodeRule::Philox(_) => {
                RawTensor::of_node(*node, node.rule.operands().iter().map(of))?
            }
        });
    }
    for (output, &root) in op.outputs.iter().zip(&values.expr.roots) {
        let mut target = output.clone();
        for axis in target.layout.rank()..op.shape.len() {
            target.layout = target.layout.insert(axis, 1, 0);
        }
        let value = nodes[usize::from(root)].broadcast(&target.layout.shape)?;
        value.store_into(&RawTensor::of(&target, call))?;
    }
    Ok(())
}
