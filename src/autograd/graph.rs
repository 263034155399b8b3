//! What a forward pass leaves behind.
//!
//! Invariant: an edge leads to an older node, so there are no cycles.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use twinsor_core::{Layout, Shape, Site, error, lock};

use super::lookups::Lookup;
use crate::{DType, Device, Result, Slice, Tensor};

/// A tracked tensor, without its value.
pub(crate) struct Node {
    /// Larger in a newer node.
    pub id: u64,
    pub shape: Shape,
    pub dtype: DType,
    pub device: Device,
    /// The call that made the tensor.
    pub site: Option<Site>,
    pub kind: Kind,
    /// Whether a backward pass returns this node's gradient, although it is no leaf.
    pub is_retained: AtomicBool,
    /// Empty once a backward pass has taken them.
    pub edges: Mutex<Vec<Edge>>,
}

/// What a backward pass finds at a node.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    /// The end of the way. A [`Param`](super::Param) gets a new leaf when its value is replaced, and
    /// all of them have the id of its first as their `origin`.
    Leaf { origin: u64 },
    /// The edges of an op.
    Op,
    /// A value that depends on a leaf in a way that was not recorded, for this reason. A gradient
    /// through it would be incomplete. What is computed from barriers and constants alone shares
    /// one of their nodes, so no graph grows there.
    Barrier(&'static str),
}

/// The way from an op's result back to one of its inputs.
pub(crate) struct Edge {
    pub input: Arc<Node>,
    pub rule: EdgeRule,
}

/// What an edge makes of the result's gradient.
pub(crate) enum EdgeRule {
    /// The input's gradient, in any float dtype and in the shape that the input was broadcast to.
    Function(Box<Derivative>),
    /// The result's elements are those at these row-major positions of the input.
    View(Box<Layout>),
    /// The result's elements are those of the input that some indices name.
    Lookup(Box<Lookup>),
    /// The result is the input, except in this window. It is a node's last edge.
    Overwritten(Vec<Slice>),
}

type Derivative = dyn FnOnce(&Tensor) -> Result<Tensor> + Send;

/// Takes a result's gradient to one for each input.
pub(super) type JointRule = Box<dyn FnOnce(&Tensor) -> Result<Vec<Tensor>> + Send>;

impl Node {
    /// A leaf for `tensor`, which succeeds the leaf `earlier` if there is one.
    pub fn leaf(tensor: &Tensor, earlier: Option<&Self>) -> Arc<Self> {
        let kind = |id| Kind::Leaf { origin: earlier.map_or(id, |earlier| earlier.key().0) };
        Self::new(tensor, &kind, Vec::new())
    }

    /// The node of an op's result, which has at least one edge.
    pub fn op(tensor: &Tensor, edges: Vec<Edge>) -> Arc<Self> {
        Self::new(tensor, &|_| Kind::Op, edges)
    }

    pub fn barrier(tensor: &Tensor, why: &'static str) -> Arc<Self> {
        Self::new(tensor, &|_| Kind::Barrier(why), Vec::new())
    }

    fn new(tensor: &Tensor, kind: &dyn Fn(u64) -> Kind, edges: Vec<Edge>) -> Arc<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let id = COUNT.fetch_add(1, Ordering::Relaxed);
        Arc::new(Self {
            id,
            shape: tensor.shape().into(),
            dtype: tensor.dtype(),
            device: tensor.device().clone(),
            site: Site::current(),
            kind: kind(id),
            is_retained: AtomicBool::new(false),
            edges: Mutex::new(edges),
        })
    }

    pub fn is_leaf(&self) -> bool {
        matches!(self.kind, Kind::Leaf { .. })
    }

    pub fn is_barrier(&self) -> bool {
        matches!(self.kind, Kind::Barrier(_))
    }

    /// Whether a backward pass returns the node's gradient.
    pub fn keeps_gradient(&self) -> bool {
        self.is_leaf() || self.is_retained.load(Ordering::Relaxed)
    }

    /// The origin and the id, by which gradients are listed and found.
    pub fn key(&self) -> (u64, u64) {
        match self.kind {
            Kind::Leaf { origin } => (origin, self.id),
            Kind::Op | Kind::Barrier(_) => (self.id, self.id),
        }
    }

    /// The call that made the tensor, as " of matmul at src/main.rs:4:9", or nothing.
    pub fn of_site(&self) -> String {
        self.site.map_or_else(String::new, |site| format!(" of {} at {}", site.op, site.location))
    }

    /// Frees the edges, and gives their inputs to `orphans` first, since a rule may hold them too.
    fn release(&self, orphans: &mut Vec<Arc<Self>>) {
        let edges = std::mem::take(&mut *lock(&self.edges));
        orphans.extend(edges.iter().map(|edge| edge.input.clone()));
    }
}

/// A chain of any length goes without recursion.
impl Drop for Node {
    fn drop(&mut self) {
        let mut orphans = Vec::new();
        self.release(&mut orphans);
        while let Some(node) = orphans.pop() {
            if let Some(node) = Arc::into_inner(node) {
                node.release(&mut orphans);
            }
        }
    }
}

impl Edge {
    /// The edge to `input`, if that is tracked. Otherwise `rule` goes at once, with all that it holds.
    pub fn to(
        input: &Tensor,
        rule: impl FnOnce(&Tensor) -> Result<Tensor> + Send + 'static,
    ) -> Option<Self> {
        Some(Self { input: input.node()?.clone(), rule: EdgeRule::Function(Box::new(rule)) })
    }

    /// The edge to `input` by any `rule`, if that is tracked.
    pub fn new(input: &Tensor, rule: EdgeRule) -> Option<Self> {
        Some(Self { input: input.node()?.clone(), rule })
    }

    /// Edges whose gradients have work in common. The first that is taken runs `rule` for all.
    pub fn jointly<const N: usize>(
        inputs: [Option<&Tensor>; N],
        rule: impl FnOnce(&Tensor) -> Result<[Tensor; N]> + Send + 'static,
    ) -> Vec<Option<Self>> {
        Self::sharing(&inputs, Box::new(|gradient| rule(gradient).map(Vec::from)))
    }

    /// [`jointly`](Self::jointly), compiled once.
    pub(super) fn sharing(inputs: &[Option<&Tensor>], rule: JointRule) -> Vec<Option<Self>> {
        let shared = Arc::new(Mutex::new((Some(rule), Vec::new())));
        let edge = |(place, input): (usize, &Option<&Tensor>)| {
            let shared = shared.clone();
            Self::to((*input)?, move |gradient| {
                let (rule, gradients) = &mut *lock(&shared);
                if let Some(rule) = rule.take() {
                    gradients.extend(rule(gradient)?.into_iter().map(Some));
                }
                let own = gradients.get_mut(place).and_then(Option::take);
                own.ok_or_else(|| error!(Argument, "a gradient rule failed"))
            })
        };
        inputs.iter().enumerate().map(edge).collect()
    }
}
