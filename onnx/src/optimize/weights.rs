//! Rewrites that make new weights from a model's own.

use std::collections::BTreeMap;

use twinsor::{Device, Tensor};

use super::Edges;
use crate::call::{along, widened};
use crate::graph::{Attribute, Constants, Graph, Node, Slot};
use crate::ops;
use crate::{Result, load};

/// Products of one input are joined if there are at least so many, as for queries, keys and values.
const FEWEST_JOINED: usize = 3;
/// The most weights that are joined. A larger product takes so long that its launch does not matter.
const MOST_JOINED: usize = 1 << 24;

pub fn rewrite(graph: &mut Graph, constants: &mut Constants, device: &Device) -> Result<()> {
    let edges = Edges::of(graph);
    let nodes = graph.nodes.drain(..).map(Some).collect();
    let mut rewriter = Rewriter { nodes, edges, constants, device };
    for index in 0..rewriter.nodes.len() {
        rewriter.fold_batch_norm(index)?;
    }
    graph.nodes = rewriter.join_products()?;
    Ok(())
}

struct Rewriter<'a> {
    /// Without those that have been merged into others.
    nodes: Vec<Option<Node>>,
    edges: Edges,
    constants: &'a mut Constants,
    device: &'a Device,
}

/// A `MatMul` by a constant matrix, and the `Add` of a constant vector that alone reads it.
struct Projection {
    nodes: Vec<usize>,
    weight: Tensor,
    bias: Option<Tensor>,
    output: Slot,
}

impl Rewriter<'_> {
    fn node(&self, index: usize, op: &str) -> Option<&Node> {
        self.nodes[index].as_ref().filter(|node| node.op.name == op)
    }

    /// The input `place` of `node`, if it is a constant of floats that no other node reads. So no rewrite makes a
    /// copy that stays beside the original.
    fn weight(&self, node: &Node, place: usize) -> Option<Tensor> {
        let slot = node.input_slot(place)?;
        let value = self.constants.get(slot)?;
        let is_private = value.as_known().is_some() || self.edges.reads.get(&slot) == Some(&1);
        value.on(self.device).ok().filter(|tensor| is_private && tensor.dtype().is_float())
    }

    fn add(&mut self, weight: Tensor) -> Result<Option<Slot>> {
        weight.realize()?;
        Ok(Some(self.constants.add(Some(weight.into()))))
    }

    /// Scales the filters of a convolution by the batch norm after it, and gives them its shift as their bias.
    fn fold_batch_norm(&mut self, index: usize) -> Result<()> {
        let operands = || {
            let norm = self
                .node(index, "BatchNormalization")
                .filter(|it| it.flag("training_mode").is_ok_and(|is| !is))?;
            let before = self.edges.private_writer(norm.input_slot(0)?)?;
            let conv = self.node(before, "Conv")?;
            let weight = self.weight(conv, 1)?;
            let vector = |node, place| {
                self.weight(node, place).filter(|it| Some(it.shape()) == weight.shape().get(..1))
            };
            let bias = conv.input_slot(2).map_or(Some(None), |_| vector(conv, 2).map(Some))?;
            let statistics =
                [vector(norm, 1)?, vector(norm, 2)?, vector(norm, 3)?, vector(norm, 4)?];
            let eps = norm.float("epsilon").ok()?.unwrap_or(1e-5);
            Some((
                before,
                weight,
                bias,
                statistics.each_ref().map(widened),
                eps,
                norm.sole_output()?,
            ))
        };
        let Some((before, weight, bias, [scale, shift, mean, var], eps, output)) = operands()
        else {
            return Ok(());
        };
        let gain = scale / (var + eps).sqrt();
        let bias = bias.map_or(-&mean, |bias| bias - &mean) * &gain + shift;
        let folded = (&weight * along(&gain, 0, weight.rank())?).to_dtype(weight.dtype());
        let inputs = [self.add(folded)?, self.add(bias.to_dtype(weight.dtype()))?];
        self.nodes[index] = None;
        if let Some(conv) = &mut self.nodes[before] {
            conv.inputs.splice(1.., inputs);
            conv.outputs = vec![Some(output)];
        }
        self.edges.writers.insert(output, before);
        Ok(())
    }

    /// The projections of each value.
    fn projections(&self) -> BTreeMap<Slot, Vec<Projection>> {
        let mut by_product = BTreeMap::new();
        for index in 0..self.nodes.len() {
            let product = |node: &Node| {
                let weight = self.weight(node, 1).filter(|weight| weight.rank() == 2)?;
                Some((
                    node.input_slot(0)?,
                    Projection {
                        nodes: vec![index],
                        weight,
                        bias: None,
                        output: node.sole_output()?,
                    },
                ))
            };
            by_product
                .extend(self.node(index, "MatMul").and_then(product).map(|found| (index, found)));
            let Some(add) = self.node(index, "Add") else { continue };
            for place in 0..2 {
                let before = add.input_slot(place).and_then(|slot| self.edges.private_writer(slot));
                let Some((_, projection)) = before.and_then(|before| by_product.get_mut(&before))
                else {
                    continue;
                };
                let (columns, dtype) = (&projection.weight.shape()[1..], projection.weight.dtype());
                let bias = self
                    .weight(add, 1 - place)
                    .filter(|bias| (bias.shape(), bias.dtype()) == (columns, dtype));
                if let Some((bias, output)) = bias.zip(add.sole_output()) {
                    (projection.bias, projection.output) = (Some(bias), output);
                    projection.nodes.push(index);
                }
            }
        }
        let mut by_input = BTreeMap::<_, Vec<_>>::new();
        by_product
            .into_values()
            .for_each(|(input, projection)| by_input.entry(input).or_default().push(projection));
        by_input
    }

    /// All the nodes, with one product and a `Split` for the projections of each value.
    fn join_products(mut self) -> Result<Vec<Node>> {
        let mut joined = BTreeMap::new();
        for (input, parts) in self.projections() {
            let kind = |part: &Projection| (part.weight.shape()[0], part.weight.dtype());
            let weights = Vec::from_iter(parts.iter().map(|part| &part.weight));
            let is_small =
                weights.iter().map(|weight| weight.numel()).sum::<usize>() <= MOST_JOINED;
            if parts.len() < FEWEST_JOINED
                || !is_small
                || parts.iter().any(|part| kind(part) != kind(&parts[0]))
            {
                continue;
            }
            let columns = |part: &Projection| part.weight.shape()[1];
            let bias = |part: &Projection| match &part.bias {
                Some(bias) => Ok(bias.clone()),
                None => Tensor::zeros([columns(part)], part.weight.dtype(), self.device),
            };
            let biases = Tensor::cat(&parts.iter().map(bias).collect::<Result<Vec<_>, _>>()?, 0)?;
            let (weight, bias) = (self.add(Tensor::cat(&weights, 1)?)?, self.add(biases)?);
            let [product, sum] = [(); 2].map(|()| Some(self.constants.add(None)));

            let replaced = parts
                .iter()
                .flat_map(|part| &part.nodes)
                .filter_map(|&index| self.nodes[index].take());
            let names = replaced.filter(|node| node.op.name == "MatMul").map(|node| node.name);
            let name = Vec::from_iter(names).join(" and ");
            let node = |op, inputs, outputs| {
                Node::new(name.clone(), ops::named(op), load::NEWEST, inputs, outputs)
            };
            let split =
                node("Split", vec![sum], parts.iter().map(|part| Some(part.output)).collect())
                    .with("axis", Attribute::Int(-1))
                    .with(
                        "split",
                        Attribute::Ints(parts.iter().map(|part| columns(part) as i64).collect()),
                    );
            let steps = [
                node("MatMul", vec![Some(input), weight], vec![product]),
                node("Add", vec![product, bias], vec![sum]),
                split,
            ];
            joined.insert(parts[0].nodes[0], steps);
        }
        let nodes = self.nodes.into_iter().enumerate();
        Ok(nodes
            .flat_map(|(index, node)| joined.remove(&index).into_iter().flatten().chain(node))
            .collect())
    }
}
