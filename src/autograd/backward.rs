//! The backward pass.
//!
//! A node's turn comes once every edge to it has been taken, and among such nodes the newest goes
//! first. So the sums are made in one order on every run, and memory is freed as the pass goes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use twinsor_core::{Site, bail, error, lock};

use super::anomaly::screen_gradient;
use super::graph::{Edge, EdgeRule, Kind, Node};
use super::mode::{Modes, is_recording};
use super::{Gradients, windows};
use crate::{Keep, Result, Tensor};

/// The settings of one backward pass.
pub(super) struct Pass<'a> {
    /// Without them, the pass is for every leaf and every retained node.
    pub targets: Option<Targets<'a>>,
    pub keeps_graph: bool,
    /// Whether the pass is itself recorded.
    pub creates_graph: bool,
    pub detects_nan: bool,
}

/// The nodes whose gradients are wanted. Only the edges that lead to them are taken.
pub(super) struct Targets<'a> {
    pub nodes: &'a [Arc<Node>],
    /// The pass does not look beneath a node that is older than this id.
    pub first_open: u64,
}

/// Is offered each wanted gradient as soon as it is final, and says whether it has taken it.
pub(super) type Sink<'a> = &'a mut dyn FnMut(&Node, &Tensor) -> Result<bool>;

/// A node that some edges have yet to reach.
#[derive(Default)]
struct Awaited {
    /// All the edges to it.
    edges: usize,
    taken: usize,
    sum: Option<Tensor>,
}

impl Pass<'_> {
    /// The gradients beneath `root`, whose own is `gradient`.
    pub fn run(&self, root: Option<&Arc<Node>>, gradient: &Tensor) -> Result<Gradients> {
        self.run_into(root, gradient, &mut |_, _| Ok(false))
    }

    /// Those of them that `sink` does not take.
    pub fn run_into(
        &self,
        root: Option<&Arc<Node>>,
        gradient: &Tensor,
        sink: Sink<'_>,
    ) -> Result<Gradients> {
        let Some(root) = root else {
            bail!(
                Argument,
                "the tensor is not tracked: it depends on no `requires_grad` and no `Param` that is \
                 set to train, or it was made under `no_grad`"
            );
        };
        let awaited = self.survey(root)?;
        // A rule's dtypes follow from the forward pass, and it may discard a NaN of its own.
        let modes = Modes { records: self.creates_graph, autocast: None, detects_nan: false };
        modes.apply(|| self.descend(root, fitted(gradient.clone(), root)?, awaited, sink))
    }

    fn descend(
        &self,
        root: &Arc<Node>,
        gradient: Tensor,
        mut awaited: HashMap<u64, Awaited>,
        sink: Sink<'_>,
    ) -> Result<Gradients> {
        let targets = self.target_ids();
        let is_wanted = |node: &Node| {
            targets.as_ref().map_or(node.keeps_gradient(), |ids| ids.contains(&node.id))
        };
        let mut gradients = Gradients::default();
        let mut complete = vec![(root.clone(), gradient)];
        let mut ready = BTreeMap::new();
        loop {
            // A pending gradient would hold on to the activations that it is made from.
            let wanted = complete.iter().filter(|(node, _)| is_wanted(node));
            Tensor::realize_all(&Vec::from_iter(wanted.map(|(_, gradient)| gradient)))?;
            for (node, gradient) in complete.drain(..) {
                if is_wanted(&node) && !sink(&node, &gradient)? {
                    gradients.put(&node, gradient.clone());
                }
                if self.opens(&node) {
                    ready.insert(node.id, (node, gradient));
                }
            }
            let Some((_, (node, gradient))) = ready.pop_last() else { return Ok(gradients) };

            let _step = Site::resume(node.site.map(|site| site.renamed("backward")));
            let mut edges = match self.keeps_graph {
                true => lock(&node.edges).clone(),
                false => std::mem::take(&mut *lock(&node.edges)),
            };
            node.check_kept(&edges)?;
            edges.retain(|edge| awaited.contains_key(&edge.input.id));
            let mut step = Step { node: &node, gradient, joint: None };
            for Edge { input, rule } in edges {
                let entry = awaited.entry(input.id).or_default();
                let sum = step.take(rule, &input, entry)?;
                if self.detects_nan {
                    screen_gradient(&sum, node.site)?;
                }
                entry.taken += 1;
                if entry.taken == entry.edges {
                    complete.push((input, sum));
                } else {
                    entry.sum = Some(sum);
                }
            }
        }
    }

    /// Counts the edges to each node that the pass will reach. It changes nothing, so a refusal costs nothing.
    fn survey(&self, root: &Arc<Node>) -> Result<HashMap<u64, Awaited>> {
        let mut awaited = HashMap::<_, Awaited>::new();
        let (mut unseen, mut origins, mut links) = (vec![root.clone()], HashSet::new(), Vec::new());
        while let Some(node) = unseen.pop() {
            match node.kind {
                Kind::Barrier(why) => bail!(
                    Argument,
                    "the gradient would be incomplete, because none flows through a result{}: {why}. \
                     To take that value as a constant, `detach` it",
                    node.of_site()
                ),
                Kind::Leaf { origin } if !origins.insert(origin) => bail!(
                    Argument,
                    "the gradient would be incomplete, because a parameter was loaded, converted or \
                     moved between two of its uses: run the whole forward pass again"
                ),
                Kind::Leaf { .. } | Kind::Op => {}
            }
            if !self.opens(&node) {
                continue;
            }
            let edges = lock(&node.edges);
            node.check_kept(&edges)?;
            for Edge { input, .. } in edges.iter() {
                links.extend(self.targets.is_some().then_some((node.id, input.id)));
                let count = &mut awaited.entry(input.id).or_default().edges;
                *count += 1;
                if *count == 1 {
                    unseen.push(input.clone());
                }
            }
        }
        if let Some(mut needed) = self.target_ids() {
            // An edge leads to an older node, so in this order each input is judged before its result.
            links.sort_unstable();
            for (result, input) in links {
                if needed.contains(&input) {
                    needed.insert(result);
                }
            }
            awaited.retain(|id, _| needed.contains(id));
        }
        Ok(awaited)
    }

    fn target_ids(&self) -> Option<HashSet<u64>> {
        self.targets.as_ref().map(|targets| targets.nodes.iter().map(|node| node.id).collect())
    }

    /// Whether the pass goes on along the edges of `node`.
    fn opens(&self, node: &Node) -> bool {
        !node.is_leaf() && self.targets.as_ref().is_none_or(|targets| node.id >= targets.first_open)
    }
}

/// One node's turn.
struct Step<'a> {
    node: &'a Arc<Node>,
    gradient: Tensor,
    /// What the node's joint rule gave, once that has run.
    joint: Option<Vec<Option<Tensor>>>,
}

impl Step<'_> {
    /// The sum that `input` awaits, with the term of one more edge.
    fn take(&mut self, rule: EdgeRule, input: &Node, awaited: &mut Awaited) -> Result<Tensor> {
        let (sum, Self { node, gradient, joint }) = (awaited.sum.take(), self);
        let term = match rule {
            EdgeRule::Function(rule) => rule(gradient, node)?,
            EdgeRule::Joint(rule, place) => {
                let terms = match joint {
                    Some(terms) => terms,
                    None => joint.insert(rule(gradient, node)?.into_iter().map(Some).collect()),
                };
                let own = terms.get_mut(place).and_then(Option::take);
                own.ok_or_else(|| error!(Argument, "the rule gave no gradient for input {place}"))?
            }
            EdgeRule::View(positions) => {
                return windows::added_at(sum, input, &positions, gradient);
            }
            EdgeRule::Lookup(lookup) => return lookup.added(sum, input, awaited.edges, gradient),
            EdgeRule::Overwritten(window) => {
                gradient.assign(window, 0)?;
                gradient.clone()
            }
        };
        added(sum, fitted(term, input)?)
    }
}

pub fn added(sum: Option<Tensor>, term: Tensor) -> Result<Tensor> {
    sum.map_or_else(|| term.clone(), |sum| sum + &term).checked()
}

/// What `add` makes of `sum` and `terms` in place, recorded as their sum. `pick` is its adjoint: it takes from a
/// tensor of the sum's shape the elements that the terms went to.
pub fn added_in_place(
    sum: Tensor,
    terms: &Tensor,
    add: impl FnOnce(Tensor, &Tensor) -> Result<Tensor>,
    pick: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static,
) -> Result<Tensor> {
    // Made contiguous once, a gradient is viewed by every earlier term at no cost.
    let edges = || [Edge::to(terms, pick), Edge::to(&sum, Tensor::contiguous)];
    let edges = if is_recording() { edges().into_iter().flatten().collect() } else { Vec::new() };
    Ok(add(Tensor::from_raw(sum.into_raw()), &terms.detach())?.with_edges(edges))
}

/// Undoes what was done to `input` in passing: broadcasting, promotion and a change of device.
fn fitted(mut gradient: Tensor, input: &Node) -> Result<Tensor> {
    if !is_recording() {
        gradient = Tensor::from_raw(gradient.into_raw());
    }
    if gradient.shape() != &input.shape[..] {
        let own = input.shape.iter().rev().chain(std::iter::repeat(&1));
        let pairs = gradient.shape().iter().enumerate().rev().zip(own);
        let repeated: Vec<_> =
            pairs.filter(|((_, size), own)| size != own).map(|((axis, _), _)| axis).collect();
        if !repeated.is_empty() {
            gradient = gradient.sum(Keep(repeated))?;
        }
        gradient = gradient.reshaped(&input.shape)?;
    }
    gradient.to_dtype(input.gradient_dtype()).to_device(&input.device)
}
