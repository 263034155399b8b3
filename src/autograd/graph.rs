//! What a forward pass leaves behind.
//!
//! Invariant: an edge leads to an older node, so there are no cycles.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use twinsor_core::{Layout, Shape, Site, ensure, lock};

use super::lookups::Lookup;
use super::rule::gradient_dtype;
use crate::{DType, Device, Result, Slice, Tensor};

static NODES_MADE: AtomicU64 = AtomicU64::new(0);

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
#[derive(Clone)]
pub(crate) struct Edge {
    pub input: Arc<Node>,
    pub rule: EdgeRule,
}

/// What an edge makes of the result's gradient.
#[derive(Clone)]
pub(crate) enum EdgeRule {
    /// The input's gradient, in any float dtype and in the shape that the input was broadcast to.
    Function(Arc<Derivative>),
    /// The same, at this place among what a rule gives that all the node's edges share.
    Joint(Arc<JointRule>, usize),
    /// The result's elements are those at these row-major positions of the input.
    View(Box<Layout>),
    /// The result's elements are those of the input that some indices name.
    Lookup(Box<Lookup>),
    /// The result is the input, except in this window. It is a node's last edge.
    Overwritten(Vec<Slice>),
}

/// A rule is given the result's gradient and the result's node. It must not hold that node, which holds it.
type Rule<T> = dyn Fn(&Tensor, &Arc<Node>) -> Result<T> + Send + Sync;
type Derivative = Rule<Tensor>;
/// Gives a gradient for each input.
pub(super) type JointRule = Rule<Vec<Tensor>>;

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
        let id = NODES_MADE.fetch_add(1, Ordering::Relaxed);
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

    /// No node made from now on has a smaller id.
    pub fn next_id() -> u64 {
        NODES_MADE.load(Ordering::Relaxed)
    }

    /// The dtype of the node's gradient during a backward pass.
    pub fn gradient_dtype(&self) -> DType {
        gradient_dtype(self.dtype)
    }

    /// Refuses an op's node whose `edges` have been taken.
    pub fn check_kept(&self, edges: &[Edge]) -> Result<()> {
        ensure!(
            !edges.is_empty(),
            Argument,
            "an earlier `backward` has freed the graph{}: give that call `retain_graph`, compute \
             the value again, or `detach` it",
            self.of_site()
        );
        Ok(())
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
        rule: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Option<Self> {
        let input = input.node()?.clone();
        Some(Self { input, rule: EdgeRule::Function(Arc::new(move |dy, _| rule(dy))) })
    }

    /// [`to`](Self::to), for a rule that also takes the op's `result`, tracked.
    pub fn with_result(
        input: &Tensor,
        result: &Tensor,
        rule: impl Fn(&Tensor, &Tensor) -> Result<Tensor> + Send + Sync + 'static,
    ) -> Option<Self> {
        let (input, y) = (input.node()?.clone(), result.detach());
        let rule = move |dy: &Tensor, node: &Arc<Node>| rule(dy, &y.clone().at(node.clone()));
        Some(Self { input, rule: EdgeRule::Function(Arc::new(rule)) })
    }

    /// The edge to `input` by any `rule`, if that is tracked.
    pub fn new(input: &Tensor, rule: EdgeRule) -> Option<Self> {
        Some(Self { input: input.node()?.clone(), rule })
    }

    /// Edges whose gradients have work in common. The first that is taken runs `rule` for all.
    pub fn jointly<const N: usize>(
        inputs: [Option<&Tensor>; N],
        rule: impl Fn(&Tensor) -> Result<[Tensor; N]> + Send + Sync + 'static,
    ) -> Vec<Option<Self>> {
        Self::sharing(&inputs, Arc::new(move |dy, _| rule(dy).map(Vec::from)))
    }

    /// [`jointly`](Self::jointly), for a rule that also takes the op's `result`, tracked.
    pub fn jointly_with_result<T: Into<Vec<Tensor>>>(
        inputs: &[Option<&Tensor>],
        result: &Tensor,
        rule: impl Fn(&Tensor, &Tensor) -> Result<T> + Send + Sync + 'static,
    ) -> Vec<Option<Self>> {
        let y = result.detach();
        Self::sharing(
            inputs,
            Arc::new(move |dy, node| rule(dy, &y.clone().at(node.clone())).map(T::into)),
        )
    }

    pub(super) fn sharing(inputs: &[Option<&Tensor>], rule: Arc<JointRule>) -> Vec<Option<Self>> {
        let edge = |(place, input): (usize, &Option<&Tensor>)| {
            Self::new((*input)?, EdgeRule::Joint(rule.clone(), place))
        };
        inputs.iter().enumerate().map(edge).collect()
    }
}
