//! Giving each `MatMulNBits` its weights as a quantized matrix, if one of our formats holds them. The host packs them.

use std::sync::Arc;

use twinsor::{Device, Tensor};

use crate::Result;
use crate::graph::{Constants, Graph, Node};
use crate::ops::nbits;
use crate::value::Value;

pub fn pack(graph: &mut Graph, constants: &mut Constants, device: &Device) -> Result<()> {
    for node in products(graph) {
        let Some(operands) = operands(node, constants) else { continue };
        let on_host = operands.iter().map(|operand| operand.to_device(&Device::cpu()));
        install(node, &on_host.collect::<Result<Vec<_>, _>>()?, constants, device)?;
    }
    Ok(())
}

/// The same without blocking.
pub async fn pack_async(
    graph: &mut Graph,
    constants: &mut Constants,
    device: &Device,
) -> Result<()> {
    for node in products(graph) {
        let Some(operands) = operands(node, constants) else { continue };
        let mut on_host = Vec::new();
        for operand in operands {
            on_host.push(operand.to_device_async(&Device::cpu()).await?);
        }
        install(node, &on_host, constants, device)?;
    }
    Ok(())
}

/// Those of `graph` and of the graphs within it.
fn products(graph: &mut Graph) -> Vec<&mut Node> {
    let mut found = Vec::new();
    for node in &mut graph.nodes {
        match node.op.name {
            "com.microsoft.MatMulNBits" => found.push(node),
            _ => found.extend(node.graphs.iter_mut().flat_map(|(_, inner)| products(inner))),
        }
    }
    found
}

/// The levels, the scales and any zero points, if they are constants and the blocks stand in order.
fn operands(node: &Node, constants: &Constants) -> Option<Vec<Tensor>> {
    let slots = [node.input_slot(1)?, node.input_slot(2)?].into_iter().chain(node.input_slot(3));
    let tensors = slots.map(|slot| constants.get(slot)?.tensor().ok().cloned());
    tensors.collect::<Option<_>>().filter(|_| node.input_slot(4).is_none())
}

/// `operands` are on the host.
fn install(
    node: &mut Node,
    operands: &[Tensor],
    constants: &mut Constants,
    device: &Device,
) -> Result<()> {
    let pack = || nbits::pack(node, [&operands[0], &operands[1]], operands.get(2), device);
    if let Some(matrix) = node.label.apply(pack).map_err(|error| error.about(&node.name))? {
        node.inputs.iter_mut().take(4).skip(2).for_each(|input| *input = None);
        node.inputs[1] = Some(constants.add(Some(Value::Quantized(Arc::new(matrix)))));
    }
    Ok(())
}
