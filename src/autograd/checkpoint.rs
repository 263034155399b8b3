//! Activation checkpointing: a closure's graph is dropped, and recorded again when a backward pass needs it.
//!
//! The closure's *inputs* are found, not declared: they are the older nodes that its graph leads to. One node with
//! an edge to each of them stands for the whole graph.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use twinsor_core::{Site, ensure, lock};

use super::backward::{Pass, Targets};
use super::graph::{Edge, EdgeRule, JointRule, Node};
use super::mode::{Modes, is_recording};
use super::tape::Tape;
use crate::{Result, Tensor};

/// The result of `work`, without the memory that its gradient needs. A backward pass runs `work` again instead.
///
/// Gradients flow to every parameter and tracked tensor that `work` uses. The second run reads the parameters, modes
/// and random numbers of the first, and writes no parameter or buffer, so dropout and batch norm act once.
/// [`nn::Checkpointed`](crate::nn::Checkpointed) does this for a layer.
///
/// # Errors
/// Those of `work`, or if it makes a leaf that its result depends on. The backward pass fails if the second run uses
/// other tracked tensors than the first.
///
/// ```
/// # use twinsor::{Device, Tensor, checkpoint};
/// let x = Tensor::new([3.0f32], &Device::cpu())?.requires_grad();
/// let input = x.clone();
/// let y = checkpoint(move || Ok(input.square().square()))?;
/// assert_eq!(y.backward()?.get(&x).unwrap().to_scalar::<f32>()?, 108.0);
/// # Ok::<(), twinsor::Error>(())
/// ```
#[doc(alias = "remat", alias = "gradient_checkpointing")]
#[track_caller]
pub fn checkpoint(work: impl Fn() -> Result<Tensor> + Send + Sync + 'static) -> Result<Tensor> {
    let _call = Site::enter("checkpoint");
    let work: Box<dyn Fn() -> Result<Tensor> + Send + Sync> = Box::new(move || {
        let _users_code = Site::resume(None);
        work()
    });
    if !is_recording() {
        return work()?.checked();
    }
    let (modes, first) = (Modes::current(), Node::next_id());
    let (result, tape) = Tape::record(&work);
    let result = result?.checked()?;
    if !result.node().is_some_and(|node| node.id >= first && !node.is_barrier()) {
        return Ok(result);
    }
    let inputs = inputs_of(&result, first)?;
    // The graph goes first, so that what only its rules hold is not stored with the result.
    let value = Tensor::from_raw(result.into_raw());
    value.realize()?;

    let edges = inputs.clone().into_iter().enumerate();
    let rule: Arc<JointRule> = Arc::new(move |gradient, _| {
        let first = Node::next_id();
        let result = modes.apply(|| tape.replay(&work))?.checked()?;
        let ids = |nodes: &[Arc<Node>]| Vec::from_iter(nodes.iter().map(|node| node.id));
        ensure!(
            result.shape() == gradient.shape() && ids(&inputs_of(&result, first)?) == ids(&inputs),
            Argument,
            "the checkpointed closure did something else when it ran again"
        );
        let root = result.node().cloned();
        drop(result);
        let targets = Some(Targets { nodes: &inputs, first_open: first });
        let (creates_graph, detects_nan) = (is_recording(), modes.detects_nan);
        let pass = Pass { targets, keeps_graph: creates_graph, creates_graph, detects_nan };
        pass.run(root.as_ref(), gradient)?.of_nodes(&inputs)
    });
    let edges =
        edges.map(|(place, input)| Edge { input, rule: EdgeRule::Joint(rule.clone(), place) });
    Ok(value.with_edges(edges.collect()))
}

/// The barriers, and the nodes older than `first`, that the graph of `result` leads to. The oldest comes first.
fn inputs_of(result: &Tensor, first: u64) -> Result<Vec<Arc<Node>>> {
    let (mut inputs, mut seen) = (BTreeMap::new(), HashSet::new());
    let mut unseen = Vec::from_iter(result.node().cloned());
    while let Some(node) = unseen.pop() {
        if node.id < first || node.is_barrier() {
            inputs.insert(node.id, node);
        } else if seen.insert(node.id) {
            ensure!(
                !node.is_leaf(),
                Argument,
                "the closure makes a leaf{}, whose gradient would be lost: make it outside",
                node.of_site()
            );
            let edges = lock(&node.edges);
            node.check_kept(&edges)?;
            unseen.extend(edges.iter().map(|edge| edge.input.clone()));
        }
    }
    Ok(inputs.into_values().collect())
}
