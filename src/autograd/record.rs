//! How an op gives its result a node.

use super::mode::{Modes, is_recording};
use super::{Edge, Node, anomaly};
use crate::Tensor;

type Visit<'v, 'a> = &'v mut dyn FnMut(&'a Tensor);

impl Tensor {
    /// This result of an op that has no gradient rule, for the reason `why`. If it depends on a leaf
    /// through `inputs`, a backward pass that reaches it fails.
    pub(crate) fn without_gradient(self, inputs: &[&Self], why: &'static str) -> Self {
        let result =
            if Modes::current().detects_nan { anomaly::screened(self, inputs) } else { self };
        if !inputs.iter().any(|input| input.records()) || !result.dtype().is_float() {
            return result;
        }
        result.behind_barrier(why)
    }

    pub(super) fn behind_barrier(self, why: &'static str) -> Self {
        let barrier = Node::barrier(&self, why);
        self.at(barrier)
    }

    /// Whether the result of an op on this tensor needs a node.
    pub(crate) fn records(&self) -> bool {
        self.node().is_some() && is_recording()
    }

    /// This result of an op on `inputs`, with the `edges` that lead back to them if those are wanted.
    pub(crate) fn recorded<'a, E: IntoIterator<Item = Option<Edge>>>(
        self,
        inputs: impl IntoIterator<Item = &'a Self> + Clone,
        edges: impl FnOnce(&Self) -> E,
    ) -> Self {
        let (result, takes_node) =
            self.screened(&|visit| inputs.clone().into_iter().for_each(visit));
        if !takes_node {
            return result;
        }
        let edges = present(&mut edges(&result).into_iter());
        result.with_edges(edges)
    }

    /// This result, failed if anomalies are being detected and it has one, and whether it takes a node.
    fn screened<'a>(mut self, each_input: &dyn Fn(Visit<'_, 'a>)) -> (Self, bool) {
        if Modes::current().detects_nan {
            let mut inputs = Vec::new();
            each_input(&mut |input| inputs.push(input));
            self = anomaly::screened(self, &inputs);
            if self.raw().status().is_err() {
                return (self, false);
            }
        }
        let mut takes_node = false;
        // The only integers with a node are quantized values, whose barrier outlasts a view of them.
        each_input(&mut |x| {
            takes_node |= x.records() && (self.dtype().is_float() || x.dtype() == self.dtype())
        });
        (self, takes_node)
    }

    pub(super) fn with_edges(self, mut edges: Vec<Edge>) -> Self {
        let node = if edges.iter().all(|edge| edge.input.is_barrier()) {
            let Some(edge) = edges.pop() else { return self };
            edge.input
        } else {
            Node::op(&self, edges)
        };
        self.at(node)
    }

    /// Notes a write that was not recorded, for the reason `why`.
    pub(crate) fn end_tracking(&mut self, why: &'static str) {
        if self.is_tracked() {
            *self = self.detach().at(Node::barrier(self, why));
        }
    }
}

fn present(edges: &mut dyn Iterator<Item = Option<Edge>>) -> Vec<Edge> {
    edges.flatten().collect()
}
