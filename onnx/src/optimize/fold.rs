//! Constant folding, and the removal of `Identity`.

use twinsor::{Device, Generator, Tensor};

use crate::graph::{Constants, Graph, Node, Slot};
use crate::ops::Folding;
use crate::run::Frame;
use crate::value::Value;

/// Folding computes at most this many times the elements of the model's constants, so that loading takes no longer
/// than its file is large. What is left over is computed in each run.
const MOST_GROWTH: usize = 8;

pub fn fold(graph: &mut Graph, constants: &mut Constants, device: &Device) {
    let room = MOST_GROWTH * constants.0.iter().flatten().map(elements).sum::<usize>();
    let (aliases, readers) = ((0..constants.0.len()).collect(), vec![0; constants.0.len()]);
    let mut folder = Folder { constants, device, aliases, readers, room };
    folder.count_readers(graph);
    folder.graph(graph);
}

fn elements(value: &Value) -> usize {
    value.tensor().map_or(0, Tensor::numel)
}

struct Folder<'a> {
    constants: &'a mut Constants,
    device: &'a Device,
    /// The slot that has the value of each.
    aliases: Vec<Slot>,
    /// How often each is still read, so that weights are dropped once they have been folded.
    readers: Vec<usize>,
    /// The elements that may still be computed on the device.
    room: usize,
}

impl Folder<'_> {
    fn count_readers(&mut self, graph: &Graph) {
        let inputs = graph.nodes.iter().flat_map(|node| node.inputs.iter().flatten());
        inputs.chain(&graph.outputs).for_each(|&slot| self.readers[slot] += 1);
        graph
            .nodes
            .iter()
            .flat_map(|node| &node.graphs)
            .for_each(|(_, inner)| self.count_readers(inner));
    }

    fn graph(&mut self, graph: &mut Graph) {
        graph.nodes.retain_mut(|node| {
            node.inputs.iter_mut().flatten().for_each(|slot| *slot = self.aliases[*slot]);
            node.graphs.iter_mut().for_each(|(_, inner)| self.graph(inner));
            if let ("Identity", Some(input), Some(output)) =
                (node.op.name, node.input_slot(0), node.sole_output())
            {
                self.aliases[output] = input;
                self.readers[input] = self.readers[input] + self.readers[output] - 1;
                return false;
            }
            let Some(results) = self.results(node) else { return true };
            for (slot, result) in node.outputs.iter().zip(results) {
                slot.inspect(|&slot| self.constants.0[slot] = Some(result));
            }
            for &slot in node.inputs.iter().flatten() {
                self.readers[slot] -= 1;
                self.constants.0[slot].take_if(|_| self.readers[slot] == 0);
            }
            false
        });
        graph.outputs.iter_mut().for_each(|slot| *slot = self.aliases[*slot]);
        graph.find_captures();
    }

    /// The results of a node that is worth folding. One that fails is left for a run, which may never reach it.
    fn results(&mut self, node: &Node) -> Option<Vec<Value>> {
        let inputs: Vec<_> = node
            .inputs
            .iter()
            .flatten()
            .map(|&slot| self.constants.get(slot))
            .collect::<Option<_>>()?;
        let read: usize = inputs.iter().map(|value| elements(value)).sum();
        let are_known = inputs.iter().all(|value| value.as_known().is_some());
        let is_eligible = match node.op.folding {
            Folding::Never => false,
            Folding::Shape => true,
            Folding::Known | Folding::SmallCounts => are_known,
            Folding::Constants => are_known || read <= self.room,
        };
        let (constants, generator) = (&*self.constants, &Generator::new(0));
        let mut frame = Frame { constants, device: self.device, generator, values: Vec::new() };
        let results = match is_eligible {
            true if are_known => frame.on_host(node).ok()??,
            true => frame.evaluate(node).ok()?,
            false => return None,
        };
        *node.memo.lock().ok()? = Default::default();

        let on_device = || results.iter().filter(|result| result.as_known().is_none());
        let written = on_device().map(elements).fold(0, usize::saturating_add);
        // A result that is larger than what it is made of is a broadcast, which costs a run nothing.
        if written > read.min(self.room) || results.len() < node.outputs.len() {
            return None;
        }
        self.room -= written;
        on_device().try_for_each(|result| result.tensor().ok()?.check().ok())?;
        Some(results)
    }
}
