//! What is done to a graph once, at loading. It changes no result beyond rounding, except that a few
//! NaNs become 0.

mod fold;
mod fusions;
mod pack;
mod pattern;
mod weights;

use std::collections::{HashMap, HashSet};

use twinsor::Device;

use crate::Result;
use crate::graph::{Constants, Graph, Slot};

pub fn optimize(graph: &mut Graph, constants: &mut Constants, device: &Device) -> Result<()> {
    fold::fold(graph, constants, device);
    pack::pack(graph, constants, device)?;
    finish(graph, constants, device)
}

/// The same without blocking.
pub async fn optimize_async(
    graph: &mut Graph,
    constants: &mut Constants,
    device: &Device,
) -> Result<()> {
    fold::fold(graph, constants, device);
    pack::pack_async(graph, constants, device).await?;
    finish(graph, constants, device)
}

fn finish(graph: &mut Graph, constants: &mut Constants, device: &Device) -> Result<()> {
    rewrite(graph, constants, device)?;
    let used: HashSet<Slot> = graph.captures.iter().copied().collect();
    for (slot, constant) in constants.0.iter_mut().enumerate() {
        constant.take_if(|_| !used.contains(&slot));
    }
    Ok(())
}

fn rewrite(graph: &mut Graph, constants: &mut Constants, device: &Device) -> Result<()> {
    for (_, inner) in graph.nodes.iter_mut().flat_map(|node| &mut node.graphs) {
        rewrite(inner, constants, device)?;
    }
    prune(graph);
    weights::rewrite(graph, constants, device)?;
    fusions::fuse(graph, constants);
    prune(graph);
    Ok(())
}

/// Removes the nodes and the outputs that nothing reads, and notes where each value is read last.
fn prune(graph: &mut Graph) {
    let writes = graph.nodes.iter().flat_map(|node| node.writes());
    let own: HashSet<Slot> = writes.chain(graph.inputs.iter().copied()).collect();
    let mut live: HashSet<Slot> = graph.outputs.iter().copied().collect();
    graph.nodes.reverse();
    graph.nodes.retain_mut(|node| {
        node.outputs.iter_mut().for_each(|output| _ = output.take_if(|slot| !live.contains(slot)));
        let is_read = node.writes().next().is_some();
        if is_read {
            node.last_uses =
                node.reads().filter(|&slot| live.insert(slot) && own.contains(&slot)).collect();
        }
        is_read
    });
    graph.nodes.reverse();
    graph.find_captures();
}

/// Who writes and who reads the slots of a graph.
struct Edges {
    /// The index of the node.
    writers: HashMap<Slot, usize>,
    reads: HashMap<Slot, usize>,
}

impl Edges {
    fn of(graph: &Graph) -> Self {
        let nodes = graph.nodes.iter().enumerate();
        let writers =
            nodes.flat_map(|(index, node)| node.writes().map(move |slot| (slot, index))).collect();
        let mut reads = HashMap::new();
        graph.reads().for_each(|slot| *reads.entry(slot).or_default() += 1);
        Self { writers, reads }
    }

    /// The node that writes `slot`, if that is read just once.
    fn private_writer(&self, slot: Slot) -> Option<usize> {
        self.writers.get(&slot).copied().filter(|_| self.reads.get(&slot) == Some(&1))
    }
}
