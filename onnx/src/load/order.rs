//! The order of a graph's nodes.

use std::collections::HashMap;

use crate::Result;
use crate::graph::Node;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unseen,
    Waiting,
    Placed,
}

/// The nodes, each after those that it reads. An order that is right stays as it is.
pub fn sorted(nodes: Vec<Node>) -> Result<Vec<Node>> {
    let writes = nodes
        .iter()
        .enumerate()
        .flat_map(|(index, node)| node.writes().map(move |slot| (slot, index)));
    let writers: HashMap<_, _> = writes.collect();
    let (mut states, mut order) =
        (vec![State::Unseen; nodes.len()], Vec::with_capacity(nodes.len()));
    // Each node on it comes with whether those that it reads are placed.
    let mut stack = Vec::from_iter((0..nodes.len()).rev().map(|index| (index, false)));
    while let Some((index, is_ready)) = stack.pop() {
        match states[index] {
            State::Unseen => {
                states[index] = State::Waiting;
                stack.push((index, true));
                stack.extend(
                    nodes[index].reads().filter_map(|slot| Some((*writers.get(&slot)?, false))),
                );
            }
            State::Waiting => {
                ensure!(is_ready, Invalid, "the graph has a cycle, through {}", nodes[index].name);
                states[index] = State::Placed;
                order.push(index);
            }
            State::Placed => {}
        }
    }
    let mut nodes = Vec::from_iter(nodes.into_iter().map(Some));
    Ok(order.into_iter().filter_map(|index| nodes[index].take()).collect())
}
