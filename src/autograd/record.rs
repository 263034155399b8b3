//! How an op gives its result a node.

use super::mode::{Modes, is_recording};
use super::{Edge, Node, anomaly};
use crate::Tensor;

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
        mut self,
        inputs: impl IntoIterator<Item = &'a Self> + Clone,
        edges: impl FnOnce(&Self) -> E,
    ) -> Self {
        if Modes::current().detects_nan {
            self = anomaly::screened(self, &Vec::from_iter(inputs.clone()));
            if self.raw().status().is_err() {
                return self;
            }
        }
        // The only integers with a node are quantized values, whose barrier outlasts a view of them.
        let passes_on =
            |x: &Self| x.records() && (self.dtype().is_float() || x.dtype() == self.dtype());
        if !inputs.into_iter().any(passes_on) {
            return self;
        }
        let edges = edges(&self).into_iter().flatten().collect();
        self.with_edges(edges)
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
