//! What a forward pass leaves behind.
//!
//! Invariant: an edge leads to an older node, so there are no cycles.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use twinsor_core::{Layout, Shape, Site, error, lock};

use crate::{DType, Device, Result, Tensor};

/// A tracked tensor, without its value.
pub(crate) struct Node {
    /// Larger in a newer node.
    pub id: u64,
    pub shape: Shape,
    pub dtype: DType,
    pub device: Device,
    /// The call that made the tensor.
    pub site: Option<Site>,
    is_leaf: bool,
    /// Empty once a backward pass has taken them.
    pub edges: Mutex<Vec<Edge>>,
}

/// The way from an op's result back to one of its inputs.
pub(crate) struct Edge {
    pub input: Arc<Node>,
    pub rule: Rule,
}

/// What an edge makes of the result's gradient.
pub(crate) enum Rule {
    /// The input's gradient, in any float dtype and in the shape that the input was broadcast to.
    Function(Box<Derivative>),
    /// The result's elements are those at these row-major positions of the input.
    View(Box<Layout>),
}

type Derivative = dyn FnOnce(&Tensor) -> Result<Tensor> + Send;

/// Takes a result's gradient to one for each input.
pub(super) type JointRule = Box<dyn FnOnce(&Tensor) -> Result<Vec<Tensor>> + Send>;

impl Node {
    /// The node of `tensor`. Without edges, it is a leaf.
    pub fn new(tensor: &Tensor, edges: impl IntoIterator<Item = Edge>) -> Arc<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let edges: Vec<_> = edges.into_iter().collect();
        Arc::new(Self {
            id: COUNT.fetch_add(1, Ordering::Relaxed),
            shape: tensor.shape().into(),
            dtype: tensor.dtype(),
            device: tensor.device().clone(),
            site: Site::current(),
            is_leaf: edges.is_empty(),
            edges: Mutex::new(edges),
        })
    }

    pub fn is_leaf(&self) -> bool {
        self.is_leaf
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
        Some(Self { input: input.node()?.clone(), rule: Rule::Function(Box::new(rule)) })
    }

    /// The edge from a view to the `input` whose `positions` it shows.
    pub fn view(input: &Tensor, positions: Layout) -> Option<Self> {
        Some(Self { input: input.node()?.clone(), rule: Rule::View(Box::new(positions)) })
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
