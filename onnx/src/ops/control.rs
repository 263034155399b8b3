//! Branches and loops. The host decides, so a condition that is not known is waited for.

use twinsor::{DType, PadMode, Tensor};

use super::sequence::sequence;
use super::shape::padded;
use super::{Op, Run};
use crate::call::{Call, resolve};
use crate::graph::{Graph, Node};
use crate::run::Frame;
use crate::value::{Value, held_as};
use crate::{Dim, Result};

pub const OPS: &[Op] = &[
    Op::new("If", Run::Control(branch)),
    Op::new("Loop", Run::Control(repeat)),
    Op::new("Scan", Run::Control(scan)),
    Op::new("SequenceMap", Run::Control(map)),
];

fn call<'a>(node: &'a Node, frame: &'a Frame<'a>) -> Call<'a> {
    Call { node, frame, device: frame.device, is_estimate: false }
}

/// The inputs of `node` from `first` on.
fn inputs_from(node: &Node, frame: &Frame<'_>, first: usize) -> Result<Vec<Value>> {
    (first..node.inputs.len()).map(|index| call(node, frame).value(index).cloned()).collect()
}

fn is_true(condition: &Value) -> Result<bool> {
    match *condition.integers()? {
        [truth] => Ok(truth != 0),
        ref others => bail!(Invalid, "a condition has one element, not {}", others.len()),
    }
}

fn branch(node: &Node, frame: &mut Frame<'_>) -> Result<Vec<Value>> {
    let name = if is_true(call(node, frame).value(0)?)? { "then_branch" } else { "else_branch" };
    frame.run(node.graph(name)?, Vec::new())
}

/// The iterations of a loop, whose body gives its next state and then the outputs that are gathered.
struct Iterations<'a> {
    body: &'a Graph,
    /// The place of the state among the body's outputs.
    first: usize,
    state: Vec<Value>,
    gathered: Vec<Vec<Tensor>>,
}

impl<'a> Iterations<'a> {
    fn new(body: &'a Graph, first: usize, state: Vec<Value>) -> Result<Self> {
        let count = body.outputs.len().checked_sub(first + state.len());
        let count = count.ok_or_else(|| error!(Invalid, "the body has too few outputs"))?;
        Ok(Self { body, first, state, gathered: vec![Vec::new(); count] })
    }

    /// Runs the body on the state, between these inputs. Returns its outputs that stand before the state.
    fn run(
        &mut self,
        frame: &mut Frame<'_>,
        before: Vec<Value>,
        after: Vec<Value>,
    ) -> Result<Vec<Value>> {
        let count = self.state.len();
        let inputs = before.into_iter().chain(self.state.drain(..)).chain(after).collect();
        let mut outputs = frame.run(self.body, inputs)?;
        for (list, value) in self.gathered.iter_mut().zip(outputs.split_off(self.first + count)) {
            list.push(value.on(frame.device)?);
        }
        self.state = outputs.split_off(self.first);
        Ok(outputs)
    }

    /// Each gathered output along a new first axis. Without an iteration, it has the shape that the body declares.
    fn stacked(&self, frame: &Frame<'_>) -> Result<Vec<Tensor>> {
        let declared = &self.body.declared[self.first + self.state.len()..];
        let stack = |(list, declared): (&Vec<Tensor>, &Option<crate::ValueInfo>)| {
            if !list.is_empty() {
                return Ok(Tensor::stack(list, 0)?);
            }
            let dtype = declared.as_ref().and_then(|it| it.dtype).unwrap_or(DType::F32);
            let dims = declared.iter().flat_map(|it| it.shape.iter().flatten());
            let sizes = dims.map(|dim| if let Dim::Fixed(size) = dim { *size } else { 0 });
            Ok(Tensor::zeros(
                Vec::from_iter([0].into_iter().chain(sizes)),
                held_as(dtype, frame.device),
                frame.device,
            )?)
        };
        self.gathered.iter().zip(declared).map(stack).collect()
    }
}

fn repeat(node: &Node, frame: &mut Frame<'_>) -> Result<Vec<Value>> {
    let (most, given) = (call(node, frame).integer(0)?, call(node, frame).given(1).cloned());
    ensure!(
        most.is_some() || given.is_some(),
        Invalid,
        "a loop with neither a count nor a condition never ends"
    );
    let (is_conditional, truth) = (given.is_some(), Value::scalar(true, DType::Bool)?);
    let mut condition = given.unwrap_or_else(|| truth.clone());
    let mut iterations = Iterations::new(node.graph("body")?, 1, inputs_from(node, frame, 2)?)?;
    for number in 0..most.unwrap_or(i64::MAX) {
        if is_conditional && !is_true(&condition)? {
            break;
        }
        // An iteration that runs was told to, so a body that passes its condition on needs no wait.
        let before = vec![
            Value::scalar(number, DType::I64)?,
            if is_conditional { truth.clone() } else { condition },
        ];
        condition = iterations.run(frame, before, Vec::new())?.remove(0);
    }
    let gathered = iterations.stacked(frame)?;
    Ok(iterations.state.into_iter().chain(gathered.into_iter().map(Value::from)).collect())
}

fn scan(node: &Node, frame: &mut Frame<'_>) -> Result<Vec<Value>> {
    let inputs = inputs_from(node, frame, usize::from(node.opset < 9))?;
    let inputs: Vec<_> =
        inputs.iter().map(|input| input.on(frame.device)).collect::<Result<_>>()?;
    let states = inputs.len().checked_sub(node.count("num_scan_inputs", None)?);
    let states =
        states.ok_or_else(|| error!(Invalid, "`num_scan_inputs` is more than there are"))?;
    let results = if node.opset < 9 {
        scan_batch(node, frame, &inputs, states)?
    } else {
        scan_one(node, frame, &inputs, states)?
    };
    Ok(results.into_iter().map(Value::from).collect())
}

/// The first of `inputs` are so many `states`, and the others are scanned.
fn scan_one(
    node: &Node,
    frame: &mut Frame<'_>,
    inputs: &[Tensor],
    states: usize,
) -> Result<Vec<Tensor>> {
    let setting = |name, place: usize| {
        node.ints(name).map(|list| list.and_then(|it| it.get(place).copied()).unwrap_or(0))
    };
    let in_order = |x: Tensor, name, place| {
        Result::<_>::Ok(if setting(name, place)? == 0 { x } else { x.flip(0)? })
    };
    let directions = if node.opset < 9 { "directions" } else { "scan_input_directions" };
    let scanned = inputs[states..].iter().enumerate().map(|(place, x)| {
        in_order(
            x.movedim(resolve(setting("scan_input_axes", place)?, x.rank())?, 0)?,
            directions,
            place,
        )
    });
    let scanned = scanned.collect::<Result<Vec<_>>>()?;
    let steps = scanned[0].size(0)?;
    ensure!(
        scanned.iter().all(|x| x.shape()[0] == steps),
        Invalid,
        "the scanned inputs differ in length"
    );

    let mut iterations = Iterations::new(
        node.graph("body")?,
        0,
        inputs[..states].iter().cloned().map(Value::from).collect(),
    )?;
    for step in 0..steps {
        let slices =
            scanned.iter().map(|x| Ok(x.select(0, step)?.into())).collect::<Result<_>>()?;
        iterations.run(frame, Vec::new(), slices)?;
    }
    let gathered = iterations.stacked(frame)?.into_iter().enumerate().map(|(place, y)| {
        let axis = resolve(setting("scan_output_axes", place)?, y.rank())?;
        Ok(in_order(y, "scan_output_directions", place)?.movedim(0, axis)?)
    });
    iterations.state.iter().map(|state| state.on(frame.device)).chain(gathered).collect()
}

/// In opset 8, every input has a batch axis in front, and each of its items may have a length of its own.
fn scan_batch(
    node: &Node,
    frame: &mut Frame<'_>,
    inputs: &[Tensor],
    states: usize,
) -> Result<Vec<Tensor>> {
    let (batch, longest) = (inputs[states].size(0)?, inputs[states].size(1)?);
    let lengths = call(node, frame).given(0).map(|_| call(node, frame).sizes(0)).transpose()?;
    let mut all = vec![Vec::new(); node.graph("body")?.outputs.len()];
    for item in 0..batch {
        let length = lengths.as_ref().map_or(Some(&longest), |lengths| lengths.get(item));
        let length =
            *length.ok_or_else(|| error!(Invalid, "there are fewer lengths than items"))?;
        let own = inputs.iter().enumerate().map(|(place, x)| match x.select(0, item)? {
            state if place < states => Ok(state),
            scanned => scanned.narrow(0, 0, length),
        });
        let results = scan_one(node, frame, &own.collect::<Result<Vec<_>, _>>()?, states)?;
        for (place, (list, result)) in all.iter_mut().zip(results).enumerate() {
            let lacking = (place >= states).then_some((0, [0, (longest - length) as i64]));
            list.push(padded(&result, lacking, PadMode::Constant(0.0))?);
        }
    }
    all.iter().map(|list| Ok(Tensor::stack(list, 0)?)).collect()
}

/// An input that is a tensor is given to every iteration.
fn map(node: &Node, frame: &mut Frame<'_>) -> Result<Vec<Value>> {
    let (body, inputs) = (node.graph("body")?, inputs_from(node, frame, 0)?);
    let mut all = vec![Vec::new(); body.outputs.len()];
    for place in 0..call(node, frame).value(0)?.sequence()?.len() {
        let own = inputs
            .iter()
            .map(|input| input.sequence().map_or(Some(input), |all| all.get(place)).cloned());
        let own = own
            .collect::<Option<_>>()
            .ok_or_else(|| error!(Invalid, "the sequences differ in length"))?;
        all.iter_mut().zip(frame.run(body, own)?).for_each(|(list, result)| list.push(result));
    }
    Ok(all.into_iter().map(sequence).collect::<Result<Vec<_>>>()?.concat())
}
