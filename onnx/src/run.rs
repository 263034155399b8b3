//! The interpreter.
//!
//! Nodes run in order, and their tensor ops are as lazy as any program's, so the library fuses across nodes. A value
//! is dropped at its last use. A node whose inputs are all known runs on the host, and remembers its results: a run
//! with the shapes of the one before repeats no shape arithmetic, and no upload of its results.

use std::sync::{Arc, PoisonError};

use twinsor::{DType, Device, Generator, Tensor};

use crate::Result;
use crate::call::Call;
use crate::graph::{Constants, Graph, Node, Slot};
use crate::ops::{Folding, Run};
use crate::value::{Known, MOST_KNOWN, Value};

pub const OVERFLOW: &str = "an integer does not fit i32, and the device has no i64";

/// The values of one run.
pub struct Frame<'a> {
    pub constants: &'a Constants,
    pub device: &'a Device,
    pub generator: &'a Generator,
    /// By slot. It may be empty if only constants are read.
    pub values: Vec<Option<Value>>,
}

/// A node's latest results on the host, and what they followed from.
#[derive(Default)]
pub struct Memo {
    inputs: Vec<Arc<Known>>,
    shape: Vec<usize>,
    results: Vec<Value>,
}

impl Frame<'_> {
    pub fn get(&self, slot: Slot) -> Option<&Value> {
        self.constants.get(slot).or_else(|| self.values.get(slot)?.as_ref())
    }

    /// The outputs of `graph`.
    pub fn run(&mut self, graph: &Graph, inputs: Vec<Value>) -> Result<Vec<Value>> {
        let (given, taken) = (inputs.len(), graph.inputs.len());
        ensure!(given == taken, Invalid, "a subgraph takes {taken} inputs, not {given}");
        graph.inputs.iter().zip(inputs).for_each(|(&slot, value)| self.values[slot] = Some(value));
        for node in &graph.nodes {
            let mut results =
                self.evaluate(node).map_err(|error| error.about(&node.name))?.into_iter();
            for (index, slot) in node.outputs.iter().enumerate() {
                let (Some(slot), result) = (*slot, results.next()) else { continue };
                ensure!(result.is_some(), Invalid, "{}: there is no output {index}", node.name);
                self.values[slot] = result;
            }
            node.last_uses.iter().for_each(|&slot| self.values[slot] = None);
        }
        let outputs =
            graph.outputs.iter().map(|&slot| self.get(slot).cloned()).collect::<Option<_>>();
        let own = graph.outputs.iter().filter(|slot| graph.captures.binary_search(slot).is_err());
        own.chain(&graph.inputs).for_each(|&slot| self.values[slot] = None);
        outputs.ok_or_else(|| error!(Invalid, "an output has no value"))
    }

    /// The results of `node`, from the values in its input slots.
    pub fn evaluate(&mut self, node: &Node) -> Result<Vec<Value>> {
        if let Some(results) = self.on_host(node)? {
            return Ok(results);
        }
        node.label.apply(|| {
            let call = Call { node, frame: self, device: self.device, is_estimate: false };
            match node.op.run {
                Run::Control(run) => run(node, self),
                Run::Values(run) => run(&call),
                Run::Many(run) => Ok(run(&call)?.into_iter().map(Value::from).collect()),
                Run::One(run) if node.op.can_overflow => Ok(vec![guarded(&call, run)?.into()]),
                Run::One(run) => Ok(vec![run(&call)?.into()]),
                Run::Fused(run) => match run(&call)? {
                    Some(result) => Ok(vec![result.into()]),
                    None => self.run(node.graph("unfused")?, Vec::new()),
                },
            }
        })
    }

    fn has_small_counts(&self, node: &Node) -> bool {
        let counts = node.input_slot(1).and_then(|slot| self.get(slot)?.integers().ok());
        let growth =
            |counts: &[i64]| counts.iter().map(|&count| count.max(0) as f64 + 1.0).product::<f64>();
        counts.is_some_and(|counts| growth(&counts) <= MOST_KNOWN as f64)
    }

    /// The results of `node`, if they can be known.
    pub fn on_host(&self, node: &Node) -> Result<Option<Vec<Value>>> {
        let inputs = || node.inputs.iter().flatten().map(|&slot| self.get(slot));
        let known = || inputs().map(|value| value?.as_known());
        let shape = match node.op.folding {
            Folding::Never => return Ok(None),
            Folding::Shape => inputs()
                .flatten()
                .next()
                .map_or(Ok(&[][..]), |it| it.tensor().map(Tensor::shape))?,
            _ if known().any(|it| it.is_none()) => return Ok(None),
            Folding::SmallCounts if !self.has_small_counts(node) => return Ok(None),
            Folding::Known | Folding::SmallCounts | Folding::Constants => &[],
        };
        let causes = || known().flatten().filter(|_| node.op.folding != Folding::Shape);
        let mut memo = node.memo.lock().unwrap_or_else(PoisonError::into_inner);
        let is_same = causes().map(Arc::as_ptr).eq(memo.inputs.iter().map(Arc::as_ptr));
        if is_same && memo.shape == shape && !memo.results.is_empty() {
            return Ok(Some(memo.results.clone()));
        }

        let call = Call { node, frame: self, device: &Device::cpu(), is_estimate: false };
        // Ops that can make a large tensor of small ones are lazy, so finding that out costs nothing.
        let results = node.label.apply(|| match node.op.run {
            Run::One(run) => Ok(vec![run(&call)?]),
            Run::Many(run) => run(&call),
            Run::Values(_) | Run::Fused(_) | Run::Control(_) => Ok(Vec::new()),
        })?;
        if results.is_empty() || results.iter().any(|result| result.numel() > MOST_KNOWN) {
            return Ok(None);
        }
        let results: Vec<_> = results.into_iter().map(Value::known).collect::<Result<_>>()?;
        *memo = Memo {
            inputs: causes().cloned().collect(),
            shape: shape.into(),
            results: results.clone(),
        };
        Ok(Some(results))
    }
}

/// The result of `run`. Where i32 stands for i64, one that has wrapped fails: it is then off by a multiple of 2³²,
/// which the same op in f32 is exact enough to show.
fn guarded(call: &Call<'_>, run: fn(&Call<'_>) -> Result<Tensor>) -> Result<Tensor> {
    let result = run(call)?;
    if result.dtype() != DType::I32 || call.device.supports(DType::I64) {
        return Ok(result);
    }
    let estimate = run(&Call { is_estimate: true, ..*call })?;
    Ok(result.assert(&!(estimate - &result).abs().gt(i32::MAX), OVERFLOW)?)
}
