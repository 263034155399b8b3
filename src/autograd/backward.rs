//! The backward pass.
//!
//! A node's turn comes once every edge to it has been taken, and among such nodes the newest goes
//! first. So the sums are made in one order on every run, and memory is freed as the pass goes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use twinsor_core::{Site, bail, ensure, lock};

use super::graph::{Edge, EdgeRule, Kind, Node};
use super::{Gradients, windows};
use crate::{Keep, Result, Tensor};

/// A node that some edges have yet to reach.
#[derive(Default)]
struct Awaited {
    /// All the edges to it.
    edges: usize,
    taken: usize,
    sum: Option<Tensor>,
}

/// The gradients of the leaves beneath `root`, whose own is `gradient`.
pub fn run(root: &Tensor, gradient: Tensor) -> Result<Gradients> {
    let Some(root) = root.node() else {
        bail!(
            Argument,
            "the tensor is not tracked: it depends on no `requires_grad` and no `Param` that is \
             set to train, or it was made under `no_grad`"
        );
    };
    let mut awaited = survey(root)?;
    let mut gradients = Gradients::default();
    let mut complete = vec![(root.clone(), gradient)];
    let mut ready = BTreeMap::new();
    loop {
        // A pending gradient would hold on to the activations that it is made from.
        let kept = complete.iter().filter(|(node, _)| node.keeps_gradient());
        Tensor::realize_all(&Vec::from_iter(kept.map(|(_, gradient)| gradient)))?;
        for (node, gradient) in complete.drain(..) {
            if node.keeps_gradient() {
                gradients.0.insert(node.key(), gradient.clone());
            }
            if !node.is_leaf() {
                ready.insert(node.id, (node, gradient));
            }
        }
        let Some((_, (node, mut gradient))) = ready.pop_last() else { return Ok(gradients) };

        let _step = Site::resume(node.site.map(|site| site.renamed("backward")));
        let edges = std::mem::take(&mut *lock(&node.edges));
        check_kept(&node, &edges)?;
        for Edge { input, rule } in edges {
            let entry = awaited.entry(input.id).or_default();
            let sum = match rule {
                EdgeRule::Function(rule) => {
                    added(entry.sum.take(), fitted(rule(&gradient)?, &input)?)
                }
                EdgeRule::View(at) => windows::added_at(entry.sum.take(), &input, &at, &gradient),
                EdgeRule::Lookup(lookup) => {
                    lookup.added(entry.sum.take(), &input, entry.edges, &gradient)
                }
                EdgeRule::Overwritten(window) => {
                    gradient.assign(window, 0)?;
                    added(entry.sum.take(), gradient.clone())
                }
            }?;
            entry.taken += 1;
            if entry.taken == entry.edges {
                complete.push((input, sum));
            } else {
                entry.sum = Some(sum);
            }
        }
    }
}

/// Counts the edges to each node beneath `root`. It changes nothing, so a refusal costs nothing.
fn survey(root: &Arc<Node>) -> Result<HashMap<u64, Awaited>> {
    let mut awaited = HashMap::<_, Awaited>::new();
    let (mut unseen, mut origins) = (vec![root.clone()], HashSet::new());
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
        let edges = lock(&node.edges);
        check_kept(&node, &edges)?;
        for Edge { input, .. } in edges.iter() {
            let count = &mut awaited.entry(input.id).or_default().edges;
            *count += 1;
            if *count == 1 {
                unseen.push(input.clone());
            }
        }
    }
    Ok(awaited)
}

fn check_kept(node: &Node, edges: &[Edge]) -> Result<()> {
    ensure!(
        node.is_leaf() || !edges.is_empty(),
        Argument,
        "an earlier `backward` has freed the graph{}: compute that again, or `detach` it",
        node.of_site()
    );
    Ok(())
}

pub fn added(sum: Option<Tensor>, term: Tensor) -> Result<Tensor> {
    sum.map_or_else(|| term.clone(), |sum| sum + &term).checked()
}

/// Undoes what was done to `input` in passing: broadcasting, promotion and a change of device.
fn fitted(mut gradient: Tensor, input: &Node) -> Result<Tensor> {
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
    gradient.detach().to_dtype(input.dtype).to_device(&input.device)
}
